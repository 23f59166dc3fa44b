"""Extraction of the foreground object from a rough bounding box.

Rother, Kolmogorov and Blake, "GrabCut: interactive foreground extraction using iterated graph
cuts", SIGGRAPH 2004. GrabCut runs on a downscaled copy of the box and its surroundings.
"""

import cv2
import numpy as np

from podoba_core.contracts.base import Box
from podoba_core.vision import masks
from podoba_core.vision.arrays import Array
from podoba_core.vision.image import Picture
from podoba_core.vision.resize import resize_image

MAX_GRABCUT_PIXELS = 10_000
# The margin on each side of the box, relative to its size, from which the background is modeled.
BACKGROUND_MARGIN_FRACTION = 0.2
# If the box covers more than this fraction of the crop, the crop's border serves as background.
MAX_BOX_AREA_FRACTION = 0.95
GRABCUT_ITERATIONS = 3
MIN_BOX_SIDE_PIXELS = 8
# A foreground that covers less of the box than this is treated as a failure.
MIN_FOREGROUND_FRACTION = 0.08
# Components smaller than this fraction of the largest are treated as background.
MIN_COMPONENT_FRACTION = 0.1
BACKGROUND_LEVEL = 128

# The shape that `cv2.grabCut` requires of the buffers for its Gaussian mixtures.
_GRABCUT_MODEL_SHAPE = (1, 65)


def _convert_box_to_slices(
    box: Box, shape: tuple[int, ...], margin_fraction: float = 0
) -> tuple[slice, slice]:
    """Return the row and column slices of `box` plus a margin. They select at least one pixel."""

    def build_slice(low: float, high: float, pixel_count: int) -> slice:
        margin = margin_fraction * (high - low)
        start = min(max(round((low - margin) * pixel_count), 0), pixel_count - 1)
        return slice(start, max(round((high + margin) * pixel_count), start + 1))

    left, top, right, bottom = box
    return build_slice(top, bottom, shape[0]), build_slice(left, right, shape[1])


def _remove_small_components(mask: Array) -> Array:
    labels, stats = masks.label_components(mask)
    areas = stats[:, cv2.CC_STAT_AREA]
    return masks.select_components(labels, areas >= MIN_COMPONENT_FRACTION * areas.max(initial=0))


def _run_grabcut(rgb: Array, box_mask: Array) -> Array:
    """Return the (h, w) foreground mask within `box_mask`; all False if the box is too small."""
    height, width = box_mask.shape
    scale = min(1, (MAX_GRABCUT_PIXELS / box_mask.size) ** 0.5)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    small_box_mask = resize_image(box_mask.astype(np.float32), *size) > 0.5
    if min(small_box_mask.any(0).sum(), small_box_mask.any(1).sum()) < MIN_BOX_SIDE_PIXELS:
        return np.zeros_like(box_mask)
    labels = np.where(small_box_mask, cv2.GC_PR_FGD, cv2.GC_BGD).astype(np.uint8)
    if small_box_mask.mean() > MAX_BOX_AREA_FRACTION:
        labels[[0, -1]] = labels[:, [0, -1]] = cv2.GC_BGD
    cv2.setRNGSeed(0)  # GrabCut is initialized by k-means. OpenCV's generator is thread-local.
    background_model = np.zeros(_GRABCUT_MODEL_SHAPE)
    foreground_model = np.zeros(_GRABCUT_MODEL_SHAPE)
    cv2.grabCut(
        resize_image(rgb, *size),
        labels,
        (0, 0, 0, 0),
        background_model,
        foreground_model,
        GRABCUT_ITERATIONS,
        cv2.GC_INIT_WITH_MASK,
    )
    foreground = _remove_small_components(labels == cv2.GC_PR_FGD)
    return np.asarray(box_mask & (resize_image(foreground.astype(np.float32), width, height) > 0.5))


def compute_foreground_mask(rgb: Array, box: Box) -> Array:
    """Compute the (H, W) boolean mask of the object inside `box` in an (H, W, 3) uint8 image.

    The mask covers the whole box if no object can be separated from the background.
    """
    mask = np.zeros(rgb.shape[:2], bool)
    mask[_convert_box_to_slices(box, rgb.shape)] = True
    crop = _convert_box_to_slices(box, rgb.shape, BACKGROUND_MARGIN_FRACTION)
    foreground = _run_grabcut(rgb[crop], mask[crop])
    if foreground.sum() >= MIN_FOREGROUND_FRACTION * mask.sum():
        mask[crop] = foreground
    return mask


def mask_background(image: Picture, mask: Array) -> tuple[Picture, Box]:
    """Return `image` made gray and transparent outside an (H, W) `mask`, and the mask's box."""
    height, width = mask.shape
    x, y, box_width, box_height = cv2.boundingRect(mask.astype(np.uint8))
    rgb = np.where(mask[..., None], image.rgb, np.uint8(BACKGROUND_LEVEL))
    masked_image = Picture(rgb, mask * np.uint8(255), image.run_model, filling=image.filling)
    return masked_image, (x / width, y / height, (x + box_width) / width, (y + box_height) / height)


def isolate_foreground(image: Picture, box: Box) -> tuple[Picture, Box]:
    """Return `image` with all but the object inside `box` masked out, and the object's box."""
    return mask_background(image, compute_foreground_mask(image.rgb, box))
