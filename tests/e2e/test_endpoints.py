"""Each declared endpoint has a handler, and its route has the expected scope and body limit."""

import importlib
import json
import pkgutil
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest

from podoba import Client, errors
from podoba_core.contracts import endpoints, limits
from podoba_core.contracts.endpoints.base import Endpoint
from podoba_core.contracts.endpoints.registry import ENDPOINTS
from tests.support.images import build_noise_image
from tests.support.processes import PodobaServer
from tests.support.routes import list_routes

ADMIN_KEY, WRITE_KEY, READ_KEY = (f"{role}-0123456789abcdef" for role in ("admin", "write", "read"))
MAX_UPLOAD_BYTES = limits.MAX_JSON_BODY_BYTES + 500_000
ROUTES = list_routes()

# These lists repeat the declarations on purpose: a change of scope or limit must be made twice.
ADMIN_ENDPOINTS = {
    *("drop_collection", "save_plan", "delete_plan", "relocate_directory", "tune"),
    *("save_labeller", "save_watch", "delete_watch", "save_webhook", "delete_webhook"),
    *("backup", "restore", "verify"),
}
WRITE_ENDPOINTS = {
    *("upload_images", "put_image", "scan_folders", "add_by_reference", "take_bucket_events"),
    *("change_image", "change_images", "delete_image", "delete_images", "retry_failed"),
    *("evaluate", "assess", "cancel_job", "check_collection", "decide", "label_collection"),
    *("start_session", "start_session_by_upload", "list_sessions", "mark_or_undo", "end_session"),
    *("save_template", "edit_template", "edit_template_by_upload", "delete_template"),
    *("fit_collection", "save_concepts", "delete_concept"),
}
UPLOAD_ENDPOINTS = {
    *("upload_images", "put_image", "search_by_upload", "start_session_by_upload", "look_up"),
    *("annotate_upload", "edit_template_by_upload", "compare", "preview_upload", "segment_upload"),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = PodobaServer(
        "serve",
        tmp_path_factory.mktemp("endpoints"),
        api_keys=f"{ADMIN_KEY},{WRITE_KEY}:write,{READ_KEY}:read",
        max_upload_bytes=MAX_UPLOAD_BYTES,
    )
    yield server
    server.stop()


@pytest.fixture(scope="module")
def http(server):
    with httpx.Client(base_url=server.url, headers=build_headers(ADMIN_KEY), timeout=60) as client:
        yield client


def build_headers(api_key):
    return {"Authorization": f"Bearer {api_key}"}


def test_gateway_has_handler_for_each_endpoint_and_no_other(library):
    library.collections()  # starts the gateway
    handlers = library.connection.node.gateway.handlers
    assert sorted(endpoint.name for endpoint in handlers) == sorted(
        endpoint.name for endpoint in ENDPOINTS
    )


def test_registry_lists_each_declared_endpoint():
    modules = [
        importlib.import_module(f"{endpoints.__name__}.{module.name}")
        for module in pkgutil.iter_modules(endpoints.__path__)
    ]
    values = [value for module in modules for value in vars(module).values()]
    assert {value for value in values if isinstance(value, Endpoint)} == set(ENDPOINTS)


def test_routes_have_unique_names_and_paths():
    assert len({route.endpoint_name for route in ROUTES}) == len(ROUTES)
    assert len({(route.method, route.path) for route in ROUTES}) == len(ROUTES)


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_route_rejects_exactly_the_keys_below_its_scope(http, route):
    # The unknown parameter is rejected after the scope check, so that no handler runs.
    request = route.build_request() | {"params": {"unknown": "1"}}
    statuses = [
        http.request(**request, headers=build_headers(api_key)).status_code
        for api_key in (READ_KEY, WRITE_KEY, ADMIN_KEY)
    ]
    if route.endpoint_name in ADMIN_ENDPOINTS:
        assert statuses == [403, 403, 422]
    elif route.endpoint_name in WRITE_ENDPOINTS:
        assert statuses == [403, 422, 422]
    else:
        assert statuses == [422, 422, 422]


@pytest.mark.parametrize(
    "route", [route for route in ROUTES if route.endpoint_name != "restore"], ids=str
)
def test_content_length_over_limit_is_rejected_before_body_is_sent(server, route):
    is_upload = route.endpoint_name in UPLOAD_ENDPOINTS
    expected_limit = MAX_UPLOAD_BYTES if is_upload else limits.MAX_JSON_BODY_BYTES
    headers = build_headers(ADMIN_KEY) | {"Content-Length": str(expected_limit + 1)}
    with closing(HTTPConnection(server.url.removeprefix("http://"), timeout=30)) as connection:
        connection.request(route.method, route.build_request()["url"], headers=headers)
        response = connection.getresponse()
        assert response.status == 413
        assert f"limit of {expected_limit:,} bytes" in json.load(response)["detail"]


@pytest.mark.parametrize(
    ("request_line", "content_type", "limit"),
    [
        ("POST search", "application/json", limits.MAX_JSON_BODY_BYTES),
        ("POST labelling", "application/json", limits.MAX_JSON_BODY_BYTES),
        ("POST search/upload", "multipart/form-data; boundary=x", MAX_UPLOAD_BYTES),
        ("PUT images/a?profile=fast", "application/octet-stream", MAX_UPLOAD_BYTES),
    ],
)
def test_chunked_body_is_rejected_only_over_limit(http, request_line, content_type, limit):
    method, path = request_line.split()
    prefix = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    statuses = [
        http.request(
            method,
            f"/v1/collections/chunked/{path}",
            content=iter([prefix.ljust(size)]),
            headers={"Content-Type": content_type},
        ).status_code
        for size in (limit, limit + 1)
    ]
    assert statuses[0] in (202, 422)
    assert statuses[1] == 413


def test_restore_reads_body_over_upload_limit(http):
    response = http.post("/v1/restore", content=b"x" * 2 * MAX_UPLOAD_BYTES)
    assert response.status_code == 422
    assert "not a Podoba backup" in response.json()["detail"]


@pytest.mark.parametrize(
    "method_name",
    [
        "delete_plan",
        "delete_watch",
        "delete_webhook",
        "delete_template",
        "delete_concept",
        "end_session",
    ],
)
def test_client_delete_with_dot_segment_raises_and_keeps_collection(server, method_name):
    with Client(server.url, "dots", ADMIN_KEY) as client:
        client.add(build_noise_image(0), id="a", profile="fast")
        for dot_segment in ("..", "."):
            with pytest.raises(errors.Invalid, match="cannot be"):
                getattr(client, method_name)(dot_segment)
        assert client.status().images == 1
