"""The migration of a library's or a Qdrant server's format 3 collections.

Every collection is copied and verified while it is hidden. Only then are the copies activated
and the old data deleted, so until then the old release can still open all of it. Blobs have the
same keys in both formats, and nothing here writes or deletes one.

Every step can be repeated. A row of `collection_migrations` says which old data a copy was begun
from. If its collection is no longer "migrating", it was activated or a user dropped it.
"""

import logging
from contextlib import closing
from dataclasses import replace

import sqlalchemy as sa

from podoba.indexing import transfer
from podoba.indexing.catalog import collections, dialects, schema
from podoba.indexing.catalog.collections import CollectionRow
from podoba.indexing.catalog.schema import collection_migrations as migrations
from podoba.indexing.migrations.format3.collection_copy import CollectionCopy, CopyMismatch
from podoba.indexing.migrations.format3.conversion import (
    DOCUMENT_ERRORS,
    FORMAT_VERSION,
    Converter,
    summarize_error,
)
from podoba.indexing.migrations.format3.source import SYSTEM_COLLECTION, MigrationError, Source
from podoba.indexing.migrations.format3.system_documents import SystemDocuments
from podoba.indexing.storage import Storage
from podoba.indexing.vector_store.base import IndexDamaged
from podoba.indexing.vector_store.points import list_vector_kinds
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.errors import PodobaError, Unavailable
from podoba_core.runtime.migration_lock import hold_migration_lock
from podoba_core.runtime.settings import Settings

log = logging.getLogger(__name__)

_MIGRATION_ERRORS = (PodobaError, OSError, *DOCUMENT_ERRORS)
_IS_MIGRATING = schema.collections.c.state == "migrating"


class Migration:
    """One attempt to migrate all collections of `source` into `storage`."""

    def __init__(self, storage: Storage, source: Source, documents: SystemDocuments) -> None:
        self._storage = storage
        self._database = storage.database
        self._store = storage.index.store
        self._source = source
        self._documents = documents

    def _load_state(self, name: str) -> tuple[CollectionRow | None, bool]:
        """Return the catalog's collection, and whether a copy of the same old data was begun."""
        query = sa.select(migrations.c.source_hash).where(migrations.c.name == name)
        with self._database.read() as connection:
            is_begun = connection.scalar(query) == self._documents.hash_documents(name)
            return collections.find_collection(connection, name), is_begun

    def _discard_copy(self, name: str) -> None:
        """Delete a partial copy. Unlike `lifecycle.drop_collection`, this keeps the blobs."""

        def transaction(connection: sa.Connection) -> None:
            collection = collections.find_collection(connection, name, "exclusive")
            if collection and collection.state == "migrating":
                self._store.drop_index(collection.index_name)
                connection.execute(schema.collections.delete().filter_by(name=name))
            connection.execute(migrations.delete().filter_by(name=name))

        self._database.write(transaction)

    def _begin_copy(self, settings: Collection) -> CollectionRow:
        """Insert an empty, hidden collection in place of any partial copy.

        The row is created before its index, so that a kill leaves no index without a row.
        """
        name, source_hash = settings.name, self._documents.hash_documents(settings.name)
        row = CollectionRow(0, "migrating", collections.generate_index_name(name), True, settings)

        def transaction(connection: sa.Connection) -> CollectionRow:
            connection.execute(migrations.insert(), {"name": name, "source_hash": source_hash})
            return collections.insert_collection(connection, row)

        self._discard_copy(name)
        return self._database.write(transaction)

    def _copy_collection(self, name: str, partial_copy: CollectionRow | None) -> None:
        if (old_settings := self._documents.find_settings(name)) is None:
            raise MigrationError(f"its settings are missing from {SYSTEM_COLLECTION}")
        converter = Converter(old_settings)
        if partial_copy is None or partial_copy.settings != converter.settings:
            self._source.check_free_space(name)
            partial_copy = None
        with self._source.open_collection(name) as read_pages:

            def copy_into(collection: CollectionRow) -> None:
                copy = CollectionCopy(
                    self._storage, collection, converter, self._documents, read_pages
                )
                copy.write(self._source)
                copy.verify()

            if partial_copy:
                try:
                    self._store.check_integrity(partial_copy.index_name)
                    copy_into(partial_copy)
                    return
                except (CopyMismatch, IndexDamaged) as error:  # the old release may have run
                    log.warning("migrating %r again from the start: %s", name, error)
            collection = self._begin_copy(converter.settings)
            vector_kinds = list_vector_kinds(converter.settings.enabled)
            self._store.create_index(collection.index_name, vector_kinds)
            copy_into(collection)

    def _record_failure(self, name: str, error: Exception) -> None:
        """Store the error on a hidden collection.

        That row reserves the name, so that no new collection shares the blobs of the old one.
        """
        self._store.check_health()  # an outage is no error of this collection
        message = (
            f"the collection {name!r} could not be migrated from format 3: "
            f"{summarize_error(error)}. Its old data is unchanged, and the next start tries again"
        )
        log.error("%s", message)
        if not all(self._load_state(name)):
            self._begin_copy(Collection(name=name))
        statement = migrations.update().where(migrations.c.name == name).values(error=message)
        self._database.write(lambda connection: connection.execute(statement))

    def _activate_collection(self, name: str) -> None:
        is_half_restored = Converter(self._documents.find_settings(name) or {}).is_half_restored

        def transaction(connection: sa.Connection) -> None:
            collection = collections.find_collection(connection, name, "exclusive")
            if collection and collection.state == "migrating":
                collections.save_collection(connection, replace(collection, state="restoring"))
                if not is_half_restored:
                    transfer.end_restore(connection, name)

        self._database.write(transaction)
        self._storage.advance_collection(name)

    def run(self) -> bool:
        """Copy, verify and activate each collection. Return whether no old one is left."""
        names = sorted({*self._documents.list_collections(), *self._source.list_collections()})
        with self._database.read() as connection:
            copies = collections.list_collections(connection, _IS_MIGRATING)
        for name in {copy.name for copy in copies} - set(names):  # the old release dropped it
            self._discard_copy(name)
        verified_names, obsolete_names = [], []
        for name in names:
            collection, is_begun = self._load_state(name)
            needs_copy = collection.state == "migrating" if collection else not is_begun
            if needs_copy:
                log.warning("migrating the collection %r from format 3; this happens once", name)
                try:
                    self._copy_collection(name, collection if is_begun else None)
                    verified_names.append(name)
                except _MIGRATION_ERRORS as error:
                    self._record_failure(name, error)
            elif is_begun or not self._source.has_collection(name):
                obsolete_names.append(name)
            else:
                log.error(
                    "the format 3 collection %r is not migrated, since the catalog has another "
                    "collection of that name",
                    name,
                )
        for name in verified_names:
            self._activate_collection(name)
        for name in (*verified_names, *obsolete_names):
            self._source.delete_collection(name)
        return len(verified_names) + len(obsolete_names) == len(names)


