"""The Tamura descriptor: six texture features that correspond to human perception.

Tamura, Mori and Yamawaki, "Textural features corresponding to visual perception", IEEE Trans.
SMC 8, 1978. Differences from the paper: coarseness uses the largest window whose difference is
within 10% of the maximum, which makes it robust to ties; and directionality is the fraction of the
direction histogram that exceeds a uniform distribution, whereas the paper sums moments around peaks
that it finds by thresholding.
"""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances
from podoba_core.vision.image import Picture

FEATURE_NAMES = (
    "coarseness",
    "contrast",
    "directionality",
    "line-likeness",
    "regularity",
    "roughness",
)
WINDOW_SIDES = (1, 2, 4, 8, 16)
DIRECTION_BIN_COUNT = 16
EDGE_THRESHOLD = 12
LINE_STEP_PIXELS = 4
SUBIMAGES_PER_SIDE = 2  # regularity compares the features of the subimages
SIGNATURE_SIZE = len(FEATURE_NAMES)
DISTANCE_SCALE = 3.6
# Approximately the reciprocal of each feature's spread among images, after any logarithm. The last
# two features are derived from the others and have less weight.
_FEATURE_WEIGHTS = (4.6, 1.7, 11.5, 6, 10, 0.9)
_LOG_SCALE_INDICES = [0, 1, 5]  # coarseness, contrast and roughness
_NO_EDGE_BIN = DIRECTION_BIN_COUNT


def _compute_best_window_sides(gray: Array) -> Array:
    """Return, per pixel, the side of the two adjacent windows whose means differ most, as uint8."""
    height, width = gray.shape
    differences = []
    for side in WINDOW_SIDES:
        means = cv2.blur(np.pad(gray, side, "symmetric"), (side, side))
        # From this offset, `means` is of the window that ends at each pixel. The window that starts
        # after that pixel is `side` elements further.
        start = side // 2 + 1
        row_means, column_means = means[side:-side, start:], means[start:, side:-side]
        horizontal = cv2.absdiff(row_means[:, :width], row_means[:, side : side + width])
        vertical = cv2.absdiff(column_means[:height], column_means[side : side + height])
        differences.append(np.maximum(horizontal, vertical))
    min_difference = 0.9 * np.max(differences, 0)
    qualifying_sides = [
        (difference >= min_difference) * np.uint8(side)
        for difference, side in zip(differences, WINDOW_SIDES, strict=True)
    ]
    return np.asarray(np.max(qualifying_sides, 0))


def _compute_edge_maps(gray: Array) -> tuple[Array, Array]:
    """Return two (h, w) maps of the edges in a float32 image.

    Returns
    -------
    direction_bins
        The quantized gradient direction, or `_NO_EDGE_BIN` where the gradient is weak.
    collinearities
        The cosine of twice the angle between each edge and the one `LINE_STEP_PIXELS` further
        along it. It is NaN unless both pixels are edges.
    """
    derivative_kernel, smoothing_kernel = np.array([-1, 0, 1], np.float32), np.ones(3, np.float32)
    gradient_x = cv2.sepFilter2D(gray, -1, derivative_kernel, smoothing_kernel)  # Prewitt
    gradient_y = cv2.sepFilter2D(gray, -1, smoothing_kernel, derivative_kernel)
    is_edge = np.abs(gradient_x) + np.abs(gradient_y) >= 2 * EDGE_THRESHOLD
    angles = cv2.phase(gradient_x, gradient_y)
    bins = cv2.convertScaleAbs(angles, alpha=DIRECTION_BIN_COUNT / np.pi) % DIRECTION_BIN_COUNT
    bins = np.where(is_edge, bins, np.uint8(_NO_EDGE_BIN))

    bin_angles = np.arange(DIRECTION_BIN_COUNT + 1) * np.pi / DIRECTION_BIN_COUNT
    padded_bins = np.pad(bins, LINE_STEP_PIXELS, constant_values=_NO_EDGE_BIN)
    tangents = np.array([np.cos(bin_angles), -np.sin(bin_angles)])
    row_offsets, column_offsets = np.rint(LINE_STEP_PIXELS * tangents).astype(int)
    flat_offsets = row_offsets * padded_bins.shape[1] + column_offsets
    interior = slice(LINE_STEP_PIXELS, -LINE_STEP_PIXELS)
    flat_indices = np.arange(padded_bins.size).reshape(padded_bins.shape)[interior, interior]
    neighbor_bins = padded_bins.take(flat_indices + flat_offsets.take(bins))

    cosine_table = np.cos(2 * (bin_angles[:, None] - bin_angles), dtype=np.float32)
    cosine_table[_NO_EDGE_BIN] = cosine_table[:, _NO_EDGE_BIN] = np.nan
    return bins, cosine_table.take(bins * np.int16(DIRECTION_BIN_COUNT + 1) + neighbor_bins)


def _compute_primary_features(
    gray: Array, window_sides: Array, direction_bins: Array, collinearities: Array
) -> list[float]:
    """Return coarseness, contrast, directionality and line-likeness from four (h, w) maps."""
    squared_deviations = np.square(gray - cv2.mean(gray)[0])
    variance = cv2.mean(squared_deviations)[0]
    fourth_moment = cv2.mean(np.square(squared_deviations))[0]
    counts = cv2.calcHist(
        [direction_bins], [0], None, [DIRECTION_BIN_COUNT], [0, DIRECTION_BIN_COUNT]
    )
    return [
        cv2.mean(window_sides)[0],
        variance / fourth_moment**0.25 if fourth_moment else 0,
        np.maximum(counts - counts.mean(), 0).sum() / max(counts.sum(), 1),
        cv2.mean(collinearities, np.isfinite(collinearities).view(np.uint8))[0],
    ]


def _split_into_subimages(pixels: Array) -> list[Array]:
    return [
        subimage
        for strip in np.array_split(pixels, SUBIMAGES_PER_SIDE)
        for subimage in np.array_split(strip, SUBIMAGES_PER_SIDE, 1)
    ]


def compute_tamura_features(gray: Array) -> Array:
    """Return the (6,) features of an (h, w) uint8 image, in the order of `FEATURE_NAMES`."""
    gray = gray.astype(np.float32)
    maps = (gray, _compute_best_window_sides(gray), *_compute_edge_maps(gray))
    coarseness, contrast, directionality, line_likeness = _compute_primary_features(*maps)
    subimage_features = [
        _compute_primary_features(*subimage_maps)
        for subimage_maps in zip(*map(_split_into_subimages, maps), strict=True)
    ]
    # Coarseness and contrast are unbounded, so their variation is measured relative to them.
    variations = np.std(subimage_features, 0) / [coarseness, contrast + 1, 1, 1]
    regularity = 1 - variations.mean()
    roughness = coarseness + contrast
    return np.array([coarseness, contrast, directionality, line_likeness, regularity, roughness])


def _extract_signature(image: Picture) -> Array:
    features = compute_tamura_features(image.texture_gray)
    features[_LOG_SCALE_INDICES] = np.log1p(features[_LOG_SCALE_INDICES])
    return np.asarray(features * _FEATURE_WEIGHTS)


TAMURA = Descriptor(
    name="tamura",
    version=1,
    family="texture",
    summary="Coarseness, contrast, directionality, line-likeness, regularity and roughness",
    size=SIGNATURE_SIZE,
    extract=_extract_signature,
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE),
)
