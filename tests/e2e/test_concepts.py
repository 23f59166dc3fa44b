"""Search by built-in and custom concepts, embedded and on a cluster."""

import uuid

import numpy as np
import pytest
from PIL import Image

from podoba import errors

BLUE, GREEN, RED = (120, 170, 235), (85, 135, 50), (200, 30, 30)
TOP_AND_BOTTOM_COLORS = {"meadow": (BLUE, GREEN), "poppies": (BLUE, RED), "flag": (RED, GREEN)}


def build_landscape(top_color, bottom_color):
    """Return an image with a plain upper part and a noisy lower part."""
    pixels = np.empty((120, 160, 3))
    pixels[:55] = top_color
    pixels[55:] = bottom_color + np.random.default_rng(0).normal(0, 9, (65, 160, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def search_matching_ids(collection, concept):
    return {hit.id for hit in collection.search(concept=concept).hits if not hit.weak}


@pytest.fixture(scope="module", params=["embedded_library", "cluster_client"])
def collection(request):
    collection = request.getfixturevalue(request.param).collection(f"c{uuid.uuid4().hex[:8]}")
    collection.index(profile="fast", descriptors="relations")
    collection.add_many(
        {
            "image": build_landscape(top_color, bottom_color),
            "id": image_id,
            "labels": ["sky"] if top_color == BLUE else [],
        }
        for image_id, (top_color, bottom_color) in TOP_AND_BOTTOM_COLORS.items()
    )
    yield collection
    collection.drop()


@pytest.fixture
def saved_ontology(collection, tmp_path):
    """The result of saving the concept `máky` from a file with a BOM and CRLF line endings."""
    path = tmp_path / "concepts.txt"
    path.write_bytes("\ufeffmáky = bottom and red\r\n".encode())
    yield collection.save_concepts(path)
    collection.delete_concept("máky")


@pytest.mark.parametrize(
    ("concept", "expected_ids"),
    [("sky", {"meadow", "poppies"}), ("sky and not grass", {"poppies"})],
)
def test_search_by_builtin_concept_finds_matching_images(collection, concept, expected_ids):
    assert search_matching_ids(collection, concept) == expected_ids


def test_search_by_concept_returns_box_of_matching_region(collection):
    _, top, _, _ = collection.search(concept="sky", limit=1).hits[0].box
    assert top == 0


def test_assess_concepts_with_matching_labels_reports_perfect_f1(collection):
    assert collection.assess("concepts").figures["sky_f1"] == 1


def test_custom_concept_from_file_is_listed_and_searchable(collection, saved_ontology):
    assert [concept.name for concept in saved_ontology.concepts if concept.own] == ["máky"]
    assert search_matching_ids(collection, "máky") == {"poppies"}


@pytest.mark.usefixtures("saved_ontology")
@pytest.mark.parametrize(
    ("arrangement", "expected_id"), [("sky above máky", "poppies"), ("sky above grass", "meadow")]
)
def test_arrangement_with_concepts_ranks_matching_image_first(collection, arrangement, expected_id):
    assert collection.search(arrangement=arrangement).hits[0].id == expected_id


@pytest.mark.usefixtures("saved_ontology")
def test_segment_reports_custom_concept_for_matching_region(collection):
    regions = collection.segment(id="poppies").regions
    assert "red" in {region.words["color"] for region in regions if "máky" in region.concepts}


@pytest.mark.usefixtures("saved_ontology")
def test_delete_concept_succeeds_only_without_dependents(collection):
    collection.save_concepts({"field": "máky or grass"})
    with pytest.raises(errors.Conflict, match="'field' builds on 'máky'"):
        collection.delete_concept("máky")
    collection.delete_concept("Field")
    with pytest.raises(errors.Invalid, match="field"):
        collection.search(concept="field")


def test_save_concepts_with_hex_color_raises_invalid(collection):
    with pytest.raises(errors.Invalid, match="takes color names, not #rrggbb"):
        collection.save_concepts({"brand": "vivid #ff8800"})
