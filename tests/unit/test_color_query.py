"""Tests of parsing textual color queries and of searching palettes with them."""

import numpy as np
import pytest

from podoba_core.contracts.errors import Invalid
from podoba_core.vision.color.palette import PALETTE
from podoba_core.vision.color.query import parse_color_query
from tests.support.colors import BLUE, GRASS_GREEN, RED, WHITE, build_color_bands
from tests.support.signatures import extract_signatures

IMAGES_BY_NAME = {
    "red": build_color_bands((RED, 50)),
    "white": build_color_bands((WHITE, 50)),
    "tricolor": build_color_bands((RED, 15), (WHITE, 15), (BLUE, 20)),
    "mostly_blue": build_color_bands((RED, 3), (BLUE, 47)),
    "green": build_color_bands((GRASS_GREEN, 50)),
    "navy": build_color_bands(((10, 10, 120), 50)),
}


def compute_query_distances(query_text):
    """Return the distance to each image by name, and assert that the embedding agrees."""
    candidates = extract_signatures(PALETTE, *IMAGES_BY_NAME.values())
    queries = PALETTE.unpack([PALETTE.pack(parse_color_query(query_text))])
    distances = PALETTE.compute_distances(queries, candidates)[0]
    embedding_distances = PALETTE.embedding.compute_distances(queries, candidates)[0]
    assert np.corrcoef(distances, embedding_distances)[0, 1] == pytest.approx(1, abs=1e-3)
    return dict(zip(IMAGES_BY_NAME, distances, strict=True))


@pytest.mark.parametrize(
    ("query_text", "equivalent_text"),
    [
        ("Red,White", "red=50% white=50%"),
        ("red and white", "red white"),
        ("60% red, 40 % of white", "red:3 white:2"),
        ("red 60% white", "red = 60%; white: 40%"),
        ("red=0.2", "red=20%"),
        ("dark green:2 ff8800:1", "#006400:2, #f80"),
        ("navy blue, light-gray", "rgb(0, 0, 128), d3d3d3"),
        ("light goldenrod yellow", "#fafad2"),
        ("yellow green", "yellow, green"),
        ("gray 000000", "grey, #000"),
        ("dark #646464", "#373737"),
    ],
)
def test_parse_equivalent_queries_returns_same_signature(query_text, equivalent_text):
    expected = parse_color_query(equivalent_text)
    assert parse_color_query(query_text) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("query_text", "expected_message"),
    [
        (" , ", "contains no color"),
        ("gren", "did you mean 'green'"),
        ("dark xqz", "unknown color 'xqz'"),
        ("pale", "must be followed by a color"),
        ("#ff88000", "not a hex color"),
        ("rgb(300,0,0)", "out of range"),
        ("red=lots", "'lots' is not a fraction"),
        ("red=0", "above zero"),
        ("red=-5%", "above zero"),
        ("20%", "belongs to no color"),
        ("red=20% 30%", "belongs to no color"),
        ("red=70% blue=70%", "add up to 140%"),
        ("red=100% blue", "leaves nothing"),
        ("red " * 9, "at most 8"),
    ],
)
def test_parse_invalid_query_raises_error_with_cause(query_text, expected_message):
    with pytest.raises(Invalid, match=expected_message):
        parse_color_query(query_text)


@pytest.mark.parametrize(
    ("query_text", "expected_image_name"),
    [("red", "red"), ("red, white", "tricolor"), ("green", "green"), ("navy", "navy")],
)
def test_color_query_ranks_matching_image_first(query_text, expected_image_name):
    distances = compute_query_distances(query_text)
    assert min(distances, key=distances.get) == expected_image_name


def test_color_query_below_100_percent_ignores_remaining_area():
    distances = compute_query_distances("red=20%")
    assert distances["tricolor"] == pytest.approx(distances["red"], abs=0.02)
    assert distances["tricolor"] < 0.05 < distances["mostly_blue"] < distances["green"]
