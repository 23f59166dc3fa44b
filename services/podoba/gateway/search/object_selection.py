"""Isolation of an object that a user selected in a photo, by a box or by region numbers."""

import cv2
import numpy as np

from podoba_core.contracts.base import Box
from podoba_core.contracts.rpc import segmentation
from podoba_core.media.codec import decode_label_map
from podoba_core.pipeline.pixels import decode_pixels, encode_pixels
from podoba_core.pipeline.query_extraction import extract_signatures
from podoba_core.runtime.bus import Bus
from podoba_core.vision.arrays import Array
from podoba_core.vision.image import Picture
from podoba_core.vision.segment.query import RegionQuery
from podoba_core.vision.shape.silhouette import SILHOUETTE, pack_silhouette_mask

# Regions consist of blocks, whose staircase edges are not part of the shape. In thumbnail pixels.
MASK_SMOOTHING_SIGMA_PIXELS = 3


def isolate_foreground(bus: Bus, image: Picture, box: Box) -> tuple[Picture, Box]:
    """Return `image` with everything but the object in `box` masked, and the object's box."""
    request = segmentation.BoxedImage(pixels=encode_pixels(image), box=box)
    response = bus.call(segmentation.ISOLATE_FOREGROUND, request)
    return decode_pixels(response.pixels), response.box


def extract_box_silhouette(bus: Bus, image: Picture, box: Box) -> dict[str, bytes]:
    """Return the silhouette signature of the object in `box`, by descriptor key.

    If the object is not on a plain background, GrabCut separates it from its surroundings.
    """
    signatures = extract_signatures(bus, image, [SILHOUETTE], box)
    if not SILHOUETTE.is_empty(signatures[SILHOUETTE.key]):
        return signatures
    foreground, foreground_box = isolate_foreground(bus, image, box)
    alpha = foreground.crop(foreground_box).alpha
    return signatures if alpha is None or alpha.all() else pack_silhouette_mask(alpha > 0)


def compute_region_mask(bus: Bus, thumbnail: bytes, expression: str) -> Array:
    """Return the (H, W) bool union of the regions that `expression` names without negation."""
    request = segmentation.SegmentThumbnailRequest(
        query="", thumbnail=thumbnail, original_size=(1, 1), labels=True
    )
    response = bus.call(segmentation.SEGMENT, request)
    region_indices = RegionQuery.parse(expression).list_positive_regions(len(response.regions))
    return np.isin(decode_label_map(response.labels) - 1, region_indices)


def extract_mask_silhouette(mask: Array) -> dict[str, bytes]:
    """Return the silhouette signature of an (H, W) bool region mask, by descriptor key."""
    smoothed = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), MASK_SMOOTHING_SIGMA_PIXELS)
    return pack_silhouette_mask(smoothed > 0.5)
