"""Validation of a query's box, and cropping of the query image around it."""

from collections.abc import Callable

import numpy as np

from podoba_core.contracts.base import Box
from podoba_core.contracts.errors import Invalid
from podoba_core.media.codec import WORKING_SIDE_PIXELS
from podoba_core.vision.image import Picture
from podoba_core.vision.learned.dinov2_parts import CONTEXT_MARGIN_FRACTION
from podoba_core.vision.resize import resize_to_fit

# A small box on a large photo is cropped from a decode of up to this size.
MAX_DECODE_SIDE_PIXELS = 4096
# A mouse drag may end slightly outside the image. A larger overshoot indicates wrong coordinates.
MAX_OVERSHOOT_FRACTION = 0.05
# Foreground segmentation learns the background from this margin around the box.
FOREGROUND_MARGIN_FRACTION = 0.3


def normalize_box(pixel_box: tuple[float, float, float, float], image_size: tuple[int, int]) -> Box:
    """Convert (x, y, width, height) in pixels to (left, top, right, bottom) from 0 to 1.

    `image_size` is the upright image's (width, height). Raises `Invalid` if the box is outside it.
    """
    x, y, width, height = pixel_box
    formatted_box = f"{x:g},{y:g},{width:g},{height:g}"
    if max(pixel_box) <= 1 < min(image_size):
        raise Invalid(
            "`box` is x, y, width and height in pixels, not in fractions of the image; "
            f"got {formatted_box}"
        )
    corners = np.array([x, y, x + width, y + height]) / (*image_size, *image_size)
    clipped_corners = corners.clip(0, 1)
    left, top, right, bottom = clipped_corners.tolist()
    overshoot = np.abs(corners - clipped_corners).max()
    if overshoot > MAX_OVERSHOOT_FRACTION or left == right or top == bottom:
        raise Invalid(
            f"the box {formatted_box} (x, y, width, height) does not lie within "
            f"the upright image, which is {image_size[0]} x {image_size[1]} pixels"
        )
    return left, top, right, bottom


def crop_with_margin(
    decode_at_max_side: Callable[[int], Picture], box: Box, needs_background: bool
) -> tuple[Picture, Box]:
    """Crop `box` and a margin around it, and resize the crop to working size.

    Parameters
    ----------
    decode_at_max_side
        Returns the image with a longer side of up to the given number of pixels.
    box
        (left, top, right, bottom) as fractions of the image.
    needs_background
        Whether the margin must be wide enough for foreground segmentation.

    Returns
    -------
    The crop, and `box` as fractions of the crop.
    """
    box_start, box_end = np.array(box[:2]), np.array(box[2:])
    margin_fraction = CONTEXT_MARGIN_FRACTION
    if needs_background:
        margin_fraction = max(margin_fraction, FOREGROUND_MARGIN_FRACTION)
    margin = (box_end - box_start) * margin_fraction
    crop_start, crop_end = (box_start - margin).clip(0), (box_end + margin).clip(0, 1)
    crop_size = crop_end - crop_start
    decode_side = min(MAX_DECODE_SIDE_PIXELS, round(WORKING_SIDE_PIXELS / crop_size.max()))
    crop = decode_at_max_side(decode_side).crop((*crop_start, *crop_end))
    corners_in_crop = (np.array([box_start, box_end]) - crop_start) / crop_size
    left, top, right, bottom = corners_in_crop.ravel().tolist()
    return Picture(resize_to_fit(crop.rgb, WORKING_SIDE_PIXELS)), (left, top, right, bottom)
