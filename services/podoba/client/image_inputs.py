"""Conversion of paths, bytes, files, Pillow images and arrays to uploads."""

import io
import math
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from podoba_core.contracts.api.images import NewImage
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.errors import BadImage, Invalid, NotFound
from podoba_core.media.memory_budget import DECODE_BUDGET
from podoba_core.media.paths import format_path

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL import Image

type PathLike = str | os.PathLike[str]
type ImageLike = PathLike | bytes | BinaryIO | Image.Image | NDArray[Any]

_PNG_MODES = {"1", "L", "LA", "P", "RGB", "RGBA", "I;16"}
_TIFF_MODES = {"CMYK", "LAB", "I", "F", "I;16B", "I;16L"}
# The upright copy, its conversion, and the encoded file.
_ENCODING_BYTES_PER_PIXEL = 12
# Two floating-point temporaries, while an array is scaled to 8 bits.
_SCALING_BYTES_PER_VALUE = 16
_MAX_VALUES_BY_DTYPE_KIND = {"b": 1, "f": 1, "u": 255, "i": 255}


def to_absolute_path(path: PathLike) -> str:
    """Return `path` as an absolute path, with "~" expanded."""
    if not isinstance(path, str | os.PathLike):
        raise Invalid(f"expected a path, not {type(path).__name__}")
    if not os.fspath(path):
        raise Invalid("a path is empty")
    return os.path.abspath(os.path.expanduser(path))


def open_binary_file(path: str) -> BinaryIO:
    """Open a file for reading, or raise `NotFound` or `Invalid`."""
    try:
        return Path(path).open("rb")
    except FileNotFoundError:
        raise NotFound(f"there is no file {format_path(path)}") from None
    except OSError as error:
        raise Invalid(f"cannot read {format_path(path)}: {error.strerror}") from None


def _convert_array(array: Any) -> Image.Image:
    """Return an array of shape (H, W) or (H, W, 1 to 4) as an 8-bit Pillow image."""
    import numpy as np
    from PIL import Image

    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise BadImage(
            f"an image array must have the shape (H, W), (H, W, 3) or (H, W, 4); got {array.shape}"
        )
    is_uint16 = array.dtype.kind == "u" and array.itemsize == 2
    max_value = 65535 if is_uint16 else _MAX_VALUES_BY_DTYPE_KIND.get(array.dtype.kind)
    if max_value is None or not 0 <= array.min() <= array.max() <= max_value:
        raise BadImage(
            "an image array must hold floats from 0 to 1, integers from 0 to 255, or uint16"
        )
    if array.dtype != np.uint8:
        array = np.rint(array * np.float32(255 / max_value)).astype(np.uint8)
    return Image.fromarray(array)


def _encode_within_budget(image: Any) -> bytes:
    """Encode a Pillow image or an array, once the decode budget has the memory for it.

    The caller already holds the pixels, so this waits for the budget and never rejects the image.
    """
    import numpy as np
    from PIL import Image

    from podoba_core.media.memory_estimates import estimate_load_bytes

    if isinstance(image, Image.Image):
        stream = getattr(image, "fp", None)
        is_unloaded = stream is not None and not getattr(stream, "closed", False)
        load_bytes = estimate_load_bytes(image, stream) if is_unloaded else 0
        encoding_bytes = _ENCODING_BYTES_PER_PIXEL * image.width * image.height
        with DECODE_BUDGET.reserve(load_bytes + encoding_bytes):
            return _encode_pillow_image(image)
    if not hasattr(image, "__array__"):
        type_name = type(image).__name__
        raise Invalid(f"an image is a path, bytes, a Pillow image or an array, not {type_name}")
    array = np.asarray(image)
    scaling_bytes = 0 if array.dtype == np.uint8 else _SCALING_BYTES_PER_VALUE * array.size
    encoding_bytes = _ENCODING_BYTES_PER_PIXEL * math.prod(array.shape[:2])
    with DECODE_BUDGET.reserve(max(scaling_bytes, encoding_bytes)):
        return _encode_pillow_image(_convert_array(array))


def _encode_pillow_image(image: Image.Image) -> bytes:
    """Return the upright image as a PNG, or as a TIFF if PNG lacks its mode."""
    from PIL import ImageOps

    try:
        upright_image = ImageOps.exif_transpose(image)
    except (OSError, ValueError) as error:
        raise BadImage(f"the Pillow image cannot be read: {error}") from error
    buffer = io.BytesIO()
    if upright_image.mode in _TIFF_MODES:
        upright_image.save(buffer, "TIFF")
    else:
        png_image = (
            upright_image if upright_image.mode in _PNG_MODES else upright_image.convert("RGBA")
        )
        png_image.save(buffer, "PNG", compress_level=2, exif=upright_image.getexif())
    return buffer.getvalue()


def build_upload(image: ImageLike, attributes: NewImage | None = None) -> Upload:
    """Return an upload of `image`. A path is opened, and pixels are encoded, only on use."""
    attributes = attributes or NewImage()
    if isinstance(image, str | os.PathLike):
        if re.match(r"(https?|s3)://", os.fspath(image)):
            raise Invalid("a query cannot be a URL; download the image, or add it and use its id")
        path = to_absolute_path(image)
        return Upload(format_path(path), lambda: open_binary_file(path), attributes)
    if isinstance(image, io.TextIOBase):
        raise Invalid("open the image's file in binary mode")
    if hasattr(image, "read"):
        image = image.read()
    if isinstance(image, bytes | bytearray | memoryview):
        content = bytes(image)
        return Upload("image", lambda: io.BytesIO(content), attributes)
    return Upload("image", lambda: io.BytesIO(_encode_within_budget(image)), attributes)
