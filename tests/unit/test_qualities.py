"""Tests of the global image qualities and of the classification of graphics and textures."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from podoba_core.vision.qualities import (
    QUALITIES,
    build_quality_fields,
    classify_image_kind,
    compute_colorfulness,
)
from tests.support.colors import RED, WHITE, build_color_bands, generate_random_bytes
from tests.support.images import SCENE_NAMES, load_photo
from tests.support.signatures import to_picture


def measure_qualities(image):
    return build_quality_fields(QUALITIES.extract_quantized(to_picture(image)))


def classify_image(image):
    """Return (is_graphic, is_texture)."""
    return classify_image_kind(QUALITIES.extract_quantized(to_picture(image)))


@pytest.fixture(scope="module")
def photo():
    return np.asarray(load_photo())


@pytest.fixture(scope="module")
def photo_qualities(photo):
    return measure_qualities(photo)


def test_qualities_of_white_image_are_zero_except_brightness():
    expected = {"brightness": 1, "colorfulness": 0, "sharpness": 0, "texture": 0}
    assert measure_qualities(build_color_bands((WHITE, 50))) == expected


def test_colorfulness_of_two_opponent_colors_matches_formula():
    colors = np.array([[100, 0, 50], [0, 100, 50]], np.uint8)
    assert compute_colorfulness(colors) == pytest.approx(100)


def test_halving_pixel_values_halves_brightness(photo, photo_qualities):
    expected = photo_qualities["brightness"] / 2
    assert measure_qualities(photo // 2)["brightness"] == pytest.approx(expected, abs=0.01)


def test_grayscale_conversion_removes_colorfulness(photo_qualities):
    assert photo_qualities["colorfulness"] > 0
    assert measure_qualities(load_photo().convert("L").convert("RGB"))["colorfulness"] == 0


def test_blurring_reduces_sharpness_and_texture(photo, photo_qualities):
    blurred_qualities = measure_qualities(cv2.GaussianBlur(photo, (0, 0), 2))
    assert blurred_qualities["sharpness"] < photo_qualities["sharpness"] / 2
    assert blurred_qualities["texture"] < photo_qualities["texture"]


def test_noise_has_more_texture_than_photo(photo_qualities):
    noise_qualities = measure_qualities(generate_random_bytes(99, 99, 3))
    assert noise_qualities["texture"] > photo_qualities["texture"]


def test_classify_pie_chart_returns_graphic():
    chart = Image.new("RGB", (400, 300), "white")
    ImageDraw.Draw(chart).pieslice((80, 40, 320, 280), 0, 250, RED)
    ImageDraw.Draw(chart).text((20, 10), "Sales by quarter", "black")
    assert classify_image(chart) == (True, False)


def test_classify_smoothed_noise_returns_texture():
    noise = cv2.resize(generate_random_bytes(64, 64, 3), (256, 256))
    assert classify_image(noise) == (False, True)


@pytest.mark.parametrize("scene_name", SCENE_NAMES)
@pytest.mark.parametrize("brightness_divisor", [1, 3])
def test_classify_photo_returns_neither_graphic_nor_texture(scene_name, brightness_divisor):
    rgb = np.asarray(load_photo(scene_name)) // brightness_divisor
    assert classify_image(rgb) == (False, False)
