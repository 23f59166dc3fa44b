"""Tests of color names, the layout signature and the six spatial matching methods."""

from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageOps

from podoba_core.vision.color.names import (
    BASIC_COLOR_NAMES,
    classify_colors,
    compute_name_memberships,
    convert_hex_to_lab,
)
from podoba_core.vision.image import Picture
from podoba_core.vision.ontology.arrangement import (
    build_concept_signatures,
    parse_arrangement,
)
from podoba_core.vision.segment.descriptors import REGIONS
from podoba_core.vision.spatial import be_string, context, string_2d, virtual_image, walkthroughs
from podoba_core.vision.spatial.descriptors import RELATIONS, SPATIAL_VARIANTS
from podoba_core.vision.spatial.layout import (
    SIGNATURE_SIZE,
    LayoutBatch,
    SpatialRelation,
)
from tests.support.images import SCENE_NAMES, load_photo

DESCRIPTORS = {descriptor.name: descriptor for descriptor in SPATIAL_VARIANTS}
parametrize_descriptors = pytest.mark.parametrize(
    "descriptor", DESCRIPTORS.values(), ids=DESCRIPTORS
)
parametrize_metrics = pytest.mark.parametrize(
    "metric", [*DESCRIPTORS.values(), RELATIONS.embedding], ids=[*DESCRIPTORS, "embedding"]
)
LANDSCAPE = "blue:0,0,1,0.4 green:0,0.6,1,0.4"


def parse_signatures(*texts):
    """Return the signatures of arrangement queries after a round trip through storage."""
    return RELATIONS.unpack([RELATIONS.pack(parse_arrangement(text)) for text in texts])


def parse_layout(text):
    return LayoutBatch.from_query(parse_arrangement(text))


def compute_text_distances(metric, query, *candidates):
    """Return the distances from one arrangement to several others, all given as text."""
    return metric.compute_distances(parse_signatures(query), parse_signatures(*candidates))[0]


def extract_signatures(*images, descriptor=RELATIONS):
    return np.array([descriptor.extract_quantized(Picture(np.asarray(image))) for image in images])


def encode_with_concepts(text, images, custom_concepts=None):
    """Return the signature of a query with concepts, followed by those of `images`."""
    region_signatures = extract_signatures(*images, descriptor=REGIONS)
    return build_concept_signatures(
        text, custom_concepts or {}, extract_signatures(*images), region_signatures
    )


def draw_meadow():
    """Return an image of a blue sky with a yellow sun, above green grass."""
    image = Image.new("RGB", (160, 120), "#9cc0e8")
    image.paste("#607c3c", (0, 60, 160, 120))
    image.paste("#f0d020", (100, 16, 128, 44))
    return image


@cache
def extract_reflection_signatures(scene_name):
    """Return the signatures of a photo, its vertical flip and its horizontal mirror image."""
    photo = load_photo(scene_name)
    return extract_signatures(photo, ImageOps.flip(photo), ImageOps.mirror(photo))


def test_classify_colors_names_the_prototype_of_each_basic_color():
    prototypes = "000000 808080 ffffff ff0000 ffa500 ffff00 00c000 0000ff 800080 ffc0cb 8b4513"
    assert classify_colors(convert_hex_to_lab(prototypes)) == list(BASIC_COLOR_NAMES)


def test_classify_colors_names_desaturated_natural_colors():
    sky, grass, asphalt, soil, foliage = "bcd0e8", "6c7848", "707274", "705840", "30401c"
    lab = convert_hex_to_lab(sky + grass + asphalt + soil + foliage)
    assert classify_colors(lab) == ["blue", "green", "grey", "brown", "green"]
    assert compute_name_memberships(lab).sum(1) == pytest.approx(1)


def test_relations_signature_is_derived_from_regions_without_pixels():
    image = Picture(np.asarray(load_photo()))
    REGIONS.extract_quantized(image)
    empty_image = Picture(np.zeros((0, 0, 3), np.uint8), signatures=dict(image.signatures))
    signature = RELATIONS.extract_quantized(empty_image)
    assert np.array_equal(signature, RELATIONS.extract_quantized(image))
    assert len(empty_image.signatures[RELATIONS.key]) < 400


