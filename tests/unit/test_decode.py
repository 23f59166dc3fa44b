"""Decoding of image formats, pixel modes, orientations and embedded metadata."""

import io
import struct
import zlib
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageDraw, ImageOps

from podoba_core.contracts.errors import BadImage, Invalid, TooLarge
from podoba_core.contracts.limits import ImageLimits
from podoba_core.media.codec import decode_image, encode_thumbnail
from podoba_core.media.embedded_metadata import parse_xmp_properties
from podoba_core.media.pixel_conversion import _build_srgb_transform
from tests.support.image_encoding import (
    NON_UPRIGHT_ORIENTATIONS,
    build_exif,
    encode_frames,
    encode_tiff,
    open_content,
    transpose_for_orientation,
)
from tests.support.images import (
    build_dng,
    build_noise_image,
    build_xmp,
    compute_mean_absolute_error,
    decode_content,
    encode_image,
    load_photo,
)

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
ORIENTATIONS = (1, *NON_UPRIGHT_ORIENTATIONS)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM"])
def test_decode_any_format_returns_same_pixels(format):
    result = decode_content(encode_image(load_photo(), format))
    assert compute_mean_absolute_error(result.image.rgb, load_photo()) < 4
    assert result.properties.format == format.lower()
    assert result.properties.width == load_photo().width


@pytest.mark.parametrize("orientation", ORIENTATIONS)
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_decode_applies_orientation_once(format, orientation):
    stored_image = transpose_for_orientation(load_photo(), orientation)
    exif = build_exif(Orientation=orientation)
    result = decode_content(encode_image(stored_image, format, exif=exif))
    assert (result.properties.width, result.properties.height) == load_photo().size
    assert compute_mean_absolute_error(result.image.rgb, load_photo()) < 4


def test_decode_heic_with_rotation_in_container_and_exif_rotates_once():
    result = decode_content((DATA_DIRECTORY / "turned.heic").read_bytes())
    assert result.properties.format == "heif"
    assert compute_mean_absolute_error(result.image.rgb, build_noise_image(1).resize((96, 64))) < 6


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_decode_raw_returns_upright_preview(orientation):
    preview = transpose_for_orientation(load_photo(), orientation)
    result = decode_content(build_dng(preview, orientation))
    assert result.properties.format == "raw"
    assert compute_mean_absolute_error(result.image.rgb, load_photo()) < 1


GRAY = np.asarray(load_photo().convert("L"))
GRAY_16_BIT = GRAY * np.uint16(257)
GRAY_ENCODERS = {
    "16-bit PNG": lambda: encode_image(Image.fromarray(GRAY_16_BIT), "PNG"),
    "16-bit big-endian TIFF": lambda: encode_tiff(GRAY_16_BIT, byteorder=">"),
    "16-bit, zero is white": lambda: encode_tiff(~GRAY_16_BIT, photometric="miniswhite"),
    "8-bit, zero is white": lambda: encode_tiff(~GRAY, photometric="miniswhite"),
    "32-bit integers": lambda: encode_tiff(GRAY * np.int32(257)),
    "floats": lambda: encode_tiff(GRAY / np.float32(255)),
    "gray with alpha": lambda: encode_image(Image.fromarray(GRAY).convert("LA"), "PNG"),
    "palette": lambda: encode_image(Image.fromarray(GRAY).convert("P"), "PNG"),
}


@pytest.mark.parametrize("encoding", GRAY_ENCODERS)
def test_decode_gray_scales_values_without_clipping_or_inverting(encoding):
    rgb = decode_content(GRAY_ENCODERS[encoding]()).image.rgb
    assert compute_mean_absolute_error(rgb, GRAY[..., None]) < 0.6


def build_srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def build_bgr_profile():
    """Return sRGB with the red and blue primaries swapped, which has an obvious effect."""
    profile = build_srgb_profile()
    return profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")


COLOR_ENCODERS = {
    "CMYK JPEG": lambda: encode_image(load_photo().convert("CMYK"), quality=95),
    "CMYK TIFF": lambda: encode_image(load_photo().convert("CMYK"), "TIFF"),
    "Lab": lambda: encode_image(load_photo().convert("LAB"), "TIFF"),
    "16-bit RGB": lambda: encode_tiff(np.asarray(load_photo()) * np.uint16(257), photometric="rgb"),
    "ICC profile": lambda: encode_image(
        Image.fromarray(np.asarray(load_photo())[..., ::-1]), "PNG", icc_profile=build_bgr_profile()
    ),
    "corrupt ICC profile": lambda: encode_image(load_photo(), "PNG", icc_profile=b"nonsense"),
}


@pytest.mark.parametrize("encoding", COLOR_ENCODERS)
def test_decode_any_color_space_returns_srgb(encoding):
    rgb = decode_content(COLOR_ENCODERS[encoding]()).image.rgb
    assert compute_mean_absolute_error(rgb, load_photo()) < 3


def test_build_srgb_transform_skips_only_profile_without_effect():
    assert _build_srgb_transform(build_srgb_profile(), "RGB") is None
    assert _build_srgb_transform(build_bgr_profile(), "RGB") is not None


def test_decode_one_bit_image_is_exact():
    image = load_photo().convert("L").point(lambda level: 255 if level > 120 else 0).convert("1")
    rgb = decode_content(encode_image(image, "TIFF")).image.rgb
    assert compute_mean_absolute_error(rgb, image.convert("RGB")) == 0


