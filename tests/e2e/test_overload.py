"""Admission control over HTTP, and the client's retries. Events block the handlers."""

import io
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from podoba import Client, Library, errors
from podoba.client import http_transport, retry
from podoba.gateway.http import request_slot
from podoba.gateway.http.app import create_app
from podoba.launcher.http_server import create_http_server
from podoba_core.contracts.endpoints import image_endpoints, library_endpoints, search_endpoints
from podoba_core.contracts.rpc.descriptors import SCORE
from podoba_core.contracts.rpc.tasks import CLAIM
from podoba_core.runtime.bus import bind_handler
from tests.support.images import build_noise_image, encode_image
from tests.support.processes import wait_until
from tests.support.servers import StubHttpServer

SEARCH_QUEUE_SIZE = 16
COLLECTION_PATH = "/v1/collections/default"
SEARCH_ENDPOINT = search_endpoints.search_by_id_or_words
PLAN = {"stages": [{"op": "retrieve", "using": {"bic": 1}}, {"op": "rerank", "using": {"gist": 1}}]}
BUSY_BODY = json.dumps({"code": "busy", "detail": "overloaded"}).encode()


class Server:
    """The HTTP server of a library's gateway, which has one slot for searches."""

    def __init__(self, library, address, http, pool):
        self.library, self.address, self.http, self.pool = library, address, http, pool
        self.gateway = library.connection.node.gateway

    def search(self, **fields):
        return self.http.post(f"{COLLECTION_PATH}/search", json={"id": "0", **fields})

    def read_metric(self, name, request_class="search"):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        (value,) = (
            sample.value
            for family in families
            for sample in family.samples
            if (sample.name, sample.labels) == (f"podoba_{name}", {"class": request_class})
        )
        return value

    def wait_for_metric(self, name, expected, request_class="search"):
        wait_until(lambda: self.read_metric(name, request_class) == expected)

    @contextmanager
    def block_endpoint(self, endpoint):
        """Block the endpoint's handler, and yield a semaphore that each call releases."""
        handler = self.gateway.handlers[endpoint]
        started, unblocked = threading.Semaphore(0), threading.Event()

        def call_when_unblocked(*arguments):
            started.release()
            unblocked.wait()
            return handler(*arguments)

        self.gateway.handlers[endpoint] = call_when_unblocked
        try:
            yield started
        finally:
            unblocked.set()
            self.gateway.handlers[endpoint] = handler

    @contextmanager
    def saturate_searches(self, queued_count=SEARCH_QUEUE_SIZE, **fields):
        """Yield the futures of one blocked search and of `queued_count` that wait behind it."""
        with self.block_endpoint(SEARCH_ENDPOINT) as started:
            futures = [self.pool.submit(self.search, **fields)]
            assert started.acquire(timeout=60)
            futures += [self.pool.submit(self.search, **fields) for _ in range(queued_count)]
            self.wait_for_metric("requests_queued", queued_count)
            yield futures

    @contextmanager
    def send_search_headers(self, content_length):
        """Yield a socket on which a search's headers have been sent, and none of its body."""
        with socket.create_connection(self.address, timeout=60) as connection:
            connection.sendall(
                f"POST {COLLECTION_PATH}/search HTTP/1.1\r\nHost: localhost\r\n"
                "Content-Type: application/json\r\n"
                f"Content-Length: {content_length}\r\n\r\n".encode()
            )
            yield connection


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    listener = socket.create_server(("127.0.0.1", 0))
    address = listener.getsockname()
    with (
        Library(tmp_path_factory.mktemp("library"), max_concurrent_queries=1) as library,
        httpx.Client(
            base_url=f"http://127.0.0.1:{address[1]}",
            timeout=60,
            limits=httpx.Limits(max_keepalive_connections=0),
        ) as http,
        ThreadPoolExecutor(100) as pool,
    ):
        for seed in range(3):
            library.add(build_noise_image(seed), id=str(seed), profile="fast")
        server = create_http_server(create_app(library.connection.node.gateway, [], None))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield Server(library, address, http, pool)
        server.should_exit = True
        thread.join()


