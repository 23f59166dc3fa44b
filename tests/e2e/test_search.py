"""Search by image, with plans, filters and grouping, embedded and on a cluster."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from podoba import errors
from podoba_core.vision.registry import PROFILES
from tests.support.images import (
    SCENE_NAMES,
    build_noise_image,
    build_scene_view,
    encode_image,
    load_photo,
    write_image,
)

RANKING_OPTIONS = [{}, {"plan": "fast"}, {"plan": "nearest"}] + [
    {"using": name} for name in ("bic", "gist", "fuzzy-lab", "fuzzy-lab-mean", "dinov2")
]
BIC_PLAN = {"stages": [{"op": "retrieve", "using": {"bic": 1}}]}


def get_hit_scenes(result):
    return [Path(hit.source).parent.name for hit in result.hits]


@pytest.fixture(scope="module")
def collections_by_mode(embedded_library, cluster_client, scene_directory):
    collections = {
        "embedded": embedded_library.collection("scenes"),
        "cluster": cluster_client.collection("scenes"),
    }
    for collection in collections.values():
        job = collection.index(
            scene_directory, descriptors="fuzzy-lab-mean", labels_from_folders=True
        )
        assert (job.added, job.failed) == (12, [])
    return collections


@pytest.fixture(params=["embedded", "cluster"])
def collection(request, collections_by_mode):
    return collections_by_mode[request.param]


@pytest.mark.parametrize("options", RANKING_OPTIONS, ids=str)
def test_search_embedded_and_on_cluster_returns_same_relevant_hits(collections_by_mode, options):
    for scene in SCENE_NAMES:
        query = build_scene_view(scene, 9)
        embedded = collections_by_mode["embedded"].search(query, limit=12, **options)
        cluster = collections_by_mode["cluster"].search(query, limit=12, **options)
        assert get_hit_scenes(embedded)[:3] == [scene] * 3
        assert [hit.id for hit in embedded.hits] == [hit.id for hit in cluster.hits]
        scores = [hit.score for hit in embedded.hits]
        assert scores == pytest.approx([hit.score for hit in cluster.hits], abs=1e-4)
        assert scores == sorted(scores, reverse=True)


def test_search_with_any_image_input_type_finds_same_image(collection, scene_directory):
    path = scene_directory / "coffee/1.jpg"
    content, pixels = path.read_bytes(), np.asarray(Image.open(path))
    file_inputs = [path, str(path), content, io.BytesIO(content), Image.open(path)]
    array_inputs = [pixels, pixels / 255, pixels * np.uint16(257)]
    for query in file_inputs + array_inputs:
        (hit,) = collection.search(query, limit=1).hits
        assert (hit.source, hit.score) == (path.as_posix(), pytest.approx(1, abs=1e-3))


def test_search_by_id_excludes_query_image(collection, scene_directory):
    (image,) = collection.images({"source": str(scene_directory / "rocket/0.jpg")})
    result = collection.search(id=image.id, limit=100)
    assert get_hit_scenes(result)[:2] == ["rocket"] * 2
    assert len(result.hits) == 11


def test_search_with_explain_reports_stages_and_distances(collection):
    result = collection.search(load_photo(), explain=True)
    stages = [(stage.op, stage.candidates) for stage in result.stages]
    assert stages == [("retrieve", 12), ("rerank", 12)]
    assert all(stage.milliseconds > 0 for stage in result.stages)
    assert all(hit.distances.keys() == {"dinov2", "fuzzy-lab", "manifold"} for hit in result.hits)


def test_search_without_explain_omits_stages(collection):
    assert collection.search(load_photo()).stages is None


def test_hits_beyond_rerank_keep_follow_in_retrieval_order(collection):
    def search_ids(**options):
        return [hit.id for hit in collection.search(build_noise_image(3), limit=12, **options).hits]

    retrieval = {"op": "retrieve", "using": {"bic": 1}, "keep": 6}
    rerank = {"op": "rerank", "using": {"gist": 1}, "keep": 2}
    retrieved_ids = search_ids(plan={"stages": [retrieval]})
    head = [image_id for image_id in search_ids(using="gist") if image_id in retrieved_ids[:6]][:2]
    tail = [image_id for image_id in retrieved_ids if image_id not in head]
    assert head != retrieved_ids[:2]
    assert search_ids(plan={"stages": [retrieval, rerank]}) == head + tail


def test_search_with_larger_limit_extends_shorter_result(collection):
    plan = {
        "stages": [
            {"op": "retrieve", "using": {"gist": 1, "fuzzy-lab": 1}, "keep": 5},
            {"op": "retrieve", "using": {"dinov2": 1}, "keep": 4},
            {"op": "rerank", "using": {"manifold": 1, "previous": 1}},
        ]
    }
    short_hits = collection.search(build_noise_image(1), plan=plan, limit=4).hits
    long_hits = collection.search(build_noise_image(1), plan=plan, limit=12).hits
    assert long_hits[:4] == short_hits
    scores = [hit.score for hit in long_hits]
    assert scores == sorted(scores, reverse=True)
    assert len({hit.id for hit in long_hits}) == 12


def test_chosen_regions_rerank_after_other_retrieval_scores_regions(library):
    rerank = {"op": "rerank", "using": {"chosen-regions": 1}}
    plan = {"stages": [{"op": "retrieve", "using": {"gist": 1}}, rerank]}
    items = [{"image": load_photo(scene), "id": scene} for scene in SCENE_NAMES]
    library.add_many(items, profile="fast")
    library.index(descriptors="chosen-regions")
    expected = library.search(id="coffee", regions="1", plan="chosen-regions").hits
    assert len(expected) == 3
    assert library.search(id="coffee", regions="1", plan=plan).hits == expected


@pytest.mark.parametrize(
    ("conditions", "allowed_scenes"),
    [
        (["label=rocket"], {"rocket"}),
        (["folder={root}/rocket"], {"rocket"}),
        (["height<200", "label!=coffee"], {"rocket", "chelsea"}),
    ],
)
def test_filter_applies_before_retrieval_limit(
    collection, scene_directory, conditions, allowed_scenes
):
    plan = {"stages": [{"op": "retrieve", "using": {"dinov2": 1}, "keep": 1}]}
    where = [condition.format(root=scene_directory) for condition in conditions]
    result = collection.search(load_photo("astronaut"), where=where, plan=plan, limit=2)
    assert set(get_hit_scenes(result)) <= allowed_scenes
    assert len(result.hits) == 2


def test_folder_filter_with_partial_name_matches_nothing(collection, scene_directory):
    assert collection.search(load_photo(), where=f"folder={scene_directory}/rock").hits == []


def test_date_and_size_filters_select_matching_images(empty_collection, tmp_path):
    timestamps = ["2019:12:31 23:59:59", "2020:01:01 00:00:00", "2020:06:15 12:00:00"]
    for index, timestamp in enumerate(timestamps):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = timestamp
        image = build_noise_image(index, side=100 * (index + 1))
        write_image(tmp_path / f"{index}.jpg", encode_image(image, exif=exif))
    empty_collection.index(tmp_path, profile="fast")

    def search_stems(where):
        hits = empty_collection.search(build_noise_image(0), where=where).hits
        return sorted(Path(hit.source).stem for hit in hits)

    assert search_stems("date=2020") == ["1", "2"]
    assert search_stems("date<=2020-01-01") == ["0", "1"]
    assert search_stems(["width>100", "height<300"]) == ["1"]
    assert search_stems({"bytes": {"gte": (tmp_path / "2.jpg").stat().st_size}}) == ["2"]


def test_group_by_with_one_large_group_searches_deeper_for_others(empty_collection):
    cat_items = [
        {"image": build_scene_view("chelsea", index), "metadata": {"sku": "cat"}}
        for index in range(30)
    ]
    rocket_item = {"image": load_photo("rocket"), "metadata": {"sku": "rocket"}}
    empty_collection.add_many([*cat_items, rocket_item, load_photo("coffee")], profile="fast")
    plan = {"stages": [{"op": "retrieve", "using": {"gist": 1}, "keep": 2}]}
    hits = empty_collection.search(load_photo(), group_by="metadata.sku", limit=3, plan=plan).hits
    assert hits[0].metadata == {"sku": "cat"}
    assert {hit.metadata.get("sku") for hit in hits} == {"cat", "rocket", None}


def test_search_with_equal_distances_orders_hits_by_id(empty_collection):
    items = [{"image": encode_image(load_photo()), "id": image_id} for image_id in "cadb"]
    empty_collection.add_many(items, profile="fast")
    assert [hit.id for hit in empty_collection.search(load_photo("rocket")).hits] == list("abcd")


def test_search_with_missing_descriptor_names_command_that_adds_it(
    empty_collection, scene_directory
):
    empty_collection.index(scene_directory, profile="fast")
    assert empty_collection.search(load_photo()).plan == "fast"
    with pytest.raises(errors.NotExtracted, match=r"podoba index .*--with standard"):
        empty_collection.search(load_photo(), plan="standard")
    assert empty_collection.index(scene_directory).backfilled == 0  # the profile is unchanged
    job = empty_collection.index(descriptors="standard")
    assert (job.added, job.backfilled) == (0, 12)
    result = empty_collection.search(load_photo())
    assert (result.plan, get_hit_scenes(result)[0]) == ("standard", "chelsea")


def test_search_with_plan_file_runs_its_plan(collection, tmp_path):
    plan_path = tmp_path / "plan.json"
    plan_path.write_text(json.dumps(BIC_PLAN), encoding="utf-8-sig")
    expected = collection.search(load_photo(), using="bic").hits
    assert collection.search(load_photo(), plan=plan_path).hits == expected


def test_saved_default_plan_overrides_preset_until_deleted(collection):
    expected = collection.search(load_photo(), using="bic").hits
    collection.save_plan("default", BIC_PLAN)
    try:
        assert collection.search(load_photo()).hits == expected
        assert "default" in {method.name for method in collection.methods()}
    finally:
        collection.delete_plan("default")
    assert collection.search(load_photo()).plan == "standard"


@pytest.mark.parametrize(
    ("plan_name", "plan", "message"),
    [
        ("bad", {"stages": [{"op": "retrieve", "using": {"x": 1}}]}, "unknown descriptor"),
        ("fast", BIC_PLAN, "belongs to a preset"),
    ],
)
def test_save_plan_with_invalid_input_names_cause(collection, plan_name, plan, message):
    with pytest.raises(errors.Invalid, match=message):
        collection.save_plan(plan_name, plan)


def test_compare_rates_same_scene_nearer_by_every_descriptor(collection):
    similar = collection.compare(load_photo(), build_scene_view("chelsea", 1)).descriptors
    unrelated = collection.compare(load_photo(), load_photo("rocket")).descriptors
    assert similar.keys() == set(PROFILES["standard"])
    assert all(similar[name].relative < unrelated[name].relative for name in similar)


def test_evaluate_on_known_ranking_returns_exact_metrics(empty_collection):
    # In order of gray level, an image of class b lies between the two of class a.
    labels_by_level = {55: "a", 70: "b", 100: "a", 180: "b"}
    items = [
        {"image": Image.new("RGB", (8, 8), (level,) * 3), "labels": label}
        for level, label in labels_by_level.items()
    ]
    empty_collection.add_many(items, profile="fast")
    result = empty_collection.evaluate(using="fuzzy-lab", k=[1, 2])
    # The rank of the relevant image is 2 for level 55, 3 for 70, 2 for 100 and 2 for 180.
    assert result.map == pytest.approx((1 / 2 + 1 / 3 + 1 / 2 + 1 / 2) / 4, abs=1e-4)
    assert (result.precision_at, result.ns, result.bulls_eye) == ({1: 0, 2: 0.375}, 2, 1)


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"image": b"text"}, errors.BadImage, "not an image"),
        ({"image": "/no/such.jpg"}, errors.NotFound, "no file /no/such.jpg"),
        ({"image": np.zeros((3, 9, 9))}, errors.BadImage, r"\(H, W, 3\)"),
        ({"image": np.full((9, 9), 200.0)}, errors.BadImage, "floats from 0 to 1"),
        ({"id": "nobody"}, errors.NotFound, "no image 'nobody'"),
        ({}, errors.Invalid, "either an image or"),
        ({"image": load_photo(), "plan": "best"}, errors.Invalid, "unknown plan 'best'"),
        ({"image": load_photo(), "limit": 0}, errors.Invalid, "limit"),
        ({"image": load_photo(), "group_by": "sku"}, errors.Invalid, "metadata.KEY"),
    ],
)
def test_search_with_invalid_input_names_cause(collection, options, error_type, message):
    with pytest.raises(error_type, match=message):
        collection.search(**options)
