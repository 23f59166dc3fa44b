"""Cropping of an image to its masked region, for methods that read whole patches."""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.image import Picture
from podoba_core.vision.masks import find_bounding_slices
from podoba_core.vision.region_patches import pad_with_mean


def crop_to_mask(image: Picture) -> tuple[Array, Array | None]:
    """Return the (h, w, 3) uint8 pixels and the (h, w) mask of the region's bounding box.

    Pixels outside the region are set to its mean color. An image without a mask is returned
    whole, with None as the mask.
    """
    if image.mask is None:
        return image.rgb, None
    rgb = np.rint(pad_with_mean(image.rgb, image.mask)[0]).astype(np.uint8)
    return rgb, image.mask[find_bounding_slices(image.mask)]
