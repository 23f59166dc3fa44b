"""Search and labeling by text, with and without the SigLIP 2 model."""

import os
import uuid

import pytest
from PIL import ImageOps

from podoba import errors
from tests.support.images import (
    SCENE_NAMES,
    build_noise_image,
    build_xmp,
    encode_image,
    load_photo,
    write_image,
)
from tests.support.processes import run_cli_json

ONLY_SCENES = {"id": list(SCENE_NAMES)}


def get_names_and_weak_flags(result):
    return [(os.path.basename(hit.source), hit.weak) for hit in result.hits]


def add_keyword_images(collection, directory):
    """Add images that have words in their names, XMP and metadata, without a text model."""
    xmp = build_xmp("Кошки", caption="Karlův most v noci")
    write_image(directory / "Red_bridge-01.jpg", build_noise_image(0))
    write_image(directory / "b.jpg", encode_image(build_noise_image(1), xmp=xmp))
    write_image(directory / "red car.jpg", build_noise_image(2))
    collection.index(directory, profile="fast")
    metadata = {"alt": "Two sailing boats", "sku": "red"}
    collection.add(build_noise_image(3), id="web", source="c", metadata=metadata)


@pytest.fixture(scope="module", params=["embedded_library", "cluster_client"])
def client(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def keyword_collection(client, tmp_path_factory):
    collection = client.collection(f"c{uuid.uuid4().hex[:8]}")
    add_keyword_images(collection, tmp_path_factory.mktemp("keywords"))
    yield collection
    collection.drop()


@pytest.fixture(scope="module")
def model_collection(client):
    """Each scene, a gray rocket and noise named giraffe.jpg, with SigLIP 2 signatures."""
    collection = client.collection(f"c{uuid.uuid4().hex[:8]}")
    items = [
        {"image": load_photo(scene), "id": scene, "source": str(index)}
        for index, scene in enumerate(SCENE_NAMES)
    ]
    collection.add_many(items, profile="fast")
    assert collection.index(descriptors="text").backfilled == 4
    collection.add(ImageOps.grayscale(load_photo("rocket")), id="gray")
    collection.add(build_noise_image(0), id="named", source="giraffe.jpg")
    yield collection
    collection.drop()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("red bridges", [("Red_bridge-01.jpg", False), ("red car.jpg", True)]),
        ("karluv most", [("b.jpg", False)]),
        ("кошка", [("b.jpg", False)]),
        ("a boat", [("c", False)]),
        ('"*\0 OR 1=1 <eos>', []),
    ],
    ids=["name", "caption", "keyword", "metadata", "special characters"],
)
def test_text_search_without_model_matches_stored_words(keyword_collection, text, expected):
    assert get_names_and_weak_flags(keyword_collection.search(text=text)) == expected


def test_text_with_image_ranks_keyword_match_first(keyword_collection):
    result = keyword_collection.search(build_noise_image(0), text="car", limit=1)
    assert get_names_and_weak_flags(result) == [("red car.jpg", False)]


def test_text_search_ignores_non_caption_metadata(keyword_collection):
    assert keyword_collection.search(text="red", where="id=web").hits == []


def test_text_search_without_model_suggests_adding_it(keyword_collection):
    result = keyword_collection.search(text="jpg giraffe")
    assert result.hits == []
    assert "--with" in result.warnings[0]


@pytest.mark.parametrize(
    "options",
    [{"text": "  "}, {"text": "x" * 1001}, {"text": "x", "using": "gist"}, {}],
    ids=["blank", "too long", "image descriptor", "no query"],
)
def test_text_search_with_invalid_options_raises_invalid(keyword_collection, options):
    with pytest.raises(errors.Invalid):
        keyword_collection.search(**options)


def test_text_search_after_rename_and_update_matches_new_words(empty_collection, tmp_path):
    add_keyword_images(empty_collection, tmp_path)
    empty_collection.update("web", metadata={"alt": None, "title": "A giraffe"})
    (tmp_path / "red car.jpg").rename(tmp_path / "van.jpg")
    empty_collection.index(tmp_path)
    expected_counts = {"boat": 0, "giraffe": 1, "car": 0, "van": 1}
    hit_counts = {text: len(empty_collection.search(text=text).hits) for text in expected_counts}
    assert hit_counts == expected_counts


@pytest.mark.parametrize(
    ("text", "expected_id"),
    [("a woman in a space suit", "astronaut"), ("šálek kávy", "coffee"), ("кошка", "chelsea")],
)
def test_text_search_with_model_finds_described_photo(model_collection, text, expected_id):
    result = model_collection.search(text=text, where=ONLY_SCENES)
    assert (result.hits[0].id, result.hits[0].weak) == (expected_id, False)
    assert result.hits[-1].weak is True
    assert result.warnings == []


def test_text_search_for_absent_subject_returns_only_weak_hits(model_collection):
    hits = model_collection.search(text="a giraffe on the savanna", where=ONLY_SCENES).hits
    assert [hit.weak for hit in hits] == [True] * len(SCENE_NAMES)


def test_text_search_with_model_ranks_matching_name_first(model_collection):
    assert model_collection.search(text="giraffe").hits[0].id == "named"


def test_image_search_with_text_model_prefers_color_original(model_collection):
    assert model_collection.search(load_photo("rocket"), limit=1).hits[0].id == "rocket"


def test_text_with_stored_id_fuses_both_and_excludes_query(model_collection):
    hits = model_collection.search(id="coffee", text="a cat", explain=True).hits
    assert hits[0].id == "chelsea"
    assert {"text", "gist"} <= hits[0].distances.keys()
    assert "coffee" not in [hit.id for hit in hits]


def test_annotate_with_words_predicts_matching_word(model_collection):
    predictions = model_collection.annotate(load_photo(), words="dog, cat, car").labels
    assert [prediction.label for prediction in predictions] == ["cat"]


def test_saved_word_labeler_labels_only_matching_images(model_collection):
    model_collection.save_labeller(words=["cat", "cup of coffee", "bicycle"])
    assert [image.id for image in model_collection.images("predicted=cup of coffee")] == ["coffee"]
    assert model_collection.get("rocket").predicted == []


@pytest.fixture
def photo_directory(tmp_path):
    write_image(tmp_path / "photos/tabby_cat/1.jpg", load_photo("chelsea"))
    write_image(tmp_path / "photos/espresso/1.jpg", load_photo("coffee"))
    return tmp_path / "photos"


def test_cli_search_with_text_finds_described_photo(photo_directory, tmp_path):
    library_path = tmp_path / "library"
    run_cli_json(
        "index", photo_directory, "--profile", "fast", "--with", "text", library=library_path
    )
    (result,) = run_cli_json("search", "--text", "a kitten", "--limit", 1, library=library_path)
    assert result["query"] == "a kitten"
    assert result["hits"][0]["source"] == f"{photo_directory}/tabby_cat/1.jpg"


def test_cli_eval_with_words_task_uses_labels_as_queries(photo_directory):
    (metrics,) = run_cli_json("eval", photo_directory, "--task", "words", "-k", 1)
    assert (metrics["precision_at_1"], metrics["queries"]) == (1, 2)
