"""Tests of the methods for searching by a box: `dinov2-parts`, `windows` and `foreground`."""

from itertools import combinations

import numpy as np
import pytest
from PIL import Image, ImageOps

from podoba.extraction.models.runner import OnnxModelRunner
from podoba_core.runtime.settings import Settings
from podoba_core.vision.image import Picture
from podoba_core.vision.learned import dinov2_parts
from podoba_core.vision.learned.dinov2 import compute_patch_grid
from podoba_core.vision.learned.dinov2_parts import DINOV2_PARTS
from podoba_core.vision.segment.foreground import (
    BACKGROUND_LEVEL,
    compute_foreground_mask,
    isolate_foreground,
)
from podoba_core.vision.segment.sliding_window import MAX_MATCH_DISTANCE, WindowMatcher
from tests.support.images import load_photo

MODEL_RUNNER = OnnxModelRunner(Settings(), thread_count=1)
# The box of an object in each of two photos: a cat and a face.
OBJECT_BOXES = {"chelsea": (0.15, 0.05, 0.8, 0.95), "astronaut": (0.28, 0.02, 0.62, 0.4)}
EDGE_CASE_SHAPES = [(1, 1), (2, 400), (400, 3), (64, 64)]
EDGE_CASE_BOXES = [(0, 0, 1, 1), (0.5, 0.5, 0.5, 0.5), (1, 1, 1, 1), (0, 0.4, 1, 0.401)]


def build_picture(image):
    return Picture(np.asarray(image), run_model=MODEL_RUNNER.run_model)


def crop_object(photo_name):
    return build_picture(load_photo(photo_name)).crop(OBJECT_BOXES[photo_name]).rgb


def paste_object(rgb, background_name, origin=(190, 20), width=107):
    """Return a photo with `rgb` pasted into it, and the fractional box of the pasted area."""
    image = load_photo(background_name)
    size = width, round(width * rgb.shape[0] / rgb.shape[1])
    image.paste(Image.fromarray(rgb).resize(size), origin)
    return np.asarray(image), np.r_[origin, np.add(origin, size)] / (image.size * 2)


def compute_iou(first_box, second_box):
    """Compute the intersection over union of two (left, top, right, bottom) boxes."""
    boxes = np.array([first_box, second_box])
    intersection = (boxes[:, 2:].min(0) - boxes[:, :2].max(0)).clip(0).prod()
    return intersection / ((boxes[:, 2:] - boxes[:, :2]).prod(1).sum() - intersection)


def compute_mask_iou(first_mask, second_mask):
    return (first_mask & second_mask).sum() / (first_mask | second_mask).sum()


def is_valid_box(box):
    left, top, right, bottom = box
    return 0 <= left < right <= 1 and 0 <= top < bottom <= 1


def extract_parts_query(photo_name, box):
    return DINOV2_PARTS.extract_with_context(build_picture(load_photo(photo_name)), box)


@pytest.fixture(scope="module")
def collages():
    """The image and true box of each object, pasted into each of two backgrounds."""
    return [
        paste_object(crop_object(photo_name), background_name)
        for photo_name in OBJECT_BOXES
        for background_name in ("coffee", "rocket")
    ]


@pytest.fixture(scope="module")
def collage_signatures(collages):
    return np.array([DINOV2_PARTS.extract_quantized(build_picture(rgb)) for rgb, _ in collages])


@pytest.fixture(scope="module")
def cat_query():
    return extract_parts_query("chelsea", OBJECT_BOXES["chelsea"])


@pytest.mark.parametrize(
    ("photo_name", "relevant_indices"), [("chelsea", [0, 1]), ("astronaut", [2, 3])]
)
def test_parts_find_and_locate_a_pasted_object(
    collages, collage_signatures, photo_name, relevant_indices
):
    query = extract_parts_query(photo_name, OBJECT_BOXES[photo_name])
    for metric in (DINOV2_PARTS, DINOV2_PARTS.embedding):
        distances = metric.compute_distances(query[None], collage_signatures)[0]
        scaled = distances / metric.distance_scale
        assert scaled[relevant_indices].max() < 0.6 < np.delete(scaled, relevant_indices).min()
    boxes = DINOV2_PARTS.locate_matches(query, collage_signatures[relevant_indices])
    for index, box in zip(relevant_indices, boxes, strict=True):
        _, true_box = collages[index]
        assert compute_iou(box, true_box) > 0.5


def test_parts_query_packs_losslessly_within_the_size_limit(cat_query):
    packed = DINOV2_PARTS.pack(cat_query)
    assert np.array_equal(DINOV2_PARTS.unpack([packed])[0], cat_query)
    assert len(packed) < 3000


def test_parts_query_embeds_as_one_vector_within_the_size_limit(cat_query):
    vectors = DINOV2_PARTS.embedding.compute_vectors(cat_query[None])[0]
    assert vectors.any(1).sum() == 1
    assert vectors.size <= 1536


def test_parts_embedding_weights_color_more_than_the_exact_distance(cat_query, collage_signatures):
    blue_cat, _ = paste_object(crop_object("chelsea")[..., ::-1], "coffee")
    blue_cat_signature = DINOV2_PARTS.extract_quantized(build_picture(blue_cat))
    candidates = np.array([collage_signatures[0], blue_cat_signature])
    embedding_penalty, exact_penalty = (
        np.diff(metric.compute_distances(cat_query[None], candidates)[0]) / metric.distance_scale
        for metric in (DINOV2_PARTS.embedding, DINOV2_PARTS)
    )
    assert embedding_penalty > exact_penalty + 0.2