@pytest.fixture
def server(shared_server):
    """The shared server. Afterwards, no slot may be left in use."""
    yield shared_server
    for name in ("requests_in_flight", "requests_queued"):
        shared_server.wait_for_metric(name, 0)


@pytest.fixture
def retry_delays(monkeypatch):
    """The delays before the client's retries, which advance a simulated clock."""

    class Clock(list):
        sleep = list.append

        def monotonic(self):
            return sum(self)

    monkeypatch.setattr(retry, "time", clock := Clock())
    return clock


def get_statuses(futures):
    return [future.result().status_code for future in futures]


def test_search_past_full_queue_is_rejected_before_its_body_is_sent(server):
    rejected_count = server.read_metric("requests_rejected_total")
    with server.saturate_searches() as futures:
        response = server.search()
        with server.send_search_headers(1000) as connection:
            assert connection.recv(4096).startswith(b"HTTP/1.1 429")
        assert server.read_metric("requests_in_flight") == 1
        assert server.read_metric("concurrency_limit") == 1
    assert (response.status_code, response.json()["code"]) == (429, "busy")
    assert response.headers["Retry-After"] == "2"
    assert server.read_metric("requests_rejected_total") == rejected_count + 2
    assert get_statuses(futures) == [200] * (SEARCH_QUEUE_SIZE + 1)


def test_search_is_rejected_after_queue_timeout(server, monkeypatch):
    monkeypatch.setattr(request_slot, "QUEUE_TIMEOUT_SECONDS", 0.01)
    with server.saturate_searches(queued_count=0):
        assert server.search().status_code == 429


def test_full_search_queue_does_not_block_other_classes(server):
    content = encode_image(build_noise_image(9))
    with server.saturate_searches():
        responses = [
            server.http.get(f"{COLLECTION_PATH}/thumbnails/0"),
            server.http.get(f"{COLLECTION_PATH}/previews/0"),
            server.http.put(f"{COLLECTION_PATH}/images/new?wait=60", content=content),
            server.http.delete(f"{COLLECTION_PATH}/images/new"),
            server.http.get("/readyz"),
        ]
    assert [response.status_code for response in responses] == [200, 200, 202, 204, 200]


def test_burst_of_thumbnails_is_queued_and_does_not_block_search(server):
    with server.block_endpoint(image_endpoints.get_thumbnail):
        url = f"{COLLECTION_PATH}/thumbnails/0"
        futures = [server.pool.submit(server.http.get, url) for _ in range(100)]
        server.wait_for_metric("requests_queued", 84, "read")
        assert server.search().status_code == 200
    assert get_statuses(futures) == [200] * 100


def test_time_in_queue_does_not_count_toward_stage_deadline(server, monkeypatch):
    bus, timeouts = server.gateway.bus, []
    call = bus.call

    def record_timeout(operation, request, lane="query", timeout=None):
        if operation == SCORE["extraction"]:
            timeouts.append(timeout)
        return call(operation, request, lane)

    monkeypatch.setattr(bus, "call", record_timeout)
    with server.saturate_searches(queued_count=2, plan=PLAN) as futures:
        pass
    assert [future.result().json()["warnings"] for future in futures] == [[], [], []]
    assert timeouts == [3, 3, 3]


def test_request_with_slow_body_frees_its_slot_and_still_completes(server):
    body = b'{"id": "0"}'
    with server.send_search_headers(len(body)) as connection:
        server.wait_for_metric("requests_queued", 1)
        assert server.search().status_code == 200
        connection.sendall(body)
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")


def test_invalid_or_disconnected_request_frees_its_slot(server):
    with server.send_search_headers(1000):
        server.wait_for_metric("requests_queued", 1)
    assert [server.search(limit=0).status_code, server.search(id="x").status_code] == [422, 404]
    assert server.search().status_code == 200


