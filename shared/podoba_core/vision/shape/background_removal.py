"""Segmentation of an object from a plain background whose color may vary smoothly.

The background is modeled as a quadratic surface fitted to the image border. Pixels that match the
model and pixels that clearly do not are the markers of a watershed, which assigns soft shadows to
the background and low-contrast parts with a sharp edge to the object.
"""

import cv2
import numpy as np

from podoba_core.vision import masks
from podoba_core.vision.arrays import Array
from podoba_core.vision.filters import (
    apply_gaussian_blur,
    build_square_kernel,
    compute_local_range,
    compute_max_channel_difference,
)
from podoba_core.vision.resize import resize_to_fit

FIT_SIZE_PIXELS = 64
BORDER_LINE_WIDTH_PIXELS = 3
# Maximum deviation from the model, in 8-bit levels, of a plain background and of a constant fill.
BACKGROUND_TOLERANCE = 7
FLAT_COLOR_TOLERANCE = 2
# The fraction of the border that must be within `BACKGROUND_TOLERANCE` of the model, or else the
# fraction that must be within twice that.
MIN_BACKGROUND_BORDER_FRACTION = 0.72
MIN_NOISY_BACKGROUND_BORDER_FRACTION = 0.85
# A shadow keeps the hue of the background, and its relative brightness is within these limits.
MIN_SHADOW_BRIGHTNESS_RATIO = 0.55
MAX_SHADOW_BRIGHTNESS_RATIO = 1.15
SHADOW_COLOR_TOLERANCE = 18

# The fraction of the border that a constant background must cover, by the number of corners that
# it covers. A tightly cropped object covers most of the border, but not the corners.
_MIN_FLAT_BORDER_FRACTION_BY_CORNER_COUNT = (1, 0.66, 0.6, 0.4, 0.08)
_BASIS_SIZE = 6
_BACKGROUND_MARKER, _FOREGROUND_MARKER = 1, 2


def _build_quadratic_basis(height: int, width: int) -> Array:
    """Return the (H, W, 6) monomials of degree up to 2, with x and y from -1 to 1."""
    x, y = np.meshgrid(*(np.linspace(-1, 1, size, dtype=np.float32) for size in (width, height)))
    return np.dstack([np.ones_like(x), x, y, x * x, y * y, x * y])


def _fit_surface(
    basis: Array, colors: Array, initial_weights: Array, tolerances: tuple[int, ...]
) -> Array:
    """Fit (6, 3) weights that map the (n, 6) `basis` to the (n, 3) `colors`, ignoring outliers.

    Each iteration refits to the colors that are within the next tolerance of the previous fit.
    """
    weights = initial_weights
    for tolerance in tolerances:
        is_inlier = np.abs(colors - basis @ weights).max(1) <= tolerance
        inlier_basis = basis[is_inlier].astype(float)
        # The ridge term leaves a weight unchanged if too few inliers determine it.
        gram = inlier_basis.T @ inlier_basis + 0.01 * np.eye(_BASIS_SIZE)
        residuals = colors[is_inlier] - inlier_basis @ weights
        weights = weights + np.linalg.solve(gram, inlier_basis.T @ residuals)
    return weights


def _find_constant_background_color(rgb: Array) -> Array | None:
    """Return the (3,) background color if enough of the border has that one color, else None."""
    corners = masks.extract_corner_pixels(rgb).astype(int)
    border = masks.extract_border_pixels(rgb)
    medoid_color = corners[np.abs(corners[:, None] - corners).sum((1, 2)).argmin()]
    border_matches, corner_matches = (
        np.abs(pixels - medoid_color).max(1) <= FLAT_COLOR_TOLERANCE for pixels in (border, corners)
    )
    if border_matches.mean() > _MIN_FLAT_BORDER_FRACTION_BY_CORNER_COUNT[corner_matches.sum()]:
        return np.asarray(np.rint(np.median(border[border_matches], axis=0)))
    return None


def estimate_background(rgb: Array) -> Array | None:
    """Return the (H, W, 3) uint8 background model, or None if the image border is not plain."""
    constant_color = _find_constant_background_color(rgb)
    if constant_color is not None:
        return np.full_like(rgb, constant_color)

    stride = max(1, max(rgb.shape) // (2 * FIT_SIZE_PIXELS))
    subsampled = cv2.blur(rgb, (3, 3))[::stride, ::stride]
    thumbnail = resize_to_fit(subsampled, FIT_SIZE_PIXELS).astype(np.float32)
    basis = _build_quadratic_basis(*thumbnail.shape[:2])
    border_basis = masks.extract_border_pixels(basis)
    border_colors = masks.extract_border_pixels(thumbnail)
    weights = np.vstack([np.median(border_colors, axis=0), np.zeros((_BASIS_SIZE - 1, 3))])
    weights = _fit_surface(border_basis, border_colors, weights, (30, 18, 10, BACKGROUND_TOLERANCE))
    residuals = np.abs(border_colors - border_basis @ weights).max(1)
    if (
        np.mean(residuals <= BACKGROUND_TOLERANCE) < MIN_BACKGROUND_BORDER_FRACTION
        and np.mean(residuals <= 2 * BACKGROUND_TOLERANCE) < MIN_NOISY_BACKGROUND_BORDER_FRACTION
    ):
        return None

    weights = _fit_surface(
        basis.reshape(-1, _BASIS_SIZE),
        thumbnail.reshape(-1, 3),
        weights,
        (BACKGROUND_TOLERANCE, BACKGROUND_TOLERANCE, 4),
    )
    background = np.clip(basis @ weights + 0.5, 0, 255).astype(np.uint8)
    return np.asarray(cv2.resize(background, rgb.shape[1::-1]))


def compute_shadow_mask(rgb: Array, background: Array) -> Array:
    """Return an (H, W) mask of the pixels that match `background` up to a change of brightness."""
    gray, background_gray = (
        cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) + np.float32(8) for image in (rgb, background)
    )
    brightness_ratio = gray / background_gray
    shaded = cv2.multiply(background, cv2.merge([brightness_ratio] * 3), dtype=cv2.CV_8U)
    return np.asarray(
        (brightness_ratio > MIN_SHADOW_BRIGHTNESS_RATIO)
        & (brightness_ratio < MAX_SHADOW_BRIGHTNESS_RATIO)
        & (compute_max_channel_difference(rgb, shaded) < SHADOW_COLOR_TOLERANCE)
    )