def test_patch_grid_of_any_aspect_ratio_fits_the_parts_signature():
    grids = {compute_patch_grid(np.empty((100, width, 0))) for width in range(1, 400)}
    assert max(rows * columns for rows, columns in grids) <= dinov2_parts.MAX_PATCHES


def test_parts_distance_from_a_sum_of_stored_parts_is_zero():
    matrix = np.random.default_rng(0).normal(size=(dinov2_parts.PROJECTED_DIMENSIONS, 5))
    orthogonal_parts = np.linalg.qr(matrix)[0].T * 20
    colors = np.ones((len(orthogonal_parts), len(dinov2_parts.PALETTE)))
    candidates = dinov2_parts._build_signature(orthogonal_parts, colors)[None]
    for part_count in range(1, dinov2_parts.MAX_UNION_PARTS + 1):
        for parts in combinations(orthogonal_parts, part_count):
            queries = dinov2_parts._build_signature(sum(parts)[None], colors[:1])[None]
            assert DINOV2_PARTS.compute_distances(queries, candidates)[0, 0] < 1e-3


@pytest.mark.parametrize("box", EDGE_CASE_BOXES)
def test_parts_query_with_an_edge_case_box_gives_valid_results(collage_signatures, box):
    query = extract_parts_query("chelsea", box)
    assert np.isfinite(DINOV2_PARTS.compute_distances(query[None], collage_signatures)).all()
    assert all(map(is_valid_box, DINOV2_PARTS.locate_matches(query, collage_signatures)))
    assert DINOV2_PARTS.locate_matches(query, collage_signatures[:0]).shape == (0, 4)


@pytest.mark.parametrize("width", [60, 107, 190])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_window_matcher_finds_a_scaled_or_mirrored_object(width, is_mirrored):
    template = crop_object("chelsea")
    pasted = np.asarray(ImageOps.mirror(Image.fromarray(template))) if is_mirrored else template
    rgb, true_box = paste_object(pasted, "coffee", (111, 23), width)
    distance, box = WindowMatcher(template).find_best_window(rgb)
    assert distance < 0.2
    assert compute_iou(box, true_box) > 0.8


def test_window_distance_to_the_template_itself_is_near_zero():
    rgb = np.asarray(load_photo())
    distance, box = WindowMatcher(rgb).find_best_window(rgb)
    assert distance < 0.05
    assert compute_iou(box, (0, 0, 1, 1)) > 0.85


@pytest.mark.parametrize("photo_name", ["astronaut", "coffee", "rocket"])
def test_window_distance_to_an_unrelated_photo_exceeds_the_match_limit(photo_name):
    matcher = WindowMatcher(np.asarray(load_photo("chelsea")))
    distance, _ = matcher.find_best_window(np.asarray(load_photo(photo_name)))
    assert distance > 0.7 > MAX_MATCH_DISTANCE


@pytest.mark.parametrize("shape", EDGE_CASE_SHAPES)
@pytest.mark.parametrize("gray_level", [0, 119, 255])
def test_window_matcher_on_uniform_and_tiny_images_gives_valid_results(shape, gray_level):
    uniform, cat = np.full((*shape, 3), gray_level, np.uint8), crop_object("chelsea")
    for template, rgb in ((uniform, cat), (cat, uniform), (uniform, uniform)):
        distance, box = WindowMatcher(template).find_best_window(rgb)
        assert 0 <= distance <= 1
        assert is_valid_box(box)


def build_disk_collage():
    """Return a photo with a disk of another photo in it, the disk's mask, and a loose box."""
    background = load_photo("rocket")
    rgb, cat = np.array(background), np.asarray(load_photo().resize(background.size))
    y, x = np.indices(rgb.shape[:2])
    disk = np.hypot(x - 100, y - 80) < 40
    rgb[disk] = cat[disk]
    return rgb, disk, tuple(np.divide((45, 25, 160, 135), background.size * 2))


def test_foreground_mask_finds_the_object_deterministically():
    rgb, disk, loose_box = build_disk_collage()
    mask = compute_foreground_mask(rgb, loose_box)
    assert compute_mask_iou(mask, disk) > 0.85
    assert np.array_equal(mask, compute_foreground_mask(rgb, loose_box))


def test_foreground_mask_with_a_whole_image_box_finds_the_object():
    rgb, disk, _ = build_disk_collage()
    crop = np.s_[20:140, 40:160]
    assert compute_mask_iou(compute_foreground_mask(rgb[crop], (0, 0, 1, 1)), disk[crop]) > 0.85


def test_foreground_mask_of_a_uniform_image_is_the_box():
    mask = compute_foreground_mask(np.full((100, 200, 3), 90, np.uint8), (0.1, 0.2, 0.5, 0.7))
    assert mask[20:70, 20:100].all()
    assert mask.sum() == 50 * 80


@pytest.mark.parametrize("shape", EDGE_CASE_SHAPES)
@pytest.mark.parametrize("box", EDGE_CASE_BOXES)
def test_isolate_foreground_on_edge_cases_returns_a_valid_box(shape, box):
    _, object_box = isolate_foreground(build_picture(load_photo().resize(shape)), box)
    assert is_valid_box(object_box)


def test_isolate_foreground_masks_the_background_and_tightens_the_box():
    rgb, disk, loose_box = build_disk_collage()
    isolated, box = isolate_foreground(build_picture(rgb), loose_box)
    assert (isolated.rgb[~disk] == BACKGROUND_LEVEL).mean() > 0.98
    assert (isolated.rgb[disk] == rgb[disk]).mean() > 0.9
    assert compute_iou(box, np.divide((60, 40, 140, 120), load_photo("rocket").size * 2)) > 0.8
    assert isolated.run_model == MODEL_RUNNER.run_model
