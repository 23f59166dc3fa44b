"""A worker whose calls time out or whose lease expires is told apart from a dead one."""

import signal
import sys
from contextlib import suppress
from dataclasses import replace

import pytest

from podoba.indexing.tasks.queue import MAX_ATTEMPTS
from podoba_core.contracts.errors import Unavailable
from podoba_core.contracts.rpc import tasks
from podoba_core.contracts.rpc.operation import WORK
from podoba_core.pipeline import leases
from podoba_core.runtime.bus import bind_handler, build_timeout_error
from podoba_core.runtime.celery_bus import create_redis_client
from podoba_core.runtime.redis_lease_registry import RedisLeaseRegistry
from podoba_core.runtime.settings import Settings
from tests.support.indexing_driver import open_driver
from tests.support.processes import Process, wait_until
from tests.support.servers import RedisServer

CLAIM = tasks.ClaimRequest(kind="extraction", limit=1)
WAKE_UP = WORK["extraction"]
LEASE_SECONDS = 60
WORKER_SCRIPT = """
import sys, time, redis
from podoba_core.runtime.redis_lease_registry import RedisLeaseRegistry
with RedisLeaseRegistry(redis.Redis.from_url(sys.argv[1])).mark_running("worker"):
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.kill()


@pytest.fixture
def driver(tmp_path):
    """The indexing service on SQLite and Edge only; test_tasks.py covers the other stores."""
    with open_driver(Settings(library=tmp_path), None) as driver:
        yield driver


@pytest.fixture(params=["local", "redis"])
def bus(request, driver, redis_server):
    """The driver's bus with each lease registry. The collection has one pending image."""
    if request.param == "redis":
        driver.bus.lease_registry = RedisLeaseRegistry(create_redis_client(redis_server.url))
    driver.ingest_items("a")
    return driver.bus


def test_timed_out_commits_do_not_quarantine_image(driver, bus):
    for _ in range(MAX_ATTEMPTS + 2):
        with suppress(Unavailable), leases.lease_batch(bus, CLAIM, WAKE_UP, LEASE_SECONDS):
            raise build_timeout_error(tasks.COMMIT_EXTRACTION, 15)
        driver.expire_leases()
    assert driver.get_states() == {"a": "pending"}


def test_claims_whose_response_is_lost_do_not_quarantine_image(driver, bus):
    claim_batch = bus.handlers[tasks.CLAIM.name].function

    def claim_and_time_out(request):
        assert claim_batch(request).records
        raise build_timeout_error(tasks.CLAIM, 15)

    bus.register_handlers([bind_handler(tasks.CLAIM, claim_and_time_out)])
    for _ in range(MAX_ATTEMPTS + 2):
        with pytest.raises(Unavailable), leases.lease_batch(bus, CLAIM, WAKE_UP, LEASE_SECONDS):
            pass
        driver.expire_leases()
    assert driver.get_states() == {"a": "pending"}


def test_starved_worker_commits_after_its_last_lease_expired(driver, bus):
    for _ in range(MAX_ATTEMPTS - 1):
        driver.claim_batch()
        driver.expire_leases()
    with leases.lease_batch(bus, CLAIM, WAKE_UP, LEASE_SECONDS) as starved_batch:
        driver.expire_leases()
        with leases.lease_batch(bus, CLAIM, WAKE_UP, LEASE_SECONDS) as other_batch:
            assert other_batch.records == []
        driver.commit_extraction(starved_batch)
    assert driver.get_states() == {"a": "ready"}


def test_repeated_unexpected_exception_quarantines_image(driver, bus):
    for _ in range(MAX_ATTEMPTS + 1):
        with suppress(ValueError), leases.lease_batch(bus, CLAIM, WAKE_UP, LEASE_SECONDS):
            raise ValueError
        driver.expire_leases()
    assert driver.get_states() == {"a": "failed"}


def test_worker_past_its_time_limit_is_not_reported_as_running(bus):
    with leases.lease_batch(bus, CLAIM, replace(WAKE_UP, time_limit_seconds=0), 0.03) as batch:
        wait_until(lambda: batch.lease_owner not in bus.lease_registry.get_states().running)


def test_stopped_process_is_reported_as_running_until_it_dies(redis_server, tmp_path):
    registry = RedisLeaseRegistry(redis_server.client)
    worker = Process([sys.executable, "-c", WORKER_SCRIPT, redis_server.url], tmp_path / "log")
    try:
        wait_until(lambda: "worker" in registry.get_states().running)
        worker.popen.send_signal(signal.SIGSTOP)
        assert "worker" in registry.get_states().running
    finally:
        worker.kill()
    wait_until(lambda: "worker" not in registry.get_states().running)
