"""Basic image filters and array helpers that several descriptor families share."""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array


def apply_gaussian_blur(pixels: Array, sigma: float) -> Array:
    """Blur with a Gaussian whose standard deviation is `sigma` pixels."""
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def compute_gradients(pixels: Array) -> tuple[Array, Array]:
    """Return the horizontal and vertical Sobel derivatives, as float32 change per pixel."""
    gradient_x = cv2.Sobel(pixels, cv2.CV_32F, 1, 0, scale=1 / 8)
    gradient_y = cv2.Sobel(pixels, cv2.CV_32F, 0, 1, scale=1 / 8)
    return gradient_x, gradient_y


def compute_gradient_magnitude(pixels: Array) -> Array:
    """Return the (H, W) gradient norm, over all channels, of (H, W) or (H, W, C) `pixels`."""
    gradient_x, gradient_y = compute_gradients(pixels)
    squared_norms = np.atleast_3d(gradient_x * gradient_x + gradient_y * gradient_y)
    return np.asarray(np.sqrt(sum(squared_norms.transpose(2, 0, 1))))


def build_square_kernel(side: int) -> Array:
    """Return a (side, side) structuring element for morphological operations."""
    return np.ones((side, side), np.uint8)


def compute_max_channel_difference(rgb: Array, reference: Array | tuple[float, ...]) -> Array:
    """Return the (H, W) uint8 maximum over the channels of the absolute difference.

    `reference` is either an image of the same shape as `rgb` or a single color.
    """
    red, green, blue = cv2.split(cv2.absdiff(rgb, reference))  # type: ignore[arg-type]
    return np.asarray(np.maximum(np.maximum(red, green), blue))


def compute_local_range(pixels: Array, side: int) -> Array:
    """Return the maximum minus the minimum in the `side` x `side` window around each pixel."""
    return cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, build_square_kernel(side))


def split_into_tiles(pixels: Array, side: int) -> Array:
    """Split (h, w, ...) into (rows, columns, side, side, ...), dropping incomplete tiles."""
    row_count, column_count = pixels.shape[0] // side, pixels.shape[1] // side
    cropped = pixels[: row_count * side, : column_count * side]
    return cropped.reshape(row_count, side, column_count, side, *pixels.shape[2:]).swapaxes(1, 2)
