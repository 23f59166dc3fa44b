"""`PATCH /templates/{name}` and `PATCH /templates/{name}/upload` over plain HTTP."""

import json
import uuid

import httpx
import pytest

from podoba import Client
from tests.support.images import build_scene_view, encode_image
from tests.support.processes import PodobaServer

SCENE_NAMES = ("coffee", "rocket")
VIEW_COUNT = 3


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    """A client of a collection that has the images coffee0 to coffee2, and rocket0 to rocket2."""
    server = PodobaServer("serve", tmp_path_factory.mktemp("templates"))
    try:
        with Client(server.url) as client:
            items = [
                {"image": build_scene_view(scene_name, index), "id": f"{scene_name}{index}"}
                for scene_name in SCENE_NAMES
                for index in range(VIEW_COUNT)
            ]
            client.add_many(items, profile="fast")
        with httpx.Client(base_url=f"{server.url}/v1/collections/default/", timeout=60) as http:
            yield http
    finally:
        server.stop()


@pytest.fixture
def path(http):
    """The path of a template that does not exist yet."""
    path = f"templates/{uuid.uuid4().hex}"
    yield path
    http.delete(path)


def edit_template(http, path, **edit):
    response = http.patch(path, json=edit)
    assert response.status_code == 200, response.text
    return response.json()


def send_upload_edit(http, path, files, **edit):
    return http.patch(f"{path}/upload", files=files, data={"edit": json.dumps(edit)})


def encode_unstored_view(scene_name):
    return encode_image(build_scene_view(scene_name, VIEW_COUNT))


def get_judgments(template):
    return template["like"], template["unlike"]


def test_edit_of_missing_template_creates_it(http, path):
    template = edit_template(http, path, like=["coffee0"], label="cup")
    assert (get_judgments(template), template["label"]) == ((["coffee0"], []), "cup")
    assert template["centroid"]
    assert http.get(path).json() == template


def test_edit_of_missing_template_without_source_is_rejected(http, path):
    assert http.patch(path, json={"label": "cup"}).status_code == 422
    assert http.get(path).status_code == 404


def test_edit_with_judgments_merges_them_and_keeps_other_fields(http, path):
    before = edit_template(http, path, like=["coffee0"], label="cup", threshold=0.5)
    after = edit_template(http, path, like=["coffee1", "coffee0"], unlike=["rocket0"])
    assert get_judgments(after) == (["coffee0", "coffee1"], ["rocket0"])
    assert (after["label"], after["threshold"], after["fixed"]) == ("cup", 0.5, ["threshold"])
    assert after["centroid"] != before["centroid"]


def test_edit_with_opposite_judgment_replaces_older_one(http, path):
    edit_template(http, path, like=["coffee0", "rocket0"], unlike=["coffee1", "rocket1"])
    template = edit_template(http, path, like=["coffee1"], unlike=["rocket0"])
    assert get_judgments(template) == (["coffee0", "coffee1"], ["rocket1", "rocket0"])


def test_edit_of_label_does_not_retrain(http, path):
    before = edit_template(http, path, like=["coffee0", "coffee1"])
    assert edit_template(http, path, label="mug", threshold=None) == before | {"label": "mug"}


def test_edit_with_color_replaces_judgments_and_keeps_label(http, path):
    edit_template(http, path, like=["coffee0"], label="cup")
    template = edit_template(http, path, color="red")
    assert get_judgments(template) == ([], [])
    assert (template["color"], template["label"]) == ("red", "cup")


def test_edit_with_base_ignores_stored_template(http, path):
    edit_template(http, path, like=["coffee0"])
    template = edit_template(http, path, base={"like": ["rocket0"]}, like=["rocket1"])
    assert get_judgments(template) == (["rocket0", "rocket1"], [])


@pytest.mark.parametrize("field", ["like", "unlike"])
def test_edit_with_unknown_id_is_not_found_and_changes_nothing(http, path, field):
    before = edit_template(http, path, like=["coffee0"])
    files = {"like_file": encode_unstored_view("coffee")}
    for response in (
        http.patch(path, json={field: ["typo"]}),
        send_upload_edit(http, path, files, **{field: ["typo"]}),
    ):
        assert response.status_code == 404
        assert "no image 'typo'" in response.json()["detail"]
    assert http.get(path).json() == before
    assert http.get("sessions").json() == []


def test_upload_edit_of_missing_template_creates_it_and_leaves_no_session(http, path):
    response = http.patch(f"{path}/upload", files={"like_file": encode_unstored_view("rocket")})
    assert response.status_code == 200, response.text
    assert (get_judgments(response.json()), response.json()["partial"]) == (([], []), True)
    search = {"template": path.removeprefix("templates/"), "limit": 1}
    assert http.post("search", json=search).json()["hits"][0]["id"].startswith("rocket")
    assert http.get("sessions").json() == []
    assert len(http.get("images").json()["images"]) == len(SCENE_NAMES) * VIEW_COUNT


@pytest.mark.parametrize(
    ("file_field", "scene_name"), [("like_file", "coffee"), ("unlike_file", "rocket")]
)
def test_upload_edit_merges_judgments_and_leaves_no_session(http, path, file_field, scene_name):
    edit_template(http, path, like=["coffee0", "rocket0"], label="cup")
    files = {file_field: encode_unstored_view(scene_name)}
    response = send_upload_edit(http, path, files, like=["coffee1"], unlike=["rocket0"])
    assert response.status_code == 200, response.text
    template = response.json()
    assert get_judgments(template) == (["coffee0", "coffee1"], ["rocket0"])
    assert (template["label"], template["partial"]) == ("cup", file_field == "like_file")
    assert http.get("sessions").json() == []


@pytest.mark.parametrize(
    ("content", "edit", "expected_detail"),
    [
        (b"no image", {}, "a.jpg"),
        (None, {"threshold": -1}, "threshold"),
        (None, {"weights": {"gust": 1}}, "did you mean 'gist'"),
        (None, {"session": "0" * 20}, "`session` cannot be combined"),
        (None, {"lable": "cup"}, "lable: unknown field"),
    ],
    ids=["bad-file", "bad-threshold", "bad-descriptor", "session", "unknown-field"],
)
def test_invalid_upload_edit_leaves_no_template_or_session(
    http, path, content, edit, expected_detail
):
    files = {"like_file": ("a.jpg", content or encode_unstored_view("coffee"))}
    response = send_upload_edit(http, path, files, **edit)
    assert response.status_code == 422
    assert expected_detail in response.json()["detail"]
    assert http.get(path).status_code == 404
    assert http.get("sessions").json() == []
