"""Conversion of an arbitrarily shaped region to the rectangles that texture transforms require.

Liu, Zhang, Lu and Ma, "A survey of content-based image retrieval with high-level semantics",
Pattern Recognition 40(1), 2007. Each function in `FILL_METHODS` takes (H, W) or (H, W, channels)
pixels and a non-empty (H, W) bool mask, and returns (k, h, w) or (k, h, w, channels) float32
patches, which `build_region_patch` joins. Pixels outside the mask do not affect the result.
"""

import math
from collections.abc import Callable

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.filters import split_into_tiles
from podoba_core.vision.masks import find_bounding_slices


def _crop_to_bounding_box(pixels: Array, mask: Array) -> tuple[Array, Array]:
    """Return float32 `pixels` and bool `mask`, both copied from the mask's bounding box."""
    if not mask.any():
        raise ValueError(f"`mask` of shape {mask.shape} has no pixels set")
    slices = find_bounding_slices(mask)
    return pixels[slices].astype(np.float32), mask[slices].astype(bool)


def pad_with_mean(pixels: Array, mask: Array) -> Array:
    """Return the bounding box, filled outside the region with the region's mean.

    The uniform padding dilutes the texture statistics.
    """
    patch, patch_mask = _crop_to_bounding_box(pixels, mask)
    patch[~patch_mask] = patch[patch_mask].mean(0)
    return patch[None]


def extract_interior_blocks(pixels: Array, mask: Array, block_side: int = 16) -> Array:
    """Return the grid blocks that lie entirely in the region, or `pad_with_mean` if none does."""
    patch, patch_mask = _crop_to_bounding_box(pixels, mask)
    is_interior = split_into_tiles(patch_mask, block_side).all((2, 3))
    if not is_interior.any():
        return pad_with_mean(pixels, mask)
    return np.asarray(split_into_tiles(patch, block_side)[is_interior])


def crop_inscribed_rectangle(pixels: Array, mask: Array) -> Array:
    """Return the largest axis-aligned rectangle in the region. It is small for a thin region."""
    patch, patch_mask = _crop_to_bounding_box(pixels, mask)
    width = patch_mask.shape[1]
    x = np.arange(width)
    run_starts = np.maximum.accumulate(np.where(patch_mask, 0, x + 1), axis=1)
    run_ends = np.minimum.accumulate(np.where(patch_mask, width, x)[:, ::-1], axis=1)[:, ::-1]
    # Per column: the tallest rectangle that ends in the current row, at its maximum width.
    heights, lefts, rights = np.zeros(width, int), np.zeros(width, int), np.full(width, width)
    best_area, best_slices = 0, (slice(0), slice(0))
    for y, row in enumerate(patch_mask):
        heights = np.where(row, heights + 1, 0)
        lefts = np.where(row, np.maximum(lefts, run_starts[y]), 0)
        rights = np.where(row, np.minimum(rights, run_ends[y]), width)
        areas = heights * (rights - lefts)
        column = areas.argmax()
        if areas[column] > best_area:
            best_area = areas[column]
            best_slices = np.s_[y + 1 - heights[column] : y + 1, lefts[column] : rights[column]]
    return patch[best_slices][None]


def fill_by_projection(pixels: Array, mask: Array, iteration_count: int = 12) -> Array:
    """Return the bounding box, with the region's texture extrapolated by iterative projection.

    Liu, Zhou and Ma, "Extraction of texture features from arbitrary-shaped regions for image
    retrieval", ICME 2004: alternately keep the large coefficients and restore the region's
    pixels. Unlike the paper, this uses the Fourier transform and lowers the threshold in each
    iteration.
    """
    original, patch_mask = _crop_to_bounding_box(pixels, mask)
    mean = original[patch_mask].mean(0)
    region_pixels = original[patch_mask] - mean
    patch = np.zeros_like(original)
    patch[patch_mask] = region_pixels
    for relative_threshold in np.geomspace(0.8, 0.03, iteration_count):
        spectrum = np.fft.rfft2(patch, axes=(0, 1))
        magnitudes = np.abs(spectrum)
        spectrum[magnitudes < relative_threshold * magnitudes.max((0, 1))] = 0
        patch = np.fft.irfft2(spectrum, patch_mask.shape, axes=(0, 1))
        patch[patch_mask] = region_pixels
    return np.asarray(patch + mean, np.float32)[None]


FILL_METHODS: dict[str, Callable[[Array, Array], Array]] = {
    "blocks": extract_interior_blocks,
    "padding": pad_with_mean,
    "inscribed-rectangle": crop_inscribed_rectangle,
    "projection": fill_by_projection,
}


def build_region_patch(gray: Array, mask: Array, filling: str) -> Array:
    """Return one (h, w) float32 patch for the region, by the method `FILL_METHODS[filling]`.

    Several blocks are tiled into a grid that is as nearly square as their count allows.
    """
    patches = FILL_METHODS[filling](gray, mask)
    row_count = math.isqrt(len(patches))
    used_count = len(patches) // row_count * row_count
    grid = patches[:used_count].reshape(row_count, -1, *patches.shape[1:])
    return np.asarray(np.hstack(list(np.hstack(list(grid)))))
