"""Prediction of labels from labeled examples."""

import pytest

from podoba import errors
from podoba_core.vision.labels.learners import LEARNERS
from tests.support.images import (
    SCENE_NAMES,
    build_noise_image,
    build_scene_view,
    build_xmp,
    encode_image,
    load_photo,
    write_image,
    write_scenes,
)
from tests.support.processes import run_cli, run_cli_json


def get_label_names(predictions):
    return [prediction.label for prediction in predictions]


@pytest.fixture
def labeled_collection(empty_collection, scene_directory):
    """Three labeled views of each scene except `rocket`."""
    directories = [scene_directory / scene for scene in SCENE_NAMES[:3]]
    empty_collection.index(directories, labels_from_folders=True)
    return empty_collection


@pytest.fixture(scope="module")
def all_scenes_collection(embedded_library, scene_directory):
    """Three labeled views of every scene. Tests must not modify it."""
    collection = embedded_library.collection("labeled-scenes")
    collection.index(scene_directory, labels_from_folders=True)
    yield collection
    collection.drop()


@pytest.fixture
def split_directory(tmp_path):
    """A data set with `train`, `test` and `unknown` subdirectories."""
    directory = tmp_path / "dataset"
    write_scenes(directory / "train")
    for scene in SCENE_NAMES:
        write_image(directory / f"test/{scene}/7.jpg", build_scene_view(scene, 7))
    write_image(directory / "unknown/noise/0.jpg", build_noise_image(0))
    return directory


def test_annotate_labels_known_scene_with_examples_but_not_unknown_scene(labeled_collection):
    (prediction,) = labeled_collection.annotate(build_scene_view("chelsea", 7)).labels
    assert prediction.label == "chelsea"
    assert prediction.confidence > 0.7
    example_labels = [labeled_collection.get(image_id).labels for image_id in prediction.examples]
    assert example_labels == [["chelsea"]] * 3
    assert labeled_collection.annotate(load_photo("rocket")).labels == []


@pytest.mark.parametrize(
    "options",
    [*({"method": name} for name in LEARNERS), {"method": "transfer", "using": "fuzzy-lab"}],
    ids=str,
)
def test_annotate_with_any_method_predicts_scene(all_scenes_collection, options):
    annotation = all_scenes_collection.annotate(build_scene_view("coffee", 7), **options)
    assert get_label_names(annotation.labels) == ["coffee"]


def test_annotate_with_class_excluded_from_examples_predicts_nothing(all_scenes_collection):
    query = build_scene_view("coffee", 7)
    assert all_scenes_collection.annotate(query, examples="label!=coffee").labels == []


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"method": "magic"}, errors.Invalid, "choose from"),
        ({"words": "cat, dog"}, errors.NotExtracted, "--with siglip2"),
    ],
)
def test_save_labeller_with_unusable_options_names_cause(
    all_scenes_collection, options, error_type, message
):
    with pytest.raises(error_type, match=message):
        all_scenes_collection.save_labeller(**options)


def test_add_stores_predictions_separately_from_labels(labeled_collection):
    def search_ids(where):
        return [hit.id for hit in labeled_collection.search(load_photo(), where=where).hits]

    image = labeled_collection.add(build_scene_view("chelsea", 7), id="new")
    assert (image.labels, get_label_names(image.predicted)) == ([], ["chelsea"])
    assert search_ids("predicted=chelsea") == ["new"]
    assert len(search_ids("label=chelsea")) == 3
    assert len(search_ids("any_label=chelsea")) == 4
    assert "new" not in search_ids("any_label!=chelsea")


def test_predictions_are_updated_when_examples_or_labeler_change(
    labeled_collection, scene_directory
):
    def get_predicted_labels():
        return get_label_names(labeled_collection.get("new").predicted)

    assert labeled_collection.add(build_scene_view("rocket", 7), id="new").predicted == []
    labeled_collection.index(scene_directory / "rocket", labels_from_folders=True)
    assert get_predicted_labels() == ["rocket"]
    labeled_collection.save_labeller(method="none")
    assert get_predicted_labels() == []
    assert labeled_collection.status().chores == {}
    labeled_collection.save_labeller()
    assert get_predicted_labels() == ["rocket"]
    labeled_collection.remove(where="label=rocket")
    labeled_collection.relabel()
    assert get_predicted_labels() == []


