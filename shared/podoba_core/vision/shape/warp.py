"""The WARP descriptor: Fourier coefficients with phases, compared by dynamic time warping.

Bartolini, Ciaccia and Patella, "WARP: accurate retrieval of shapes using phase of Fourier
descriptors and time warping distance", PAMI 27, 2005.

The signature holds the 32 lowest-frequency Fourier coefficients of the outline, as real and
imaginary parts. The outlines reconstructed from them are compared by dynamic time warping within a
band. The square root is taken once, of the total path cost.

The phases at the frequencies 1 and -1 determine the rotation and the start point only up to 180
degrees, so both options are tried, each with and without mirroring. The scale is normalized by the
norm of all coefficients, because the first one is near 0 for some coiled shapes.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.shape.alignment import ContourAligner
from podoba_core.vision.shape.contour import to_xy
from podoba_core.vision.shape.silhouette import build_shape_descriptor, build_shape_extractor
from podoba_core.vision.shape.silhouette_geometry import Silhouette

MAX_FREQUENCY = 16
# The number of outline points that are transformed, and the number that are reconstructed.
SAMPLE_COUNT = 256
POINT_COUNT = 64
ALIGNER = ContourAligner(band_radius=3, stretch_cost=0, start_count=0)
_FREQUENCIES = np.concatenate([np.arange(1, MAX_FREQUENCY + 1), -np.arange(1, MAX_FREQUENCY + 1)])


def compute_normalized_coefficients(points: Array) -> Array:
    """Return the Fourier coefficients of a contour, normalized for scale, rotation and start.

    The result is (2 * MAX_FREQUENCY,) complex with unit norm, for the frequencies 1, 2, ... and
    then -1, -2, ...
    """
    coefficients = np.fft.fft(points)[_FREQUENCIES]
    positive_phase, negative_phase = np.angle(coefficients[[0, MAX_FREQUENCY]])
    coefficients *= np.exp(
        -0.5j * (positive_phase + negative_phase + _FREQUENCIES * (positive_phase - negative_phase))
    )
    return np.asarray(coefficients / np.linalg.norm(coefficients))


def extract_warp_signature(silhouette: Silhouette) -> Array:
    """Return the normalized coefficients as interleaved real and imaginary parts."""
    return to_xy(compute_normalized_coefficients(silhouette.sample_outline(SAMPLE_COUNT))).ravel()


def _reconstruct_outlines(signatures: Array) -> Array:
    """Return (n, 2, POINT_COUNT, 2) outlines: the original, and one rotated by 180 degrees."""
    # With an offset of half a step, a mirror image has the same points in reverse order.
    basis = np.exp(2j * np.pi / POINT_COUNT * np.outer(_FREQUENCIES, np.arange(POINT_COUNT) + 0.5))
    original = (signatures[:, ::2] + 1j * signatures[:, 1::2]) @ basis
    rotated = -np.roll(original, POINT_COUNT // 2, 1)
    return to_xy(np.stack([original, rotated], 1))


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) time warping distances between the reconstructed outlines."""
    query_outlines = _reconstruct_outlines(queries)
    variants = np.concatenate([query_outlines, query_outlines[:, :, ::-1] * [1, -1]], 1)
    candidate_outlines = _reconstruct_outlines(candidates).reshape(-1, POINT_COUNT, 2)
    costs = ALIGNER.compute_distances(variants, candidate_outlines)
    return np.asarray(np.sqrt(costs.reshape(len(queries), -1, 2).min(2)))


WARP = build_shape_descriptor(
    name="warp",
    version=1,
    summary="The outline's low frequencies with their phases, compared by time warping",
    size=4 * MAX_FREQUENCY,
    extract=build_shape_extractor(extract_warp_signature),
    compute_distances=compute_distances,
    distance_scale=0.37,
)
