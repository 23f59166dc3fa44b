"""Full-resolution inspection of an image file: a pixel digest, and evidence of fidelity."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile

from podoba_core.contracts.documents.inspection import Inspection
from podoba_core.contracts.errors import TooLarge
from podoba_core.contracts.limits import ImageLimits
from podoba_core.media import codec, raw
from podoba_core.media.digest import hash_stream
from podoba_core.media.embedded_metadata import read_capture_time
from podoba_core.media.image_reader import CORRUPT_DATA_ERRORS, OpenedImage, read_image
from podoba_core.media.memory_estimates import read_header
from podoba_core.media.pixel_conversion import build_deep_gray_scaler
from podoba_core.vision.arrays import Array
from podoba_core.vision.duplicates import fidelity

MAX_FRAMES = 10_000
# Small enough to stay in the CPU cache from cropping to hashing.
_MAX_BAND_PIXELS = 250_000
_FULL_PALETTE_THRESHOLD = 128  # palette entries in use
_EDITOR_NAME_PATTERN = re.compile(
    "adobe|photoshop|lightroom|gimp|picasa|paint|snapseed|acdsee|irfan|xnview|faststone|darktable"
    "|rawtherapee|capture one|affinity|pixelmator|luminar|zoner|magick|windows photo|instagram",
    re.IGNORECASE,
)
_OptionalTranspose = Image.Transpose | None
# The transposes that move the last stored row or column to the top, and to the left.
_Y_REVERSING_TRANSPOSES = (
    Image.Transpose.ROTATE_180,
    Image.Transpose.FLIP_TOP_BOTTOM,
    Image.Transpose.TRANSVERSE,
    Image.Transpose.ROTATE_90,
)
_X_REVERSING_TRANSPOSES = (
    Image.Transpose.ROTATE_180,
    Image.Transpose.FLIP_LEFT_RIGHT,
    Image.Transpose.TRANSVERSE,
    Image.Transpose.ROTATE_270,
)


def _iterate_bands(image: Image.Image, transpose: _OptionalTranspose) -> Iterator[Image.Image]:
    """Yield the upright image in horizontal bands from the top, which avoids a full-size copy."""
    width, height = codec.compute_upright_size(image.size, transpose)
    row_count = max(1, _MAX_BAND_PIXELS // width)
    for top in range(0, height, row_count):
        start, end = top, min(top + row_count, height)
        if transpose in _Y_REVERSING_TRANSPOSES:
            start, end = height - end, height - start
        if transpose in codec.AXIS_SWAPPING_TRANSPOSES:
            band = image.crop((start, 0, end, width))
        else:
            band = image.crop((0, start, width, end))
        yield band if transpose is None else band.transpose(transpose)


class _FrameSummary(NamedTuple):
    digest: bytes
    is_transparent: bool


def _create_sampler(image: Image.Image, transpose: _OptionalTranspose) -> fidelity.PixelSampler:
    """Return a sampler whose blocks coincide with the JPEG blocks of `image` after `transpose`."""
    width, height = codec.compute_upright_size(image.size, transpose)
    offset_x = width % fidelity.JPEG_BLOCK_SIZE if transpose in _X_REVERSING_TRANSPOSES else 0
    offset_y = height % fidelity.JPEG_BLOCK_SIZE if transpose in _Y_REVERSING_TRANSPOSES else 0
    return fidelity.PixelSampler(width, height, (offset_x, offset_y))


def _get_hashed_color_space(image: Image.Image) -> str:
    """Return "RGB", or the image's own color space if converting to RGB would lose values."""
    if _is_deep_gray(image):
        return image.mode[0]
    return image.mode if image.mode in ("CMYK", "LAB") else "RGB"


