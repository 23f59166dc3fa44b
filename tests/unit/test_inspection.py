"""The pixel digest and the errors of `inspect_file`."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from podoba_core.contracts.errors import BadImage, TooLarge
from podoba_core.media import inspection
from tests.support.image_encoding import (
    NON_UPRIGHT_ORIENTATIONS,
    build_exif,
    encode_frames,
    encode_tiff,
    flip_last_bit,
    inspect_content,
    open_content,
    transpose_for_orientation,
)
from tests.support.images import (
    IMAGE_LIMITS,
    build_dng,
    build_noise_image,
    encode_image,
    load_photo,
)


def count_distinct_digests(*contents):
    return len({inspect_content(content).pixels for content in contents})


def test_same_pixels_in_any_format_have_same_digest():
    tagged_jpeg = encode_image(load_photo(), exif=build_exif(Make="Podoba"), comment="mine")
    image = open_content(tagged_jpeg).convert("RGB")
    lossless_files = [
        *(encode_image(image, format) for format in ("PNG", "BMP", "TIFF", "PPM")),
        encode_image(image, "WEBP", lossless=True, method=0),
        encode_image(image.convert("RGBA"), "PNG"),
    ]
    assert count_distinct_digests(tagged_jpeg, encode_image(load_photo()), *lossless_files) == 1


@pytest.mark.parametrize("mode", ["L", "1"])
def test_same_pixels_in_any_mode_have_same_digest(mode):
    original = load_photo().convert(mode)
    gray = original.convert("L")
    images = [original, *(gray.convert(other_mode) for other_mode in ("P", "LA", "RGB", "RGBA"))]
    assert count_distinct_digests(*(encode_image(image, "PNG") for image in images)) == 1


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", NON_UPRIGHT_ORIENTATIONS)
def test_inspect_with_orientation_tag_equals_upright_pixels(orientation, format, monkeypatch):
    upright_image = load_photo().crop((0, 0, 101, 75))
    expected = inspect_content(encode_image(upright_image, format))
    monkeypatch.setattr(inspection, "_MAX_BAND_PIXELS", 2000)
    stored_image = transpose_for_orientation(upright_image, orientation)
    exif = build_exif(Orientation=orientation)
    actual = inspect_content(encode_image(stored_image, format, exif=exif))
    assert (actual.pixels, actual.axes) == (expected.pixels, expected.axes)


def test_any_changed_value_changes_digest():
    rgb_image = build_noise_image(1)
    deep_rgb = np.asarray(rgb_image).astype(np.uint16) * 256
    deep_gray_image = Image.fromarray(deep_rgb[..., 0].copy())
    images = [
        rgb_image,
        deep_gray_image,
        *map(flip_last_bit, (rgb_image, rgb_image.convert("RGBA"), deep_gray_image)),
        Image.new("L", (2, 3)),
        Image.new("L", (3, 2)),
    ]
    contents = [encode_image(image, "PNG") for image in images]
    for low_bits in (0, 1):
        contents.append(encode_tiff(deep_rgb + low_bits, photometric="rgb"))
        contents.append(b"P6 48 48 65535 " + (deep_rgb + low_bits).astype(">u2").tobytes())
    assert count_distinct_digests(*contents) == len(contents)


@pytest.mark.parametrize("format", ["GIF", "PNG", "TIFF", "WEBP"])
def test_digest_of_animation_depends_on_every_frame(format):
    first, second = (
        encode_frames([build_noise_image(seed) for seed in (1, 2, last_seed)], format)
        for last_seed in (3, 4)
    )
    assert count_distinct_digests(first, second, encode_image(build_noise_image(1), format)) == 3
    assert inspect_content(first).frames == 3
    two_frame_limits = replace(IMAGE_LIMITS, max_pixels=2 * 48 * 48)
    first_digest = inspect_content(first, two_frame_limits).pixels
    assert first_digest != inspect_content(second, two_frame_limits).pixels


def test_inspect_with_truncated_later_frame_returns_distinct_digest():
    animation = encode_frames([build_noise_image(1), build_noise_image(2)], "GIF")
    first_frame = encode_image(build_noise_image(1), "GIF")
    assert count_distinct_digests(animation, animation[:-200], first_frame) == 3


def test_digest_of_mpo_ignores_auxiliary_image():
    mpo = encode_frames([load_photo(), build_noise_image(1)], "MPO")
    assert count_distinct_digests(mpo, encode_image(load_photo())) == 1


def test_digest_of_raw_file_differs_from_its_preview():
    dng = build_dng(load_photo())
    assert count_distinct_digests(dng, dng + b"\0", encode_image(load_photo(), "PNG")) == 3


@pytest.mark.parametrize(
    "content",
    [b"", b"a note", encode_image(load_photo())[:3000]],
    ids=["empty", "text", "truncated"],
)
def test_inspect_invalid_file_raises_bad_image(content):
    with pytest.raises(BadImage):
        inspect_content(content)


def test_inspect_past_pixel_limit_raises_too_large():
    with pytest.raises(TooLarge):
        inspect_content(encode_image(load_photo()), replace(IMAGE_LIMITS, max_pixels=1000))
