"""Upper bounds on the memory that the codecs allocate, computed from an image's header.

The coefficients are measured peaks of resident memory, which the tests verify.
"""

import io
import math
import re
import struct
from typing import Any, BinaryIO

from PIL import ExifTags, Image, ImageMode

HEADER_BYTES = 65_536
# Codec state, thread stacks and tables, independent of the image size.
BASE_BYTES = 16_000_000
# Pillow's pointer to each row, and a codec's row buffers.
_BYTES_PER_ROW = 16
_BYTES_PER_COLUMN = 24
_JPEG2000_CODE_BLOCK_BYTES = 600
_JPEG2000_TILE_BYTES = 12_000
_TIFF_PHOTOMETRIC_YCBCR = 6
_JPEG_START_OF_SCAN = 0xFFDA
# The number of copies of the file in Python and in the codec, including a RAW file's preview.
_FILE_COPY_COUNTS = {"WEBP": 2, "AVIF": 2, "HEIF": 2, "JPEG2000": 2, "TIFF": 1, "RAW": 3}
# For a GIF or PNG: the canvas, the previous frame, the disposal area and their conversions.
ANIMATION_BYTES_PER_PIXEL = 26
# LibRaw's sensor data and working image, for a linear floating-point DNG.
RAW_BYTES_PER_PIXEL = 28


def read_header(stream: BinaryIO) -> bytes:
    """Return the first `HEADER_BYTES` of `stream`, and restore its position."""
    position = stream.tell()
    stream.seek(0)
    header = stream.read(HEADER_BYTES)
    stream.seek(position)
    return header


def estimate_file_bytes(format_name: str | None, file_size: int) -> int:
    """Return the memory needed to open a file of `file_size` bytes, without its pixels."""
    return BASE_BYTES + _FILE_COPY_COUNTS.get(format_name or "", 0) * file_size


def get_bytes_per_pixel(image: Image.Image) -> int:
    """Return Pillow's storage per pixel, which pads a multi-band pixel to four bytes."""
    mode = ImageMode.getmode(image.mode)
    return 4 if len(mode.bands) > 1 else int(mode.typestr[-1])


def _is_single_scan_jpeg(stream: BinaryIO, component_count: int) -> bool:
    """Return whether the first scan has every component, or False if the markers are irregular."""
    stream.seek(2)
    while len(segment := stream.read(5)) == 5:
        marker, length, scan_component_count = struct.unpack(">HHB", segment)
        if marker == _JPEG_START_OF_SCAN:
            return bool(scan_component_count == component_count)
        if length < 2 or not (0xFFC0 <= marker < 0xFFD0 or 0xFFDA < marker < 0xFFFF):
            break
        stream.seek(length - 3, io.SEEK_CUR)
    return False


def _estimate_jpeg_coefficient_bytes(image: Any, stream: BinaryIO, size: tuple[int, int]) -> float:
    """Return the size of libjpeg's coefficient buffer for an image of full size `size`.

    For a file with several scans, it holds every coefficient, even after `draft`.
    """
    if not image.info.get("progressive") and _is_single_scan_jpeg(stream, image.layers):
        return 0
    _, horizontal_factors, vertical_factors, _ = zip(*image.layer, strict=True)
    samples_per_pixel = math.sumprod(horizontal_factors, vertical_factors) / max(
        1, max(horizontal_factors) * max(vertical_factors)
    )
    return 2 * samples_per_pixel * (size[0] + 32) * (size[1] + 32)


def _estimate_tiff_buffer_bytes(image: Any) -> int:
    """Return the size of one decompressed strip or tile, which may be larger than the image."""
    if not image.use_load_libtiff:
        return 0
    tags, tag = image.tag_v2, ExifTags.Base
    width, height = tags[tag.ImageWidth], tags[tag.ImageLength]
    if tag.TileWidth in tags:
        width, height = tags[tag.TileWidth], tags.get(tag.TileLength, height)
    else:
        height = min(height, tags.get(tag.RowsPerStrip) or height)
    bytes_per_sample = math.ceil(max(tags.get(tag.BitsPerSample, (8,))) / 8)
    if "jpeg" in image.info.get("compression", ""):
        bytes_per_sample += 2  # the coefficients of a progressive strip
    rgba_bytes = 4 if tags.get(tag.PhotometricInterpretation) == _TIFF_PHOTOMETRIC_YCBCR else 0
    bytes_per_pixel = bytes_per_sample * tags.get(tag.SamplesPerPixel, 1) + rgba_bytes
    return int(int(width) * int(height) * bytes_per_pixel)