def _hash_frame(
    image: Image.Image, transpose: _OptionalTranspose, sampler: fidelity.PixelSampler | None = None
) -> _FrameSummary:
    """Hash the upright pixels of a loaded frame, and add them to `sampler` in the same pass."""
    size = codec.compute_upright_size(image.size, transpose)
    scale_to_8_bits = build_deep_gray_scaler(image) if _is_deep_gray(image) else None
    color_space = _get_hashed_color_space(image)
    color_hash, alpha_hash = hashlib.sha256(f"{size}{color_space}".encode()), hashlib.sha256()
    is_transparent = False
    for stored_band in _iterate_bands(image, transpose):
        band = scale_to_8_bits(stored_band) if scale_to_8_bits else stored_band
        if band.has_transparency_data:
            band = band.convert("RGBA")
            alpha = np.asarray(band.getchannel("A"))
            is_transparent |= bool(alpha.min() < 255)
            alpha_hash.update(alpha.data)
        rgb = np.asarray(band if band.mode == "RGB" else band.convert("RGB"))
        if color_space == "RGB":
            color_hash.update(rgb.data)
        else:
            color_hash.update(np.asarray(stored_band, "<i4" if color_space == "I" else None).data)
        if sampler is not None:
            if is_transparent:
                # All the detail of a logo may be in its alpha channel.
                background = Image.new("RGBA", band.size, "gray")
                rgb = np.asarray(Image.alpha_composite(background, band).convert("RGB"))
            sampler.add_band(rgb)
    digest = color_hash.digest() + (alpha_hash.digest() if is_transparent else b"")
    return _FrameSummary(digest, is_transparent)


def _get_tiff_tags(image: Image.Image) -> Any:
    return getattr(image, "tag_v2", {})


def _is_deep_gray(image: Image.Image) -> bool:
    """Return whether the pixels are 16-bit, 32-bit or floating-point gray levels."""
    return image.mode[0] in "IF"


def _loses_bit_depth(image: Image.Image, header: bytes) -> bool:
    """Return whether Pillow reduces the file's channels to 8 bits. Call this before loading."""
    if _is_deep_gray(image):
        return False
    match image.format:
        case "PNG":
            return header[24] > 8  # the bit depth in the IHDR chunk
        case "TIFF":
            return bool(max(_get_tiff_tags(image).get(ExifTags.Base.BitsPerSample, (1,))) > 8)
        case "PPM" if isinstance(image, ImageFile.ImageFile):
            decoder_arguments = image.tile[0].args
            return isinstance(decoder_arguments, tuple) and decoder_arguments[-1] > 255
        case "HEIF":
            return bool(image.info.get("bit_depth", 8) > 8)
        case "AVIF":  # the high_bitdepth flag in the av1C box
            return bool(re.search(rb"av1C..[\x40-\x7f\xc0-\xff]", header, re.DOTALL))
        case "JPEG2000":  # the first component's depth in the SIZ segment
            return not re.search(rb"\xff\x4f\xff\x51.{38}[\x00-\x07]", header, re.DOTALL)
    return False


def _is_lossless(image: Image.Image, header: bytes) -> bool:
    if image.format == "WEBP":
        chunk = re.search(rb"VP8[ L]", header)
        return chunk is not None and chunk[0] == b"VP8L"
    if image.format == "TIFF":
        return "jpeg" not in image.info.get("compression", "")
    return image.format in ("PNG", "BMP", "PPM", "GIF")


def _has_full_palette(image: Image.Image) -> bool:
    """Return whether most of a color palette is in use, which indicates a quantized photo."""
    if image.mode != "P":
        return False
    palette = np.reshape(image.getpalette() or [], (-1, 3))
    has_color = np.ptp(palette, axis=1).any()
    return bool(has_color and np.count_nonzero(image.histogram()) > _FULL_PALETTE_THRESHOLD)


def _get_chroma_subsampling_factor(image: Image.Image) -> int:
    """Return the number of pixels per chroma sample of a JPEG, or 1 for another format."""
    components = getattr(image, "layer", [])
    if not components:
        return 1
    _, horizontal_factor, vertical_factor, _ = components[0]
    return int(horizontal_factor * vertical_factor)


def _get_quantization_steps(image: Image.Image, transpose: _OptionalTranspose) -> list[int]:
    """Return the 64 luma quantization steps of the upright JPEG, or [] if there are none."""
    table = getattr(image, "quantization", {}).get(0)
    if table is None or image.mode == "CMYK":
        return []
    steps: Array = np.maximum(
        1, np.reshape(table, (fidelity.JPEG_BLOCK_SIZE, fidelity.JPEG_BLOCK_SIZE))
    )
    if transpose in codec.AXIS_SWAPPING_TRANSPOSES:
        steps = steps.T
    return list(steps.ravel().tolist())


