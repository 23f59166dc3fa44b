"""Separation of the ink of a sketch from its background, in digital and photographed pages."""

from dataclasses import dataclass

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
from podoba_core.vision.image import Picture
from podoba_core.vision.resize import resize_image, resize_to_fit
from podoba_core.vision.shape.background_removal import compute_shadow_mask

WHITE = (255.0, 255.0, 255.0)
# Both in 8-bit levels. A color is white paper if all of its channels exceed the second.
MIN_INK_CONTRAST = 16
MIN_WHITE_PAPER_LEVEL = 235
# The maximum radius of a pen stroke and of a marker stroke, relative to the page's longer side.
PEN_RADIUS_FRACTION = 0.02
MARKER_RADIUS_FRACTION = 0.033
_ILLUMINATION_SIZE_PIXELS = 100
_ILLUMINATION_SIGMA_PIXELS = 12


@dataclass(frozen=True)
class SketchPage:
    """A sketch image, segmented into ink and background.

    Attributes
    ----------
    rgb
        (H, W, 3) uint8, corrected for uneven illumination.
    ink_mask
        (H, W) bool pixels that differ from the background.
    color_mask
        (H, W) bool pixels whose color is part of the sketch. It includes a painted background.
    """

    rgb: Array
    ink_mask: Array
    color_mask: Array


def extract_blob_mask(ink_mask: Array, radius_fraction: float = PEN_RADIUS_FRACTION) -> Array:
    """Return the parts of `ink_mask` that are wider than a stroke.

    `radius_fraction` is the maximum stroke radius, relative to the longer side of the mask.
    """
    radius = max(2, radius_fraction * max(ink_mask.shape))
    is_outside_core = masks.compute_distance_transform(ink_mask) <= radius
    core_distances = masks.compute_distance_transform(is_outside_core)
    return np.asarray(ink_mask & (core_distances <= 1.5 * radius))


def is_line_drawing(ink_mask: Array, radius_fraction: float = PEN_RADIUS_FRACTION) -> bool:
    """Return whether at most half of the ink is in blobs. See `extract_blob_mask`."""
    return bool(extract_blob_mask(ink_mask, radius_fraction).sum() <= 0.5 * ink_mask.sum())


def _is_ruled_paper(faint_mask: Array) -> bool:
    """Return whether the mask consists of many thin horizontal lines across the whole page."""
    row_coverage = faint_mask.mean(1)
    has_lines = np.count_nonzero(row_coverage > 0.55) > 5 and np.median(row_coverage) < 0.25
    covers_page = min(faint_mask.any(0).mean(), masks.dilate_mask(faint_mask, 20).mean()) > 0.75
    return bool(has_lines and covers_page and masks.estimate_line_width(faint_mask) < 5)


