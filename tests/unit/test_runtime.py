"""The host allowlist, the watchdog, service routing, timeouts and the leader lease."""

import socket
import sys
import time
from types import SimpleNamespace

import httpx
import pytest
from qdrant_client import QdrantClient

from podoba.extraction import downloads
from podoba.indexing.vector_store.server import ServerStore
from podoba_core.contracts.errors import Forbidden, Invalid, Unavailable
from podoba_core.contracts.rpc import indexing
from podoba_core.pipeline import reranking
from podoba_core.pipeline.routing import find_service_after
from podoba_core.runtime.hosts import parse_allowed_url
from podoba_core.runtime.settings import Settings
from podoba_core.runtime.watchdog import MAX_UNANSWERED_PINGS, Watchdog
from podoba_core.vision import registry
from tests.support.images import build_noise_image

ALLOWED_HOSTS = ["cdn.example", "*.images.example", "files.example:8080", "Secure.example:443"]


@pytest.mark.parametrize(
    "url",
    [
        "https://CDN.example/a",
        "http://cdn.example:80/a",
        "https://a.b.images.example/",
        "http://files.example:8080",
        "https://secure.example/",
    ],
)
def test_parse_allowed_url_accepts_listed_host(url):
    assert parse_allowed_url(url, ALLOWED_HOSTS, "HOSTS").host.endswith(".example")


@pytest.mark.parametrize(
    "url",
    [
        "http://cdn.example:6379/",
        "http://files.example/",
        "http://secure.example/",
        "http://cdn.example.other.example/",
        "http://otherimages.example/",
        "http://cdn.example@other.example/",
        "http://other.example#@cdn.example/",
        "http://a.images.example:81/",
        "ftp://cdn.example/",
        "cdn.example",
    ],
)
def test_parse_allowed_url_rejects_unlisted_host_port_or_scheme(url):
    with pytest.raises((Forbidden, Invalid)):
        parse_allowed_url(url, ALLOWED_HOSTS, "HOSTS")


def test_watchdog_does_not_exit_before_start_timeout(monkeypatch):
    ping_times = []
    clock = SimpleNamespace(monotonic=lambda: len(ping_times), sleep=lambda _: None)
    monkeypatch.setattr("podoba_core.runtime.watchdog.time", clock)
    monkeypatch.setattr("podoba_core.runtime.watchdog.os", SimpleNamespace(_exit=sys.exit))
    watchdog = Watchdog(ping=lambda: ping_times.append(clock.monotonic()), is_busy=lambda: False)
    with pytest.raises(SystemExit):
        watchdog.run(start_timeout=3 * MAX_UNANSWERED_PINGS)
    assert len(ping_times) == 3 * MAX_UNANSWERED_PINGS


def test_watchdog_reports_idle_worker_stuck_after_max_unanswered_pings():
    watchdog = Watchdog(ping=lambda: False, is_busy=lambda: False)
    assert not any(watchdog.check_stuck() for _ in range(MAX_UNANSWERED_PINGS - 1))
    assert watchdog.check_stuck()


def test_watchdog_reports_busy_worker_ready_despite_unanswered_pings():
    watchdog = Watchdog(ping=lambda: False, is_busy=lambda: True)
    assert not any(watchdog.check_stuck() for _ in range(MAX_UNANSWERED_PINGS))
    watchdog.check_ready()


def test_watchdog_during_redis_outage_reports_unready_but_not_stuck():
    def raise_unavailable():
        raise Unavailable("Redis does not answer")

    watchdog = Watchdog(ping=raise_unavailable, is_busy=lambda: False)
    assert not any(watchdog.check_stuck() for _ in range(MAX_UNANSWERED_PINGS))
    with pytest.raises(Unavailable, match="Redis"):
        watchdog.check_ready()


@pytest.mark.parametrize(
    ("service", "descriptor_names", "expected_service"),
    [
        ("extraction", ["bic"], None),
        ("extraction", ["bic", "regions", "relations"], "segmentation"),
        ("extraction", ["bic", "shape-vector"], "shape"),
        ("segmentation", ["bic", "relations"], "shape"),
        ("shape", ["bic", "regions", "relations"], None),
    ],
)
def test_find_service_after_returns_next_required_service(
    service, descriptor_names, expected_service
):
    keys = [registry.named(name).key for name in descriptor_names]
    assert find_service_after(service, keys) == expected_service


def test_find_service_after_ignores_unknown_key():
    keys = ["unknown_v1", registry.named("regions").key]
    assert find_service_after("extraction", keys) == "segmentation"


def test_server_store_with_refused_connection_raises_unavailable():
    with socket.socket() as closed_server:
        closed_server.bind(("127.0.0.1", 0))  # bound, but not listening
        url = f"http://127.0.0.1:{closed_server.getsockname()[1]}"
        store = ServerStore(QdrantClient(url, check_compatibility=False))
        with pytest.raises(Unavailable, match="Qdrant"):
            store.count_points("c")


def test_local_bus_search_skips_stage_that_times_out(library, monkeypatch):
    library.add_many([build_noise_image(0), build_noise_image(1)], profile="fast")
    build_graph = reranking._build_distance_graph

    def build_graph_slowly(*arguments):
        time.sleep(1)
        return build_graph(*arguments)

    monkeypatch.setattr(reranking, "_build_distance_graph", build_graph_slowly)
    slow_stage = {"op": "rerank", "using": {"manifold": 1}, "deadline_ms": 50}
    result = library.search(
        build_noise_image(0), plan={"stages": [{"op": "retrieve", "using": {"bic": 1}}, slow_stage]}
    )
    assert result.hits == library.search(build_noise_image(0), using="bic").hits
    assert "timed out after 0.05 s" in result.warnings[0]


def test_leader_lease_is_granted_to_one_owner_at_a_time(library):
    library.collections()
    bus = library.connection.node.gateway.bus

    def acquire_lease(lease_owner, seconds=60):
        request = indexing.LeaderLeaseRequest(lease_owner=lease_owner, seconds=seconds)
        return bus.call(indexing.ACQUIRE_LEADER_LEASE, request).granted

    assert acquire_lease("a")
    assert not acquire_lease("b")
    assert acquire_lease("a", seconds=0)  # renewing for no time releases the lease
    assert acquire_lease("b")
    assert not acquire_lease("a")


def test_download_from_unresponsive_host_times_out_only_once(monkeypatch):
    monkeypatch.setattr(downloads, "_client", lambda: httpx.Client(timeout=0.1))
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        host = f"127.0.0.1:{unresponsive_server.getsockname()[1]}"
        # The first download times out, and the second fails without a request.
        for expected_message in ("ReadTimeout", "in time"):
            with pytest.raises(downloads.HostUnavailableError, match=expected_message):
                downloads.download_from_url(f"http://{host}/a.jpg", Settings(fetch_hosts=[host]))
