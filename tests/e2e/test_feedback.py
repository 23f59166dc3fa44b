"""Relevance feedback, sessions and browsing, embedded and on a cluster."""

import httpx
import numpy as np
import pytest

from podoba import Library, errors
from tests.support.images import (
    SCENE_NAMES,
    build_scene_view,
    encode_image,
    load_photo,
    write_image,
)
from tests.support.processes import run_cli, run_cli_json
from tests.support.scene_collection import (
    IMAGE_COUNT,
    VIEW_COUNT,
    add_scene_views,
    create_scene_collection,
    get_hit_ids,
    get_hit_scenes,
    get_view_ids,
)


@pytest.fixture(scope="module", params=["embedded_library", "cluster_client"])
def collection(request):
    with create_scene_collection(request.getfixturevalue(request.param)) as collection:
        yield collection


@pytest.fixture
def writable_collection(collection):
    """`collection`, from which the ids `new` and `other` are removed after the test."""
    yield collection
    collection.remove(where={"id": ["new", "other"]})


@pytest.fixture
def coffee_hit(collection):
    return collection.search(id="coffee0", limit=1).hits[0]


@pytest.mark.parametrize("method", ["query-movement", "re-weighting", "learned-ranker"])
def test_search_with_judgments_ranks_relevant_scene_first(collection, method):
    assert get_hit_scenes(collection.search(color="black", limit=3)) != {"chelsea"}
    options = {
        "color": "black",
        "feedback": method,
        "like": ["chelsea0", "chelsea1"],
        "unlike": ["rocket0", "astronaut0", "coffee0"],
    }
    result = collection.search(limit=4, explain=True, **options)
    assert sorted(get_hit_ids(result)) == [f"chelsea{index}" for index in range(2, 6)]
    assert [stage.op for stage in result.stages] == [method]
    assert sum(result.hits[0].shares.values()) == pytest.approx(1, abs=0.01)
    all_ids = get_hit_ids(collection.search(limit=100, **options))
    assert len(set(all_ids)) == len(all_ids) == IMAGE_COUNT - 5


def test_search_by_like_alone_accepts_hits_ids_and_images(collection, coffee_hit):
    photo = load_photo("coffee")
    stored_forms = [coffee_hit, coffee_hit.id, collection.get(coffee_hit.id)]
    for like in [*stored_forms, photo, [encode_image(photo)]]:
        result = collection.search(like=like, unlike=load_photo("rocket"), limit=4)
        assert get_hit_scenes(result) == {"coffee"}


def test_feedback_with_filter_returns_only_matching_images(collection, coffee_hit):
    query = load_photo("coffee")
    hits = collection.search(query, like=coffee_hit, where="metadata.n>=4", limit=50).hits
    assert {hit.metadata["n"] for hit in hits} == {4, 5}


def test_feedback_with_group_by_returns_one_hit_per_group(collection, coffee_hit):
    result = collection.search(like=coffee_hit, group_by="metadata.scene")
    assert len(result.hits) == len(get_hit_scenes(result)) == 4


def test_search_with_only_negative_judgments_avoids_their_scene(collection):
    scene = collection.search(color="black", limit=1).hits[0].metadata["scene"]
    irrelevant_ids = [f"{scene}{index}" for index in range(3)]
    result = collection.search(color="black", unlike=irrelevant_ids, limit=2)
    assert scene not in get_hit_scenes(result)


def test_session_without_judgments_returns_hits_of_plain_search(collection):
    session = collection.start_session(load_photo("rocket"), limit=5)
    assert get_hit_ids(session) == get_hit_ids(collection.search(load_photo("rocket"), limit=5))


