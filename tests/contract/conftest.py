"""Fixtures that run a test on each vector store and each database."""

import warnings
from contextlib import closing

import pytest
from qdrant_client import QdrantClient

from podoba.indexing.vector_store.edge import EdgeStore
from podoba.indexing.vector_store.server import ServerStore
from podoba_core.runtime.settings import Settings
from tests.support.indexing_driver import open_driver
from tests.support.qdrant import QDRANT_URL, open_test_store

STORE_KINDS = ["edge", "local-mode", *(["server"] if QDRANT_URL else [])]


@pytest.fixture
def server_store():
    """A store on the server at PODOBA_QDRANT_URL, whose indexes are dropped afterwards."""
    with closing(open_test_store()) as vector_store:
        yield vector_store
        for name in vector_store.list_indexes():
            vector_store.drop_index(name)


@pytest.fixture(params=STORE_KINDS)
def store(request, tmp_path):
    if request.param == "server":
        yield request.getfixturevalue("server_store")
        return
    if request.param == "edge":
        vector_store = EdgeStore(tmp_path / "library", optimize_after=100)
    else:
        warnings.filterwarnings("ignore", "Payload indexes have no effect|Local mode performs")
        vector_store = ServerStore(QdrantClient(":memory:"))
    yield vector_store
    vector_store.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    is_postgresql = request.param == "postgresql"
    url = request.getfixturevalue("postgres").create_database() if is_postgresql else None
    (tmp_path / "library").mkdir(exist_ok=True)
    return Settings(library=tmp_path / "library", database_url=url, lease_seconds=600)


@pytest.fixture
def driver(settings, store):
    """The indexing service with one empty collection, on each database and each vector store."""
    with open_driver(settings, store) as driver:
        yield driver
