"""The beam angle statistics (BAS) descriptor.

Arica and Yarman Vural, "BAS: a perceptual shape descriptor based on the beam angle statistics",
Pattern Recognition Letters 24, 2003.

From each outline point, two beams lead to the points k steps before and k steps after it. The
signature holds the mean and the standard deviation over all k of the angle between them, in
radians, as a flattened (POINT_COUNT, 2) array. Signatures are aligned by optimal correspondence
with squared Euclidean costs.

The angle is unwrapped as k grows. Where the beams cross, as they do in a bent shape, it becomes
slightly negative instead of jumping to 2π.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.shape.alignment import ContourAligner
from podoba_core.vision.shape.silhouette import build_shape_descriptor, build_shape_extractor
from podoba_core.vision.shape.silhouette_geometry import Silhouette

POINT_COUNT = 64
# The beam endpoints are sampled this many times as densely as the signature points.
OVERSAMPLING_FACTOR = 4
ALIGNER = ContourAligner(band_radius=10, gap_cost=0.3)


def compute_beam_statistics(points: Array, stride: int = 1) -> Array:
    """Return the (n / stride, 2) mean and standard deviation of the interior beam angles.

    `points` is an (n,) complex contour. The statistics are computed at every `stride`-th point.
    """
    point_count = len(points)
    origins = np.arange(0, point_count, stride)[:, None]
    offsets = np.arange(1, point_count // 2)
    backward_beams = points[origins - offsets] - points[origins]
    forward_beams = points[(origins + offsets) % point_count] - points[origins]
    angles = np.angle(backward_beams * forward_beams.conj())
    angles[:, 0] %= 2 * np.pi
    angles = np.unwrap(angles)
    return np.stack([angles.mean(1), angles.std(1)], 1)


def extract_bas_signature(silhouette: Silhouette) -> Array:
    """Return the flattened (POINT_COUNT, 2) beam angle statistics of the outline."""
    outline = silhouette.sample_outline(POINT_COUNT * OVERSAMPLING_FACTOR)
    return compute_beam_statistics(outline, OVERSAMPLING_FACTOR).ravel()


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) alignment costs of signatures, minimized over mirroring."""
    original = queries.reshape(-1, POINT_COUNT, 2)
    variants = np.stack([original, original[:, ::-1]], 1)
    return ALIGNER.compute_distances(variants, candidates.reshape(-1, POINT_COUNT, 2))


BAS = build_shape_descriptor(
    name="bas",
    version=1,
    summary="The angles at which each point of the outline sees the rest of it",
    size=POINT_COUNT * 2,
    extract=build_shape_extractor(extract_bas_signature),
    compute_distances=compute_distances,
    distance_scale=0.2,
)