def test_session_rounds_accumulate_and_undo_restores_earlier_hits(collection):
    session = collection.start_session(load_photo("rocket"), limit=5)
    first = collection.mark(session, like=["coffee0", "coffee1"], unlike=session.hits, limit=3)
    assert (first.rounds, get_hit_scenes(first)) == (1, {"coffee"})

    second = collection.mark(session, unlike="coffee1", like="coffee2")
    assert (second.like, second.unlike[0]) == (["coffee0", "coffee2"], "coffee1")
    judged_ids = {*second.like, *second.unlike}
    assert judged_ids.isdisjoint(get_hit_ids(second))
    informative = collection.session(session.session, ask=True, limit=4)
    assert len(set(get_hit_ids(informative)) - judged_ids) == 4
    assert collection.sessions()[0].session == session.session

    assert collection.undo(session, limit=3).hits == first.hits
    assert collection.undo(session, limit=5).hits == session.hits
    with pytest.raises(errors.Conflict, match="no round to undo"):
        collection.undo(session)


def test_session_after_end_raises_not_found(collection):
    session = collection.start_session(id="rocket0")
    collection.end_session(session)
    with pytest.raises(errors.NotFound, match="no session"):
        collection.session(session)


def test_round_after_judged_image_is_deleted_finds_new_image(writable_collection):
    metadata = {"scene": "coffee"}
    writable_collection.add(build_scene_view("coffee", 20), id="other", metadata=metadata)
    session = writable_collection.start_session(id="coffee0", like="other")
    writable_collection.remove("other")
    writable_collection.add(build_scene_view("coffee", 21), id="new", metadata=metadata)
    assert "new" in get_hit_ids(writable_collection.mark(session, like="coffee1", limit=5))


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"unlike": "coffee0"}, errors.Invalid, "requires `text`, `like`, or"),
        ({"like": "nobody"}, errors.NotFound, "no image 'nobody'"),
        ({"like": "coffee0", "unlike": "coffee0"}, errors.Invalid, "both right and wrong"),
        ({"like": "coffee0", "feedback": "magic"}, errors.Invalid, "learned-ranker"),
        ({"like": b"no image"}, errors.BadImage, "image"),
        ({"like": [str(index) for index in range(1001)]}, errors.Invalid, "at most 1000"),
        ({"template": "none"}, errors.NotFound, "no template 'none'"),
        ({"concept": "sky"}, errors.NotExtracted, "--with relations"),
        ({"concept": "sky", "id": "coffee0"}, errors.Invalid, "either an image or .*; got 2"),
    ],
)
def test_search_with_invalid_input_names_cause(collection, options, error_type, message):
    with pytest.raises(error_type, match=message):
        collection.search(**options)


@pytest.mark.parametrize("method", ["isomap", "lle", "mds"])
def test_browse_with_any_map_clusters_images_by_scene(collection, method):
    overview = collection.browse(map=method, clusters=4)
    assert overview.total == IMAGE_COUNT
    assert len({(image.cluster, image.id[:-1]) for image in overview.images}) == 4
    assert [cluster.size for cluster in overview.clusters] == [VIEW_COUNT] * 4
    for cluster in overview.clusters:
        assert {image.cluster for image in cluster.representatives} == {cluster.number}
    coordinates = np.array([(image.x, image.y) for image in overview.images])
    assert (coordinates.min(), coordinates.max()) == pytest.approx((0, 1), abs=0.1)


def test_browse_with_sample_returns_that_many_images(collection):
    overview = collection.browse(sample=10)
    assert (overview.total, len(overview.images)) == (IMAGE_COUNT, 10)


def test_browse_reports_only_view_of_scene_as_outlier(collection):
    image_ids = ["coffee0", *sorted(get_view_ids("rocket") | get_view_ids("chelsea"))]
    assert collection.browse(where={"id": image_ids}).outliers[0].id == "coffee0"


def test_browse_without_matching_images_returns_no_clusters(collection):
    assert collection.browse(where="id=nobody").clusters == []


