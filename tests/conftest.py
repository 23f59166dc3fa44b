"""Fixtures and hooks that all test suites share."""

import os
import uuid

import pytest
from hypothesis import settings
from xdist.scheduler import LoadFileScheduling

from podoba import Client, Library
from tests.support.images import write_scenes
from tests.support.postgres import PostgresServer
from tests.support.processes import PodobaServer
from tests.support.servers import S3Server, create_storage_settings

pytest.register_assert_rewrite(
    "tests.support.background_import",
    "tests.support.format3_migration",
    "tests.support.relocation",
    "tests.support.verification",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

CLUSTER_TEST_DIRECTORY = "tests/faults/cluster/"

# The contract suite and the clusters use PODOBA_QDRANT_URL if it is set, and `cluster_client`
# uses PODOBA_URL. The variables are then deleted, so that no test reads a developer's settings.
EXTERNAL_URL = os.environ.get("PODOBA_URL")
EXTERNAL_API_KEY = os.environ.get("PODOBA_API_KEY")
for name in [name for name in os.environ if name.startswith(("PODOBA_", "AWS_"))]:
    if name not in ("PODOBA_CACHE", "PODOBA_MODEL_DIR"):
        del os.environ[name]


class ClusterScheduling(LoadFileScheduling):
    """Distributes tests by file, but sends all files that share a cluster to one worker."""

    def _split_scope(self, nodeid):
        nodeid = nodeid.replace("tests/page/", "tests/page::")  # one scope, to share a browser
        if nodeid.startswith(CLUSTER_TEST_DIRECTORY):
            return CLUSTER_TEST_DIRECTORY
        return super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return ClusterScheduling(config, log) if config.getoption("dist") == "loadfile" else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Report a skipped test as failed in CI, where every dependency must be installed."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    yield server
    server.kill()


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def scene_directory(tmp_path_factory):
    """A read-only directory with a subdirectory of three views for each of four scenes."""
    return write_scenes(tmp_path_factory.mktemp("scenes"))


@pytest.fixture
def library(tmp_path_factory):
    with Library(tmp_path_factory.mktemp("library")) as library:
        yield library


@pytest.fixture(scope="session")
def embedded_library(tmp_path_factory):
    with Library(tmp_path_factory.mktemp("embedded")) as library:
        yield library


@pytest.fixture(scope="session")
def cluster_server(tmp_path_factory, postgres):
    """`podoba up` on PostgreSQL, with access to all temporary directories."""
    server = PodobaServer(
        "up",
        tmp_path_factory.mktemp("cluster"),
        roots=tmp_path_factory.getbasetemp(),
        **create_storage_settings(postgres),
    )
    yield server
    server.stop()


@pytest.fixture(scope="session")
def cluster_client(request):
    """A client of the deployment at PODOBA_URL, or else of `cluster_server`."""
    if EXTERNAL_URL:
        url, api_key = EXTERNAL_URL, EXTERNAL_API_KEY
    else:
        url, api_key = request.getfixturevalue("cluster_server").url, None
    with Client(url, api_key=api_key) as client:
        yield client


@pytest.fixture(params=["embedded_library", "cluster_client"])
def empty_collection(request):
    """An empty collection: in this process on SQLite, or through HTTP and Celery on PostgreSQL."""
    collection = request.getfixturevalue(request.param).collection(f"c{uuid.uuid4().hex[:8]}")
    yield collection
    collection.drop(missing_ok=True)
