"""Operations of the segmentation service, other than those in `rpc.descriptors`."""

from podoba_core.contracts.api.regions import Segment, Segmentation
from podoba_core.contracts.base import Box, Message
from podoba_core.contracts.rpc.descriptors import Pixels
from podoba_core.contracts.rpc.operation import Operation


class SegmentThumbnailRequest(Segment):
    """A request to segment a JPEG thumbnail. `query` names the image in the response."""

    query: str
    thumbnail: bytes
    original_size: tuple[int, int]  # (width, height), in which the regions are reported
    concepts: dict[str, str] = {}  # custom concept definitions, by name


class BoxedImage(Message):
    """An image, and the box that contains its subject."""

    pixels: Pixels
    box: Box


SEGMENT = Operation("segmentation", "segment", SegmentThumbnailRequest, Segmentation)
ISOLATE_FOREGROUND = Operation("segmentation", "isolate", BoxedImage, BoxedImage)