def test_sessions_templates_and_concepts_survive_restart_and_restore(tmp_path):
    def read_state(library):
        return library.session(session), library.concepts(), list(library.images("template=cups"))

    with Library(tmp_path / "original") as library:
        add_scene_views(library)
        session = library.start_session(load_photo("rocket"), like="coffee0", unlike="rocket0")
        template = library.save_template("cups", like=["coffee0", "coffee1"])
        library.save_concepts({"lawn": "bottom and green"})
    with Library(tmp_path / "original") as library:
        library.backup(tmp_path / "backup.tar")
        expected_state = read_state(library)
    reopened_session, _, template_images = expected_state
    assert get_hit_ids(reopened_session) == get_hit_ids(session)
    assert len(template_images) == VIEW_COUNT
    with Library(tmp_path / "restored") as library:
        library.restore(tmp_path / "backup.tar")
        assert read_state(library) == expected_state
        assert library.template("cups") == template


def test_session_over_http_lasts_until_collection_is_dropped(cluster_server, cluster_client):
    collection = cluster_client.collection("plain-http")
    items = [{"image": load_photo(scene), "id": scene} for scene in SCENE_NAMES]
    collection.add_many(items, profile="fast")
    sessions_url = f"{cluster_server.url}/v1/collections/plain-http/sessions"
    response = httpx.post(
        f"{sessions_url}/upload", files={"file": encode_image(load_photo())}, data={"limit": 2}
    )
    assert (response.status_code, response.json()["hits"][0]["id"]) == (201, "chelsea")
    session_url = f"{sessions_url}/{response.json()['session']}"
    assert httpx.post(session_url, json={"like": ["chelsea"]}).json()["rounds"] == 1
    assert len(httpx.get(session_url, params={"limit": 9}).json()["hits"]) == 3
    collection.drop()
    assert httpx.get(session_url).status_code == 404


@pytest.fixture(scope="module")
def cli_library_path(tmp_path_factory):
    return tmp_path_factory.mktemp("cli-library")


@pytest.fixture(scope="module")
def cli_library(cli_library_path, scene_directory):
    """A library that stays open, so that commands connect to it instead of starting their own."""
    with Library(cli_library_path) as library:
        library.index(scene_directory, profile="fast")
        yield library


def test_cli_session_is_saved_as_template_and_exported(
    cli_library, cli_library_path, scene_directory, tmp_path
):
    settings = {"library": cli_library_path}
    query_path = write_image(tmp_path / "query.jpg", load_photo("coffee"))
    (session,) = run_cli_json("search", "--like", query_path, "--session", "--limit", 3, **settings)
    assert {hit["source"].split("/")[-2] for hit in session["hits"]} == {"coffee"}

    irrelevant_id = cli_library.id_of(scene_directory / "rocket/0.jpg")
    judgments = "--like", scene_directory / "coffee/0.jpg", "--unlike", irrelevant_id
    process = run_cli("session", session["session"], *judgments, **settings)
    assert "1 right and 1 wrong" in process.stdout

    (template,) = run_cli_json("template", "cups", "--session", session["session"], **settings)
    (tmp_path / "cups.json").write_text(run_cli("template", "cups", **settings).stdout)
    run_cli("template", "mugs", "--save", tmp_path / "cups.json", **settings)
    assert cli_library.template("mugs").threshold == template["threshold"]


@pytest.mark.usefixtures("cli_library")
@pytest.mark.parametrize(
    ("command", "expected"), [("concepts", "sky"), ("browse", "12 of 12 images")]
)
def test_cli_command_without_arguments_prints_summary(cli_library_path, command, expected):
    assert expected in run_cli(command, library=cli_library_path).stdout


def test_assess_feedback_reports_fewer_misses_than_baseline(library):
    # The label depends on the tint and not on the scene, so the initial ranking is poor.
    tints = {"warm": (1, 0.85, 0.7), "cool": (0.7, 0.85, 1)}
    items = [
        {
            "image": (np.asarray(build_scene_view(scene, index)) * tint).astype(np.uint8),
            "labels": label,
        }
        for scene in SCENE_NAMES
        for index in range(3)
        for label, tint in tints.items()
    ]
    library.add_many(items, profile="fast")
    metrics = library.assess_feedback(shown=6, rounds=1).figures
    assert metrics["queries"] == 24
    assert 0 <= metrics["round_1_misses"] < metrics["round_1_misses_without"] <= 6
