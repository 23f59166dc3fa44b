"""Extraction of the silhouette mask of an image from its alpha channel or its colors."""

import cv2
import numpy as np

from podoba_core.vision import masks
from podoba_core.vision.arrays import Array
from podoba_core.vision.image import Picture
from podoba_core.vision.shape.background_removal import extract_foreground_mask
from podoba_core.vision.shape.two_tone import extract_two_tone_mask

# Applies to both sides of the image, and to the longer side of the silhouette.
MIN_SIDE_PIXELS = 4
MIN_COMPONENT_AREA_FRACTION = 0.002  # of the area of the largest component
# A mask with more components and no dominant one is text, texture or noise.
MAX_COMPONENTS = 150
# The maximum width of a line, relative to the longer side of the silhouette, at which a closed
# curve counts as a line drawing instead of a ring.
MAX_LINE_WIDTH_FRACTION = 0.045
# The fraction of its bounding box that a region must fill to count as a rectangular panel, when it
# is segmented by color and by alpha. A disk fills 0.79, and a rounded rectangle much more.
MIN_COLOR_PANEL_EXTENT = 0.96
MIN_ALPHA_PANEL_EXTENT = 0.88


def _crop_mask(mask: Array) -> Array:
    return np.asarray(mask[masks.find_bounding_slices(mask)])


def _clean_mask(mask: Array | None) -> Array | None:
    """Remove small components. Return None if the mask is not plausible as a single object."""
    if mask is None or not mask.any():
        return None
    labels, stats = masks.label_components(mask)
    areas = stats[:, cv2.CC_STAT_AREA]
    is_large = areas >= MIN_COMPONENT_AREA_FRACTION * areas.max()
    mask = mask if is_large.all() else masks.select_components(labels, is_large)
    border = masks.extract_border_pixels(mask)
    is_texture = (border != np.roll(border, 1)).mean() > 0.2 and masks.estimate_line_width(mask) < 3
    is_scattered = is_large.sum() > MAX_COMPONENTS and areas.max() < 0.3 * areas.sum()
    is_too_small = max(_crop_mask(mask).shape) < max(MIN_SIDE_PIXELS, 0.02 * max(mask.shape))
    return None if is_texture or is_scattered or is_too_small else mask


def _extract_mask_inside_panel(rgb: Array, panel_mask: Array) -> Array | None:
    """Return the mask of an object inside a panel, or None if there is none.

    A panel is a solid, roughly rectangular region inside a frame, a margin or rounded corners.
    """
    inset = 1 + max(_crop_mask(panel_mask).shape) // 60
    interior = masks.erode_mask(np.pad(panel_mask, 1), inset)[1:-1, 1:-1]
    box = masks.find_bounding_slices(interior)
    interior, panel_rgb = interior[box], rgb[box]
    if min(interior.shape) < MIN_SIDE_PIXELS:
        return None
    edge = interior & ~masks.erode_mask(np.pad(interior, 1), 1)[1:-1, 1:-1]
    edge_color = np.median(panel_rgb[edge], axis=0).astype(np.uint8)
    object_mask = _extract_mask_from_colors(np.where(interior[..., None], panel_rgb, edge_color))
    if object_mask is None or object_mask[edge].mean() > 0.25:
        return None
    mask = np.zeros_like(panel_mask)
    mask[box] = object_mask & interior
    return mask


def _is_photo(rgb: Array, mask: Array) -> bool:
    """Return whether the masked region is large and is not dominated by a few flat colors."""
    # 32 levels per channel.
    color_bins = (rgb[::3, ::3][mask[::3, ::3]] // 8).astype(int) @ [1024, 32, 1]
    if mask.mean() <= 0.45:
        return False
    top_color_pixel_count = np.sort(np.bincount(color_bins))[-5:].sum()
    return bool(top_color_pixel_count < 0.7 * len(color_bins))


def _extract_mask_from_colors(rgb: Array) -> Array | None:
    """Return the mask of a two-tone image or of an object on a plain background, or None."""
    mask = extract_two_tone_mask(rgb)
    is_two_tone = mask is not None
    mask = _clean_mask(mask if is_two_tone else extract_foreground_mask(rgb))
    if mask is None:
        return None
    min_panel_fraction = 0.8 if is_two_tone else 0.45
    if _crop_mask(mask).size < min_panel_fraction * mask.size:
        return mask
    panel_mask = masks.fill_holes(mask)
    if _crop_mask(panel_mask).mean() < MIN_COLOR_PANEL_EXTENT:
        return mask
    # The mask is a large rectangle, so the detected background may be a frame or a margin.
    inner_mask = _extract_mask_inside_panel(rgb, panel_mask)
    if is_two_tone:
        touches_border = masks.extract_border_pixels(mask).any()
        return mask if inner_mask is None or touches_border else inner_mask
    return mask if inner_mask is None and not _is_photo(rgb, panel_mask) else inner_mask


def _extract_mask_from_alpha(rgb: Array, alpha: Array) -> Array | None:
    """Return the opaque region or, if that is a panel, the object inside it. None if neither."""
    is_opaque = alpha > alpha.max() // 2
    if is_opaque.all():
        return _extract_mask_from_colors(rgb)
    mask = _clean_mask(is_opaque)
    if mask is None or _crop_mask(mask).mean() < MIN_ALPHA_PANEL_EXTENT:
        return mask
    inner_mask = _extract_mask_inside_panel(rgb, mask)
    return mask if inner_mask is None and not _is_photo(rgb, mask) else inner_mask


def _fill_line_drawing(mask: Array) -> Array:
    """Fill the mask if it consists of thin closed lines, and otherwise return it unchanged."""
    cropped = _crop_mask(mask)
    max_line_width = max(MAX_LINE_WIDTH_FRACTION * max(cropped.shape), 1.5)
    if masks.estimate_line_width(cropped) > max_line_width:
        return mask
    filled = masks.fill_holes(mask)
    return filled if filled.sum() > 2 * mask.sum() else mask


def extract_silhouette_mask(image: Picture) -> Array:
    """Return the (H, W) bool silhouette mask, which is all false if there is no usable shape.

    The silhouette is the opaque region, one tone of a two-tone image, or an object on a plain
    background. Frames and rounded corners are ignored. A drawing in thin closed lines is filled, so
    that it matches the solid version of the same shape.
    """
    rgb, alpha = image.rgb, image.alpha
    if min(rgb.shape[:2]) < MIN_SIDE_PIXELS:
        mask = None
    elif alpha is None:
        mask = _extract_mask_from_colors(rgb)
    else:
        mask = _extract_mask_from_alpha(rgb, alpha)
    return np.zeros(rgb.shape[:2], bool) if mask is None else _fill_line_drawing(mask)
