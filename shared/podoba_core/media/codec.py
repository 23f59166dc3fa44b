"""Decoding of supported files to upright sRGB at working size, and JPEG and PNG encoding."""

import io
import warnings
from dataclasses import dataclass
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image

from podoba_core.contracts.api.images import FileProperties
from podoba_core.contracts.limits import ImageLimits
from podoba_core.media import formats, raw
from podoba_core.media.embedded_metadata import read_embedded_properties
from podoba_core.media.image_reader import CORRUPT_DATA_ERRORS, OpenedImage, read_image
from podoba_core.media.pixel_conversion import convert_to_srgb_image, estimate_conversion_bytes
from podoba_core.vision.arrays import Array
from podoba_core.vision.image import Picture
from podoba_core.vision.resize import compute_size_to_fit

WORKING_SIDE_PIXELS = 400
THUMBNAIL_JPEG_QUALITY = 85

# Pillow warns about corrupt EXIF blocks, which are common and do not affect the pixels.
warnings.filterwarnings("ignore", module=r"PIL\.")

# For each EXIF orientation, the transpose that makes the image upright.
_TRANSPOSES_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
AXIS_SWAPPING_TRANSPOSES = frozenset(
    _TRANSPOSES_BY_ORIENTATION[orientation] for orientation in (5, 6, 7, 8)
)


@dataclass(frozen=True)
class DecodedImage:
    """The pixels at working size, and the properties of the full-size file."""

    image: Picture
    properties: FileProperties


def read_exif(image: Image.Image) -> Image.Exif:
    """Return the EXIF data of `image`, which is empty if the block is corrupt."""
    try:
        return image.getexif()
    except CORRUPT_DATA_ERRORS:
        return Image.Exif()


def load_pixels(image: Image.Image, preview: raw.RawPreview | None) -> Image.Transpose | None:
    """Load the pixels, and return the transpose that makes them upright, if one is needed."""
    image.load()
    # Read the tag after loading, because a codec that rotates the pixels itself also clears it.
    orientation = read_exif(image).get(ExifTags.Base.Orientation)
    if not orientation and preview:
        orientation = preview.exif_orientation
    return _TRANSPOSES_BY_ORIENTATION.get(orientation) if isinstance(orientation, int) else None


def compute_upright_size(
    size: tuple[int, int], transpose: Image.Transpose | None
) -> tuple[int, int]:
    """Return the (width, height) of an image of `size` after `transpose`."""
    return (size[1], size[0]) if transpose in AXIS_SWAPPING_TRANSPOSES else size


def _decode_first_frame(opened_image: OpenedImage, max_side: int) -> DecodedImage:
    image, full_size = opened_image.image, opened_image.image.size
    target_size = compute_size_to_fit(*full_size, max_side)
    is_drafted = image.draft(None, target_size)
    opened_image.reserve_memory(estimate_conversion_bytes(image, target_size), full_size)
    properties = read_embedded_properties(image, read_exif) if image.format == "TIFF" else None
    transpose = load_pixels(image, opened_image.preview)
    properties = properties or read_embedded_properties(image, read_exif)
    if not is_drafted:  # a codec that rotates the pixels may have swapped the sides
        full_size = image.size
    srgb_image = convert_to_srgb_image(image, compute_size_to_fit(*full_size, max_side), transpose)
    width, height = compute_upright_size(full_size, transpose)
    format_name = "raw" if opened_image.preview else formats.get_format_name(image)
    updates = {"width": width, "height": height, "format": format_name}
    return DecodedImage(srgb_image, properties.model_copy(update=updates))


def decode_image(
    stream: BinaryIO, limits: ImageLimits, max_side: int = WORKING_SIDE_PIXELS
) -> DecodedImage:
    """Decode the first frame to upright sRGB, with sides of at most `max_side` pixels.

    Raises `BadImage`, `TooLarge` or `Busy`, as `read_image` does.
    """
    return read_image(
        stream, limits, lambda opened_image: _decode_first_frame(opened_image, max_side)
    )


def read_pixel_values(stream: BinaryIO, limits: ImageLimits) -> Array:
    """Return the stored values at full size, without color conversion.

    Raises `BadImage`, `TooLarge` or `Busy`, as `read_image` does.
    """

    def read_array(opened_image: OpenedImage) -> Array:
        # Pillow exports the pixels in chunks, and then joins them.
        opened_image.reserve_memory(2 * 4 * opened_image.image.width * opened_image.image.height)
        return np.asarray(opened_image.image)

    return read_image(stream, limits, read_array)


def encode_jpeg(rgb: Array) -> bytes:
    """Encode an (H, W, 3) uint8 array at `THUMBNAIL_JPEG_QUALITY`."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    _, buffer = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, THUMBNAIL_JPEG_QUALITY])
    return buffer.tobytes()


def encode_thumbnail(image: Picture) -> bytes:
    """Encode `image` as a JPEG that has none of the original's metadata."""
    return encode_jpeg(image.rgb)


def encode_png(pixels: Array) -> bytes:
    """Encode an (H, W) or (H, W, channels) array with fast compression."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()


def decode_rgb(encoded: bytes) -> Array:
    """Decode a JPEG or PNG that Podoba encoded to (H, W, 3) uint8. No limits are checked."""
    return np.asarray(cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR_RGB))


def decode_label_map(encoded: bytes | None) -> Array:
    """Decode a label map that Podoba encoded to an (H, W) array. No limits are checked."""
    return np.asarray(Image.open(io.BytesIO(encoded or b"")))
