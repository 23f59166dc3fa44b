"""A worker's child processes when they are forked, as on Linux, and spawned, as on macOS."""

import sys
from contextlib import ExitStack

import psutil
import pytest

from podoba import Library
from podoba_core.runtime.context import bind_request_id
from tests.support.images import build_noise_image
from tests.support.processes import PODOBA_COMMAND, Process, build_environment, wait_until
from tests.support.servers import RedisServer

pytestmark = pytest.mark.server

# Sets billiard's default start method, which otherwise depends on the platform.
PROGRAM = """
import sys, billiard
billiard.set_start_method(sys.argv.pop(1))
from podoba.cli.main import main
main()
"""
WORKER_ARGUMENTS = ("worker", "--services", "extraction", "--lane", "bulk", "--processes", "1")


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """The settings of a cluster that has every worker for an import except bulk extraction."""
    directory = tmp_path_factory.mktemp("start-methods")
    with ExitStack() as resources:
        redis = RedisServer(directory)
        resources.callback(redis.kill)
        settings = {"broker_url": redis.url, "library": directory / "library"}
        for service in ("indexing", "extraction"):
            command = [*PODOBA_COMMAND, "worker", "--services", service, "--lane", "query"]
            worker = Process(command, directory / f"{service}.log", build_environment(**settings))
            resources.callback(worker.kill)
        wait_until(lambda: len(redis.client.keys("podoba:present:*")) == 3)
        yield settings


def find_pool_child(worker):
    """Return the child that runs the tasks, which is the only one with a lowered priority."""
    own_niceness = psutil.Process().nice()
    (child,) = [child for child in worker.list_children() if child.nice() > own_niceness]
    return child


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_worker_indexes_and_replaces_killed_child(settings, tmp_path, monkeypatch, start_method):
    command = [sys.executable, "-c", PROGRAM, start_method, *WORKER_ARGUMENTS]
    worker = Process(command, tmp_path / "worker.log", build_environment(**settings))
    monkeypatch.setenv("PODOBA_BROKER_URL", settings["broker_url"])
    try:
        with Library(settings["library"], start_method) as library, bind_request_id("traced"):
            for seed in range(2):
                library.add(build_noise_image(seed), id=str(seed), profile="fast")
                assert library.search(build_noise_image(seed)).hits[0].id == str(seed)
                child = find_pool_child(worker)
                assert ("--billiard-fork" in child.cmdline()) == (start_method == "spawn")
                if seed == 0:
                    child.kill()
        assert worker.stop() == 0
    finally:
        worker.kill()
    assert worker.log_path.read_text().count('"request_id": "traced"') >= 2