def _create_source(settings: Settings, storage: Storage) -> Source:
    from podoba.indexing.vector_store.edge import INDEX_DIRECTORY, EdgeStore

    if isinstance(store := storage.index.store, EdgeStore):
        from podoba.indexing.migrations.format3.edge_source import EdgeSource

        return EdgeSource(settings.library / INDEX_DIRECTORY, storage.blobs)
    from podoba.indexing.migrations.format3.server_source import ServerSource
    from podoba.indexing.vector_store.server import ServerStore

    assert isinstance(store, ServerStore)
    return ServerSource(store)


def _load_documents(storage: Storage, source: Source, documents: SystemDocuments) -> bool:
    """Load the system collection into `documents`, and return whether that succeeded.

    A failure raises `Unavailable` instead if the catalog has no active collection.
    """
    try:
        source.check_free_space(SYSTEM_COLLECTION)
        with source.open_collection(SYSTEM_COLLECTION) as read_pages:
            version = documents.load(read_pages)
        if version is None and (documents.list_collections() or source.list_collections()):
            raise MigrationError(f"{SYSTEM_COLLECTION} has lost documents")
        if version not in (None, FORMAT_VERSION):
            raise MigrationError(f"it has format {version}; index the images again")
    except _MIGRATION_ERRORS as error:
        message = (
            f"the library could not be migrated from format 3: {summarize_error(error)}. "
            "Its old data is unchanged"
        )
        with storage.database.read() as connection:
            if not collections.list_collections(connection, collections.IS_ACTIVE):
                raise Unavailable(message) from error
        log.error("%s", message)
        return False
    return True


def migrate_library(settings: Settings, storage: Storage) -> None:
    """Migrate every readable collection. Concurrent processes wait, and then do nothing."""
    source = _create_source(settings, storage)
    with (
        hold_migration_lock(settings.library),
        storage.database.read() as lock_connection,
        dialects.lock_data_migration(lock_connection),
        closing(SystemDocuments()) as documents,
    ):
        if source.has_collection(SYSTEM_COLLECTION) and not (
            _load_documents(storage, source, documents)
            and Migration(storage, source, documents).run()
        ):
            return
        source.delete_system_collection()
        storage.database.write(lambda connection: connection.execute(migrations.delete()))
