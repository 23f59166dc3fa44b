"""Tests for extracting the silhouette mask of an image, and for tracing thin and dotted masks."""

import cv2
import numpy as np
import pytest
from PIL import Image

from podoba_core.vision.image import Picture
from podoba_core.vision.shape.contour import compute_signed_area
from podoba_core.vision.shape.silhouette_extraction import extract_silhouette_mask
from podoba_core.vision.shape.silhouette_geometry import Silhouette
from tests.support.images import (
    SCENE_NAMES,
    build_noise_image,
    decode_content,
    encode_image,
    load_photo,
)
from tests.support.shapes import build_outline, compute_iou, rasterize_outline, render_mask

IMAGE_SIZE = 320
HAND_MASK = rasterize_outline(build_outline("hand"))
ROWS, COLUMNS = np.indices((IMAGE_SIZE, IMAGE_SIZE))
BLUE = (90, 140, 220)


def build_disk_mask(x, y, radius):
    return np.hypot(COLUMNS - x, ROWS - y) <= radius


def build_panel_mask(inset, corner_radius):
    """Return the mask of a centered square with rounded corners."""
    center_distances = np.maximum(abs(ROWS - 159.5), abs(COLUMNS - 159.5))
    core = (center_distances < 160 - inset - corner_radius).astype(np.uint8)
    return cv2.distanceTransform(1 - core, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) <= corner_radius


def build_stripes():
    colors = np.array([(200, 30, 30), (250, 230, 90), (20, 20, 90), (205, 230, 250)])
    return colors[(ROWS + COLUMNS) // 40 % 4]


def build_text_image():
    pixels = np.full((400, 400, 3), 255, np.uint8)
    text = "no one figure " * 3
    for row in range(30, 380, 16):
        cv2.putText(pixels, text, (20, row), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0))
    return pixels


def load_square_photo():
    return np.asarray(load_photo().resize((IMAGE_SIZE, IMAGE_SIZE)))


def extract_mask(pixels, image_format="PNG", **save_options):
    """Encode the pixels as an image file, then decode it and extract its silhouette mask."""
    image = Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8))
    content = encode_image(image, image_format, **save_options)
    return extract_silhouette_mask(decode_content(content).image)


MASKS = {
    "hand": HAND_MASK,
    "hole": build_disk_mask(160, 160, 120) & ~build_disk_mask(150, 160, 70),
    "two components": build_disk_mask(80, 90, 50) | build_disk_mask(220, 200, 70),
    "clipped by border": build_disk_mask(160, 270, 130),
    "touching border": build_disk_mask(60, 160, 60) | build_disk_mask(259, 160, 60),
    "cropped hand": HAND_MASK[np.ix_(HAND_MASK.any(1), HAND_MASK.any(0))],
    "cropped thick cross": (abs(ROWS - 160) < 110) | (abs(COLUMNS - 160) < 110),
    "cropped thick H": (abs(ROWS - 160) < 40) | (abs(COLUMNS - 160) > 50),
    "cropped icon with hole": build_panel_mask(0, 50) & ~build_disk_mask(160, 160, 80),
    "16 pixels": HAND_MASK[::20, ::20],
}


@pytest.mark.parametrize("mask_name", MASKS)
@pytest.mark.parametrize(("ink_level", "background_level"), [(0, 255), (255, 0), (255, 243)])
def test_extraction_from_two_tone_image_finds_foreground(mask_name, ink_level, background_level):
    expected = MASKS[mask_name]
    pixels = render_mask(expected, [ink_level] * 3, [background_level] * 3)
    assert compute_iou(extract_mask(pixels), expected) > 0.995


@pytest.mark.parametrize("background", [(255, 255, 255), (170, 170, 165), (40, 140, 70), (0, 0, 0)])
@pytest.mark.parametrize(
    "artifact", ["none", "vignette", "shadow", "noise", "border line", "frame"]
)
def test_extraction_from_plain_background_finds_multicolored_object(background, artifact):
    expected = HAND_MASK & ~build_disk_mask(160, 200, 20)
    illumination = np.ones(expected.shape)
    if artifact == "vignette":
        illumination = 1 - 0.2 * (np.hypot(ROWS - 160, COLUMNS - 160) / 226) ** 2
    if artifact == "shadow":
        expected = HAND_MASK  # A hole that is entirely in shadow looks like a gray part.
        shadow = cv2.GaussianBlur(np.roll(HAND_MASK, (12, 12), (0, 1)).astype(float), (0, 0), 8)
        illumination = 1 - 0.35 * shadow
    pixels = np.where(expected[..., None], build_stripes(), illumination[..., None] * background)
    if artifact == "noise":
        pixels += np.random.default_rng(0).normal(0, 6, pixels.shape)
    if artifact == "border line":
        pixels[:, :2] = pixels[-1] = 90
    if artifact == "frame":
        pixels[~build_panel_mask(8, 0)] = 90
    assert compute_iou(extract_mask(pixels, "JPEG", quality=70), expected) > 0.9