def _threshold_ink(contrast: Array) -> Array:
    """Return the ink mask for an (H, W) uint8 contrast against the background.

    The mask excludes specks, the blur around strokes, ruled lines, and a frame around the page.
    """
    noise_level = 3 * float(np.percentile(contrast, 25))
    threshold = max(MIN_INK_CONTRAST, min(noise_level, 2 * MIN_INK_CONTRAST))
    local_max = cv2.dilate(contrast, build_square_kernel(5))
    ink_mask = (contrast > threshold) & (contrast > local_max // 3)
    is_strong = contrast > contrast.max() // 2
    if _is_ruled_paper(ink_mask & ~masks.dilate_mask(is_strong, 2)):
        ink_mask &= is_strong
    labels, stats = masks.label_components(ink_mask)
    margin = max(ink_mask.shape) // 25
    high_contrast_areas, inner_areas = (
        np.bincount(selected_labels.ravel(), minlength=len(stats) + 1)[1:]
        for selected_labels in (
            labels[contrast > 1.5 * threshold],
            labels[margin:-margin, margin:-margin],
        )
    )
    box_sizes = stats[:, [cv2.CC_STAT_HEIGHT, cv2.CC_STAT_WIDTH]]
    spans_page = (box_sizes > 0.9 * np.array(ink_mask.shape)).all(1)
    is_frame = (inner_areas == 0) & spans_page & (len(stats) > 1)
    return masks.select_components(labels, (high_contrast_areas >= 3) & ~is_frame)


def _has_flat_colors(rgb: Array) -> bool:
    """Return whether the image consists of a few exact colors, like a digital drawing."""
    is_uniform = compute_local_range(rgb, 3)[::2, ::2].max(2) <= 1
    color_codes, counts = np.unique(
        rgb[::2, ::2][is_uniform].astype(int) @ [65536, 256, 1], return_counts=True
    )
    if np.sort(counts)[-24:].sum() <= 0.4 * is_uniform.size:
        return False
    # The black areas of a photo are uniform too, but its foreground is not.
    dominant_color = np.unravel_index(color_codes[counts.argmax()], (256,) * 3)
    contrast = compute_max_channel_difference(rgb, tuple(map(float, dominant_color)))
    blob_mask = extract_blob_mask(contrast > MIN_INK_CONTRAST)[::2, ::2]
    return bool(
        min(dominant_color) > MIN_WHITE_PAPER_LEVEL
        or blob_mask.mean() < 0.05
        or is_uniform[blob_mask].mean() > 0.2
    )


def _is_smooth(rgb: Array) -> bool:
    """Return whether the image has almost no fine detail, like an airbrushed painting."""
    detail = compute_max_channel_difference(rgb, apply_gaussian_blur(rgb, 1))
    return bool(np.percentile(detail, 99.5) <= 2)


def _extract_digital_page(rgb: Array) -> SketchPage:
    """Segment a sketch that was made in a drawing program."""
    inset = min(rgb.shape[:2]) // 50  # Skips the border of a canvas.
    cropped = rgb[inset : -inset or None, inset : -inset or None]
    background_color = np.median(masks.extract_border_pixels(cropped), axis=0)
    ink_mask = _threshold_ink(compute_max_channel_difference(rgb, tuple(background_color)))
    has_background = masks.extract_border_pixels(ink_mask).mean() < 0.3
    is_white = background_color.min() > MIN_WHITE_PAPER_LEVEL
    if has_background and (is_white or is_line_drawing(ink_mask)):
        return SketchPage(rgb, ink_mask, ink_mask)
    color_mask = _threshold_ink(compute_max_channel_difference(rgb, WHITE))
    return SketchPage(rgb, ink_mask if has_background else color_mask, color_mask)


def _upsample_mask(mask: Array, shape: tuple[int, ...]) -> Array:
    return resize_image(mask.astype(np.float32), shape[1], shape[0]) > 0.5


def _correct_illumination(rgb: Array) -> tuple[Array, Array] | None:
    """Divide a photo of light paper by its estimated illumination, so that the paper is white.

    Return the corrected image and a low-resolution mask of the paper, or None if the paper is too
    dark or too saturated.
    """
    thumbnail = resize_to_fit(rgb, _ILLUMINATION_SIZE_PIXELS)
    # A morphological closing removes the strokes and preserves the edges of shadows.
    closed = cv2.morphologyEx(thumbnail, cv2.MORPH_CLOSE, build_square_kernel(5))
    background = cv2.medianBlur(closed, 3)
    min_channel = background.min(2)
    paper_color = np.median(background[min_channel >= np.percentile(min_channel, 85)], axis=0)
    if paper_color.min() < max(90, 0.6 * paper_color.max()):
        return None
    paper_mask = compute_shadow_mask(background, np.full_like(background, paper_color))
    # Interpolate the illumination outside the paper mask by normalized convolution.
    paper_weights = paper_mask.astype(np.float32)
    weighted_sums = apply_gaussian_blur(
        background * paper_weights[..., None], _ILLUMINATION_SIGMA_PIXELS
    )
    weight_sums = apply_gaussian_blur(paper_weights, _ILLUMINATION_SIGMA_PIXELS)[..., None] + 1e-6
    illumination = np.where(
        masks.erode_mask(paper_mask, 1)[..., None], background, weighted_sums / weight_sums
    )
    illumination = resize_image(illumination.clip(1, 255).astype(np.uint8), *rgb.shape[1::-1])
    return cv2.divide(apply_gaussian_blur(rgb, 0.6), illumination, scale=255), paper_mask


def _find_sheet_mask(paper_mask: Array) -> Array | None:
    """Return the interior of a large convex sheet that covers the image center, or None."""
    contours, _ = cv2.findContours(
        paper_mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    largest_contour = max(contours, key=cv2.contourArea)
    hull = cv2.convexHull(largest_contour)
    if cv2.contourArea(largest_contour) < 0.95 * cv2.contourArea(hull):
        return None
    sheet_mask = cv2.fillConvexPoly(np.zeros(paper_mask.shape, np.uint8), hull, (1,)) > 0
    height, width = paper_mask.shape
    center = sheet_mask[height // 4 : height - height // 4, width // 4 : width - width // 4]
    return masks.erode_mask(sheet_mask, 3) if center.mean() > 0.95 else None


def _extract_photographed_page(rgb: Array) -> SketchPage | None:
    """Segment a scan or photo of light paper, or return None if the image is not one.

    The paper may have shadows on it and a table around it.
    """
    correction = _correct_illumination(rgb)
    if correction is None:
        return None
    corrected, paper_mask = correction
    contrast = compute_max_channel_difference(corrected, WHITE)
    ink_mask = _threshold_ink(contrast)
    if masks.extract_border_pixels(paper_mask).mean() < 0.7:
        sheet_mask = _find_sheet_mask(paper_mask)
        if sheet_mask is None:
            return None
        ink_mask &= _upsample_mask(sheet_mask, rgb.shape)
        if extract_blob_mask(ink_mask).sum() > 0.1 * ink_mask.sum():
            return None
    if masks.extract_border_pixels(ink_mask).mean() > 0.2:
        return None
    line_mask = ink_mask & ~masks.dilate_mask(extract_blob_mask(ink_mask), 2)
    # In an ordinary photo, texture causes many faint pixels that are neither paper nor ink.
    faint_mask = (contrast > MIN_INK_CONTRAST * 0.75) & ~masks.dilate_mask(ink_mask, 3)
    faint_mask &= _upsample_mask(masks.erode_mask(paper_mask, 2), rgb.shape)
    is_clean = faint_mask.mean() < 0.02 or _is_ruled_paper(faint_mask)
    if line_mask.mean() < 0.2 and is_clean:
        return SketchPage(corrected, ink_mask, ink_mask)
    return None


def extract_page(image: Picture) -> SketchPage | None:
    """Segment a sketch into ink and background. Return None for an ordinary photo."""
    rgb, alpha = image.rgb, image.alpha
    if alpha is not None and (alpha <= alpha.max() // 2).mean() > 0.25:
        ink_mask = _threshold_ink(alpha)
        return SketchPage(rgb, ink_mask, ink_mask)
    if _has_flat_colors(rgb):
        return _extract_digital_page(rgb)
    if page := _extract_photographed_page(rgb):
        return page
    # Light strokes on a dark surface, such as chalk on a blackboard.
    inverted_page = _extract_photographed_page(255 - rgb)
    if inverted_page:
        ink_mask = inverted_page.ink_mask
        if ink_mask.any() and extract_blob_mask(ink_mask).sum() < 0.1 * ink_mask.sum():
            return inverted_page
    return _extract_digital_page(rgb) if _is_smooth(rgb) else None