def test_extraction_finds_touching_in_front_and_inside_relations():
    layout = LayoutBatch.from_query(extract_signatures(draw_meadow())[0])
    color_names = [BASIC_COLOR_NAMES[index] for index in layout.symbols[0].argmax(1)]
    sun, sky, grass = map(color_names.index, ("yellow", "blue", "green"))
    bits = layout.relation_bits[0]
    touching = 1 << SpatialRelation.TOUCHING
    in_front, inside = 1 << SpatialRelation.IN_FRONT_OF, 1 << SpatialRelation.INSIDE
    assert bits[sun, sky] == touching | in_front | inside
    assert bits[sky, sun] == bits[sky, grass] == touching
    assert bits[sun, grass] == 0


def test_2d_string_ranks_match_manual_result():
    # A sun above a house, and a tree beside the house: (sun house < tree, sun < house tree).
    layout = parse_layout("yellow:0,0,.2,.2 red:0,.8,.2,.2 green:.8,.8,.2,.2")
    assert string_2d.compute_symbol_ranks(layout)[:, 0].tolist() == [[1, 1, 2], [1, 2, 2]]


def test_2d_string_distance_depends_on_order_but_not_on_spacing():
    query = "red:0,.4,.2,.2 green:.8,.4,.2,.2"
    closer, swapped = "red:0,.4,.2,.2 green:.4,.4,.2,.2", "green:0,.4,.2,.2 red:.8,.4,.2,.2"
    distances = compute_text_distances(DESCRIPTORS["2d-string"], query, closer, swapped)
    # Pairs contribute 0.8 of the score, and the swap violates one of the two axes.
    assert distances == pytest.approx([0, 0.8 / 2], abs=0.07)


class TestBeStrings:
    STARTS = np.array([[0, 0.5], [0.1, 0.3], [0.5, 0]])
    ENDS = np.array([[0.5, 1], [0.6, 1], [1, 0.5]])

    @pytest.fixture
    def strings(self):
        return be_string.encode_be_strings(self.STARTS, self.ENDS, np.ones((3, 2), bool))

    def test_encoding_matches_manual_result(self, strings):
        letters = {be_string.EMPTY_TOKEN: "", be_string.DUMMY_TOKEN: "e"} | dict(enumerate("AaBb"))
        texts = ["".join(map(letters.get, string)) for string in strings]
        assert texts == ["AeaBeb", "eAeBeaeb", "BeAbea"]

    def test_similarity_matches_manual_result(self, strings):
        # The second and third strings share "Aeaeb" and "Aea" with the first.
        assert be_string.compute_lcs_lengths(strings[0], strings).tolist() == [6, 5, 3]
        similarities = be_string.compute_string_similarity(strings[0], strings)
        assert similarities == pytest.approx([1, 1 - 4 / 9, 1 - 6 / 9])

    def test_similarity_to_a_string_without_regions_is_zero(self, strings):
        empty_strings = be_string.encode_be_strings(self.STARTS, self.ENDS, np.zeros((3, 2), bool))
        assert not be_string.compute_string_similarity(strings[0], empty_strings).any()
        assert be_string.compute_lcs_lengths(strings[1], empty_strings).tolist() == [1, 1, 1]


def test_spatial_context_relations_match_manual_result():
    layout = parse_layout("green:0,.5,1,.5 blue:0,0,1,.48 red:.7,.6,.2,.3")
    green, blue, red = range(3)
    relations = context.compute_relations(layout)[:, 0]
    names = np.array(["left", "above", "in front", "right", "below", "behind", "touching"])
    assert names[relations[:, blue, green]].tolist() == ["above", "touching"]
    assert names[relations[:, red, green]].tolist() == ["in front", "right", "touching"]
    assert names[relations[:, blue, red]].tolist() == ["left", "above"]


