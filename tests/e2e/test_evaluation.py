"""Evaluation against relevance judgments, HTML reports, and the tuning of plans."""

import re
import shlex
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from podoba import errors
from tests.support.images import build_noise_image, encode_image, write_image
from tests.support.processes import run_cli, run_cli_json

# A label with HTML markup and a Jinja expression.
MARKUP_LABEL = "<script>&\"'{{7*7}}"


@pytest.fixture
def gray_collection(empty_collection):
    """Four uniform gray images, each with the id gLEVEL.

    By `fuzzy-lab`, level 55 ranks the others 70, 100, 180, and level 180 ranks them 100, 70, 55.
    """
    labels_by_level = {55: "a", 70: MARKUP_LABEL, 100: "a", 180: MARKUP_LABEL}
    items = [
        {
            "image": Image.new("RGB", (8, 8), (level, level, level)),
            "id": f"g{level}",
            "source": f"{label}/{level}.png",
            "labels": label,
        }
        for level, label in labels_by_level.items()
    ]
    empty_collection.add_many(items, profile="fast")
    return empty_collection


class ParsedReport(HTMLParser):
    """The tag names, the `src` and `href` values, and the text of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.urls, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for attribute, value in attributes if attribute in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_evaluate_with_merged_judgments_gives_expected_metrics(gray_collection, tmp_path):
    qrels_path, csv_path = tmp_path / "ann.qrels", tmp_path / "bob.csv"
    qrels_path.write_text(
        "55.png 0 70.png 1\n55.png 0 g180 2\n180.png 0 100.png 2\n180 0 missing 2\n"
    )
    csv_path.write_text("Query;Image;Relevance\n55.png;180.png;yes\n55.png;100.png;partly\n")

    def run_evaluation(**options):
        return gray_collection.evaluate(
            using="fuzzy-lab", k=1, judgements=[qrels_path, csv_path], **options
        )

    intersection = run_evaluation(merge="and")
    assert intersection.map == pytest.approx((1 / 3 + 1) / 2, abs=1e-4)
    assert intersection.queries == 2
    (worst_query,) = intersection.worst
    assert worst_query.id == "g55"
    assert [hit.relevant for hit in worst_query.hits] == [False, False, True]
    assert [failure.source for failure in intersection.left_out] == ["missing"]

    union = run_evaluation(merge="or")
    assert (union.map, union.anmrr, union.precision_by_recall) == (1, 0, [1] * 11)
    assert (union.recall_at, union.micro_recall_at) == ({1: 0.6667}, {1: 0.5})
    assert (union.f1_at, union.micro_f1_at) == ({1: 0.75}, {1: 0.6667})
    assert run_evaluation(merge="or", strong=True).map == intersection.map


def test_evaluate_without_relevant_image_is_rejected(gray_collection):
    with pytest.raises(errors.Invalid, match="no image of the collection is relevant"):
        gray_collection.evaluate(judgements=[{"g55": {"g55": 2, "g70": 0, "missing": 2}}])


def test_report_escapes_markup_and_has_no_external_resources(gray_collection, tmp_path):
    evaluations = [
        gray_collection.evaluate(using=descriptor_name, k=[1, 2, 3])
        for descriptor_name in ("fuzzy-lab", "bic")
    ]
    map_by_class = {label: metrics.map for label, metrics in evaluations[0].by_class.items()}
    assert map_by_class == {"a": 0.5, MARKUP_LABEL: 0.4167}
    gray_collection.report(tmp_path / "report.html", evaluations, title=MARKUP_LABEL)
    report = ParsedReport(tmp_path / "report.html")
    assert {"svg", "polyline", "img"} <= report.tags
    assert not report.tags & {"script", "link", "iframe"}
    assert all(url.startswith("data:image/jpeg;base64,/9j/") for url in report.urls)
    for expected_text in (f"{MARKUP_LABEL}/70.png", "0.458", "✓ right", "✗ wrong"):
        assert expected_text in report.text


def test_report_rejects_existing_file_and_different_cutoffs(gray_collection, tmp_path):
    evaluations = [gray_collection.evaluate(using="bic", k=k) for k in ([1, 2, 3], [10, 20])]
    gray_collection.report(tmp_path / "report.html", evaluations[0])
    with pytest.raises(errors.Conflict, match="exists already"):
        gray_collection.report(tmp_path / "report.html", evaluations[0])
    with pytest.raises(errors.Invalid, match="same images, truth and k"):
        gray_collection.report(tmp_path / "other.html", evaluations)


def test_eval_command_with_judgments_writes_report_once(scene_directory, tmp_path):
    qrels_path, report_path = tmp_path / "qrels", tmp_path / "report.html"
    qrels_path.write_text("coffee/0 0 coffee/1 1\ncoffee/0 0 coffee/2 1\nrocket/0 0 rocket/1 0\n")
    arguments = ["eval", scene_directory, "--plan", "fast", "--using", "bic"]
    arguments += ["--judgements", qrels_path, "--report", report_path]
    results = run_cli_json(*arguments)
    metrics = [(result["plan"], result["queries"], result["map"]) for result in results]
    assert metrics == [("fast", 1, 1), ("bic", 1, 1)]
    assert "ranked perfectly" in ParsedReport(report_path).text
    assert "exists already" in run_cli(*arguments, expected_status=1).stderr


@pytest.fixture(scope="module")
def tinted_directory(tmp_path_factory):
    """Twenty striped images in two classes, which differ only in a faint blue tint.

    The `fast` plan ranks by the stripes, whose angle is independent of the class.
    """
    directory = tmp_path_factory.mktemp("tinted")
    y, x = np.mgrid[:64, :64]
    for index in range(20):
        angle_index, class_index = divmod(index, 2)
        angle = angle_index * np.pi / 10
        stripes = np.sin(0.8 * (y * np.cos(angle) + x * np.sin(angle))) > 0
        pixels = np.where(stripes[..., None], 200, 60) + np.array([0, 0, 16 * class_index])
        image = Image.fromarray(pixels.astype(np.uint8))
        write_image(directory / f"class{class_index}/{index}.png", encode_image(image, "PNG"))
    return directory


def test_tune_on_directory_saves_plan_better_than_default(empty_collection, tinted_directory):
    result = empty_collection.tune(
        tinted_directory, using="gist,fuzzy-lab-mean", profile="fast", budget_ms=5000
    )
    assert (list(result.weights), result.lacking) == (["fuzzy-lab-mean"], ["fuzzy-lab-mean"])
    assert (result.default.name, result.better, result.queries) == ("fast", True, 20)
    assert result.gain == pytest.approx(result.tuned.map - result.default.map, abs=1e-3)
    assert 0 < result.tuned.search_milliseconds <= 5000
    empty_collection.index(tinted_directory, descriptors=result.lacking)
    hits = empty_collection.search(tinted_directory / "class1/1.png", plan="tuned", limit=10).hits
    assert all("class1" in hit.source for hit in hits)
    # The temporary collection was dropped.
    assert not any(status.name.startswith("eval-") for status in empty_collection.collections())


def add_randomly_labeled_images(collection, image_count):
    """Add noise images in two classes that are unrelated to their content."""
    items = [
        {"image": build_noise_image(seed), "id": str(seed), "labels": str(seed % 2)}
        for seed in range(image_count)
    ]
    collection.add_many(items, profile="fast")


def test_tune_with_too_few_images_is_rejected(empty_collection):
    add_randomly_labeled_images(empty_collection, 8)
    with pytest.raises(errors.Invalid, match="10 images that have a classmate"):
        empty_collection.tune()


def test_tune_on_random_labels_finds_no_gain(empty_collection):
    add_randomly_labeled_images(empty_collection, 20)
    result = empty_collection.tune(name=None)
    assert {"bic", "gist"} <= set(result.candidates)
    assert (result.better, empty_collection.status().plans) == (False, [])


def test_tune_with_invalid_options_is_rejected(empty_collection):
    add_randomly_labeled_images(empty_collection, 20)
    for options, error_class, expected_message in [
        ({"budget_ms": 0.01, "using": "bic"}, errors.Invalid, "no plan searches within 0.01 ms"),
        ({"name": "fast"}, errors.Invalid, "belongs to a preset"),
        ({"using": "dinov2"}, errors.NotExtracted, "--with dinov2"),
    ]:
        with pytest.raises(error_class, match=expected_message):
            empty_collection.tune(**options)


def test_tune_command_with_label_table_prints_working_index_command(tinted_directory, tmp_path):
    # The last row names a file that does not exist.
    rows = "".join(f"{index}.png;{index % 2}\n" for index in range(21))
    table_path = tmp_path / "my.csv"
    table_path.write_text(f"file;label\n{rows}")
    target_options = ["--library", tmp_path / "my library", "--collection", "shop"]
    options = ["--labels", table_path, "--using", "fuzzy-lab-mean", "--profile", "fast"]
    result = run_cli("tune", tinted_directory, *options, "--name", "tint", *target_options)
    assert "A gain: +" in result.stdout
    assert "Left out: 20.png" in result.stderr
    run_cli(*shlex.split(re.search("lacks: podoba (.*)", result.stdout)[1]))
    (status,) = run_cli_json("status", *target_options)
    assert status["plans"] == ["tint"]
    assert "fuzzy-lab-mean" in status["descriptors"]
