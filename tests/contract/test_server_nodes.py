"""Failover and error classification, against stub servers that send Qdrant's responses."""

import json
import socket

import pytest

from podoba.indexing.vector_store import server_nodes
from podoba.indexing.vector_store.base import IndexDamaged, RequestRejected
from podoba.indexing.vector_store.server import open_server_store
from podoba_core.contracts.errors import Invalid, PodobaError, Unavailable
from podoba_core.runtime.settings import Settings
from tests.support.processes import find_free_port
from tests.support.servers import StubHttpServer

COUNT_PATH = "/collections/podoba_c/points/count"
MISSING_COLLECTION = "Not found: Collection `podoba_c` doesn't exist!"


def build_result(result):
    return 200, {}, json.dumps({"result": result, "status": "ok", "time": 0}).encode()


def build_error(status, message):
    return status, {}, json.dumps({"status": {"error": message}}).encode()


def start_stub(*count_responses):
    stub = StubHttpServer()
    stub.responses[COUNT_PATH] = list(count_responses)
    return stub


def open_store(*urls):
    return open_server_store(Settings(qdrant_url=",".join(urls)))


@pytest.mark.parametrize(
    ("response", "error_class", "message", "request_count"),
    [
        (build_error(404, MISSING_COLLECTION), IndexDamaged, "no collection podoba_c", 2),
        ((404, {}, b"<html>no route</html>"), Unavailable, "PODOBA_QDRANT_URL", 2),
        ((401, {}, b"Invalid API key or JWT"), Unavailable, "PODOBA_QDRANT_API_KEY", 1),
        (build_error(403, "Forbidden"), Unavailable, "PODOBA_QDRANT_API_KEY", 1),
        (build_error(400, "Limit exceeded"), RequestRejected, "Limit exceeded", 1),
        ((429, {"Retry-After": "1"}, b""), Unavailable, "request rate", 1),
        (build_error(500, "no active replica"), Unavailable, "no active replica", 2),
    ],
)
def test_error_response_is_classified(response, error_class, message, request_count):
    stub = start_stub(response)
    with pytest.raises(error_class, match=message) as raised:
        open_store(stub.url).estimate_point_count("c")
    assert isinstance(raised.value, IndexDamaged) == (error_class is IndexDamaged)
    assert len(stub.requests) == request_count


def test_request_fails_over_to_working_node_and_stays_there():
    working = start_stub(build_result({"count": 7}))
    lagging = start_stub(build_error(404, MISSING_COLLECTION))
    failing = start_stub(build_error(503, "starting"))
    with socket.socket() as closed_server:
        closed_server.bind(("127.0.0.1", 0))  # bound, but not listening
        closed_url = f"http://127.0.0.1:{closed_server.getsockname()[1]}"
        for _ in range(8):  # each store begins at a random node
            store = open_store(closed_url, lagging.url, failing.url, working.url)
            assert [store.estimate_point_count("c") for _ in range(3)] == [7] * 3
    assert len(failing.requests) <= 8


def test_request_is_repeated_when_only_node_closes_connection():
    truncated_response = 200, {"Content-Length": "100"}, b""
    stub = start_stub(truncated_response, build_result({"count": 7}))
    assert open_store(stub.url).estimate_point_count("c") == 7


def test_node_that_does_not_respond_is_left_after_timeout(monkeypatch):
    working = start_stub(build_result({"count": 7}))
    monkeypatch.setattr(server_nodes.random, "randrange", lambda _: 0)
    with socket.create_server(("127.0.0.1", port := find_free_port())):
        urls = f"http://127.0.0.1:{port}", working.url
        nodes = server_nodes.NodePool([server_nodes.create_client(url) for url in urls])
        with pytest.raises(server_nodes.ResponseTimeout):
            nodes.call(lambda client: client.count("podoba_c"), timeout=0.1)
        assert nodes.call(lambda client: client.count("podoba_c")).count == 7


def test_health_check_of_old_server_names_required_version():
    stub = StubHttpServer()
    stub.responses["/collections/podoba_/exists"] = [build_result({"exists": False})]
    stub.responses["/"] = [(200, {}, b'{"title": "qdrant", "version": "1.9.2"}')]
    with pytest.raises(PodobaError, match=r"version 1\.9\.2; Podoba needs 1\.21"):
        open_store(stub.url).check_health()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://localhost", "https://localhost:443"),
        ("https://localhost:6333/qdrant", "https://localhost:6333/qdrant"),
        ("http://localhost", "http://localhost:6333"),
        ("localhost:7000", "http://localhost:7000"),
    ],
)
def test_default_port_depends_on_scheme(url, expected):
    (url,) = Settings(qdrant_url=url).qdrant_node_urls
    assert server_nodes.create_client(url, "key").http.client.host == expected


@pytest.mark.parametrize("url", ["grpc://localhost", "http://localhost,http://", "localhost:port"])
def test_malformed_url_is_refused(url):
    with pytest.raises(Invalid, match="PODOBA_QDRANT_URL"):
        Settings.load(qdrant_url=url)