def _reserve_memory(opened_image: OpenedImage) -> None:
    """Reserve memory for the frame, one band's conversions, and the `PixelSampler`."""
    width, height = opened_image.image.size
    sample_bytes = fidelity.estimate_sample_bytes(width, height)
    opened_image.reserve_memory(64 * max(_MAX_BAND_PIXELS, width, height) + sample_bytes)


def _hash_later_frames(
    opened_image: OpenedImage, limits: ImageLimits, header: bytes
) -> list[bytes | None]:
    """Return the digest of each frame after the first, or None where it cannot be computed."""
    image = opened_image.image
    digests: list[bytes | None] = []
    total_pixels = image.width * image.height
    try:
        frame_count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        for index in range(1, frame_count):
            try:
                opened_image.seek_frame(index)
                if _get_tiff_tags(image).get(ExifTags.Base.NewSubfileType, 0) & 1:
                    continue  # a thumbnail
                total_pixels += image.width * image.height
                if (
                    total_pixels > limits.max_pixels
                    or index >= MAX_FRAMES
                    or _loses_bit_depth(image, header)
                ):
                    break
                _reserve_memory(opened_image)
            except TooLarge:
                break
            digests.append(_hash_frame(image, codec.load_pixels(image, None)).digest)
        else:
            return digests
    except CORRUPT_DATA_ERRORS:
        return [*digests, None]
    return digests + [None] * min(frame_count - index, MAX_FRAMES)


def inspect_file(stream: BinaryIO, limits: ImageLimits) -> Inspection:
    """Hash the pixels of every frame, and measure the fidelity of the first frame.

    If some pixel data cannot be read, the digest is that of the file's bytes, so that different
    images never have equal digests. This applies to RAW files, color of more than 8 bits, a corrupt
    later frame, and frames beyond `MAX_FRAMES`, the decode budget or, in total, `max_pixels`.

    Raises `BadImage`, `TooLarge` or `Busy`, as `read_image` does.
    """
    return read_image(
        stream, limits, lambda opened_image: _inspect_image(opened_image, stream, limits)
    )


def _inspect_image(opened_image: OpenedImage, stream: BinaryIO, limits: ImageLimits) -> Inspection:
    image, preview, header = opened_image.image, opened_image.preview, read_header(stream)
    _reserve_memory(opened_image)
    loses_bit_depth = _loses_bit_depth(image, header)
    has_unread_data = loses_bit_depth or preview is not None or raw.may_be_raw(image)
    exif = codec.read_exif(image)
    capture_time = read_capture_time(exif)
    transpose = codec.load_pixels(image, preview)
    sampler = _create_sampler(image, transpose)
    first_frame = _hash_frame(image, transpose, sampler)
    inspection = Inspection(
        pixels="",
        lossless=_is_lossless(image, header),
        deep=loses_bit_depth or _is_deep_gray(image),
        transparent=first_frame.is_transparent,
        full_palette=_has_full_palette(image),
        camera=ExifTags.Base.Model in exif or ExifTags.Base.Make in exif,
        edited=bool(_EDITOR_NAME_PATTERN.search(str(exif.get(ExifTags.Base.Software)))),
        taken=capture_time,
        turned_by_tag=transpose is not None,
        profile=bool(image.info.get("icc_profile")),
        steps=_get_quantization_steps(image, transpose),
        colour_cell=_get_chroma_subsampling_factor(image),
        blocks=sampler.select_blocks(),
        colour_detail=sampler.measure_color_detail(),
        axes=sampler.measure_axes(),
    )
    digests: list[bytes | None] = [first_frame.digest]
    if not preview:
        digests += _hash_later_frames(opened_image, limits, header)
    if has_unread_data or None in digests:
        pixel_digest = hash_stream(stream)
    else:
        pixel_digest = hashlib.sha256(repr(digests).encode()).hexdigest()
    return inspection.model_copy(update={"pixels": pixel_digest, "frames": len(digests)})