def _estimate_jpeg2000_bytes_per_pixel(image: Image.Image, header: bytes) -> float:
    """Return the cost of OpenJPEG's samples, Pillow's copy, and the code block and tile state."""
    band_count = len(image.getbands())
    size_segment = re.search(rb"\xff\x4f\xff\x51.{20}(.{8}).{10}(.)", header, re.DOTALL)
    style_segment = size_segment and re.search(
        rb"\xff\x52\x00.(.).{4}(.)(.)(.)..(.{0,33})", header[size_segment.end() :], re.DOTALL
    )
    if not (size_segment and style_segment):
        return band_count * (8 + _JPEG2000_CODE_BLOCK_BYTES / 16)
    style, level_count, block_width_exponent, block_height_exponent = map(
        ord, style_segment.groups()[:4]
    )
    precincts = style_segment[5][: level_count + 1] if style & 1 else b"\xff"
    # A code block is no larger than half of its precinct. The last resolution has most samples.
    blocks_per_sample = sum(
        0.25**level
        / 2
        ** (
            min(block_width_exponent + 2, (exponents & 15) - 1)
            + min(block_height_exponent + 2, (exponents >> 4) - 1)
        )
        for level, exponents in enumerate(reversed(precincts))
    )
    tile_pixels = max(1, math.prod(struct.unpack(">II", size_segment[1])))
    bit_depth = (ord(size_segment[2]) & 127) + 1
    bytes_per_sample = 4.25 + (1 if bit_depth <= 8 else 2 if bit_depth <= 16 else 4)
    state_bytes = (
        blocks_per_sample * _JPEG2000_CODE_BLOCK_BYTES + _JPEG2000_TILE_BYTES / tile_pixels
    )
    return float(band_count * (bytes_per_sample + state_bytes))


def _estimate_yuv_bytes_per_pixel(image: Image.Image, header: bytes) -> float:
    """Return the bytes per pixel of the YUV and alpha planes of an AVIF or HEIF image."""
    if image.format == "HEIF":
        is_deep = int(image.info.get("bit_depth", 16)) > 8
        is_subsampled = image.info.get("chroma") == 420
    else:
        flags = b"".join(re.findall(rb"av1C..(.)", header, re.DOTALL)) or b"\x40"
        is_deep = any(flag & 0x40 for flag in flags)
        is_subsampled = all(flag & 0x0C == 0x0C for flag in flags)
    color_samples = 1.5 if is_subsampled else 3
    alpha_samples = 1 if image.has_transparency_data else 0
    return (color_samples + alpha_samples) * (2 if is_deep else 1)


def estimate_load_bytes(
    image: Image.Image, stream: BinaryIO | None, full_size: tuple[int, int] | None = None
) -> int:
    """Return the peak memory of `image.load()`, excluding what `estimate_file_bytes` counts.

    Parameters
    ----------
    image : Image
        The image, positioned at the frame to load.
    stream : BinaryIO or None
        The image's file, or None if its pixels are already loaded.
    full_size : (int, int), optional
        The width and height before `Image.draft`, if that was called.
    """
    bytes_per_pixel: float = get_bytes_per_pixel(image)
    buffer_bytes: float = 0
    if stream is not None:
        position, is_later_frame = stream.tell(), image.tell() > 0
        match image.format:
            case "JPEG" | "MPO":
                buffer_bytes = _estimate_jpeg_coefficient_bytes(
                    image, stream, full_size or image.size
                )
            case "GIF" | "PNG" if is_later_frame:
                bytes_per_pixel = ANIMATION_BYTES_PER_PIXEL
            case "GIF":
                bytes_per_pixel += 1  # the disposal area
            case "PNG" if getattr(image, "is_animated", False):
                bytes_per_pixel *= 3
            case "BMP" | "PPM" if getattr(image, "tile", [("raw",)])[0][0] != "raw":
                bytes_per_pixel *= 3  # decoded in Python, into a bytearray that is then copied
            case "TIFF":
                buffer_bytes = _estimate_tiff_buffer_bytes(image)
                if getattr(image, "tag_v2", {}).get(ExifTags.Base.Orientation, 1) != 1:
                    bytes_per_pixel *= 2
            case "WEBP":  # two canvases, a copy in Python, and Pillow's image
                is_animated = getattr(image, "is_animated", False)
                still_bytes_per_pixel = 13.25 if image.has_transparency_data else 12.25
                bytes_per_pixel = 21 if is_animated else still_bytes_per_pixel
            case "HEIF":
                yuv_bytes = _estimate_yuv_bytes_per_pixel(image, read_header(stream))
                bytes_per_pixel = 7 + 1.75 * yuv_bytes
            case "AVIF":
                # A sequence's decoder keeps up to eight reference frames.
                if is_later_frame:
                    frame_count = 10
                else:
                    frame_count = 3 if getattr(image, "is_animated", False) else 2
                yuv_bytes = _estimate_yuv_bytes_per_pixel(image, read_header(stream))
                bytes_per_pixel = 8 + frame_count * yuv_bytes
            case "JPEG2000":
                bytes_per_pixel += _estimate_jpeg2000_bytes_per_pixel(image, read_header(stream))
        stream.seek(position)
    row_bytes = _BYTES_PER_ROW * image.height + _BYTES_PER_COLUMN * image.width
    return math.ceil(bytes_per_pixel * image.width * image.height + buffer_bytes) + row_bytes