def test_extraction_finds_multicolored_icon_covering_most_of_border():
    expected = MASKS["cropped thick cross"]
    assert compute_iou(extract_mask(render_mask(expected, build_stripes())), expected) > 0.98


@pytest.mark.parametrize("opacity", [255, 90])
@pytest.mark.parametrize("content", ["photo", "white"])
def test_extraction_with_alpha_returns_opaque_region_regardless_of_colors(content, opacity):
    rgb = load_square_photo() if content == "photo" else np.full((*HAND_MASK.shape, 3), 255)
    assert compute_iou(extract_mask(np.dstack([rgb, HAND_MASK * opacity])), HAND_MASK) == 1


@pytest.fixture(params=[(0, 40), (12, 0), (15, 30)], ids=["rounded", "inset", "inset and rounded"])
def panel_mask(request):
    return build_panel_mask(*request.param)


def test_extraction_from_alpha_panel_with_object_returns_object(panel_mask):
    rgb = render_mask(HAND_MASK, build_stripes(), BLUE)
    assert compute_iou(extract_mask(np.dstack([rgb, panel_mask * 255])), HAND_MASK) > 0.97


def test_extraction_from_uniform_alpha_panel_returns_panel(panel_mask):
    rgb = np.full((*panel_mask.shape, 3), BLUE)
    assert compute_iou(extract_mask(np.dstack([rgb, panel_mask * 255])), panel_mask) == 1


def test_extraction_from_alpha_panel_with_photo_returns_empty_mask(panel_mask):
    assert not extract_mask(np.dstack([load_square_photo(), panel_mask * 255])).any()


def test_extraction_from_line_drawing_returns_filled_shape():
    outline = cv2.morphologyEx(HAND_MASK.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
    assert compute_iou(extract_mask(render_mask(outline)), HAND_MASK) > 0.93


def test_extraction_from_image_without_shape_returns_empty_mask():
    rng = np.random.default_rng(0)
    images = [
        *(np.asarray(load_photo(scene_name)) for scene_name in SCENE_NAMES),
        np.pad(load_photo(), ((30, 30), (30, 30), (0, 0)), constant_values=255),
        np.pad(load_photo(), ((40, 40), (0, 0), (0, 0))),
        *(np.full((*shape, 3), 200) for shape in [(1, 1), (2, 400), (400, 5), (64, 64)]),
        *(np.asarray(build_noise_image(seed)) for seed in range(5)),
        rng.integers(0, 256, (200, 200, 3)),
        rng.normal(200, 4, (200, 200, 3)),
        *(render_mask(rng.random((200, 200)) < density) for density in (0.02, 0.2, 0.5)),
        np.dstack([COLUMNS * 0.7] * 3),
        render_mask(build_disk_mask(50, 50, 1)),
        np.zeros((50, 50, 4)),
        build_text_image(),
    ]
    false_positives = [index for index, pixels in enumerate(images) if extract_mask(pixels).any()]
    assert false_positives == []


def test_extraction_from_single_pixel_returns_mask_of_same_shape():
    assert extract_silhouette_mask(Picture(np.zeros((1, 1, 3), np.uint8))).shape == (1, 1)


@pytest.mark.parametrize("length", [30, 100, 200, 400, 1500])
def test_from_mask_traces_one_pixel_line_as_single_contour(length):
    (line_contour,) = Silhouette.from_mask(np.eye(length, dtype=bool)).contours
    assert np.ptp(line_contour.real) > 470


def test_from_mask_merges_dots_that_exceed_contour_limit():
    centers = 160 + 160j + 140 * 1j ** np.arange(0, 4, 0.05)
    dotted_circle = np.any([build_disk_mask(center.real, center.imag, 2) for center in centers], 0)
    area = compute_signed_area(Silhouette.from_mask(dotted_circle).outer_contour)
    assert area == pytest.approx(np.pi * 256**2, rel=0.1)
