"""Each route rejects the inputs that it would otherwise ignore, and names them in the error."""

import json

import httpx
import pytest

from podoba import Client
from tests.support.images import build_noise_image
from tests.support.processes import PodobaServer
from tests.support.routes import IMAGE_CONTENT, list_routes

ROUTES = list_routes()
JSON_HEADERS = {"Content-Type": "application/json"}


def select_routes(body_kind):
    return [route for route in ROUTES if route.body_kind == body_kind]


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    server = PodobaServer("serve", tmp_path_factory.mktemp("validation"))
    with (
        Client(server.url, "a") as collection,
        httpx.Client(base_url=server.url, timeout=60) as client,
    ):
        collection.add(build_noise_image(0), id="a", profile="fast")
        yield client
        assert [image.id for image in collection.images()] == ["a"]
    server.stop()
    assert "Traceback" not in server.log_path.read_text()


def get_error_detail(response):
    assert response.status_code == 422, response.text[:300]
    return response.json()["detail"]


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_unknown_query_parameter_is_rejected(http, route):
    response = http.request(**route.build_request() | {"params": {"filter": "x"}})
    assert get_error_detail(response).startswith("unknown query parameter 'filter'; this route")


@pytest.mark.parametrize("route", select_routes("form"), ids=str)
def test_unknown_form_field_is_rejected(http, route):
    response = http.request(**route.build_request() | {"data": {"filter": "x"}})
    assert get_error_detail(response).startswith("unknown form field 'filter'; this route takes")


@pytest.mark.parametrize(
    "route",
    [
        route
        for route in select_routes("form")
        if route.endpoint_name not in ("upload_images", "edit_template_by_upload")
    ],
    ids=str,
)
def test_repeated_file_part_is_rejected(http, route):
    request = route.build_request()
    detail = get_error_detail(http.request(**request | {"files": request["files"] * 2}))
    assert detail == f"the form field {request['files'][0][0]!r} takes one value; got 2"


@pytest.mark.parametrize(
    "route",
    # An S3 notification has many keys that Podoba does not need.
    [route for route in select_routes("json") if route.endpoint_name != "take_bucket_events"],
    ids=str,
)
def test_unknown_json_key_is_rejected(http, route):
    request = route.build_request()
    response = http.request(**request | {"json": request["json"] | {"filter": "x"}})
    assert get_error_detail(response).startswith("unknown JSON key 'filter'; this route takes")


@pytest.mark.parametrize("route", select_routes("none"), ids=str)
def test_body_on_route_without_body_is_rejected(http, route):
    response = http.request(**route.build_request(), json={"where": "id=b"})
    assert get_error_detail(response) == "this route takes no body; got {'where': 'id=b'}"


def test_empty_json_object_on_route_without_body_is_accepted(http):
    assert http.post("/v1/collections/a/labelling", json={}).status_code == 202


@pytest.mark.parametrize(
    ("request_line", "options", "expected_detail"),
    [
        ("GET images?limit=1&limit=2", {}, "the query parameter 'limit' takes one value; got 2"),
        (
            "GET duplicates?level=copy&level=exact",
            {},
            "the query parameter 'level' takes one value; got 2",
        ),
        (
            "PUT images/b?metadata={}",
            {"content": IMAGE_CONTENT},
            "unknown query parameter 'metadata'; this route takes profile, wait",
        ),
        (
            "PUT images/b",
            {"files": {"file": IMAGE_CONTENT}},
            "send the file's bytes as the body; got multipart/form-data",
        ),
        (
            "POST delete",
            {"content": '{"where": "id=b", "where": "id=a"}', "headers": JSON_HEADERS},
            "the JSON key 'where' takes one value; got 2",
        ),
        ("POST search", {"json": ["a"]}, "the body must be a JSON object; got ['a']"),
        (
            "POST search/upload",
            {"json": {"id": "a"}},
            "send the body with `Content-Type: multipart/form-data`",
        ),
        (
            "POST search/upload",
            {"data": {"file": "a.jpg"}},
            "file: must be a file, not text (got 'a.jpg')",
        ),
        (
            "POST search/upload",
            {"files": {"text": IMAGE_CONTENT}},
            "text: must be text, not a file",
        ),
        ("POST duplicates/check", {"data": {"level": "copy"}}, "file: is required"),
        ("GET jobs/a?wait=999", {}, "wait: must be less than or equal to 300 (got '999')"),
        (
            "GET duplicates?level=same",
            {},
            "level: must be 'exact', 'copy' or 'similar' (got 'same')",
        ),
        (
            "GET images?where=width>wide",
            {},
            "where: 'width>wide': width needs a number, not 'wide'",
        ),
        (
            "POST search",
            {"json": {"id": "a", "where": {"or": [{"metadata.category": "shoes"}]}}},
            "where: unknown field 'or'; all conditions must hold; "
            'write alternatives as {"label": ["cat", "dog"]}',
        ),
        (
            "POST search",
            {"json": {"plan": {"stages": [{"op": "retrieve", "using": {"gist": 1}, "kep": 1}]}}},
            "plan.stages[0].kep: unknown field",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_invalid_request_error_names_field_and_value(http, request_line, options, expected_detail):
    method, path = request_line.split()
    response = http.request(method, f"/v1/collections/a/{path}", **options)
    assert get_error_detail(response) == expected_detail


def test_filter_with_400_000_conditions_is_rejected_in_json_and_form(http):
    conditions = ["id=a"] * 400_000
    url = "/v1/collections/a/search"
    responses = [
        http.post(url, json={"id": "a", "where": conditions}),
        http.post(
            f"{url}/upload",
            files={"file": IMAGE_CONTENT},
            data={"where": json.dumps({"id": [{"eq": 1}] * 400_000}, separators=",:")},
        ),
    ]
    for response in responses:
        assert get_error_detail(response).startswith("where: a filter has at most 64 conditions")
    response = http.post(f"{url}/upload", data={"where": conditions})
    assert "Too many fields" in get_error_detail(response)
