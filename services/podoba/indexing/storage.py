"""`Storage`, which keeps the catalog, the vector index and the blob store consistent."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import sqlalchemy as sa

from podoba.indexing import jobs, refresh
from podoba.indexing.catalog.collections import CollectionRow, find_collection, get_collection
from podoba.indexing.catalog.database import Database
from podoba.indexing.catalog.schema import tasks
from podoba.indexing.image_writer import ImageWriter
from podoba.indexing.index_sync import IndexSynchronizer
from podoba.indexing.tasks import blob_deletion, kinds, queue
from podoba.indexing.vector_store.base import VectorStore
from podoba_core.contracts.errors import NotFound, Unavailable
from podoba_core.runtime.blobs import BlobStore


class Storage:
    """Writes to the catalog, and then applies the consequences to the index and the blobs."""

    def __init__(self, database: Database, store: VectorStore, blobs: BlobStore) -> None:
        self.database = database
        self.index = IndexSynchronizer(database, store)
        self.blobs = blobs

    def get_collection(self, collection_name: str) -> CollectionRow:
        """Return an active collection, or raise `NotFound`."""
        with self.database.read() as connection:
            return get_collection(connection, collection_name)

    def write_images[Result](
        self,
        collection_name: str,
        operation: Callable[[ImageWriter], Result],
        lock_collection: Callable[[sa.Connection, str], CollectionRow] | None = None,
    ) -> Result:
        """Run `operation` in one transaction, and update the index and the blobs before returning.

        If a step after the commit fails, the write still stands, and the reconciler repeats the
        step. `lock_collection` replaces the lookup that finds only active collections.
        """

        def transaction(connection: sa.Connection) -> tuple[ImageWriter, Result]:
            lookup = lock_collection or partial(get_collection, lock="shared")
            writer = ImageWriter(connection, lookup(connection, collection_name))
            result = operation(writer)
            writer.flush()
            return writer, result

        writer, result = self.database.write(transaction)
        for callback in writer.on_commit:
            callback()
        if writer.outdated_points:
            self.index.apply_updates(writer.collection, writer.outdated_points)
        if writer.discarded_generations:
            with suppress(Unavailable):
                self.delete_due_blobs(collection_name)
        self.advance_collection(collection_name)
        return result

    def delete_due_blobs(self, collection_name: str) -> bool:
        """Run one batch of the collection's due blob deletions. Return whether more may be due."""

        def transaction(connection: sa.Connection) -> bool:
            collection = find_collection(connection, collection_name, "shared")
            return bool(
                collection and blob_deletion.delete_due_blobs(connection, self.blobs, collection)
            )

        return self.database.write(transaction)

    def _refresh_if_due(self, collection_name: str) -> CollectionRow:
        with self.database.read() as connection:
            collection = get_collection(connection, collection_name)
            refresh_task = queue.match_kinds(collection.key, kinds.REFRESH)
            refresh_at = connection.scalar(sa.select(tasks.c.available_at).where(refresh_task))
            if refresh.has_outdated_analysis(collection):
                refresh_at = 0
            is_backfilled = bool(refresh.list_backfilled_keys(connection, collection))
            if refresh_at is None and not is_backfilled:
                return collection
            is_awaited = jobs.has_job_awaiting_analyses(connection, collection.key)
            if not (is_backfilled or is_awaited or (refresh_at or 0) <= time.time()):
                return collection

        def transaction(connection: sa.Connection) -> CollectionRow:
            locked = get_collection(connection, collection_name, "exclusive")
            locked = refresh.activate_descriptors(connection, locked)
            return refresh.refresh_analyses(connection, locked, may_debounce=not is_awaited)

        return self.database.write(transaction)

    def advance_collection(self, collection_name: str) -> None:
        """Activate backfilled descriptors, restart outdated analyses, and finish complete jobs.

        This follows a commit in transactions of its own. Within two concurrent transactions, each
        could miss that the other has done the rest of a job.
        """

        def finish_jobs(connection: sa.Connection) -> None:
            locked = get_collection(connection, collection_name, "shared")
            for job_id in sorted(job_ids):
                jobs.finish_job(connection, locked, job_id)

        with suppress(NotFound, Unavailable):  # the reconciler calls this again
            collection = self._refresh_if_due(collection_name)
            with self.database.read() as connection:
                job_ids = jobs.list_complete_jobs(connection, collection)
            if job_ids:
                self.database.write(finish_jobs)
