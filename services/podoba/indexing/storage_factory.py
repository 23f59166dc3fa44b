"""Functions that open the catalog and the vector index, and upgrade older data."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from podoba.indexing.catalog.collections import list_collections
from podoba.indexing.catalog.database import Database
from podoba.indexing.catalog_guard import require_catalog
from podoba.indexing.migrations.schema_upgrade import upgrade_schema
from podoba.indexing.storage import Storage
from podoba.indexing.vector_store.base import VectorStore
from podoba_core.contracts.errors import Unavailable
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.settings import Settings


def open_vector_store(settings: Settings) -> VectorStore:
    """Return the Qdrant server at PODOBA_QDRANT_URL, or else the library's Edge store."""
    if settings.qdrant_url is None:
        from podoba.indexing.vector_store.edge import EdgeStore

        return EdgeStore(settings.library, settings.optimize_after)
    from podoba.indexing.vector_store import server  # takes over a second

    return server.open_server_store(settings)


def _has_old_data(storage: Storage) -> bool:
    """Return whether the store has an older format's system collection.

    No current index has a name with that prefix.
    """
    try:
        return any(name.startswith("_system") for name in storage.index.store.list_indexes())
    except Unavailable:  # an outage of Qdrant stops a start only if a migration may be due
        with storage.database.read() as connection:
            states = {row.state for row in list_collections(connection)}
        if "migrating" in states or not states:
            raise
        return False


@contextmanager
def open_storage(
    settings: Settings, blobs: BlobStore, store: VectorStore | None = None
) -> Iterator[Storage]:
    """Yield the library's storage, after upgrading its schema and migrating older data.

    If `store` is passed, it replaces the one that `settings` configure, and is not closed.
    """
    settings.require_shared_catalog()
    with ExitStack() as resources:
        if store is None:
            store = open_vector_store(settings)
            resources.callback(store.close)
        database = Database(settings)
        resources.callback(database.close)
        require_catalog(settings, database, store)
        upgrade_schema(database)
        storage = Storage(database, store, blobs)
        if _has_old_data(storage):
            from podoba.indexing.migrations.format3.migration import migrate_library

            migrate_library(settings, storage)
        yield storage