def test_long_polls_and_event_streams_hold_no_slot(server, monkeypatch):
    bus, unblocked = server.gateway.bus, threading.Event()
    claim_batch = bus.handlers[CLAIM.name].function
    handler = bind_handler(CLAIM, lambda request: unblocked.wait() and claim_batch(request))
    monkeypatch.setitem(bus.handlers, CLAIM.name, handler)
    content = encode_image(build_noise_image(8))
    try:
        job = server.http.put(f"{COLLECTION_PATH}/images/pending", content=content).json()
        url = f"{COLLECTION_PATH}/jobs/{job['id']}"
        with server.block_endpoint(image_endpoints.get_job) as started:
            polls = [server.pool.submit(server.http.get, f"{url}?wait=60") for _ in range(16)]
            assert all(started.acquire(timeout=60) for _ in polls)
        with server.http.stream("GET", f"{url}/events") as stream:
            lines = stream.iter_lines()
            assert next(lines) == "event: progress"
            server.wait_for_metric("requests_in_flight", 0, "read")
            assert not any(poll.done() for poll in polls)
    finally:
        unblocked.set()
    assert {poll.result().json()["state"] for poll in polls} == {"done"}


@pytest.mark.parametrize("fields", [{}, {"like": ["1"]}, {"text": "noise"}])
@pytest.mark.parametrize("route", ["search", "sessions"])
def test_skipped_rerank_is_reported_and_logged(server, monkeypatch, caplog, route, fields):
    bus, operation = server.gateway.bus, SCORE["extraction"]
    score_candidates = bus.handlers[operation.name].function

    def fail_once(_):
        bus.register_handlers([bind_handler(operation, score_candidates)])
        raise errors.Unavailable("timed out")

    monkeypatch.setitem(bus.handlers, operation.name, bind_handler(operation, fail_once))
    body = {"id": "0", "plan": PLAN, **fields}
    response = server.http.post(f"{COLLECTION_PATH}/{route}", json=body).json()
    assert "stage 2 (rerank) was skipped: timed out" in response["warnings"]
    assert "was skipped: timed out" in caplog.text


@pytest.mark.parametrize("is_library", [False, True], ids=["client", "library"])
def test_rejected_upload_search_is_repeated_until_admitted(server, monkeypatch, is_library):
    rejected = threading.Event()

    class Clock:
        monotonic = time.monotonic

        def sleep(_):
            rejected.set()
            wait_until(lambda: all(future.done() for future in futures))

    monkeypatch.setattr(retry, "time", Clock)
    url, path = str(server.http.base_url), server.library.connection.settings.library
    with Library(path) if is_library else Client(url) as client:
        with server.saturate_searches() as futures:
            result = server.pool.submit(client.search, encode_image(build_noise_image(1)))
            assert rejected.wait(60)
        assert result.result().hits[0].id == "1"


def build_busy_response(retry_after):
    headers = {"Content-Type": "application/problem+json", "Retry-After": retry_after}
    return 429, headers, BUSY_BODY


@pytest.mark.parametrize(("retry_after", "min_delay"), [("5", 5), ("soon", 2), ("0", 1)])
def test_client_honors_retry_after_until_its_timeout(retry_delays, retry_after, min_delay):
    stub = StubHttpServer()
    stub.responses["/v1/collections"] = [build_busy_response(retry_after)]
    with Client(stub.url) as client, pytest.raises(errors.Busy, match="overloaded"):
        client.collections()
    assert len(stub.requests) == len(set(retry_delays)) + 1 > 2
    assert min_delay <= min(retry_delays) <= 1.5 * min_delay
    assert sum(retry_delays) <= http_transport.BUSY_TIMEOUT_SECONDS


def test_client_resends_whole_stream_and_does_not_repeat_after_503(retry_delays):
    stub, headers = StubHttpServer(), {"Content-Type": "application/problem+json"}
    unavailable = 503, headers, b'{"code": "unavailable", "detail": "down"}'
    stub.responses["/v1/restore"] = [build_busy_response("1"), unavailable]
    with Client(stub.url) as client, pytest.raises(errors.Unavailable):
        client.connection.call(library_endpoints.restore, io.BytesIO(b"archive"))
    assert [body for _, _, body, _ in stub.requests] == [b"archive", b"archive"]