@pytest.mark.parametrize(
    ("start", "end", "expected_zones"),
    [
        pytest.param(0.8, 0.9, [4, 4], id="A<B"),
        pytest.param(0.6, 0.9, [3, 4], id="A|B"),
        pytest.param(0.4, 0.9, [2, 4], id="A/B"),
        pytest.param(0.21, 0.6, [1, 3], id="A=B"),
        pytest.param(0.2, 0.4, [1, 2], id="A(B"),
        pytest.param(0.4, 0.6, [2, 3], id="A)B"),
        pytest.param(0.3, 0.5, [2, 2], id="A%B"),
        pytest.param(0.0, 0.1, [0, 0], id="B<A"),
    ],
)
def test_interval_zones_identify_each_relation(start, end, expected_zones):
    layout = parse_layout(f"red:.2,0,.4,1 blue:{start},0,{end - start},.1")
    assert virtual_image.compute_interval_zones(layout)[:, 0, 0, 0, 1].tolist() == expected_zones


@pytest.mark.parametrize(
    ("descriptor_name", "decay"),
    [("bounding-boxes", 2), ("virtual-image", 0.2), ("walkthroughs", 0.2)],
)
def test_translation_is_penalized_strongly_only_by_bounding_boxes(descriptor_name, decay):
    query, translated = "red:0,0,.2,.2 blue:0,.4,.2,.2", "red:.4,0,.2,.2 blue:.4,.4,.2,.2"
    distances = compute_text_distances(DESCRIPTORS[descriptor_name], query, translated)
    # Half of the coordinates move by 0.4, so the mean displacement is 0.2.
    assert distances == pytest.approx(1 - np.exp(-decay * 0.2), abs=0.03)


def test_walkthrough_indices_match_manual_result():
    layout = parse_layout("red:0,0,.5,.5 blue:.25,.5,.5,.25")
    indices = walkthroughs.compute_walkthrough_indices(layout)[:, 0, 0, 1]
    # Blue starts halfway along red, so 1/2 * 1/2 * 1/2 of the walkthroughs go left. All go down.
    assert indices == pytest.approx([7 / 8, 1, 7 / 8, 1 / 2, 0, 0], abs=0.04)


@parametrize_metrics
@pytest.mark.parametrize("scene_name", SCENE_NAMES)
def test_photo_is_closer_to_itself_than_to_its_reflections(metric, scene_name):
    signatures = extract_reflection_signatures(scene_name)
    identical, flipped, mirrored = metric.compute_distances(signatures[:1], signatures)[0]
    assert identical + 0.002 < min(flipped, mirrored)


@parametrize_metrics
@pytest.mark.parametrize("query", ["blue above green", "Grass UNDER the sky", LANDSCAPE])
def test_query_ranks_the_upright_image_before_its_rotations(metric, query):
    rotations = [draw_meadow().rotate(angle, expand=True) for angle in (0, 90, 180, 270)]
    candidates = extract_signatures(*rotations, load_photo("coffee"))
    upright, *others = metric.compute_distances(parse_signatures(query), candidates)[0]
    assert upright < min(others)


@parametrize_descriptors
def test_sentence_query_ignores_unstated_positions_and_relations(descriptor):
    top_left, bottom_right = (
        "blue:.1,0,.4,.2 green:.1,.4,.4,.2",
        "blue:.6,.4,.4,.2 green:.6,.8,.4,.2",
    )
    cluttered = f"{top_left} red:.6,0,.4,1 white:0,.7,.5,.3"
    side_by_side = "green:0,0,.4,.2 blue:.6,0,.4,.2"
    distances = compute_text_distances(
        descriptor, "blue above green", top_left, bottom_right, cluttered
    )
    assert distances == pytest.approx(distances[0], abs=1e-3)
    without_relation = compute_text_distances(descriptor, "blue and green", top_left, side_by_side)
    assert without_relation == pytest.approx(distances[0], abs=1e-3)


@parametrize_descriptors
@pytest.mark.parametrize(
    ("query", "matching_layout", "other_layout"),
    [
        ("red left of blue", "red:0,0,.4,1 blue:.6,0,.4,1", "blue:0,0,.4,1 red:.6,0,.4,1"),
        ("red touching blue", "red:0,0,.4,1 blue:.4,0,.4,1", "red:0,0,.4,1 blue:.6,0,.4,1"),
        ("red inside blue", "red:.3,.3,.4,.4 blue:0,0,1,1", "blue:.3,.3,.4,.4 red:0,0,1,1"),
        ("red in front of blue", "red:.3,.3,.4,.4 blue:0,.4,1,.6", "red:0,0,1,.4 blue:0,.4,1,.6"),
        ("red above red", "red:0,0,1,.3 red:0,.7,1,.3", "red:0,0,1,1"),
        ("red:0,0,.4,.4", "red:.1,0,.4,.4", "red:.6,.6,.4,.4"),
    ],
)
def test_violated_constraint_increases_the_distance(
    descriptor, query, matching_layout, other_layout
):
    matching, other = compute_text_distances(descriptor, query, matching_layout, other_layout)
    assert matching + 0.3 < other


