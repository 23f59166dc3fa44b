"""Tests of attribute words, concept files and concept queries."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from podoba_core.contracts.errors import Invalid
from podoba_core.vision.color.palette import PALETTE
from podoba_core.vision.image import Picture
from podoba_core.vision.ontology.concepts import (
    MAX_CONCEPTS,
    MAX_DEFINITION_DEPTH,
    find_region_concepts,
    load_builtin_concepts,
    parse_concepts,
    validate_concepts,
)
from podoba_core.vision.ontology.query import ConceptQuery
from podoba_core.vision.ontology.synthetic_regions import generate_synthetic_regions
from podoba_core.vision.ontology.words import (
    SYNONYMS,
    WORD_CATEGORIES,
    WORDS_BY_ASPECT,
    find_region_words,
)
from podoba_core.vision.segment.descriptors import REGIONS
from podoba_core.vision.segment.regions import measure_regions
from tests.support.images import SCENE_NAMES, load_photo

BLUE, GREEN, RED, GRAY = "#9cc0e8", "#58902c", "#d01818", "#484848"
CONCEPT_FILE = "obloha = top and (blue or white) and uniform\nžluť = obloha and not dark\n"


def draw_scene(top_color, bottom_color, disk_color=None, radius=36):
    image = Image.new("RGB", (160, 120), top_color)
    image.paste(bottom_color, (0, 52, 160, 120))
    if disk_color:
        ImageDraw.Draw(image).circle((80, 72), radius, disk_color)
    return Picture(np.asarray(image))


SCENES = {
    "meadow": draw_scene(BLUE, GREEN),
    "inverted": draw_scene(GREEN, BLUE),
    "street": draw_scene(BLUE, GRAY),
    "ball": draw_scene(BLUE, GREEN, RED),
    "marble": draw_scene(GRAY, GRAY, RED, radius=12),
    "carpet": draw_scene(GRAY, RED),
}


def extract_scene_signatures(descriptor=REGIONS):
    return np.array([descriptor.extract_quantized(image) for image in SCENES.values()])


def score_scenes(text, custom_concepts=None):
    """Return the distances and boxes of `SCENES` for a concept query."""
    query = ConceptQuery.parse(text, custom_concepts or {})
    return query.compute_distances(extract_scene_signatures())


def find_matching_scenes(text, custom_concepts=None):
    distances, _ = score_scenes(text, custom_concepts)
    return {name for name, distance in zip(SCENES, distances, strict=True) if distance <= 0.5}


@pytest.fixture(scope="module")
def landscape_regions():
    """Four regions, largest first: noisy green ground, sky, a red ball and a black post."""
    labels = np.zeros((120, 160), np.uint8)
    labels[40:], labels[48:, 8:16] = 1, 3
    labels[np.hypot(*np.ogrid[-60:60, -80:80]) < 18] = 2
    rgb = np.array([(156, 192, 232), (80, 140, 50), (208, 24, 24), (0, 0, 0)])[labels]
    noise = np.random.default_rng(0).integers(-45, 45, (120, 160, 1))
    rgb[labels == 1] += noise[labels == 1]
    return measure_regions(rgb.astype(np.uint8), labels)


def test_find_region_words_describes_each_aspect(landscape_regions):
    region_words = find_region_words(landscape_regions)
    assert list(region_words[0]) == list(WORDS_BY_ASPECT)
    ground, sky, ball, post = (list(words.values()) for words in region_words)
    assert sky == ["blue", "top", "large", "wide", "uniform"]
    assert (ground[0], ground[2], ground[4]) == ("green", "huge", "rough")
    assert ball[:4] == ["red", "center", "small", "round"]
    assert post[:4] == ["black", "left", "small", "tall"]


def test_find_region_concepts_lists_builtin_and_custom_concepts(landscape_regions):
    ground, sky, ball, post = find_region_concepts(landscape_regions, {"ball": "red round"})
    assert "foliage" in ground
    assert (sky, ball, post) == (["sky"], ["ball"], [])


@pytest.mark.parametrize(
    ("word", "expected_matches"), [("rippled", [True, False]), ("ribbed", [False, True])]
)
def test_direction_word_matches_only_stripes_of_its_direction(word, expected_matches):
    horizontal_stripes = np.zeros((64, 64, 3), np.uint8)
    horizontal_stripes[::2] = 90
    signatures = np.array(
        [
            measure_regions(rgb, np.zeros((64, 64), int)).to_signature()
            for rgb in (horizontal_stripes, horizontal_stripes.swapaxes(0, 1))
        ]
    )
    distances, _ = ConceptQuery.parse(word, {}).compute_distances(signatures)
    assert (distances < 0.5).tolist() == expected_matches


def test_every_word_belongs_to_exactly_one_aspect():
    aspect_words = [word for words in WORDS_BY_ASPECT.values() for word in words]
    assert sorted(aspect_words) == sorted(WORD_CATEGORIES)


def test_every_word_matches_some_but_not_all_synthetic_regions():
    for word in WORD_CATEGORIES:
        memberships = generate_synthetic_regions().compute_membership(word)
        assert 0 <= memberships.min() < 0.5 < memberships.max() <= 1, word


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        ("sky", "meadow street ball"),
        ("Skies", "meadow street ball"),
        ("sky and grass", "meadow ball"),
        ("blue sky green grass", "meadow ball"),
        ("sky and not grass", "street"),
        ("sky without grass", "street"),
        ("not (sky or grass)", "marble carpet"),
        ("not sky and not red", "inverted"),
        ("red round", "ball marble"),
        ("large red round", "ball"),
        ("large, red, and round", "ball"),
        ("small and red", "marble"),
        ("red and not round", "carpet"),
        ("red and not small and not round", "carpet"),
        ("red and blue", "ball"),
        ("red and not blue", "marble carpet"),
        ("large grey and small red", "marble"),
        ("(red or blue) and bottom", "inverted carpet"),
        ("grass at the top", "inverted"),
        ("grass and not top", "meadow ball"),
        ("sky and red", "ball"),
        ("large (not sky) grass", "meadow inverted ball"),
        ("top (not blue)", "inverted carpet"),
        ("dark-gray", "street marble carpet"),
    ],
)
def test_query_matches_the_expected_scenes(text, expected_names):
    assert find_matching_scenes(text) == set(expected_names.split())


def test_custom_concept_may_refer_to_another():
    custom_concepts = {"ball": "toy and large", "toy": "red round"}
    assert find_matching_scenes("ball", custom_concepts) == {"ball"}


def test_custom_concept_overrides_a_builtin_for_one_query_only():
    assert find_matching_scenes("sky", {"sky": "green top"}) == {"inverted"}
    assert find_matching_scenes("sky") == {"meadow", "street", "ball"}


def test_overriding_a_builtin_changes_the_builtins_that_refer_to_it():
    assert find_matching_scenes("tree", {"foliage": "grey"}) == {"marble", "carpet"}


def test_query_box_encloses_the_matched_region():
    _, boxes = score_scenes("red and not yellow")
    ball_box = boxes[list(SCENES).index("ball")]
    assert ball_box == pytest.approx([44 / 160, 36 / 120, 116 / 160, 108 / 120], abs=0.04)


def test_query_box_without_positive_words_is_the_whole_image():
    _, boxes = score_scenes("not red")
    assert (boxes == [0, 0, 1, 1]).all()


def test_query_ranks_larger_matching_regions_first():
    distances = dict(zip(SCENES, score_scenes("red and not yellow")[0], strict=True))
    assert distances["carpet"] < distances["ball"] < distances["marble"] < 0.5


def test_query_on_zero_candidates_returns_empty_arrays():
    no_candidates = extract_scene_signatures()[:0]
    distances, boxes = ConceptQuery.parse("sky or red", {}).compute_distances(no_candidates)
    assert (distances.shape, boxes.shape) == ((0,), (0, 4))


@pytest.mark.parametrize(
    "text", ["sky and grass", "sky and not grass", "red", "red and blue", "not blue", "green top"]
)
def test_nearest_neighbor_of_a_probe_matches_the_query(text):
    ((descriptor, signature),) = ConceptQuery.parse(text, {}).build_probes()
    probes = descriptor.unpack([descriptor.pack(signature)])
    distances = descriptor.embedding.compute_distances(probes, extract_scene_signatures(descriptor))
    assert list(SCENES)[distances[0].argmin()] in find_matching_scenes(text)


@pytest.mark.parametrize(
    ("text", "expected_descriptors"),
    [
        ("red or blue", [PALETTE] * 2),
        ("red or blue or pink or black or brown", [PALETTE] * 3),
        ("rough", [REGIONS]),
    ],
)
def test_build_probes_chooses_a_descriptor_per_alternative(text, expected_descriptors):
    probes = ConceptQuery.parse(text, {}).build_probes()
    assert [descriptor for descriptor, _ in probes] == expected_descriptors


def generate_formula(rng, words, depth=3):
    if not depth or rng.random() < 0.3:
        return rng.choice(words)
    first, second = (generate_formula(rng, words, depth - 1) for _ in range(2))
    templates = [
        "({} and {})",
        "({} or {})",
        "({} and not {})",
        "(not ({} or {}))",
        "({} {})",
        "({} (not {}) sky)",
    ]
    return rng.choice(templates).format(first, second)


@pytest.fixture(scope="module")
def random_queries():
    rng, words = random.Random(0), [*WORD_CATEGORIES, *load_builtin_concepts()]
    return [generate_formula(rng, words) for _ in range(60)]


@pytest.fixture(scope="module")
def photo_signatures():
    return np.array(
        [REGIONS.extract_quantized(Picture(np.asarray(load_photo(name)))) for name in SCENE_NAMES]
    )


def test_random_query_gives_valid_results_at_any_batch_size(random_queries, photo_signatures):
    for text in random_queries:
        query = ConceptQuery.parse(text, {})
        distances, boxes = query.compute_distances(photo_signatures)
        assert ((distances >= 0) & (distances <= 1)).all()
        assert (boxes[:, :2] < boxes[:, 2:]).all()
        single_distance, _ = query.compute_distances(photo_signatures[:1])
        assert single_distance == pytest.approx(distances[:1], abs=1e-4)


def test_negated_random_query_gives_complementary_distances(random_queries, photo_signatures):
    for text in random_queries:
        distances, _ = ConceptQuery.parse(text, {}).compute_distances(photo_signatures)
        negated, _ = ConceptQuery.parse(f"not {text}", {}).compute_distances(photo_signatures)
        assert negated == pytest.approx(1 - distances, abs=1e-6)


def test_random_query_builds_valid_probes(random_queries):
    for text in random_queries:
        probes = ConceptQuery.parse(text, {}).build_probes()
        assert 1 <= len(probes) <= 3
        for descriptor, signature in probes:
            assert signature.shape == (descriptor.size,)
            assert np.isfinite(signature).all()
            assert descriptor.embedding.compute_vectors(signature[None]).any()


@pytest.mark.parametrize(
    "text",
    [
        CONCEPT_FILE,
        CONCEPT_FILE.replace("\n", "\r\n"),
        CONCEPT_FILE.replace("\n", "\r"),
        CONCEPT_FILE.replace(" ", "\t"),
        CONCEPT_FILE.replace(" ", "\u00a0"),
        CONCEPT_FILE.upper(),
        "\ufeff# mine\n\n" + CONCEPT_FILE.replace("\n", ".  # why = because\n"),
        CONCEPT_FILE.replace(" and", ","),
        CONCEPT_FILE.replace(" and", ", and"),
        CONCEPT_FILE.replace(" =", ":"),
        CONCEPT_FILE.replace(" = ", "=").replace(" and ", "&").replace(" or ", "|"),
        CONCEPT_FILE.replace("obloha", "\u201cobloha\u201d").replace("blue", "\u2018blue\u2019"),
        CONCEPT_FILE.replace("ž", "z\u030c"),
    ],
)
def test_parse_concepts_normalizes_equivalent_spellings(text):
    assert parse_concepts(text) == dict(line.split(" = ") for line in CONCEPT_FILE.splitlines())


def test_parse_concepts_of_only_comments_returns_no_definitions():
    assert parse_concepts("# nothing\n") == {}


@pytest.mark.parametrize("concept_name", ["空", "आकाश", "небо", "blue-sky", "sky_2"])
def test_concept_name_in_any_script_is_usable_in_a_query(concept_name):
    concepts = parse_concepts(f"{concept_name} = sky")
    assert find_matching_scenes(concept_name.upper(), concepts) == find_matching_scenes("sky")


def build_concept_chain(length, template="{}"):
    """Return lines that define c0 by c1, c1 by c2, and so on. `{}` stands for the next concept."""
    lines = [f"c{n} = " + template.replace("{}", f"c{n + 1}") for n in range(length - 1)]
    return [*lines, f"c{length - 1} = red"]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("x = red\n\ny = bleu", "line 3: unknown word 'bleu'.*'blue'"),
        ("x = y\ny = gras", "line 2: unknown word 'gras'.*'grass'"),
        ("red round", "line 1: there is no '='"),
        ("x =", "line 1: expected a word .* found the end"),
        ("x = (red or blue", r"line 1: expected '\)'"),
        ("x = red and or", "line 1: expected a word"),
        ("x = sky above grass", "line 1: 'above' relates"),
        ("x = red\nX = blue", "line 2: .*already defined on line 1"),
        ("red = pink", "line 1: .*built-in"),
        ("behind = pink", "line 1: .*built-in"),
        ("blue sky = blue", "line 1: .*'blue-sky'"),
        ("= blue", "line 1: .*not a valid concept name"),
        ("x = y\ny = not x", "line 1: .*x -> y -> x"),
        ("# mine\nfoliage = tree", "line 2: .*foliage -> tree -> foliage"),
        ("x = " + "(" * 400, "line 1: .*nested"),
        ("x = " + "red " * 300, "line 1: .*1,000 characters"),
        ("#" * 200_000, "100,000 characters"),
        ("\n".join(build_concept_chain(MAX_DEFINITION_DEPTH + 1)), "line 1: .*8 deep"),
        ("\n".join(build_concept_chain(MAX_DEFINITION_DEPTH + 1)[::-1]), "line 9: .*8 deep"),
        ("\n".join(build_concept_chain(7, "{} or " * 99 + "{}")), "line 5: .*200 words"),
        ("".join(f"c{n} = red\n" for n in range(MAX_CONCEPTS + 1)), "line 201: .*at most 200"),
    ],
    ids=lambda value: value[:24],
)
def test_parse_invalid_concept_file_raises_with_line_and_cause(text, expected_message):
    with pytest.raises(Invalid, match=expected_message):
        parse_concepts(text)


def test_concept_at_the_maximum_depth_is_usable_in_a_query():
    template = "not (red or tiny " * 8 + "{}" + ")" * 8
    concepts = parse_concepts("\n".join(build_concept_chain(MAX_DEFINITION_DEPTH, template)))
    query = ConceptQuery.parse("c0", concepts)
    assert np.isfinite(query.compute_distances(extract_scene_signatures())[0]).all()
    assert query.build_probes()


def test_concept_that_refers_to_a_saved_one_is_invalid_without_it():
    saved_concepts = {"toy": "red round"}
    new_concepts = parse_concepts("ball = large toy", saved_concepts)
    validate_concepts(saved_concepts | new_concepts)
    with pytest.raises(Invalid, match="the concept 'ball': unknown word 'toy'"):
        validate_concepts(new_concepts)


def test_validate_concepts_with_an_uppercase_name_suggests_lowercase():
    with pytest.raises(Invalid, match="'ball'"):
        validate_concepts({"Ball": "red"})


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "found the end"),
        ("skyy", "did you mean 'sky'"),
        ("sky above grass", "arrangement"),
        ("sky and", "sky and not grass"),
        ("sky " * 300, "1,000 characters"),
        (" or ".join(WORD_CATEGORIES), "at most 16"),
    ],
    ids=lambda value: value[:24],
)
def test_parse_invalid_query_raises(text, expected_message):
    with pytest.raises(Invalid, match=expected_message):
        ConceptQuery.parse(text, {})


def test_random_concept_file_is_rejected_or_round_trips():
    rng, accepted_count = random.Random(1), 0
    tokens = ["red", "Sky", "top-left", "not", "and", ",", "or", "(", ")", "the", "x", "\ny:", "#"]
    for _ in range(2000):
        try:
            concepts = parse_concepts("x = " + " ".join(rng.choices(tokens, k=rng.randint(1, 6))))
        except Invalid:
            continue
        accepted_count += 1
        text = "\n".join(f"{name} = {definition}" for name, definition in concepts.items())
        assert parse_concepts(text) == concepts
    assert accepted_count > 100


def test_documentation_matches_the_builtin_concepts_and_words():
    page = (Path(__file__).parents[2] / "docs/concepts.md").read_text("utf-8")
    example, builtin_listing = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert parse_concepts(builtin_listing) == load_builtin_concepts()
    assert "poppy" in parse_concepts(example)
    assert [word for word in [*WORD_CATEGORIES, *SYNONYMS] if f"`{word}`" not in page] == []
