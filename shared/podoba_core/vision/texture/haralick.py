"""The Haralick texture descriptor: statistics of gray-level co-occurrence matrices.

Haralick, Shanmugam and Dinstein, "Textural features for image classification", IEEE Trans. SMC 3,
1973. As the paper recommends, each feature is stored as its mean and its range over four
directions. The fourteenth feature, the maximal correlation coefficient, is omitted as usual,
because it requires an eigenvalue of a matrix that is often singular. The sum variance is computed
around the sum average, where the paper's formula has the sum entropy. Gray levels start at 0, and
entropies are in bits.
"""

from functools import cache

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances

GRAY_LEVEL_COUNT = 32
# Diagonal offsets of (2, 2) and (5, 5) pixels have nearly the lengths 3 and 7.
PIXEL_OFFSETS = (1, 3, 7)
FEATURE_NAMES = (
    "angular second moment",
    "contrast",
    "correlation",
    "variance",
    "inverse difference moment",
    "sum average",
    "sum variance",
    "sum entropy",
    "entropy",
    "difference variance",
    "difference entropy",
    "information correlation 1",
    "information correlation 2",
)
SIGNATURE_SIZE = 2 * len(PIXEL_OFFSETS) * len(FEATURE_NAMES)
DISTANCE_SCALE = 37.0
# By feature index: the offset added before taking the logarithm of a feature that spans orders of
# magnitude.
_LOG_OFFSETS = {0: 1e-3, 1: 0.1, 3: 1, 6: 1, 9: 0.1}
# The spread among images of each feature, or of its logarithm.
_FEATURE_SCALES = (1.1, 0.8, 0.12, 0.65, 0.14, 8.3, 0.7, 0.8, 1.4, 0.8, 0.65, 0.09, 0.09)
_RANGE_WEIGHT = 0.5


def compute_cooccurrence_matrices(
    levels: Array, offset: int, level_count: int = GRAY_LEVEL_COUNT
) -> Array:
    """Return (4, level_count, level_count) symmetric co-occurrence matrices that each sum to one.

    `levels` is (h, w) uint8 with values below `level_count`, and `offset` is in pixels. The four
    directions are right, down-right, down and down-left.
    """
    diagonal_offset = round(offset / 2**0.5)
    leading, trailing = slice(-diagonal_offset), slice(diagonal_offset, None)
    pairs = (
        (levels[:, :-offset], levels[:, offset:]),
        (levels[leading, leading], levels[trailing, trailing]),
        (levels[:-offset], levels[offset:]),
        (levels[leading, trailing], levels[trailing, leading]),
    )
    matrices = np.array(
        [
            cv2.calcHist(pair, [0, 1], None, [level_count] * 2, [0, level_count] * 2) / pair[0].size
            for pair in pairs
        ]
    )
    return np.asarray((matrices + matrices.transpose(0, 2, 1)) / 2)


@cache
def _build_diagonal_indices(level_count: int) -> tuple[Array, Array]:
    """Return i + j and |i - j| for each element (i, j) of a flattened co-occurrence matrix."""
    i, j = np.indices((level_count, level_count)).reshape(2, -1)
    return i + j, np.abs(i - j)


def _compute_entropies(distributions: Array) -> Array:
    return np.asarray(-(distributions * np.log2(np.maximum(distributions, 1e-30))).sum(1), float)


def _compute_moments(distributions: Array) -> tuple[Array, Array]:
    """Return the means and variances of (k, n) distributions over the values 0..n-1."""
    values = np.arange(distributions.shape[1])
    means = distributions @ values
    return means, (distributions * np.square(values - means[:, None])).sum(1)


def compute_haralick_features(matrices: Array) -> Array:
    """Return the (k, 13) features of k symmetric co-occurrence matrices; see `FEATURE_NAMES`."""
    level_count = matrices.shape[1]
    joint, marginal = matrices.reshape(len(matrices), -1), matrices.sum(1, dtype=float)
    sum_distribution, difference_distribution = (
        np.array([np.bincount(diagonal_indices, probabilities) for probabilities in joint])
        for diagonal_indices in _build_diagonal_indices(level_count)
    )
    squared_differences = np.square(np.arange(level_count))
    contrast = difference_distribution @ squared_differences
    _, variance = _compute_moments(marginal)
    _, difference_variance = _compute_moments(difference_distribution)
    sum_average, sum_variance = _compute_moments(sum_distribution)
    entropy, marginal_entropy = _compute_entropies(joint), _compute_entropies(marginal)
    # The paper's HXY1 and HXY2 both equal the sum of the two marginal entropies.
    mutual_information = np.maximum(2 * marginal_entropy - entropy, 0)
    return np.column_stack(
        [
            np.square(joint).sum(1),
            contrast,
            1 - contrast / np.maximum(2 * variance, 1e-12),
            variance,
            difference_distribution @ (1 / (1 + squared_differences)),
            sum_average,
            sum_variance,
            _compute_entropies(sum_distribution),
            entropy,
            difference_variance,
            _compute_entropies(difference_distribution),
            -mutual_information / np.maximum(marginal_entropy, 1e-12),
            np.sqrt(1 - np.exp(-2 * mutual_information)),
        ]
    )


def compute_haralick_signature(gray: Array) -> Array:
    """Return the scaled means and ranges of the features at each offset, as (2, 3, 13).

    `gray` is (h, w) uint8, at least 8 x 8.
    """
    levels = gray // (256 // GRAY_LEVEL_COUNT)
    features = compute_haralick_features(
        np.concatenate([compute_cooccurrence_matrices(levels, offset) for offset in PIXEL_OFFSETS])
    )
    for feature_index, log_offset in _LOG_OFFSETS.items():
        features[:, feature_index] = np.log(features[:, feature_index] + log_offset)
    features = features.reshape(len(PIXEL_OFFSETS), 4, -1) / _FEATURE_SCALES
    return np.array([features.mean(1), _RANGE_WEIGHT * np.ptp(features, axis=1)])


HARALICK = Descriptor(
    name="haralick",
    version=1,
    family="texture",
    summary="Thirteen statistics of which greys lie next to which, at three distances",
    size=SIGNATURE_SIZE,
    extract=lambda image: compute_haralick_signature(image.texture_gray).ravel(),
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE),
)
