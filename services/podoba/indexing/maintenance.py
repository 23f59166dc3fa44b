"""Periodic work: resuming what a crash or an outage left, and deleting what has expired."""

import logging
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import sqlalchemy as sa

from podoba.indexing import image_edits, jobs, lifecycle
from podoba.indexing.catalog import schema, sessions
from podoba.indexing.catalog.collections import IS_ACTIVE, CollectionRow, list_collections
from podoba.indexing.catalog.dialects import is_in
from podoba.indexing.catalog.filters import Condition
from podoba.indexing.storage import Storage
from podoba.indexing.tasks import kinds, queue
from podoba.indexing.tasks.blob_deletion import ORPHAN_TIMEOUT_SECONDS
from podoba.indexing.vector_store.base import RequestRejected
from podoba_core.contracts.errors import NotFound, Unavailable
from podoba_core.contracts.filters import match_range, match_value
from podoba_core.contracts.rpc import indexing

log = logging.getLogger(__name__)

MISSING_RETENTION_SECONDS = 30 * 24 * 3600
# An indexing worker answers no search while it replays updates.
REPLAY_TIMEOUT_SECONDS = 0.25
OPTIMIZATION_CHECK_TIMEOUT_SECONDS = 1

_collections = schema.collections.c


@contextmanager
def _isolate_failure(collection: CollectionRow) -> Iterator[None]:
    """Keep one collection's failure from stopping the work on the others."""
    try:
        yield
    except NotFound:  # it was dropped meanwhile
        pass
    except (Unavailable, RequestRejected) as error:
        log.warning("maintenance of %s failed: %s", collection.name, error)


class Maintenance:
    """The indexing service's periodic work on all collections."""

    def __init__(self, storage: Storage, lease_seconds: float, optimize_after: int) -> None:
        self._storage = storage
        self._database = storage.database
        self._lease_seconds = lease_seconds
        # An earlier process may have ended before it optimized these.
        is_large = sa.exists().where(
            schema.image_counts.c.collection_key == _collections.collection_key,
            schema.image_counts.c.image_count >= optimize_after,
        )
        storage.index.used_collections.update(row.name for row in self._list_collections(is_large))
        self._mark_shared_indexes()

    def _mark_shared_indexes(self) -> None:
        """Have the policy of a server's indexes checked. Other processes may have used them."""
        index = self._storage.index
        if index.store.is_shared:
            index.used_collections.update(row.name for row in self._list_collections(IS_ACTIVE))

    def _list_collections(self, *conditions: Condition) -> list[CollectionRow]:
        with self._database.read() as connection:
            return list_collections(connection, *conditions)

    def release_leases(self) -> None:
        """Release all leases and delete partial blobs.

        Call this only in a library's sole process, which knows that their owners have exited.
        """

        def transaction(connection: sa.Connection) -> None:
            tasks = schema.tasks.c
            released = {"available_at": 0, "lease_owner": None}
            queue.update_tasks(connection, tasks.lease_owner.is_not(None), **released)
            queue.update_tasks(connection, tasks.kind == kinds.ORPHAN_DELETION.name, **released)
            leased = schema.jobs.update().where(
                schema.jobs.c.state.in_(["scanning", jobs.COMPUTING])
            )
            connection.execute(leased.values(lease_owner=None, lease_expires_at=0))

        with suppress(Unavailable):  # on a full disk the library must still open
            self._database.write(transaction)
        self._storage.blobs.delete_partial_files(min_age_seconds=0)

    def _run_internal_tasks(self) -> bool:
        """Run a bounded part of the tasks that need no worker. Return whether more are left."""
        storage, has_more = self._storage, False
        is_outdated = queue.has_available_task(kinds.INDEX_UPDATE) | ~_collections.is_index_complete
        for collection in self._list_collections(IS_ACTIVE, is_outdated):
            with _isolate_failure(collection):
                has_more |= storage.index.replay_updates(collection, REPLAY_TIMEOUT_SECONDS)
        for collection in self._list_collections(
            queue.has_available_task(kinds.BLOB_DELETION, kinds.ORPHAN_DELETION)
        ):
            with _isolate_failure(collection):
                has_more |= storage.delete_due_blobs(collection.name)
        for collection in self._list_collections(_collections.state == "dropping"):
            with _isolate_failure(collection):
                has_more |= lifecycle.continue_drop(storage, collection.name)
        return has_more

    def _optimize_indexes(self) -> None:
        index = self._storage.index
        names = index.used_collections.copy()
        index.used_collections -= names
        deadline = time.monotonic() + OPTIMIZATION_CHECK_TIMEOUT_SECONDS
        due = self._list_collections(IS_ACTIVE, is_in(_collections.name, names)) if names else []
        random.shuffle(due)  # so that the deadline does not always postpone the same ones
        for collection in due:
            if time.monotonic() > deadline:
                index.used_collections.add(collection.name)
                continue
            with _isolate_failure(collection):
                index.optimize_if_due(collection)
        index.store.close_idle_indexes()

    def reconcile(self) -> indexing.UnclaimedWork:
        """Run overdue internal tasks, and return the work that no worker has claimed.

        Each query selects only the collections that have work, however many there are.
        """
        has_more = self._run_internal_tasks()
        has_running_job = sa.exists().where(
            schema.jobs.c.state == "running",
            schema.jobs.c.collection_key == _collections.collection_key,
        )
        may_advance = queue.has_available_task(kinds.REFRESH) | _collections.is_backfilling
        for collection in self._list_collections(IS_ACTIVE, may_advance | has_running_job):
            self._storage.advance_collection(collection.name)
        self._optimize_indexes()
        with self._database.read() as connection:
            services = {
                str(kind.service)
                for kind in kinds.WORKER_KINDS.values()
                if queue.list_collections_with_tasks(connection, kind)
            }
            abandoned = sa.select(schema.jobs.c.job_id).where(jobs.match_abandoned_scans())
            has_abandoned_scan = connection.scalar(abandoned.limit(1)) is not None
        release = partial(jobs.release_abandoned_scans, lease_seconds=self._lease_seconds)
        scans = self._database.write(release) if has_abandoned_scan else []
        return indexing.UnclaimedWork(services=sorted(services), scans=scans, has_more=has_more)

    def delete_expired(self) -> None:
        """Delete old jobs and sessions, long-missing images, and retired descriptors."""
        self._mark_shared_indexes()
        self._storage.blobs.delete_partial_files(ORPHAN_TIMEOUT_SECONDS)
        self._database.write(jobs.delete_expired_jobs)
        self._database.write(sessions.delete_expired_sessions)
        expiry = time.time() - MISSING_RETENTION_SECONDS
        expired = [match_value("state", "missing"), match_range("missing_since", lt=expiry)]
        for collection in self._list_collections(IS_ACTIVE):
            request = indexing.FindRequest(collection=collection.name, clauses=expired)
            with _isolate_failure(collection):
                delete = partial(image_edits.delete_images, request=request)
                while self._storage.write_images(collection.name, delete):
                    pass
                lifecycle.delete_retired_descriptors(self._storage, collection)