def _find_unshaded_background(difference: Array, noise_level: float) -> Array:
    """Return a mask of the components that match the background, excluding highlights.

    A component counts if it touches the border, or if it is large enough and matches closely
    enough to be a hole in the object.
    """
    labels, stats = masks.label_components(difference <= noise_level, 4)
    label_count, areas = len(stats) + 1, stats[:, cv2.CC_STAT_AREA]
    touches_border = np.bincount(masks.extract_border_pixels(labels), minlength=label_count)[1:] > 0
    close_areas = np.bincount(labels[difference <= noise_level / 2], minlength=label_count)[1:]
    is_hole = (close_areas > 0.6 * areas) & (areas > 3e-4 * difference.size)
    return masks.select_components(labels, touches_border | is_hole)


def _remove_border_lines(rgb: Array) -> Array:
    """Overwrite any thin line of another color along a side, as scans and crops often have."""
    if min(rgb.shape[:2]) < 16 * BORDER_LINE_WIDTH_PIXELS:
        return rgb
    rgb = rgb.copy()
    for view in (rgb, rgb[::-1], rgb.swapaxes(0, 1), rgb.swapaxes(0, 1)[::-1]):
        outer_row, inner_row = view[0], view[BORDER_LINE_WIDTH_PIXELS]
        differences = np.abs(outer_row[::4].astype(int) - inner_row[::4]).max(1)
        if (differences > BACKGROUND_TOLERANCE).mean() > 0.9:
            view[:BORDER_LINE_WIDTH_PIXELS] = inner_row
    return rgb


def _build_watershed_markers(
    difference: Array, is_local_peak: Array, shadow_mask: Array, noise_level: float
) -> Array:
    """Return (H, W) int32 markers of certain background and foreground, and 0 elsewhere."""
    local_range = compute_local_range(difference, 3)
    is_sharp_edge = local_range > 0.6 * compute_local_range(difference, 11)
    contrast_threshold = np.maximum(cv2.dilate(difference, build_square_kernel(3)) // 2, 60)
    is_high_contrast = (difference > contrast_threshold) | is_local_peak
    # A single foreground marker would flood a shadow, and the object's color bleeds into it.
    is_near_shadow = masks.dilate_mask(
        masks.erode_mask(shadow_mask & (difference > noise_level), 1), 3
    )
    is_near_background = masks.dilate_mask(difference <= noise_level, 2)
    foreground = (
        is_high_contrast & (difference > 2.5 * noise_level) & ~shadow_mask & ~is_near_shadow
    )
    foreground |= (
        is_sharp_edge & is_local_peak & (difference > 1.5 * noise_level) & is_near_background
    )

    # Extend the background into the soft shadows that it touches.
    background = _find_unshaded_background(difference, noise_level)
    is_soft_shadow = shadow_mask & (local_range < 14) & ~masks.dilate_mask(foreground, 2)
    labels, stats = masks.label_components(background | is_soft_shadow, 4)
    contains_background = np.bincount(labels[background], minlength=len(stats) + 1)[1:] > 0

    markers = np.zeros(difference.shape, np.int32)
    markers[masks.select_components(labels, contains_background)] = _BACKGROUND_MARKER
    markers[foreground] = _FOREGROUND_MARKER
    return markers


def extract_foreground_mask(rgb: Array) -> Array | None:
    """Return the (H, W) bool object mask, or None without a plain background or a clear object."""
    rgb = _remove_border_lines(rgb)
    background = estimate_background(rgb)
    if background is None:
        return None
    difference = compute_max_channel_difference(rgb, background)
    border = masks.extract_border_pixels(difference)
    is_noisy = np.percentile(border, 40) > 3 and (border <= FLAT_COLOR_TOLERANCE).mean() < 0.15
    if is_noisy:
        rgb = apply_gaussian_blur(rgb, 0.8)
        difference = compute_max_channel_difference(rgb, background)
        border = masks.extract_border_pixels(difference)
    border_inliers = border[border <= max(3 * BACKGROUND_TOLERANCE, border.min())]
    noise_level = 6 + 2 * float(np.median(border_inliers))
    # Near an edge, a pixel under half the local maximum is blur or JPEG ringing, not the object.
    is_local_peak = difference > cv2.dilate(difference, build_square_kernel(7)) // 2
    markers = _build_watershed_markers(
        difference, is_local_peak, compute_shadow_mask(rgb, background), noise_level
    )

    # OpenCV ignores the outermost pixels, and labels the boundaries between basins -1.
    padded = cv2.copyMakeBorder(rgb, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    basins = cv2.watershed(padded, np.pad(markers, 1))[1:-1, 1:-1]
    is_object_boundary = (basins < 1) & is_local_peak & (difference > noise_level)
    mask = np.asarray((basins == _FOREGROUND_MARKER) | is_object_boundary)
    edge = mask & ~masks.erode_mask(mask, 1)
    # Reject clouds and out-of-focus surroundings, which have no sharp edge.
    if not edge.any() or np.median(compute_local_range(difference, 5)[edge]) < 2 * noise_level:
        return None
    return mask
