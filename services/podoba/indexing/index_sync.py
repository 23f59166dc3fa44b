"""Synchronization of the vector index with the catalog.

Every change to a searchable image leaves an index update task. Applying one locks its row, reads
the image's latest state and writes the whole point. So updates of an image are applied one at a
time, by any process, in any order, and as often as a crash requires.
"""

import logging
import math
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import batched

import sqlalchemy as sa

from podoba.indexing.catalog import collections, terms
from podoba.indexing.catalog.collections import CollectionRow
from podoba.indexing.catalog.database import Database
from podoba.indexing.catalog.dialects import fetch_values
from podoba.indexing.catalog.images import IS_READY, load_images, match_keys
from podoba.indexing.catalog.schema import image_terms, images, tasks
from podoba.indexing.catalog.signatures import load_signatures
from podoba.indexing.tasks import index_updates, queue
from podoba.indexing.tasks.kinds import INDEX_UPDATE
from podoba.indexing.vector_store.base import IndexDamaged, RequestRejected, VectorStore
from podoba.indexing.vector_store.points import build_points, get_payload_field, list_vector_kinds
from podoba.indexing.vector_store.policy import TERMS_FIELD, select_hnsw_keys
from podoba_core.contracts.errors import NotFound, Unavailable

log = logging.getLogger(__name__)

UPDATE_BATCH_SIZE = 512
REBUILD_PRIORITY = 0
# How long a search may spend on updates that an earlier failure or crash left.
REPLAY_TIMEOUT_SECONDS = 2
MAX_INDEXED_METADATA_KEYS = 32
# How long a new index may wait for the commit of the row that refers to it.
CREATION_TIMEOUT_SECONDS = 900
# How long searches of an index that has lost points go on without another exact count.
EXACT_COUNT_TTL_SECONDS = 60


def _list_number_fields(connection: sa.Connection, collection_key: int) -> list[str]:
    """Return the first metadata fields that hold numbers, with one index lookup for each."""
    fields = [""]
    while len(fields) <= MAX_INDEXED_METADATA_KEYS:
        query = sa.select(sa.func.min(image_terms.c.field)).where(
            image_terms.c.collection_key == collection_key,
            image_terms.c.field > fields[-1],
            image_terms.c.number.is_not(None),
        )
        if (field := connection.scalar(query)) is None:
            break
        fields.append(field)
    return fields[1:]


