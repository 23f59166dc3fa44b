"""Extraction of a query's signatures by the services that own its descriptors."""

from collections.abc import Iterable

from podoba_core.contracts.base import Box
from podoba_core.contracts.rpc.descriptors import DESCRIBE, DescribeRequest
from podoba_core.media.codec import decode_rgb, encode_thumbnail
from podoba_core.pipeline.pixels import encode_pixels
from podoba_core.pipeline.routing import find_next_service, get_service
from podoba_core.runtime.bus import Bus
from podoba_core.vision import registry
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.image import Picture


def extract_signatures(
    bus: Bus, image: Picture, descriptors: Iterable[Descriptor], box: Box | None = None
) -> dict[str, bytes]:
    """Extract the signatures of `image`, or of its `box`, by calling each descriptor's service.

    Returns packed signatures by key, including those that `descriptors` are derived from.
    Signatures already in `image.signatures` are reused.
    """
    required_keys = registry.collect_required_keys(descriptors)
    signatures = dict(image.signatures)
    while service := find_next_service(missing_keys := required_keys - signatures.keys()):
        service_keys = sorted(
            key
            for key in missing_keys
            if get_service(registry.get_descriptor_by_key(key)) == service
        )
        if service == "extraction":
            request = DescribeRequest(keys=service_keys, pixels=encode_pixels(image), box=box)
        elif service == "segmentation":
            # Stored images are segmented from their JPEG thumbnail, so a query must be too.
            thumbnail = Picture(decode_rgb(encode_thumbnail(image.crop(box) if box else image)))
            request = DescribeRequest(keys=service_keys, pixels=encode_pixels(thumbnail))
        else:
            request = DescribeRequest(keys=service_keys, source_signatures=signatures)
        signatures |= bus.call(DESCRIBE[service], request).signatures
    return signatures


def extract_packed_signatures(
    image: Picture, descriptors: Iterable[Descriptor], box: Box | None = None
) -> dict[str, bytes]:
    """Extract the signatures of `image`, or of its `box`, in this process; packed, by key."""
    return {
        descriptor.key: descriptor.pack(descriptor.extract_in_box(image, box))
        for descriptor in descriptors
    }