def test_corrected_labels_survive_rescan_and_serve_as_examples(empty_collection, tmp_path):
    image_path, table_path = tmp_path / "chelsea/0.jpg", tmp_path / "table.csv"
    write_scenes(tmp_path, view_count=2)
    table_path.write_text("file,labels\nchelsea/0.jpg,animal\n")
    empty_collection.index(tmp_path, profile="fast", labels_from_folders=True)
    (image,) = empty_collection.images({"source": str(image_path)})
    empty_collection.update(image.id, labels=["tiger", "pet"])
    empty_collection.add(build_scene_view("coffee", 7), id="cleared")
    empty_collection.update("cleared", labels=[])

    write_image(image_path, build_scene_view("chelsea", 5))
    empty_collection.index(tmp_path, labels_from_folders=True, labels=table_path)

    relabeled, cleared = empty_collection.get(image.id), empty_collection.get("cleared")
    assert (relabeled.labels, relabeled.predicted) == (["tiger", "pet"], [])
    assert (cleared.corrected, cleared.predicted) == (True, [])
    assert sorted(get_label_names(empty_collection.annotate(image_path).labels)) == ["pet", "tiger"]
    assert empty_collection.annotate(build_scene_view("coffee", 7)).labels == []


def test_keywords_and_file_names_are_used_only_when_enabled(empty_collection):
    images = [
        encode_image(build_scene_view(scene, index), xmp=build_xmp(scene.title()))
        for scene in SCENE_NAMES
        for index in (0, 1)
    ]
    empty_collection.add_many(images, profile="fast")
    with pytest.raises(errors.Conflict, match="no examples"):
        empty_collection.annotate(load_photo())

    empty_collection.save_labeller(keywords=True)
    cat_image = empty_collection.add(build_scene_view("chelsea", 7))
    assert get_label_names(cat_image.predicted) == ["Chelsea"]
    named_image = empty_collection.add(build_noise_image(0), id="named", source="rockets_01.jpg")
    assert named_image.predicted == []

    empty_collection.save_labeller(keywords=True, names=True)
    assert get_label_names(empty_collection.get("named").predicted) == ["Rocket"]


def test_cli_annotate_predicts_labels_once_examples_are_indexed(split_directory, tmp_path):
    settings = {"library": tmp_path / "library"}
    cat_path = split_directory / "test/chelsea/7.jpg"
    noise_path = split_directory / "unknown/noise/0.jpg"
    run_cli("index", split_directory / "test", "--profile", "fast", **settings)
    assert "no examples" in run_cli("annotate", expected_status=1, **settings).stderr

    run_cli("index", split_directory / "train", "--labels-from-folders", **settings)
    (image,) = run_cli_json("list", "--where", "predicted=chelsea", **settings)
    assert image["source"] == cat_path.as_posix()
    cat, noise = run_cli_json("annotate", cat_path, noise_path, **settings)
    assert (cat["query"], cat["labels"][0]["label"]) == (str(cat_path), "chelsea")
    assert noise["labels"] == []

    (labeler,) = run_cli_json("labeller", "--method", "transfer", **settings)
    assert labeler["method"] == "transfer"
    annotations = run_cli_json("annotate", **settings)
    top_labels = [annotation["labels"][0]["label"] for annotation in annotations]
    assert sorted(top_labels) == list(SCENE_NAMES)


def test_cli_eval_with_split_directories_scores_test_and_unknown_images(split_directory):
    (metrics,) = run_cli_json("eval", split_directory, "--task", "labels", "--profile", "fast")
    expected = {"images": 5, "precision": 1, "recall": 1, "unknown_labelled": 0}
    assert {name: metrics[name] for name in expected} == expected


def test_cli_eval_with_split_column_scores_test_rows(tmp_path):
    write_scenes(tmp_path / "images")
    rows = [
        f"{scene}/{index}.jpg,{scene};photo,{'Train' if index else 'test'}"
        for scene in SCENE_NAMES
        for index in range(3)
    ]
    rows[0] = rows[0].replace(";photo", ";photo;coffee")
    (tmp_path / "labels.csv").write_text("\n".join(["file,labels,split", *rows]))
    (metrics,) = run_cli_json("eval", tmp_path, "--profile", "fast")
    assert (metrics["images"], metrics["precision"], metrics["right_per_image"]) == (4, 1, 2)
    assert (metrics["recall"], metrics["macro_recall"]) == (pytest.approx(8 / 9, abs=1e-3), 0.9)