class IndexSynchronizer:
    """Applies index update tasks to a vector store, and checks and rebuilds its indexes."""

    def __init__(self, database: Database, store: VectorStore) -> None:
        self._database = database
        self.store = store
        # Caches, by index name. Clearing one only causes a check to be repeated.
        self._verified_indexes: set[str] = set()
        self._known_vectors: dict[str, list[str]] = {}
        # The collections whose indexes may be due for optimization.
        self.used_collections: set[str] = set()
        self._creation_times: dict[str, float] = {}
        # When an exact count last confirmed that an index has lost points.
        self._loss_times: dict[str, float] = {}

    def _add_missing_vectors(self, collection: CollectionRow) -> None:
        enabled = collection.settings.enabled
        if self._known_vectors.get(collection.index_name) != enabled:
            self.store.add_vectors(collection.index_name, list_vector_kinds(enabled))
            self._known_vectors[collection.index_name] = enabled

    def _apply_batch(
        self, collection_name: str, image_keys: Collection[int], connection: sa.Connection
    ) -> None:
        collection = collections.find_collection(connection, collection_name, "shared")
        if collection is None or collection.state == "dropping":
            return
        update_tasks = sa.select(tasks.c.image_key).where(
            queue.match_images(image_keys, INDEX_UPDATE)
        )
        image_keys = fetch_values(
            connection, update_tasks.order_by(tasks.c.image_key).with_for_update()
        )
        if not image_keys:  # another process has applied them
            return
        rows = load_images(connection, match_keys(image_keys), IS_READY)
        kinds = list_vector_kinds(collection.settings.enabled)
        signatures = load_signatures(
            connection, images.c.image_key, match_keys(image_keys), (kind.key for kind in kinds)
        )
        deleted_keys = sorted(set(image_keys) - {row.key for row in rows})
        self._add_missing_vectors(collection)
        points = build_points(rows, signatures, kinds)
        self.store.write_points(collection.index_name, points, deleted_keys)
        queue.delete_tasks(connection, queue.match_images(image_keys, INDEX_UPDATE))

    def apply_updates(self, collection: CollectionRow, image_keys: Collection[int]) -> bool:
        """Apply the images' pending updates. On an index error, keep them and return False."""
        self.used_collections.add(collection.name)
        is_applied = True
        for keys in batched(sorted(image_keys), UPDATE_BATCH_SIZE):
            try:
                self._database.write(partial(self._apply_batch, collection.name, keys))
            except Unavailable as error:
                self._verified_indexes.discard(collection.index_name)
                self._record_error(collection, keys, str(error))
                return False
            except RequestRejected as error:
                log.warning("an update of the index of %s failed: %s", collection.name, error)
                self._known_vectors.pop(collection.index_name, None)
                record = partial(index_updates.record_rejection, collection.name, keys, str(error))
                with suppress(Unavailable, NotFound):
                    self._database.write(record)
                is_applied = False
        return is_applied

    def _record_error(
        self, collection: CollectionRow, image_keys: Collection[int], error: str
    ) -> None:
        """Store the cause on the tasks, where the jobs that wait for them can show it."""
        is_new = queue.match_images(image_keys, INDEX_UPDATE) & tasks.c.error.is_distinct_from(
            error
        )
        statement = tasks.update().where(is_new).values(error=error)
        with suppress(Unavailable):
            if self._database.write(lambda connection: connection.execute(statement).rowcount):
                log.warning("the index of %s is updated later: %s", collection.name, error)

    def replay_updates(self, collection: CollectionRow, timeout: float) -> bool:
        """Apply pending updates for up to `timeout` seconds. Return whether it timed out."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            with self._database.read() as connection:
                keys = index_updates.select_batch(connection, collection.key, UPDATE_BATCH_SIZE)
            if not keys:
                if not collection.is_index_complete:
                    self._database.write(partial(self._end_rebuild, collection.name))
                return False
            if not self.apply_updates(collection, keys):
                return False
        return True

    def _count_lost_points(
        self, collection: CollectionRow, connection: sa.Connection, is_exact: bool = False
    ) -> int:
        ready_count = collections.count_ready_images(connection, collection.key)
        pending = queue.count_tasks(connection, queue.match_kinds(collection.key, INDEX_UPDATE))
        count_points = self.store.count_points if is_exact else self.store.estimate_point_count
        return ready_count - pending - count_points(collection.index_name)

    def _check_point_count(self, collection: CollectionRow) -> None:
        """Raise `IndexDamaged` if points are lost. An exact count only confirms an estimate."""

        def count_without_writers(connection: sa.Connection) -> int:
            current = collections.get_collection(connection, collection.name, "exclusive")
            if self._count_lost_points(current, connection) <= 0:
                return 0
            return self._count_lost_points(current, connection, is_exact=True)

        index_name = collection.index_name
        with self._database.read() as connection:
            lost_count = self._count_lost_points(collection, connection)
        confirmed_at = self._loss_times.pop(index_name, -math.inf)
        if lost_count > 0 and time.monotonic() - confirmed_at > EXACT_COUNT_TTL_SECONDS:
            lost_count, confirmed_at = self._database.write(count_without_writers), time.monotonic()
        if lost_count > 0:
            self._loss_times[index_name] = confirmed_at
            raise IndexDamaged(index_name, f"it lacks {lost_count:,} images")

    def prepare_search(self, collection: CollectionRow) -> None:
        """Raise `Unavailable` if a search could miss images. The caller holds no connection."""
        if not collection.is_index_complete:
            raise Unavailable(
                f"the vector index of the collection {collection.name!r} is being rebuilt; "
                "if nothing is running, `podoba verify --repair` finishes that"
            )
        self.check_index(collection)
        self._add_missing_vectors(collection)

    def check_index(self, collection: CollectionRow) -> None:
        """Replay updates and raise if the index is damaged, on first use and after a failure."""
        if collection.is_index_complete and collection.index_name not in self._verified_indexes:
            self.used_collections.add(collection.name)
            self.replay_updates(collection, REPLAY_TIMEOUT_SECONDS)
            self._check_point_count(collection)
            self._verified_indexes.add(collection.index_name)

    def create_index(self, collection_name: str, descriptor_keys: Collection[str]) -> str:
        """Create an empty index for the collection, and return its name."""
        index_name = collections.generate_index_name(collection_name)
        self._creation_times[index_name] = time.monotonic()
        self.store.create_index(index_name, list_vector_kinds(descriptor_keys))
        return index_name

    def is_newly_created(self, index_name: str) -> bool:
        """Return whether this process created the index within `CREATION_TIMEOUT_SECONDS`."""
        created_at = self._creation_times.get(index_name)
        return created_at is not None and time.monotonic() - created_at < CREATION_TIMEOUT_SECONDS

    def start_rebuild(self, collection: CollectionRow) -> CollectionRow:
        """Replace the index with an empty one, and queue an update for every searchable image.

        `replay_updates` then fills it from the signatures.
        """

        def switch_index(connection: sa.Connection) -> tuple[CollectionRow, str]:
            current = collections.get_collection(connection, collection.name, "exclusive")
            queue.delete_tasks(connection, queue.match_kinds(current.key, INDEX_UPDATE))
            in_collection = images.c.collection_key == current.key
            queue.enqueue_for_matching(
                connection, INDEX_UPDATE, current.key, REBUILD_PRIORITY, in_collection, IS_READY
            )
            rebuilding = replace(current, index_name=index_name, is_index_complete=False)
            return collections.save_collection(connection, rebuilding), current.index_name

        index_name = self.create_index(collection.name, collection.settings.enabled)
        collection, old_index_name = self._database.write(switch_index)
        self.store.drop_index(old_index_name)
        return collection

    def _end_rebuild(self, collection_name: str, connection: sa.Connection) -> None:
        collection = collections.get_collection(connection, collection_name, "exclusive")
        is_from_rebuild = tasks.c.priority == REBUILD_PRIORITY
        if not queue.has_tasks(
            connection, queue.match_kinds(collection.key, INDEX_UPDATE), is_from_rebuild
        ):
            collections.save_collection(connection, replace(collection, is_index_complete=True))

    def list_payload_fields(self, collection: CollectionRow) -> list[str]:
        """Return the payload fields that should have an index."""
        with self._database.read() as connection:
            fields = [*terms.NUMBER_FIELDS, *_list_number_fields(connection, collection.key)]
        return [TERMS_FIELD, *map(get_payload_field, fields)]

    def optimize_if_due(self, collection: CollectionRow) -> None:
        """Start optimizing the index if that is due, or mark the collection to check it again."""
        graph_keys = select_hnsw_keys(collection.settings.enabled)
        list_fields = partial(self.list_payload_fields, collection)
        # Edge optimizes a complete index once. A server should get its payload indexes early,
        # since building one blocks writes for a time that grows with the index.
        is_deferred = not (collection.is_index_complete or self.store.is_shared)
        if is_deferred or self.store.optimize_if_due(
            collection.index_name, graph_keys, list_fields
        ):
            self.used_collections.add(collection.name)
