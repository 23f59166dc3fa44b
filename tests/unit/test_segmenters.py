"""Tests of the segmenters, their shared steps, the segmentation metrics and the overlay."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from podoba_core.vision.segment import merge_weights
from podoba_core.vision.segment.jseg import compute_j_image
from podoba_core.vision.segment.label_maps import label_connected_components
from podoba_core.vision.segment.metrics import (
    compute_rand_index,
    compute_segmentation_covering,
    compute_variation_of_information,
)
from podoba_core.vision.segment.overlay import draw_segmentation_overlay
from podoba_core.vision.segment.pixel_features import encode_one_hot
from podoba_core.vision.segment.region_graph import RegionGraph, merge_similar_regions
from podoba_core.vision.segment.segmenters import SEGMENTERS
from podoba_core.vision.segment.watershed import (
    UNLABELED,
    compute_superpixels,
    flood_from_seeds,
    upsample_labels_to_edges,
)
from tests.benchmarks.fit_merge_weights import MODULE_TEMPLATE
from tests.support.images import load_photo

pytestmark = pytest.mark.filterwarnings("error")

GENERAL_PURPOSE_METHODS = [method for method in SEGMENTERS if method != "focus"]
ROWS, COLUMNS = np.indices((120, 160))
RIGHT_HALF = COLUMNS >= 80
DISK = np.hypot(ROWS - 60, COLUMNS - 70) < 35
RING = DISK & (np.hypot(ROWS - 60, COLUMNS - 70) > 20)
RED, GREEN, BLUE, YELLOW = (200, 40, 40), (60, 160, 60), (40, 60, 200), (230, 220, 90)


def generate_noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def convert_gray_to_rgb(gray):
    return np.dstack([gray] * 3).astype(np.uint8)


def render_labels(labels, *colors, noise_std=0):
    """Return an image in which label i has `colors[i]`, plus Gaussian noise."""
    noise = np.random.default_rng(0).normal(0, noise_std, (*labels.shape, 3))
    return np.clip(np.array(colors)[labels.astype(int)] + noise, 0, 255).astype(np.uint8)


def generate_stripes(coordinates):
    """Return gray levels with a mean of 128 that alternate every two pixels."""
    return np.where(coordinates // 2 % 2, 168, 88)


def score_segmenter(method, rgb, true_labels):
    return compute_segmentation_covering(SEGMENTERS[method].segment(rgb), true_labels)


EDGE_CASE_IMAGES = {
    "one pixel": generate_noise(1, 1, 3),
    "tiny": generate_noise(2, 3, 3),
    "one row": generate_noise(1, 400, 3),
    "wide": generate_noise(3, 400, 3),
    "tall": generate_noise(400, 3, 3),
    "noise": generate_noise(64, 64, 3),
    "checkerboard": convert_gray_to_rgb((ROWS + COLUMNS)[:40, :40] % 2 * 255),
    "gray": convert_gray_to_rgb(np.asarray(load_photo().convert("L"))[::3, ::3]),
    "non-contiguous": np.asarray(load_photo())[::-4, ::4, ::-1],
}


@pytest.mark.parametrize("method", SEGMENTERS)
class TestEverySegmenter:
    def test_edge_case_images_get_consecutive_labels_from_zero(self, method):
        for image_name, rgb in EDGE_CASE_IMAGES.items():
            labels = SEGMENTERS[method].segment(rgb)
            assert labels.shape == rgb.shape[:2], image_name
            assert np.issubdtype(labels.dtype, np.integer), image_name
            assert np.bincount(labels.ravel()).all(), image_name

    @pytest.mark.parametrize("gray_level", [0, 130, 255])
    def test_uniform_image_is_one_region(self, method, gray_level):
        assert not SEGMENTERS[method].segment(np.full((60, 90, 3), gray_level, np.uint8)).any()

    def test_photo_gets_a_few_regions_deterministically(self, method):
        rgb = np.asarray(load_photo("coffee"))
        assert not rgb.flags.writeable
        labels = SEGMENTERS[method].segment(rgb)
        assert 2 <= labels.max() + 1 <= 40
        assert np.array_equal(labels, SEGMENTERS[method].segment(rgb))
        if method not in ("focus", "kmeans"):
            assert label_connected_components(labels).max() == labels.max()


def test_importing_the_registry_does_not_import_slow_libraries():
    script = (
        "import sys, podoba_core.vision.segment.segmenters;"
        "sys.exit(bool({'numba', 'scipy', 'sklearn', 'skimage'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_training_script_template_reproduces_the_merge_weights_module():
    weight_texts = merge_weights._HIDDEN_TEXT.strip(), merge_weights._OUTPUT_TEXT.strip()
    assert MODULE_TEMPLATE.format(*weight_texts) == Path(merge_weights.__file__).read_text()


@pytest.mark.parametrize("method", GENERAL_PURPOSE_METHODS)
def test_segmenter_finds_a_disk_in_noise(method):
    assert score_segmenter(method, render_labels(DISK, GREEN, RED, noise_std=6), DISK) > 0.9


@pytest.mark.parametrize("method", GENERAL_PURPOSE_METHODS)
def test_segmenter_separates_disconnected_areas_of_one_color(method):
    bands = COLUMNS // 54
    assert score_segmenter(method, render_labels(bands, RED, BLUE, RED), bands) > 0.85


@pytest.mark.parametrize(
    "method", ["kmcc", "blobworld", "normalized-cut", "texture-color", "watershed-merge"]
)
def test_segmenter_separates_a_texture_from_its_mean_color(method):
    rgb = convert_gray_to_rgb(np.where(RIGHT_HALF, generate_stripes(COLUMNS), 128))
    assert score_segmenter(method, rgb, RIGHT_HALF) > 0.85


@pytest.mark.parametrize("method", ["kmcc", "normalized-cut", "texture-color"])
def test_segmenter_separates_two_orientations_of_one_texture(method):
    rgb = convert_gray_to_rgb(generate_stripes(np.where(RIGHT_HALF, ROWS, COLUMNS)))
    assert score_segmenter(method, rgb, RIGHT_HALF) > 0.85


def test_jseg_keeps_a_mixture_of_colors_in_one_region():
    color_indices = 2 * RIGHT_HALF + generate_noise(120, 160) % 2
    rgb = render_labels(color_indices, RED, GREEN, BLUE, YELLOW)
    assert score_segmenter("jseg", rgb, RIGHT_HALF) > 0.9


def test_j_image_of_interleaved_classes_is_zero():
    assert compute_j_image(encode_one_hot((ROWS + COLUMNS) % 2), 4).max() == 0


def test_j_image_of_two_halves_is_high_only_at_the_boundary():
    j_row = compute_j_image(encode_one_hot(RIGHT_HALF.astype(int)), 4)[60]
    assert j_row[79] > 0.5
    assert j_row[70] == 0


def test_mean_shift_finds_a_non_convex_region():
    rgb = render_labels(RING, BLUE, RED, noise_std=12)
    assert score_segmenter("mean-shift", rgb, label_connected_components(RING)) > 0.95


@pytest.mark.parametrize("sharp_mask", [DISK, RIGHT_HALF], ids=["disk", "half"])
def test_focus_assigns_label_one_to_the_sharp_area(sharp_mask):
    texture = convert_gray_to_rgb(generate_noise(120, 160))
    rgb = np.where(sharp_mask[..., None], texture, cv2.GaussianBlur(texture, (0, 0), 3))
    assert np.mean(SEGMENTERS["focus"].segment(rgb) == sharp_mask) > 0.95


def test_focus_fills_the_smooth_interior_of_a_sharp_object():
    rgb = render_labels(DISK, BLUE, RED)
    rgb[RING] = generate_noise(RING.sum(), 3)
    assert SEGMENTERS["focus"].segment(rgb)[60, 70] == 1


def test_focus_on_a_uniformly_sharp_image_finds_no_object():
    assert not SEGMENTERS["focus"].segment(generate_noise(120, 160, 3)).any()


class TestRegionGraph:
    @pytest.fixture
    def graph(self):
        labels, features = np.array([[0, 0, 1], [2, 2, 1]]), np.array([[1, 3, 10], [5, 7, 20]])
        return RegionGraph.from_labels(labels, features)

    def test_from_labels_finds_adjacent_pairs_and_boundary_lengths(self, graph):
        assert graph.pairs.T.tolist() == [[0, 1], [0, 2], [1, 2]]
        assert graph.boundary_sums.ravel().tolist() == [1, 2, 1]

    def test_merge_pairs_adds_the_measurements(self, graph):
        merged = graph.merge_pairs(np.array([False, True, False]))
        assert merged.label_to_region.tolist() == [0, 1, 0]
        assert merged.means.ravel().tolist() == [4, 15]
        assert merged.boundary_sums.tolist() == [[2]]

    def test_merge_similar_regions_merges_similar_and_small_regions(self):
        values = np.array([[0] * 5 + [1] * 5 + [40] + [50] * 5])
        labels = merge_similar_regions(values, values, threshold=2, min_fraction=0.1)
        assert labels.tolist() == [[0] * 10 + [1] * 6]


class TestWatershed:
    def test_flood_from_two_seeds_meets_at_the_ridge(self):
        seeds = np.array([[0, *[UNLABELED] * 5, 1]])
        labels = flood_from_seeds(seeds, np.array([[0, 1, 1, 1, 1, 9, 0]]))[0]
        assert labels[:5].tolist() == [0] * 5
        assert labels[6] == 1

    def test_superpixels_are_one_connected_region_per_tile(self):
        labels = compute_superpixels(generate_noise(25, 38).astype(np.float32), spacing=10)
        assert labels.max() == label_connected_components(labels).max() == 3 * 4 - 1

    def test_upsampled_boundary_aligns_with_the_image_edge(self):
        expected = COLUMNS >= 82
        rgb = render_labels(expected, RED, BLUE)
        labels = upsample_labels_to_edges(expected[::4, ::4].astype(int), rgb)
        assert np.array_equal(labels, expected)


class TestMetrics:
    LABELS = np.array([[0, 0, 0, 1]])
    TRUE_LABELS = np.array([[5, 5, 9, 9]])

    def test_rand_index_matches_manual_result(self):
        assert compute_rand_index(self.LABELS, self.TRUE_LABELS) == pytest.approx(3 / 6)

    def test_covering_in_both_directions_matches_manual_result(self):
        forward = compute_segmentation_covering(self.LABELS, self.TRUE_LABELS)
        backward = compute_segmentation_covering(self.TRUE_LABELS, self.LABELS)
        assert forward == pytest.approx((2 / 3 + 1 / 2) / 2)
        assert backward == pytest.approx(3 / 4 * 2 / 3 + 1 / 4 * 1 / 2)

    def test_variation_of_information_matches_manual_result(self):
        bits = compute_variation_of_information(self.LABELS, self.TRUE_LABELS)
        assert bits == pytest.approx(2 * 1.5 - 1 - (2 - 0.75 * np.log2(3)))

    @pytest.mark.parametrize("labels", [TRUE_LABELS, np.zeros((1, 1), np.uint8)])
    def test_renumbered_labels_get_perfect_scores(self, labels):
        renumbered = 20 - labels
        assert compute_rand_index(labels, renumbered) == 1
        assert compute_segmentation_covering(labels, renumbered) == 1
        assert compute_variation_of_information(labels, renumbered) == 0

    def test_mismatched_shapes_raise(self):
        with pytest.raises(ValueError, match="differ in shape"):
            compute_segmentation_covering(self.LABELS, self.TRUE_LABELS.T)


class TestOverlay:
    @pytest.mark.parametrize("gray_level", [0, 128, 255])
    def test_boundaries_and_numbers_are_visible_on_any_background(self, gray_level):
        rgb = np.full((120, 160, 3), gray_level, np.uint8)
        overlay = draw_segmentation_overlay(rgb, RIGHT_HALF.astype(int))
        assert overlay.dtype == np.uint8
        assert (overlay[:5, :70] == gray_level).all()
        boundary, left_badge, right_badge = np.s_[:5, 75:85], np.s_[:, 25:55], np.s_[:, 105:135]
        for area in (boundary, left_badge, right_badge):
            assert np.ptp(overlay[area]) > 120

    def test_number_does_not_cover_a_small_enclosed_region(self):
        labels = (np.hypot(ROWS - 60, COLUMNS - 80) < 7).astype(int)
        overlay = draw_segmentation_overlay(np.full((120, 160, 3), 128, np.uint8), labels)
        assert (overlay[59:62, 79:82] == 128).all()

    def test_edge_case_images_keep_their_shape(self):
        for rgb in EDGE_CASE_IMAGES.values():
            overlay = draw_segmentation_overlay(rgb, np.zeros(rgb.shape[:2], np.int32))
            assert overlay.shape == rgb.shape
