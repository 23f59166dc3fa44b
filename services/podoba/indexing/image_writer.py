"""`ImageWriter`, the unit of work through which a transaction changes images.

Callers lock rows and change them in memory. `flush` then writes the rows and the data derived
from them: terms, counts, job counters, events, and the tasks that update the index and delete
blobs. Each table takes a few statements, however many images changed.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from podoba.indexing.catalog import job_items, outbox, signatures, terms
from podoba.indexing.catalog.collections import CollectionRow, add_image_counts
from podoba.indexing.catalog.dialects import allocate_keys, fetch_values, is_in
from podoba.indexing.catalog.filters import Condition
from podoba.indexing.catalog.images import (
    IS_READY,
    ImageRow,
    build_column_values,
    get_example_kind,
    load_images,
    match_ids,
    match_keys,
)
from podoba.indexing.catalog.job_items import ItemOutcome
from podoba.indexing.catalog.schema import image_terms, images, tasks
from podoba.indexing.tasks import blob_deletion, kinds, queue
from podoba.indexing.vector_store.points import build_payload
from podoba_core.contracts.api.images import MetadataValue
from podoba_core.contracts.documents.records import Record
from podoba_core.contracts.rpc.tasks import get_arrival_priority


class ImageWriter:
    """Collects changes to one collection's images, and writes them in one call of `flush`.

    The caller must hold a lock on `collection`.

    Attributes
    ----------
    events : list of Event
        The webhook events that `flush` adds to the outbox.
    on_commit : list of callable
        Callbacks to run after the transaction commits.
    outdated_points : set of int
        After `flush`, the keys of the images whose points must be written or deleted.
    discarded_generations : set of str
        The generations whose blobs must be deleted.
    """

    def __init__(self, connection: sa.Connection, collection: CollectionRow) -> None:
        self.connection = connection
        self.collection = collection
        self.events: list[outbox.Event] = []
        self.on_commit: list[Callable[[], object]] = []
        self.outdated_points: set[int] = set()
        self.discarded_generations: set[str] = set()
        self._rows: dict[int, ImageRow] = {}
        self._stored_rows: dict[int, ImageRow] = {}
        self._deleted_keys: set[int] = set()
        self._free_keys: list[int] = []
        self._signatures: dict[int, Mapping[str, bytes]] = {}
        self._cancelled_keys: set[int] = set()
        self._new_tasks = defaultdict[kinds.TaskKind, dict[int, int]](dict)
        self._failed_tasks = defaultdict[kinds.TaskKind, set[int]](set)
        self._analyses = defaultdict[kinds.AnalysisKind, set[int]](set)
        self._new_job_items: set[tuple[int, str]] = set()
        self._job_outcomes: dict[int, ItemOutcome] = {}

    def lock_images(self, *conditions: Condition) -> list[ImageRow]:
        """Lock and return the matching rows. A row that is locked already keeps its changes."""
        rows = load_images(self.connection, *conditions, lock=True)
        for row in rows:
            self._stored_rows.setdefault(row.key, replace(row))
        return [self._rows.setdefault(row.key, row) for row in rows]

    def lock_versions(self, image_ids: Iterable[str]) -> dict[str, list[ImageRow]]:
        """Return, by id, the image's current version and then its staged ones, oldest first."""
        current_rows = self.lock_images(match_ids(self.collection.key, image_ids))
        versions = {row.record.id: [row] for row in current_rows}
        if current_rows:
            keys = (row.key for row in current_rows)
            for row in self.lock_images(is_in(images.c.replaces_key, keys)):
                versions[row.record.id].append(row)
        return versions

    def reserve_keys(self, count: int) -> None:
        """Allocate image keys for `count` calls of `insert`."""
        self._free_keys = allocate_keys(self.connection, images.c.image_key, count)[::-1]

    def insert(self, record: Record, replaces: ImageRow | None = None) -> ImageRow:
        """Add a row for `record`: a new image, or a staged replacement of `replaces`."""
        row = ImageRow(self._free_keys.pop(), replaces.key if replaces else None, 0, record)
        self._rows[row.key] = row
        return row

    def update(self, row: ImageRow, **changes: Any) -> None:
        """Set fields of the row's record."""
        row.record = row.record.model_copy(update=changes)

    def merge_metadata(self, row: ImageRow, changes: dict[str, MetadataValue]) -> None:
        """Set keys of the row's metadata. A value of None removes its key."""
        merged = row.record.metadata | changes
        self.update(
            row, metadata={key: value for key, value in merged.items() if value is not None}
        )

    def set_labels(self, row: ImageRow, labels: Sequence[str] | None, corrected: bool) -> None:
        """Replace the row's labels, unless `labels` is None. A change resets the predictions."""
        if labels is None:
            return
        labels, corrected = list(dict.fromkeys(labels)), row.record.corrected or corrected
        if (labels, corrected) != (row.record.labels, row.record.corrected):
            self.update(row, labels=labels, corrected=corrected)
            self._reset_predictions(row)

    def _reset_predictions(self, row: ImageRow) -> None:
        changed_at = time.time() if get_example_kind(row.record) else None
        self.update(row, predicted=[], example_changed_at=changed_at)
        self._analyses[kinds.LABELS].add(row.key)

    def make_searchable(self, row: ImageRow) -> None:
        """Set the state to ready, and queue the collection's analyses for the image."""
        self.update(row, state="ready", error=None, missing_since=None, request_id="")
        # A template may have been deleted while the image was missing.
        self.update(row, templates=[], template_predictions=[])
        self._reset_predictions(row)
        for kind in kinds.ANALYSES:
            self._analyses[kind].add(row.key)

    def mark_missing(self, versions: list[ImageRow], location: str) -> None:
        """Mark the current version missing, and delete the staged `versions` at `location`."""
        current, *staged = versions
        self.delete(row for row in staged if row.record.location == location)
        versions[1:] = [row for row in staged if row.record.location != location]
        self.update(current, state="missing", missing_since=time.time())
        self.cancel_tasks(current)
        self.finish_job_items(current, ItemOutcome("deleted"))

    def delete(self, rows: Iterable[ImageRow]) -> None:
        """Delete rows with their blobs. With a current version, pass its staged ones too."""
        for row in rows:
            self._deleted_keys.add(row.key)
            self.cancel_tasks(row)
            self.finish_job_items(row, ItemOutcome("deleted"))

    def replace_version(self, row: ImageRow, record: Record) -> None:
        """Give `row` another generation, which has no signatures and no tasks yet."""
        signatures.delete_signatures(self.connection, [row.key])
        self._signatures.pop(row.key, None)
        self.cancel_tasks(row)
        row.record = record

    def add_signatures(self, row: ImageRow, by_descriptor: Mapping[str, bytes]) -> None:
        """Add packed signatures, given by descriptor key, to the row."""
        if by_descriptor:
            self._signatures[row.key] = {**self._signatures.get(row.key, {}), **by_descriptor}
            self.update(row, extracted_keys=sorted({*row.record.extracted_keys, *by_descriptor}))

    def cancel_tasks(self, row: ImageRow) -> None:
        """Delete the tasks of the row's version, except those that are queued after this call."""
        self._cancelled_keys.add(row.key)
        for kind, priorities in self._new_tasks.items():
            if kind in kinds.VERSION_KINDS:
                priorities.pop(row.key, None)

    def enqueue(
        self, row: ImageRow, kind: kinds.TaskKind, priority: int, has_failed: bool = False
    ) -> None:
        """Queue a task for the row. With `has_failed`, it waits for a user to retry it."""
        self._new_tasks[kind][row.key] = priority
        if has_failed:
            self._failed_tasks[kind].add(row.key)

    def add_to_job(self, row: ImageRow, job_id: str | None) -> None:
        """Make the job wait for the row, unless `job_id` is None."""
        if job_id:
            self._new_job_items.add((row.key, job_id))

    def finish_job_items(self, row: ImageRow, outcome: ItemOutcome) -> None:
        """Record the row's outcome in its jobs. Only its first outcome counts."""
        self._job_outcomes.setdefault(row.key, outcome)

    def _list_changes(self) -> list[tuple[ImageRow | None, ImageRow | None]]:
        """Return each changed row as it is stored and as it will be; None where there is none."""
        pairs = (
            (self._stored_rows.get(key), None if key in self._deleted_keys else row)
            for key, row in self._rows.items()
        )
        return [
            (before, after)
            for before, after in pairs
            if not (before and after)
            or before.record != after.record
            or after.key in self._signatures
        ]

    def _find_outdated_point(self, before: ImageRow | None, after: ImageRow | None) -> int | None:
        """Return the row's key if the change affects its point in the vector index."""
        old, new = (row if row and row.is_searchable else None for row in (before, after))
        if old and new and new.key not in self._signatures:
            has_changed = build_payload(old.record) != build_payload(new.record)
            return new.key if has_changed else None
        return next((row.key for row in (old, new) if row), None)

    def _write_rows(self, changes: Sequence[tuple[ImageRow | None, ImageRow | None]]) -> None:
        new_rows, changed_rows, stale_term_keys, new_terms = [], [], [], []
        for before, after in changes:
            if outdated_key := self._find_outdated_point(before, after):
                self.outdated_points.add(outdated_key)
                self._rows[outdated_key].index_version += 1
            if after is None:
                continue
            values = build_column_values(after, self.collection.key)
            if before:
                changed_rows.append(values | {"changed_key": after.key})
            else:
                new_rows.append(values | {"image_key": after.key})
            row_terms = set() if after.is_staged else terms.build_catalog_terms(after.record)
            if row_terms and not (before and terms.build_catalog_terms(before.record) == row_terms):
                if before:
                    stale_term_keys.append(after.key)
                owner = {"image_key": after.key, "collection_key": self.collection.key}
                new_terms += [owner | term._asdict() for term in row_terms]
        if new_rows:
            self.connection.execute(images.insert(), new_rows)
        if changed_rows:
            statement = images.update().where(images.c.image_key == sa.bindparam("changed_key"))
            self.connection.execute(statement, changed_rows)
        if stale_term_keys:
            is_stale = is_in(image_terms.c.image_key, stale_term_keys)
            self.connection.execute(image_terms.delete().where(is_stale))
        if new_terms:
            self.connection.execute(image_terms.insert(), new_terms)

    def _write_tasks(self) -> None:
        connection, collection = self.connection, self.collection
        is_in_progress = False
        if self._cancelled_keys:
            cancelled = queue.match_images(self._cancelled_keys, *kinds.VERSION_KINDS)
            leased = sa.select(tasks.c.task_key).where(cancelled, tasks.c.lease_owner.is_not(None))
            is_in_progress = bool(fetch_values(connection, leased.limit(1)))
            queue.delete_tasks(connection, cancelled)
        for kind, priorities in self._new_tasks.items():
            queue.enqueue_for_images(connection, kind, collection.key, priorities)
        if self._deleted_keys:
            checks = queue.match_images(self._deleted_keys, kinds.OBJECT_CHECK)
            queue.delete_tasks(connection, checks)
        for kind, keys in self._failed_tasks.items():
            queue.fail_tasks(connection, queue.match_images(keys, kind))
        for kind, keys in self._analyses.items():
            if collection.settings.input_hashes.get(kind.name):
                queue.delete_tasks(connection, queue.match_images(keys, kind))
                conditions = [match_keys(keys), IS_READY, *kind.get_conditions(collection.settings)]
                newest_first = -get_arrival_priority()
                queue.enqueue_for_matching(
                    connection, kind, collection.key, newest_first, *conditions
                )
        priorities = dict.fromkeys(self.outdated_points, get_arrival_priority())
        queue.enqueue_for_images(connection, kinds.INDEX_UPDATE, collection.key, priorities)
        blob_deletion.enqueue_deletions(
            connection, collection.key, self.discarded_generations, repeat_later=is_in_progress
        )

    def flush(self) -> None:
        """Write all collected changes. Call this once, inside the transaction."""
        changes = self._list_changes()
        counts: Counter[str] = Counter()
        for before, after in changes:
            for row, difference in ((before, -1), (after, 1)):
                if row:
                    counts["staged" if row.is_staged else row.record.state] += difference
        rows = [row for pair in changes for row in pair if row]
        kept_generations = {after.record.generation for _, after in changes if after}
        self.discarded_generations |= {row.record.generation for row in rows} - kept_generations

        self._write_rows(changes)
        signatures.save_signatures(
            self.connection,
            {
                key: packed
                for key, packed in self._signatures.items()
                if key not in self._deleted_keys
            },
        )
        job_items.add_items(self.connection, self._new_job_items)
        job_items.finish_items(self.connection, self._job_outcomes)
        if self._deleted_keys:
            self.connection.execute(images.delete().where(match_keys(self._deleted_keys)))
        self._write_tasks()
        if any(row.is_searchable and get_example_kind(row.record) for row in rows):
            queue.enqueue_for_arguments(self.connection, kinds.REFRESH, self.collection.key, [""])
        outbox.post_events(self.connection, self.collection, self.events)
        add_image_counts(self.connection, self.collection.key, counts)
