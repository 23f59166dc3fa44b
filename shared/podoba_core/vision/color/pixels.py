"""Sampling and counting of pixels for the color descriptors."""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.image import Picture
from podoba_core.vision.masks import find_bounding_slices
from podoba_core.vision.resize import compute_size_to_fit


def sample_pixels(image: Picture, max_side: int) -> tuple[Array, Array]:
    """Subsample `image` to fit within `max_side`, and return (h, w, 3) RGB and its (h, w) mask.

    A masked region is cropped first, and the returned mask is never empty. Nearest-neighbor
    sampling is many times faster than averaging, creates no mixed colors at edges, and takes
    nothing from outside the mask.
    """
    rgb, mask = image.rgb, image.mask
    if mask is None:
        rgb = _subsample_to_fit(rgb, max_side)
        return rgb, np.ones(rgb.shape[:2], bool)
    slices = find_bounding_slices(mask)
    sampled_mask = _subsample_to_fit(mask[slices].view(np.uint8), max_side).view(bool)
    if not sampled_mask.any():  # a thin region can fall between the sampled pixels
        return rgb[slices], mask[slices]
    return _subsample_to_fit(rgb[slices], max_side), sampled_mask


def _subsample_to_fit(pixels: Array, max_side: int) -> Array:
    size = compute_size_to_fit(pixels.shape[1], pixels.shape[0], max_side)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST_EXACT)


def sample_colors(image: Picture, max_side: int) -> Array:
    """Return the (n, 3) uint8 colors of the pixels from `sample_pixels` that are in the mask."""
    rgb, mask = sample_pixels(image, max_side)
    return rgb.reshape(-1, 3) if image.mask is None else rgb[mask]


def fill_outside_mask(rgb: Array, mask: Array) -> Array:
    """Return `rgb` with the pixels outside `mask` set to the mean color inside it."""
    if mask.all():
        return rgb
    return np.where(mask[..., None], rgb, np.rint(rgb[mask].mean(0)).astype(np.uint8))


def compute_bin_fractions(bin_indices: Array, bin_count: int) -> Array:
    """Return the (bin_count,) histogram of `bin_indices`, normalized to sum to one."""
    return np.bincount(bin_indices.ravel(), minlength=bin_count) / bin_indices.size
