"""Tests of the parser for arrangement queries."""

import random

import numpy as np
import pytest

from podoba_core.contracts.errors import Invalid
from podoba_core.vision.color.names import (
    BASIC_COLOR_NAMES,
)
from podoba_core.vision.ontology.arrangement import (
    has_concept_terms,
    parse_arrangement,
)
from podoba_core.vision.spatial.descriptors import RELATIONS, SPATIAL_VARIANTS
from podoba_core.vision.spatial.layout import (
    MAX_SYMBOLS,
    LayoutBatch,
    SpatialRelation,
)


def parse_layout(text, custom_concepts=None):
    return LayoutBatch.from_query(parse_arrangement(text, custom_concepts))


def parse_relations(text):
    """Return the set of (color name, relation, color name) that the query's signature encodes."""
    layout = parse_layout(text)
    color_names = [BASIC_COLOR_NAMES[index] for index in layout.symbols[0].argmax(1)]
    return {
        (color_names[i], relation, color_names[j])
        for relation in SpatialRelation
        for i, j in np.argwhere(layout.has_relation(relation)[0])
    }


def test_concepts_and_attribute_words_are_concept_terms():
    words = "sky cloud water sea grass tree sand earth rock road snow sun round"
    for word in words.split():
        assert has_concept_terms(f"red above {word}s", {})
        assert parse_layout(f"{word}:0,0,1,1").symbols.max() == pytest.approx(1)


def test_colors_are_not_concept_terms():
    assert not has_concept_terms("reds above gray, #ff8800", {})


def test_concept_is_encoded_as_its_most_likely_color():
    assert parse_relations("grass under sea") == parse_relations("blue above green")


def test_custom_concept_that_starts_with_a_relation_keyword_is_one_term():
    layout = parse_layout("over-ripe", {"over-ripe": "brown round"})
    assert BASIC_COLOR_NAMES[layout.symbols.argmax()] == "brown"


@pytest.mark.parametrize(
    ("text", "equivalent_text"),
    [
        ("red left of white above green", "red left of white, white over green"),
        ("green below blue and touching white", "blue above green, green touching white"),
        ("yellow inside blue, blue above brown", "brown under blue and blue around yellow"),
        ("blue above green and brown", "blue above green, blue above brown"),
        ("The GRAY is to the right of red.", "red left of grey"),
        ("black behind pink", "pink in front of black"),
        ("red:0,0,1,.5 blue:0,.5,1,.5", "Red: 0, 0, 1, 0.5, #0000FF: 0, 0.5, 1, 0.5"),
    ],
)
def test_equivalent_queries_encode_the_same_relations(text, equivalent_text):
    assert parse_relations(text) == parse_relations(equivalent_text) != set()


@pytest.mark.parametrize(
    "text", ["blue above white above blue", "sky above water, sky left of sea"]
)
def test_repeated_term_is_a_new_region_only_within_one_clause(text):
    assert parse_layout(text).weights.size == 3


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("blue above unicorn", "unknown word 'unicorn'.*green.*left of"),
        ("#12345:0,0,1,1", "#rrggbb"),
        ("", "blue above green"),
        ("blue green", "one relation between"),
        ("sky grass", "one relation between"),
        ("blue above gras", "did you mean 'grass'"),
        (", ".join([*BASIC_COLOR_NAMES[:10], "sky"]), "at most 10 kinds"),
        ("blue above", "one relation between"),
        ("blue above green, green above blue", "'green above blue' contradicts"),
        ("red left of white left of blue, red right of blue", "contradicts"),
        ("red inside blue, red behind blue", "contradicts"),
        ("blue:0,0,1", "x,y,width,height"),
        ("blue:0,0,1,.4 above green", "x,y,width,height"),
        ("blue:0,0,640,480", "outside the image"),
        ("blue:-.1,0,1,1", "outside the image"),
        ("blue:nan,0,1,1", "outside the image"),
        ("blue:0,0,0,1", "empty"),
        ("red:0,0,1,1 " * 13, f"at most {MAX_SYMBOLS}"),
        (" above ".join(["red"] * 13), f"at most {MAX_SYMBOLS}"),
    ],
)
def test_parse_invalid_arrangement_raises(text, expected_message):
    with pytest.raises(Invalid, match=expected_message):
        parse_arrangement(text)


def test_random_consistent_sentence_is_encoded_and_its_contradiction_raises():
    rng = random.Random(0)
    keywords = [
        (SpatialRelation.ABOVE, "above", "below"),
        (SpatialRelation.LEFT_OF, "left of", "right of"),
    ]
    for _ in range(100):
        order, expected, clauses = rng.sample(BASIC_COLOR_NAMES, 6), set(), []
        for _ in range(rng.randint(1, 6)):
            first, second = sorted(rng.sample(order, 2), key=order.index)
            relation, forward, backward = rng.choice(keywords)
            expected.add((first, relation, second))
            clauses.append(
                rng.choice([f"{first} {forward} {second}", f"{second} {backward} {first}"])
            )
        text = rng.choice([", ", " and ", ", and "]).join(clauses)
        assert parse_relations(text) == parse_relations(text.upper()) == expected
        with pytest.raises(Invalid, match="contradicts"):
            parse_arrangement(f"{text}, {second} {forward} {first}")


def test_random_text_is_rejected_or_can_be_packed_and_scored():
    rng, accepted_count = random.Random(1), 0
    terms = ["blue", "sky", "#ff8000", "red:0,0,1,.5", "red:.5,.5,.5,.5", "sea:inf,1e9", "žlutá"]
    separators = ["above", "inside", "and", ",", "and touching", "left", "", ":", "right of"]
    candidate = parse_arrangement("blue:0,0,1,0.4 green:0,0.6,1,0.4")
    for _ in range(600):
        tokens = [rng.choice(separators if n % 2 else terms) for n in range(rng.randint(0, 5))]
        try:
            query = parse_arrangement(" ".join(tokens))
        except Invalid:
            continue
        accepted_count += 1
        assert RELATIONS.unpack([RELATIONS.pack(query)])[0] == pytest.approx(query)
        descriptor = rng.choice(SPATIAL_VARIANTS)
        assert 0 <= descriptor.compute_distances(query[None], candidate[None])[0, 0] <= 1
    assert accepted_count > 50
