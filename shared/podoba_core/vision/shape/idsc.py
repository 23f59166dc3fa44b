"""The inner-distance shape context (IDSC) descriptor.

Ling and Jacobs, "Shape classification using the inner-distance", PAMI 29, 2007.

Each outline point has a histogram of the other points, binned by the length of the shortest path to
them inside the shape and by the angle at which that path leaves the outline. Both are insensitive
to articulation. The points are then aligned in order, and some may be left unmatched.

Unlike in the paper, each point is interpolated between its nearest bins, so that 5 x 8 bins perform
as well as 8 x 12. Histograms are compared by the Hellinger distance, which is close to chi-squared
and lets one matrix product compute all costs. The signature holds the square roots of the
histograms as a flattened (POINT_COUNT, RING_COUNT, SECTOR_COUNT) array.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.shape.alignment import ContourAligner
from podoba_core.vision.shape.contour import compute_tangents, resample_contour, to_xy
from podoba_core.vision.shape.silhouette import build_shape_descriptor, build_shape_extractor
from podoba_core.vision.shape.silhouette_geometry import DENSE_POINT_COUNT, Silhouette

POINT_COUNT = 100
RING_COUNT = 5
SECTOR_COUNT = 8
# The center radii of the first and last rings, relative to the mean inner distance.
MIN_RING_RADIUS = 0.1
MAX_RING_RADIUS = 2.5
ALIGNER = ContourAligner(band_radius=16, gap_cost=0.25)


def compute_inner_polar_coordinates(points: Array) -> tuple[Array, Array]:
    """Return the (p, p) inner distances and inner angles between the points of a contour.

    The angle at [i, j] is measured in radians from the tangent at point i to the first edge of the
    shortest path to point j.
    """
    from podoba_core.vision.shape.idsc_kernels import compute_inner_paths

    distances, next_hops = compute_inner_paths(*np.ascontiguousarray(to_xy(points).T, np.float32))
    directions = (points[next_hops] - points[:, None]) * compute_tangents(points).conj()[:, None]
    return distances, np.angle(directions.astype(np.complex64))


def _compute_bin_weights(bin_positions: Array, bin_count: int) -> Array:
    """Return (p, bin_count, p) linear interpolation weights for (p, p) fractional bin indices."""
    bin_centers = np.arange(bin_count, dtype=np.float32)[:, None]
    return np.asarray(np.maximum(1 - np.abs(bin_positions[:, None] - bin_centers), 0))


def compute_context_histograms(points: Array) -> Array:
    """Return the (p, RING_COUNT, SECTOR_COUNT) histograms of a contour. Each sums to 1."""
    distances, angles = compute_inner_polar_coordinates(points)
    radii = np.clip(distances / distances.mean(), MIN_RING_RADIUS, MAX_RING_RADIUS)
    ring_scale = np.float32((RING_COUNT - 1) / np.log(MAX_RING_RADIUS / MIN_RING_RADIUS))
    ring_weights = _compute_bin_weights(np.log(radii / MIN_RING_RADIUS) * ring_scale, RING_COUNT)
    ring_weights *= ~np.eye(len(points), dtype=bool)[:, None]  # A point does not count itself.
    sector_positions = (angles * (SECTOR_COUNT / 2 / np.pi) - 0.5) % SECTOR_COUNT
    sector_weights = _compute_bin_weights(sector_positions, SECTOR_COUNT + 1)
    sector_weights[:, 0] += sector_weights[:, -1]  # The extra sector wraps around to the first.
    return np.asarray(ring_weights @ sector_weights[:, :-1].transpose(0, 2, 1) / (len(points) - 1))


def extract_idsc_signature(silhouette: Silhouette) -> Array:
    """Return the square roots of the outline's context histograms, flattened."""
    histograms = compute_context_histograms(silhouette.sample_outline(POINT_COUNT))
    return np.asarray(np.sqrt(histograms).ravel())


def _build_variants(signatures: Array) -> Array:
    """Return the original and mirrored histograms as an (m, 2, POINT_COUNT, bins) array.

    Mirroring reverses the order of the points and maps an angle a to π - a.
    """
    original = signatures.reshape(-1, POINT_COUNT, RING_COUNT, SECTOR_COUNT)
    mirrored = original[:, ::-1, :, SECTOR_COUNT // 2 - 1 - np.arange(SECTOR_COUNT)]
    return np.stack([original, mirrored], 1).reshape(len(original), 2, POINT_COUNT, -1)


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) alignment costs of signatures, minimized over mirroring."""
    return ALIGNER.compute_distances(
        _build_variants(queries), candidates.reshape(len(candidates), POINT_COUNT, -1)
    )


def _sample_unnormalized_outline(silhouette: Silhouette) -> Array:
    """Return the points of the signature in the coordinates of the silhouette."""
    dense_points = resample_contour(silhouette.outer_contour, DENSE_POINT_COUNT)
    normalized_points = silhouette.sample_outline(POINT_COUNT)
    return np.asarray(normalized_points * dense_points.std() + dense_points.mean())


def find_correspondence(first: Silhouette, second: Silhouette) -> tuple[Array, Array]:
    """Return the (k,) matched complex points of each silhouette, in the order of `first`.

    The points of `second` are in reverse contour order if its mirror image is the better match.
    """
    is_mirrored, pairs = ALIGNER.find_matched_pairs(
        _build_variants(extract_idsc_signature(second))[0],
        extract_idsc_signature(first).reshape(POINT_COUNT, -1),
    )
    first_points = _sample_unnormalized_outline(first)
    second_points = _sample_unnormalized_outline(second)
    if is_mirrored:
        second_points = second_points[::-1]
    return first_points[pairs[:, 1]], second_points[pairs[:, 0]]


IDSC = build_shape_descriptor(
    name="idsc",
    version=1,
    summary="Where the outline lies from each of its points, by paths within the figure",
    size=POINT_COUNT * RING_COUNT * SECTOR_COUNT,
    extract=build_shape_extractor(extract_idsc_signature),
    compute_distances=compute_distances,
    distance_scale=0.3,
    quantization_step=1 / 255,
)
