"""Resizing of images, and conversion of boxes to pixels."""

import cv2

from podoba_core.contracts.base import Box
from podoba_core.vision.arrays import Array


def resize_image(pixels: Array, width: int, height: int) -> Array:
    """Resize without aliasing: by area averaging to downscale, and bicubically otherwise."""
    is_downscaling = width <= pixels.shape[1] and height <= pixels.shape[0]
    interpolation = cv2.INTER_AREA if is_downscaling else cv2.INTER_CUBIC
    return cv2.resize(pixels, (width, height), interpolation=interpolation)


def compute_size_to_fit(width: int, height: int, max_side: int) -> tuple[int, int]:
    """Return the (width, height) that fits within `max_side` at the same aspect ratio.

    A size that already fits is returned unchanged.
    """
    scale = min(1.0, max_side / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def convert_box_to_pixels(box: Box, image_size: tuple[int, int]) -> list[int]:
    """Return `box` as [x, y, width, height] in pixels; `image_size` is (width, height)."""
    left, top, right, bottom = (
        round(fraction * side) for fraction, side in zip(box, image_size * 2, strict=True)
    )
    return [left, top, right - left, bottom - top]


def resize_to_fit(pixels: Array, max_side: int) -> Array:
    """Downscale `pixels` so that neither side exceeds `max_side`, keeping the aspect ratio."""
    return resize_image(pixels, *compute_size_to_fit(pixels.shape[1], pixels.shape[0], max_side))