@parametrize_descriptors
def test_ties_are_broken_by_area_and_color_membership(descriptor):
    small, desaturated = "blue:.4,0,.2,.2 green:.4,.8,.2,.2", LANDSCAPE.replace("blue", "#98a4b4")
    best, *others = compute_text_distances(
        descriptor, "blue above green", LANDSCAPE, small, desaturated
    )
    assert best < min(others)


@parametrize_descriptors
def test_locate_matches_encloses_only_the_regions_in_the_stated_relation(descriptor):
    with_distractor = "red:.6,.7,.4,.3 red:.2,0,.2,.2 blue:.2,.4,.2,.2"
    candidates = parse_signatures(with_distractor, "green:0,0,.4,.4")
    boxes = descriptor.locate_matches(parse_signatures("red above blue")[0], candidates)
    assert boxes == pytest.approx(np.array([[0.2, 0, 0.4, 0.6], [0, 0, 1, 1]]), abs=0.01)


@parametrize_descriptors
@pytest.mark.parametrize(
    "query",
    [
        "sky above grass",
        "blue sky above the green",
        "sky:0,0,1,.5 grass:0,.5,1,.5",
        "Nebe over trávník",
        "smooth blue: 0, 0, 1, .5, trávník: 0, .5, 1, .5",
    ],
)
def test_concept_term_matches_by_texture_and_position_as_well_as_color(descriptor, query):
    meadow = draw_meadow()
    meadow.paste("#58902c", (0, 60, 160, 120))
    noisy_sky = np.array(meadow, int)
    noisy_sky[:60] += np.random.default_rng(0).integers(-50, 23, (60, 160, 1))
    images = [meadow, noisy_sky.astype(np.uint8), ImageOps.flip(meadow)]
    signatures = encode_with_concepts(query, images, {"nebe": "sky", "trávník": "grass bottom"})
    best, *others = descriptor.compute_distances(signatures[:1], signatures[1:])[0]
    assert best + 0.15 < min(others)
    box = descriptor.locate_matches(signatures[0], signatures[1:2])[0]
    assert box == pytest.approx([0, 0, 1, 1], abs=0.02)


def test_concept_signatures_for_a_color_only_query_are_unchanged():
    images = [draw_meadow(), load_photo("coffee")]
    signatures = encode_with_concepts("#f0d020 above green", images)
    assert np.array_equal(signatures[1:], extract_signatures(*images))


def test_color_terms_score_the_same_in_a_query_with_a_concept():
    images, text = [draw_meadow(), load_photo("coffee")], "#f0d020 above green"
    expected = RELATIONS.compute_distances(parse_signatures(text), extract_signatures(*images))[0]
    signatures = encode_with_concepts(f"{text}, sky", images)
    color_terms = LayoutBatch.from_signatures(signatures[:1], region_count=2)
    candidates = LayoutBatch.from_signatures(signatures[1:])
    match = virtual_image.MATCHER.match_layouts(color_terms, candidates)
    assert 1 - match.score == pytest.approx(expected, abs=0.01)


def test_concept_signatures_of_zero_candidates_hold_only_the_query():
    no_relations = np.zeros((0, SIGNATURE_SIZE), np.float32)
    signatures = build_concept_signatures("sky", {}, no_relations, np.zeros((0, REGIONS.size)))
    expected = encode_with_concepts("sky", [draw_meadow(), load_photo("coffee")])[:1]
    assert signatures == pytest.approx(expected)


@parametrize_metrics
def test_distances_to_zero_candidates_are_empty(metric):
    no_candidates = np.zeros((0, SIGNATURE_SIZE), np.float32)
    assert metric.compute_distances(parse_signatures(LANDSCAPE), no_candidates).shape == (1, 0)
