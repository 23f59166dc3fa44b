"""Tests of the default segmenter, the `regions` descriptors and region queries."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

from podoba_core.contracts.errors import Invalid
from podoba_core.vision.image import Picture
from podoba_core.vision.segment import label_maps
from podoba_core.vision.segment.blocks import BlockFeatures
from podoba_core.vision.segment.descriptors import REGION_DESCRIPTORS, REGIONS
from podoba_core.vision.segment.kmeans import fit_adaptive_kmeans, segment_kmeans
from podoba_core.vision.segment.query import RegionQuery
from podoba_core.vision.segment.regions import (
    MAX_REGIONS,
    Regions,
    compute_default_labels,
    extract_default_regions,
    measure_regions,
    relabel_by_area,
)
from tests.support.images import SCENE_NAMES, load_photo

RED, GREEN, BLUE, YELLOW = (220, 30, 30), (30, 160, 50), (40, 80, 220), (240, 220, 40)
GRAY = (128, 128, 128)


def draw_rectangles(background_color, *rectangles):
    """Return a 160 x 160 image. A rectangle is (color, left, top, right, bottom), in tenths."""
    image = np.full((160, 160, 3), background_color, np.uint8)
    for color, left, top, right, bottom in rectangles:
        image[16 * top : 16 * bottom, 16 * left : 16 * right] = color
    return image


def extract_signatures(*images):
    return np.array([REGIONS.extract_quantized(Picture(np.asarray(image))) for image in images])


@pytest.mark.parametrize(
    ("white_pixels", "expected_energy"),
    [
        pytest.param(np.s_[::2], [100, 0, 0, 0, 0, 0], id="fine-horizontal"),
        pytest.param(np.s_[:, :2], [0, 0, 0, 0, 100, 0], id="coarse-vertical"),
    ],
)
def test_block_energy_of_stripes_is_in_one_band(white_pixels, expected_energy):
    block = np.zeros((4, 4, 3), np.uint8)
    block[white_pixels] = 255
    assert BlockFeatures.from_rgb(block).energy[0, 0] == pytest.approx(expected_energy)


@pytest.mark.parametrize("cluster_count", [1, 2, 3, 5])
def test_adaptive_kmeans_finds_every_separated_cluster(cluster_count):
    points = np.random.default_rng(0).normal(size=(300, 6)).astype(np.float32)
    points[:, 0] += 50 * (np.arange(300) % cluster_count)
    centers = fit_adaptive_kmeans(points)
    assert np.sort(centers[:, 0]) == pytest.approx(50 * np.arange(cluster_count), abs=1)


def test_default_segmenter_separates_textures_of_equal_mean_color():
    image = draw_rectangles(GRAY)
    image[80::2], image[81::2] = 88, 168
    assert np.array_equal(compute_default_labels(image), np.indices((160, 160))[0] // 80)


def test_default_segmenter_separates_disconnected_areas_of_one_color():
    regions = extract_default_regions(draw_rectangles(BLUE, (GREEN, 0, 3, 10, 5)))
    assert regions.weight == pytest.approx([0.5, 0.3, 0.2])
    assert regions.touches.tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize("scene_name", SCENE_NAMES)
def test_stored_regions_match_the_default_label_map(scene_name):
    rgb = np.asarray(load_photo(scene_name))[:-1, :-2]
    labels = compute_default_labels(rgb)
    stored = Regions.from_signature(extract_signatures(rgb)[0])
    expected = measure_regions(rgb, labels)
    assert 3 < len(stored) == labels.max() + 1 <= MAX_REGIONS
    assert np.array_equal(stored.touches, expected.touches)
    tolerances = {
        "weight": 0.004,
        "color": 3,
        "texture": 0.05,
        "shape": 0.03,
        "box": 0.01,
        "centroid": 0.01,
    }
    for field, tolerance in tolerances.items():
        assert getattr(stored, field) == pytest.approx(getattr(expected, field), abs=tolerance)
    component_areas = np.sort(np.bincount(label_maps.label_connected_components(labels).ravel()))
    assert component_areas[-len(stored) :].sum() > 0.98 * labels.size
    assert len(REGIONS.pack(stored.to_signature())) < 1024


@pytest.mark.parametrize("shape", [(1, 1), (1, 400), (400, 2), (5, 7), (13, 10), (150, 201)])
def test_kmeans_on_noise_of_any_size_returns_consecutive_labels(shape):
    rgb = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    labels = segment_kmeans(rgb)
    assert labels.shape == shape
    assert np.unique(labels).tolist() == list(range(len(extract_default_regions(rgb))))


def test_regions_descriptor_does_not_import_slow_libraries():
    script = (
        "import sys, numpy;"
        "from podoba_core.vision.image import Picture;"
        "from podoba_core.vision.segment.descriptors import REGIONS;"
        "signatures = REGIONS.extract(Picture(numpy.zeros((9, 9, 3), 'u1')))[None];"
        "REGIONS.compute_distances(signatures, signatures);"
        "assert not {'numba', 'scipy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_measure_regions_of_a_rectangle_returns_analytic_values():
    image = draw_rectangles((255, 255, 255), ((0, 0, 0), 2, 1, 6, 3))
    regions = measure_regions(image, np.where(image[..., 0], 7, 3))
    assert regions.weight == pytest.approx([0.92, 0.08])
    assert regions.color == pytest.approx(np.array([[100, 0, 0], [0, 0, 0]]), abs=0.1)
    assert regions.texture == pytest.approx(0, abs=0.01)
    assert regions.box[1] == pytest.approx([0.2, 0.1, 0.6, 0.3])
    assert regions.centroid[1] == pytest.approx([0.4, 0.2])
    # The moment of inertia of a 2 x 1 rectangle is 2 * (4 + 1) / 12.
    assert regions.shape[1] == pytest.approx([4 / (2 * np.pi) / (10 / 12), 3 / 5, 0], abs=1e-3)
    assert cv2.contourArea(regions.outline[1].astype(np.float32)) == pytest.approx(0.08, rel=0.1)


def test_outline_of_a_disconnected_region_follows_its_largest_component():
    image = draw_rectangles(BLUE, (RED, 0, 0, 1, 1), (RED, 5, 5, 9, 9))
    regions = measure_regions(image, (image[..., 0] == RED[0]).astype(int))
    assert regions.box[1] == pytest.approx([0, 0, 0.9, 0.9])
    assert regions.outline[1].min() == pytest.approx(0.5, abs=0.01)


def test_300_regions_are_all_measured_and_the_largest_are_stored():
    rgb = np.asarray(load_photo())[:60, :60]
    labels = np.random.default_rng(0).integers(0, 300, (60, 60)) * 2
    regions = measure_regions(rgb, labels)
    assert regions.weight == pytest.approx(np.bincount(relabel_by_area(labels).ravel()) / 3600)
    assert len(regions) == 300
    assert (np.diff(regions.weight) <= 0).all()
    stored = Regions.from_signature(regions.to_signature())
    assert np.array_equal(stored.touches, regions.touches[:MAX_REGIONS, :MAX_REGIONS])
    assert np.array_equal(stored.to_signature(), regions.to_signature())


class TestWardMerging:
    LABELS = np.array([[0, 1, 2, 3]])
    FEATURES = np.array([0.0, 10, 12, 0]).reshape(1, 4, 1)

    def test_merges_the_most_similar_neighbors_first(self):
        labels = label_maps.merge_regions_ward(self.LABELS, self.FEATURES, max_regions=3)
        assert labels.tolist() == [[0, 1, 1, 2]]

    @pytest.mark.parametrize(("cost_threshold", "expected_max_label"), [(0.49, 3), (0.51, 2)])
    def test_merges_below_the_cost_threshold_only(self, cost_threshold, expected_max_label):
        labels = label_maps.merge_regions_ward(self.LABELS, self.FEATURES, 4, cost_threshold)
        assert labels.max() == expected_max_label


@pytest.mark.parametrize("descriptor", REGION_DESCRIPTORS, ids=lambda descriptor: descriptor.name)
def test_distance_to_a_mirrored_or_rearranged_scene_is_small(descriptor):
    scene = draw_rectangles(BLUE, (GREEN, 0, 6, 10, 10), (RED, 1, 1, 4, 4))
    rearranged_scene = draw_rectangles(BLUE, (GREEN, 0, 6, 10, 10), (RED, 4, 2, 7, 5))
    unrelated_scene = draw_rectangles(YELLOW, (GRAY, 0, 6, 10, 10))
    signatures = extract_signatures(scene, scene[:, ::-1], rearranged_scene, unrelated_scene)
    _, mirrored, rearranged, unrelated = descriptor.compute_distances(signatures[:1], signatures)[0]
    assert mirrored < 0.01 * descriptor.distance_scale
    assert rearranged < 0.2 * unrelated


def test_signature_of_one_region_retrieves_and_locates_that_region():
    (example,) = extract_signatures(draw_rectangles(BLUE, (RED, 1, 1, 5, 5)))
    query = RegionQuery.parse("2").build_retrieval_signature(example)
    candidates = extract_signatures(
        draw_rectangles(GREEN, (RED, 6, 5, 9, 9)), draw_rectangles(BLUE), draw_rectangles((0, 0, 0))
    )
    distances = REGIONS.embedding.compute_distances(query[None], candidates)[0]
    assert distances[0] < 0.1 < 2 < distances[1:].min() < np.inf
    box = REGIONS.locate_matches(query, candidates)[0]
    assert box == pytest.approx([0.6, 0.5, 0.9, 0.9], abs=0.01)
    assert REGIONS.embedding.compute_vectors(candidates).any(2).sum(1).tolist() == [2, 1, 1]


@pytest.fixture(scope="module")
def query():
    """The signature of an image whose regions 1, 2 and 3 are blue, green and red."""
    return extract_signatures(draw_rectangles(BLUE, (GREEN, 0, 6, 10, 10), (RED, 1, 1, 4, 4)))[0]


@pytest.fixture(scope="module")
def candidates():
    """The signatures of gray images with no square, a green one, a red one, and both."""
    green, red = (GREEN, 1, 6, 4, 9), (RED, 6, 1, 9, 4)
    contents = [], [green], [red], [green, red]
    return extract_signatures(*(draw_rectangles(GRAY, *squares) for squares in contents))


@pytest.mark.parametrize(
    ("text", "expected_scores"),
    [
        ("3", [0, 0, 1, 1]),
        ("2 AND 3", [0, 0, 0, 1]),
        ("2,3", [0, 0, 0, 1]),
        ("2 or 3", [0, 1, 1, 1]),
        ("2 and not 3", [0, 1, 0, 0]),
        ("not (2 or 3)", [1, 0, 0, 0]),
        ("Not not 3", [0, 0, 1, 1]),
        ("3 or 2 and 1", [0, 0, 1, 1]),
        ("(3 or 2) and 1", [0, 0, 0, 0]),
    ],
)
def test_query_scores_follow_fuzzy_logic(query, candidates, text, expected_scores):
    distances, _ = RegionQuery.parse(text, {"shape": 0}).compute_distances(query, candidates)
    assert 1 - distances == pytest.approx(expected_scores, abs=0.05)


@pytest.mark.parametrize(
    ("text", "candidate_index", "expected_box"),
    [
        ("2 or 3", 1, [0.1, 0.6, 0.4, 0.9]),
        ("2 or 3", 2, [0.6, 0.1, 0.9, 0.4]),
        ("2 and 3", 3, [0.1, 0.1, 0.9, 0.9]),
        ("2 and not 3", 3, [0.1, 0.6, 0.4, 0.9]),
    ],
)
def test_query_box_encloses_the_regions_that_determined_the_score(
    query, candidates, text, candidate_index, expected_box
):
    _, boxes = RegionQuery.parse(text).compute_distances(query, candidates)
    assert boxes[candidate_index] == pytest.approx(expected_box, abs=0.01)


def test_query_box_without_positive_regions_is_the_whole_image(query, candidates):
    _, boxes = RegionQuery.parse("not 3").compute_distances(query, candidates)
    assert boxes[1].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("feature", "expected_index"), [("color", 1), ("shape", 2), ("position", 3)]
)
def test_query_with_one_weighted_feature_detects_only_that_difference(feature, expected_index):
    rectangles = [(RED, 1, 3, 5, 7), (YELLOW, 1, 3, 5, 7), (RED, 2, 1, 4, 9), (RED, 6, 3, 10, 7)]
    signatures = extract_signatures(*(draw_rectangles(BLUE, rectangle) for rectangle in rectangles))
    weights = dict.fromkeys(("color", "texture", "shape", "position"), 0) | {feature: 50}
    distances, _ = RegionQuery.parse("2", weights).compute_distances(signatures[0], signatures)
    assert np.flatnonzero(distances > 0.1).tolist() == [expected_index]


def test_retrieval_signature_holds_only_the_positive_regions(query):
    signature = RegionQuery.parse("not (not 3 or 1) and 2").build_retrieval_signature(query)
    expected_colors = Regions.from_signature(query).color[1:]
    assert np.array_equal(Regions.from_signature(signature).color, expected_colors)


def test_retrieval_signature_without_positive_regions_raises(query):
    with pytest.raises(Invalid, match="at least one region"):
        RegionQuery.parse("not 1").build_retrieval_signature(query)


def test_query_with_an_out_of_range_region_raises(query, candidates):
    with pytest.raises(Invalid, match="no region 4"):
        RegionQuery.parse("1 and not 4").compute_distances(query, candidates)


@pytest.mark.parametrize(
    ("text", "weights", "expected_message"),
    [
        ("", {}, "number .* found the end"),
        ("0", {}, "from 1"),
        ("1 2", {}, "'and' or 'or' .* found '2'"),
        ("1 and sky", {}, "found 'sky'"),
        ("(1 or 2", {}, r"expected '\)'"),
        ("1)", {}, r"found '\)'"),
        pytest.param("9" * 5000, {}, "number", id="long"),
        ("(" * 17 + "1" + ")" * 17, {}, "16 deep"),
        ("not " * 17 + "1", {}, "16 deep"),
        ("1", {"smell": 1}, "unknown feature 'smell'"),
        ("1", {"color": -1}, "at least 0; got -1"),
        ("1", {"color": float("nan")}, "at least 0; got nan"),
        ("1", {"color": 0, "texture": 0, "shape": 0}, "above 0"),
    ],
)
def test_parse_invalid_query_raises(text, weights, expected_message):
    with pytest.raises(Invalid, match=expected_message):
        RegionQuery.parse(text, weights)


def test_scoring_zero_candidates_returns_empty_arrays(query, candidates):
    no_candidates = candidates[:0]
    distances, boxes = RegionQuery.parse("1 or 2").compute_distances(query, no_candidates)
    assert (distances.shape, boxes.shape) == ((0,), (0, 4))
    assert REGIONS.locate_matches(query, no_candidates).shape == (0, 4)
    for descriptor in REGION_DESCRIPTORS:
        assert descriptor.compute_distances(query[None], no_candidates).shape == (1, 0)
