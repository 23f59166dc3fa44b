"""Conversion between a `Picture` and the message that carries it to another service."""

import numpy as np

from podoba_core.contracts.rpc.descriptors import Pixels
from podoba_core.vision.image import Picture


def encode_pixels(image: Picture) -> Pixels:
    """Return the message for `image`. Its signatures and its model runner are not included."""
    height, width = image.rgb.shape[:2]
    alpha = None if image.alpha is None else image.alpha.tobytes()
    return Pixels(
        rgb=image.rgb.tobytes(), alpha=alpha, width=width, height=height, filling=image.filling
    )


def decode_pixels(pixels: Pixels) -> Picture:
    """Return an image whose read-only arrays share the message's memory."""
    shape = (pixels.height, pixels.width)
    return Picture(
        np.frombuffer(pixels.rgb, np.uint8).reshape(*shape, 3),
        np.frombuffer(pixels.alpha, np.uint8).reshape(shape) if pixels.alpha else None,
        filling=pixels.filling,
    )