@pytest.mark.parametrize("format", ["GIF", "TIFF", "WEBP", "PNG", "MPO"])
def test_decode_animation_returns_first_frame(format):
    content = encode_frames([load_photo(), ImageOps.invert(load_photo())], format)
    assert compute_mean_absolute_error(decode_content(content).image.rgb, load_photo()) < 4


@pytest.mark.parametrize("color", ["black", "white", "red"])
@pytest.mark.parametrize("format", ["PNG", "GIF", "WEBP"])
def test_decode_logos_that_differ_only_in_alpha_returns_different_pixels(color, format):
    def decode_logo(draw_shape):
        logo = Image.new("RGBA", (100, 100), color)
        mask = Image.new("L", logo.size)
        draw_shape(ImageDraw.Draw(mask), (20, 20, 80, 80), fill=255)
        logo.putalpha(mask)
        return decode_content(encode_image(logo, format)).image

    circle = decode_logo(ImageDraw.ImageDraw.ellipse)
    square = decode_logo(ImageDraw.ImageDraw.rectangle)
    assert compute_mean_absolute_error(circle.rgb, square.rgb) > 10
    assert (circle.alpha[0, 0], circle.alpha[50, 50]) == (0, 255)


@pytest.mark.parametrize(
    ("size", "expected_shape"), [((790, 36_000), (400, 9)), ((1, 1), (1, 1)), ((5000, 1), (1, 400))]
)
def test_decode_extreme_size_fits_working_size(size, expected_shape):
    result = decode_content(encode_image(Image.new("RGB", size, "teal"), "PNG", compress_level=1))
    assert result.image.rgb.shape[:2] == expected_shape
    assert compute_mean_absolute_error(result.image.rgb, (0, 128, 128)) == 0


def test_decode_large_image_in_bands_equals_direct_resize():
    photo = load_photo()
    large_image = photo.resize((photo.width * 10, photo.height * 10)).convert("RGBA")
    rgb = decode_content(encode_image(large_image, "TIFF")).image.rgb
    expected_image = large_image.convert("RGB").resize(rgb.shape[1::-1])
    assert compute_mean_absolute_error(rgb, expected_image) < 2


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "empty"),
        (b"just some notes", "not an image"),
        (encode_image(load_photo())[:3000], "cut short"),
        (encode_image(load_photo(), "PNG")[:3000], "cut short"),
    ],
    ids=["empty", "text", "truncated jpeg", "truncated png"],
)
def test_decode_invalid_file_raises_bad_image_with_cause(content, expected_message):
    with pytest.raises(BadImage, match=expected_message):
        decode_content(content)


def test_decode_header_past_pixel_limit_names_size_and_limit():
    header = struct.pack(">IIBBBBB", 90_000, 90_000, 8, 2, 0, 0, 0)
    content = bytearray(encode_image(build_noise_image(0), "PNG"))
    content[16:33] = header + struct.pack(">I", zlib.crc32(b"IHDR" + header))
    with pytest.raises(TooLarge, match=r"90,000 x 90,000.*250,000,000"):
        decode_content(bytes(content))


def test_decode_past_byte_limit_names_setting():
    limits = ImageLimits(max_bytes=100, max_pixels=10**9)
    with pytest.raises(TooLarge, match="PODOBA_MAX_IMAGE_BYTES"):
        decode_image(io.BytesIO(encode_image(load_photo())), limits)


SAMPLE_FILES = [
    encode_image(build_noise_image(0), format)
    for format in ("JPEG", "PNG", "GIF", "TIFF", "WEBP", "BMP", "AVIF")
]


@given(st.sampled_from(SAMPLE_FILES), st.lists(st.tuples(st.integers(0, 220), st.integers(0, 255))))
def test_decode_mutated_file_returns_image_or_raises_invalid(sample_file, mutations):
    content = bytearray(sample_file)
    for offset, value in mutations:
        content[offset % len(content)] = value
    try:
        outcome = decode_image(io.BytesIO(content), ImageLimits(10**6, 10**6)).image.rgb.shape[2]
    except Invalid as error:
        outcome = error.code
    assert outcome in (3, "bad-image", "too-large")


def test_decode_reads_date_caption_and_keywords():
    exif = build_exif(ImageDescription="Žluťoučký <b>kůň</b>".encode())
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2021:07:04 18:30:05"
    content = encode_image(load_photo(), exif=exif, xmp=build_xmp("kočka", "a &amp; b"))
    properties = decode_content(content).properties
    assert properties.date == datetime(2021, 7, 4, 18, 30, 5)
    assert properties.caption == "Žluťoučký <b>kůň</b>"
    assert properties.keywords == ["kočka", "a & b"]


def test_decode_with_invalid_date_and_xmp_returns_no_date():
    exif = build_exif(DateTime="0000:00:00 00:00:00")
    content = encode_image(load_photo(), exif=exif, xmp=b"<x><y></x>")
    assert decode_content(content).properties.date is None


def test_decode_with_corrupt_exif_returns_image():
    content = encode_image(load_photo(), exif=b"Exif\0\0garbage")
    assert decode_content(content).properties.width == load_photo().width


def test_parse_xmp_does_not_expand_entities():
    packet = b'<!DOCTYPE x [<!ENTITY a "boom">]>' + build_xmp("&a;")
    assert parse_xmp_properties(packet).keywords == []


def test_encode_thumbnail_omits_metadata():
    content = encode_image(
        load_photo(), exif=build_exif(Artist="Secret"), xmp=build_xmp("Secret"), comment="Secret"
    )
    thumbnail = encode_thumbnail(decode_content(content).image)
    assert b"Secret" not in thumbnail
    assert compute_mean_absolute_error(open_content(thumbnail), load_photo()) < 5
