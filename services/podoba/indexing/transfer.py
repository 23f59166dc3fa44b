"""Export of a collection for a backup, and its import for a restore."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from podoba.indexing import jobs, lifecycle, refresh
from podoba.indexing.catalog import collections, outbox, schema, sessions, templates
from podoba.indexing.catalog.collections import CollectionRow
from podoba.indexing.catalog.dialects import fetch_rows, fetch_values, is_in
from podoba.indexing.catalog.images import ImageRow, load_images, load_page, match_keys
from podoba.indexing.catalog.job_items import get_item_outcome
from podoba.indexing.catalog.schema import images, job_items, tasks
from podoba.indexing.catalog.signatures import load_signatures
from podoba.indexing.image_writer import ImageWriter
from podoba.indexing.storage import Storage
from podoba.indexing.tasks import kinds, queue
from podoba_core.contracts.documents.deliveries import Delivery
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.documents.sessions import SessionRecord
from podoba_core.contracts.errors import Conflict
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.tasks import BACKFILL_PRIORITY, get_arrival_priority


def _export_images(
    connection: sa.Connection, collection: CollectionRow, request: indexing.ExportRequest
) -> indexing.ExportBatch:
    current_rows, cursor = load_page(
        connection, collection.key, request.clauses, request.limit, request.cursor
    )
    staged_rows = load_images(
        connection, is_in(images.c.replaces_key, (row.key for row in current_rows))
    )
    keys = [row.key for row in (*current_rows, *staged_rows)]
    signatures = load_signatures(
        connection, images.c.image_key, match_keys(keys), collection.settings.enabled
    )
    stored_tasks, job_ids = defaultdict(list), defaultdict(list)
    task_query = sa.select(tasks.c.image_key, tasks.c.kind, tasks.c.priority, queue.HAS_FAILED)
    task_query = task_query.where(queue.match_images(keys, *kinds.WORKER_KINDS.values()))
    for key, kind, priority, failed in fetch_rows(connection, task_query):
        stored_tasks[key].append(indexing.StoredTask(kind=kind, priority=priority, failed=failed))
    item_query = sa.select(job_items.c.image_key, job_items.c.job_id)
    item_query = item_query.where(is_in(job_items.c.image_key, keys), job_items.c.is_pending)
    for key, job_id in fetch_rows(connection, item_query):
        job_ids[key].append(job_id)

    def get_fields(row: ImageRow) -> dict[str, Any]:
        return {
            "record": row.record,
            "signatures": signatures[row.key],
            "tasks": stored_tasks[row.key],
            "job_ids": job_ids[row.key],
        }

    replacements = defaultdict(list)
    for row in staged_rows:
        replacements[row.replaces_key].append(indexing.StoredVersion(**get_fields(row)))
    stored_images = [
        indexing.StoredImage(**get_fields(row), replacements=replacements[row.key])
        for row in current_rows
    ]
    return indexing.ExportBatch(collection=collection.name, images=stored_images, cursor=cursor)


def export_batch(
    connection: sa.Connection, request: indexing.ExportRequest
) -> indexing.ExportBatch:
    """Return a page of one part of a collection. `connection` must read a snapshot."""
    collection = collections.get_collection(connection, request.collection)
    if request.part == "images":
        return _export_images(connection, collection, request)
    batch = partial(indexing.ExportBatch, collection=collection.name)
    if request.part == "templates":
        return batch(templates=templates.load_templates(connection, collection.key))
    table, id_column = {
        "jobs": (schema.jobs, schema.jobs.c.job_id),
        "deliveries": (schema.deliveries, schema.deliveries.c.delivery_id),
        "sessions": (schema.sessions, schema.sessions.c.session_id),
    }[request.part]
    query = table.select().where(
        table.c.collection_key == collection.key, id_column > (request.cursor or "")
    )
    rows = connection.execute(query.order_by(id_column).limit(request.limit)).all()
    cursor = rows[-1]._mapping[id_column] if len(rows) == request.limit else None
    if request.part == "jobs":
        return batch(jobs=[jobs.add_item_counts(connection, row) for row in rows], cursor=cursor)
    if request.part == "deliveries":
        deliveries = [Delivery.model_validate_json(row.document) for row in rows]
        return batch(deliveries=deliveries, cursor=cursor)
    records = [SessionRecord.model_validate_json(row.document) for row in rows]
    return batch(sessions=records, cursor=cursor)


def begin_restore(storage: Storage, settings: Collection) -> None:
    """Create the collection, hidden until `end_restore`. An unfinished earlier one is dropped."""
    existing = lifecycle.find_or_finish_drop(storage, settings.name)
    if existing and existing.state == "restoring":
        lifecycle.drop_collection(storage, settings.name)
    if not lifecycle.create_collection(
        storage, settings.model_copy(update={"retired": []}), "restoring"
    ):
        raise Conflict(f"the collection {settings.name!r} exists")


def _lock_restoring(connection: sa.Connection, collection_name: str) -> CollectionRow:
    collection = collections.find_collection(connection, collection_name, "exclusive")
    if collection is None or collection.state != "restoring":
        raise Conflict(
            f"the restore of the collection {collection_name!r} was ended by another request"
        )
    return collection


def _import_version(
    writer: ImageWriter,
    version: indexing.StoredVersion,
    open_job_ids: set[str],
    replaces: ImageRow | None = None,
) -> ImageRow:
    enabled = writer.collection.settings.enabled
    row = writer.insert(version.record.model_copy(update={"extracted_keys": []}), replaces)
    writer.add_signatures(
        row, {key: packed for key, packed in version.signatures.items() if key in enabled}
    )
    state, task_kinds = row.record.state, {task.kind for task in version.tasks}
    for task in version.tasks:
        if task.kind in kinds.WORKER_KINDS:
            writer.enqueue(row, kinds.WORKER_KINDS[task.kind], task.priority, task.failed)
    # The backup may have been taken while a descriptor was enabled or replaced.
    needs_extraction = state != "missing" and (
        state != "ready" or not set(enabled) <= set(row.record.extracted_keys)
    )
    if needs_extraction and not task_kinds & {kind.name for kind in kinds.EXTRACTION_STAGES}:
        priority = BACKFILL_PRIORITY if state == "ready" else get_arrival_priority()
        writer.enqueue(row, kinds.EXTRACTION, priority, has_failed=state == "failed")
    for job_id in open_job_ids.intersection(version.job_ids) if state != "missing" else ():
        writer.add_to_job(row, job_id)
        if state != "pending":
            writer.finish_job_items(row, get_item_outcome(row.record))
    return row


def write_batch(writer: ImageWriter, batch: indexing.ExportBatch) -> None:
    """Insert a batch's jobs, deliveries, sessions, templates and images."""
    connection, collection_key = writer.connection, writer.collection.key
    for record in batch.jobs:
        jobs.insert_job(connection, collection_key, record)
    outbox.insert_deliveries(connection, collection_key, batch.deliveries)
    sessions.insert_sessions(connection, collection_key, batch.sessions)
    for name, template in batch.templates.items():
        templates.store_template(connection, collection_key, name, template)
    is_open = (schema.jobs.c.collection_key == collection_key) & (schema.jobs.c.state != "done")
    open_job_ids = set(fetch_values(connection, sa.select(schema.jobs.c.job_id).where(is_open)))
    writer.reserve_keys(sum(1 + len(image.replacements) for image in batch.images))
    for image in batch.images:
        row = _import_version(writer, image, open_job_ids)
        for replacement in image.replacements:
            _import_version(writer, replacement, open_job_ids, row)


def import_batch(storage: Storage, batch: indexing.ExportBatch) -> None:
    """Add a batch to a collection that is being restored. Jobs must come before their images."""
    storage.write_images(batch.collection, partial(write_batch, batch=batch), _lock_restoring)


def end_restore(connection: sa.Connection, collection_name: str) -> None:
    """Make the collection visible."""
    collection = _lock_restoring(connection, collection_name)
    refresh.request_refresh(connection, collection)
    collections.save_collection(connection, replace(collection, state="active"))
