"""Templates as queries, filters and labels, embedded and on a cluster."""

import json

import pytest

from podoba import Library, errors
from tests.support.images import SCENE_NAMES, build_scene_view, load_photo
from tests.support.scene_collection import (
    IMAGE_COUNT,
    VIEW_COUNT,
    create_scene_collection,
    get_hit_scenes,
    get_view_ids,
)
from tests.support.servers import StubHttpServer

CAT_LABEL = "Kočka <b>"


def list_image_ids(collection, where):
    return {image.id for image in collection.images(where)}


@pytest.fixture(scope="module", params=["embedded_library", "cluster_client"])
def shared_collection(request):
    with create_scene_collection(request.getfixturevalue(request.param)) as collection:
        yield collection


@pytest.fixture
def collection(shared_collection):
    """The scene views. All templates and the ids `new` and `other` are removed after the test."""
    yield shared_collection
    for template_name in shared_collection.templates():
        shared_collection.delete_template(template_name)
    shared_collection.remove(where={"id": ["new", "other"]})


@pytest.fixture
def cats_template(collection):
    session = collection.start_session(id="chelsea0")
    collection.mark(session, like=["chelsea1", "chelsea2"], unlike=["coffee0", "rocket0"])
    return collection.save_template("cats", session=session, label=CAT_LABEL)


@pytest.fixture
def cups_template(collection):
    like = [load_photo("coffee"), "coffee0"]
    return collection.save_template("cups", like=like, unlike="rocket0")


@pytest.mark.usefixtures("cats_template")
def test_template_from_session_selects_its_scene_as_query_and_filter(collection):
    hits = collection.search(template="cats", limit=12).hits
    assert {hit.id for hit in hits if not hit.weak} == get_view_ids("chelsea")
    assert list_image_ids(collection, "template=cats") == get_view_ids("chelsea")


@pytest.mark.usefixtures("cats_template")
def test_template_label_is_predicted_for_matching_images_until_corrected(collection):
    cat_image = collection.add(build_scene_view("chelsea", 30), id="new")
    assert cat_image.templates == ["cats"]
    assert [prediction.label for prediction in cat_image.predicted] == [CAT_LABEL]
    assert collection.add(build_scene_view("coffee", 30), id="other").predicted == []
    assert len(list_image_ids(collection, {"any_label": CAT_LABEL})) == VIEW_COUNT + 1
    predictions = collection.annotate(build_scene_view("chelsea", 31)).labels
    assert [prediction.label for prediction in predictions] == [CAT_LABEL]
    assert collection.annotate(id="coffee1").labels == []

    corrected_image = collection.update("new", labels=[])
    assert (corrected_image.templates, corrected_image.predicted) == (["cats"], [])
    assert "new" not in list_image_ids(collection, {"predicted": CAT_LABEL})


def test_exported_template_saved_under_new_name_matches_same_images(collection, cups_template):
    exported = json.loads(cups_template.model_dump_json())
    exported |= {"like": ["from elsewhere"], "label": "copy"}
    assert collection.save_template("copy", exported).centroid == cups_template.centroid
    assert list_image_ids(collection, "template=cups") == get_view_ids("coffee")
    assert list_image_ids(collection, "template=copy") == get_view_ids("coffee")


def test_template_edit_keeps_fields_that_are_not_given(collection, cups_template):
    assert collection.save_template("cups", threshold=50).centroid == cups_template.centroid
    assert len(list_image_ids(collection, "template=cups")) == IMAGE_COUNT
    retrained = collection.save_template("cups", like="coffee1", unlike="coffee0")
    assert (retrained.like, retrained.unlike) == (["coffee1"], ["rocket0", "coffee0"])
    assert retrained.threshold == 50


def test_delete_template_removes_its_matches_and_predictions(collection, cups_template):
    collection.save_template("again", cups_template.model_dump() | {"label": "copy"})
    assert list(collection.templates()) == collection.status().templates == ["again", "cups"]
    collection.delete_template("cups")
    assert {tuple(image.templates) for image in collection.images()} == {("again",), ()}
    with pytest.raises(errors.NotFound, match="no template 'cups'; there are: again"):
        collection.remove(where="template!=cups")
    collection.delete_template("again")
    assert collection.get("coffee0").predicted == []


@pytest.mark.parametrize("example_state", ["never stored", "deleted", "from another library"])
def test_retraining_without_original_example_keeps_centroid(collection, example_state):
    collection.add(build_scene_view("coffee", 20), id="other", metadata={"scene": "coffee"})
    like = load_photo("coffee") if example_state == "never stored" else "other"
    template = collection.save_template("cups", like=like, weights="gist=2,bic=1")
    collection.remove("other")
    if example_state == "from another library":
        collection.save_template("cups", template.model_dump())
    retrained = collection.save_template("cups", unlike=["rocket0"])
    assert (retrained.weights, retrained.partial) == ({"gist": 2, "bic": 1}, True)
    assert get_hit_scenes(collection.search(template="cups", limit=VIEW_COUNT)) == {"coffee"}
    with pytest.raises(errors.NotFound, match="no image 'typo'"):
        collection.save_template("cups", like="typo")


def test_deleting_last_template_sends_webhook_for_removed_match(tmp_path):
    receiver = StubHttpServer()
    receiver.responses["/"] = [(200, {}, b"")]
    with Library(tmp_path, webhook_hosts=[receiver.host]) as library:
        items = [{"image": load_photo(scene), "id": scene} for scene in SCENE_NAMES]
        library.add_many(items, profile="fast")
        library.save_webhook("hook", f"{receiver.url}/", events="image.labelled")
        library.save_template("cups", like="coffee")
        library.delete_template("cups")
        assert library.status().chores == {}
    payloads = [json.loads(body)["data"] for _, _, body, _ in receiver.requests]
    events = sorted((payload["id"], payload["templates"]) for payload in payloads)
    assert events == [("coffee", []), ("coffee", ["cups"])]


def test_template_from_colors_finds_scene_with_that_palette(collection):
    palette = collection.get("rocket0").palette
    colors = ", ".join(f"{swatch.color}={swatch.share:.0%}" for swatch in palette[:4])
    collection.save_template("dusk", {"color": colors})
    assert get_hit_scenes(collection.search(template="dusk", limit=VIEW_COUNT)) == {"rocket"}


def test_template_with_weights_has_centroid_of_only_those_descriptors(collection):
    template = collection.save_template("cups", {"like": ["coffee0"], "weights": {"gist": 1}})
    assert list(template.centroid) == ["gist"]


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ({"centroid": {"gist": [0.5]}}, "960 values, not 1"),
        ({"centroid": {"gist": [0.5] * 960}, "versions": {"gist": 9}}, "version 9"),
        ({"like": ["coffee0"], "weights": {"gust": 1}}, "did you mean 'gist'"),
        ({"color": "red", "weights": {"gist": 1}}, "no centroid of gist"),
        ({"like": ["coffee0"], "weights": {"regions": 1}}, "not one vector"),
        ({"like": ["coffee0"], "color": "red"}, "not from both"),
        ({"like": "coffee0"}, "valid list"),
        ({"label": "x"}, "needs a session"),
    ],
)
def test_save_template_with_invalid_definition_stores_nothing(collection, definition, message):
    with pytest.raises(errors.PodobaError, match=message):
        collection.save_template("invalid", definition)
    assert "invalid" not in collection.templates()
