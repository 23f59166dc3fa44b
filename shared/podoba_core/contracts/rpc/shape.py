"""Operations of the shape service, other than those in `rpc.descriptors`."""

from typing import Literal

from podoba_core.contracts.base import Message
from podoba_core.contracts.rpc.descriptors import Pixels
from podoba_core.contracts.rpc.operation import Operation


class SketchSignatures(Message):
    """A sketch's signatures, for the descriptors that treat a sketch differently from a photo."""

    kind: Literal["lines", "colors"]
    signatures: dict[str, bytes]


class SilhouettePair(Message):
    """Two packed silhouette signatures to align."""

    a: bytes
    b: bytes


class AlignmentDrawing(Message):
    """A drawing of the alignment of two silhouettes."""

    jpeg: bytes


DESCRIBE_SKETCH = Operation("shape", "read_sketch", Pixels, SketchSignatures)
DRAW_ALIGNMENT = Operation("shape", "draw", SilhouettePair, AlignmentDrawing)
