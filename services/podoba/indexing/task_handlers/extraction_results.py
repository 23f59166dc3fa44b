"""The commit of extraction results, and the promotion of complete replacements."""

import time
from functools import partial

import sqlalchemy as sa

from podoba.indexing.catalog import signatures
from podoba.indexing.catalog.dialects import fetch_rows, fetch_values, is_in
from podoba.indexing.catalog.images import ImageRow, match_keys
from podoba.indexing.catalog.job_items import ItemOutcome, get_item_outcome
from podoba.indexing.catalog.outbox import Event
from podoba.indexing.catalog.schema import images, tasks
from podoba.indexing.image_writer import ImageWriter
from podoba.indexing.ingestion import INHERITED_FIELDS
from podoba.indexing.tasks import queue
from podoba.indexing.tasks.kinds import EXTRACTION, WORKER_KINDS
from podoba_core.contracts.api.events import EventType
from podoba_core.contracts.documents.records import FileLocation, Record, RejectedVersion
from podoba_core.contracts.rpc.tasks import (
    BACKFILL_PRIORITY,
    CommitExtractionRequest,
    ExtractionResult,
    get_arrival_priority,
)
from podoba_core.pipeline.routing import find_next_service
from podoba_core.runtime import metrics
from podoba_core.vision import registry

QUARANTINE_ERROR = (
    f"quarantined: its worker died or hung {queue.MAX_ATTEMPTS} times while it read this image"
)
# The fields that a replacement with the same bytes changes, besides the labels.
_VERSION_FIELDS = (INHERITED_FIELDS - {"labels", "corrected"}) | {
    *FileLocation.model_fields,
    "generation",
    "event_time",
    "rejected",
}


def build_extraction_event(record: Record) -> Event:
    """Return the event for a record whose state is ready or failed."""
    event_type: EventType = "image.indexed" if record.state == "ready" else "image.failed"
    cause = f"{record.generation}/{record.accepted_at}/{record.state}"
    return Event(cause, event_type, record.to_info().model_dump(mode="json"))


def _report_outcome(writer: ImageWriter, row: ImageRow) -> None:
    """Record the outcome of the row's extraction in its jobs and in a webhook event."""
    record = row.record
    writer.finish_job_items(row, get_item_outcome(record))
    if writer.collection.settings.webhooks:
        writer.events.append(build_extraction_event(record))


def _store_failure(
    writer: ImageWriter, versions: list[ImageRow], row: ImageRow, result: ExtractionResult
) -> None:
    outcome = "quarantined" if result.error == QUARANTINE_ERROR else "failed"
    writer.on_commit.append(metrics.IMAGES.labels(outcome).inc)
    writer.update(row, error=result.error)
    if row.is_searchable:  # a backfill: it stays searchable by the descriptors that it has
        return
    writer.update(row, state="failed")
    if result.file_version is not None:
        writer.update(row, file_version=result.file_version)
    _report_outcome(writer, row)
    if row.is_staged:
        if file_version := row.record.file_version:
            rejected = RejectedVersion(file_version=file_version, error=str(result.error))
            writer.update(versions[0], rejected=rejected)
        writer.delete([row])
        versions.remove(row)


def _delete_staged(
    writer: ImageWriter, versions: list[ImageRow], last: ImageRow, outcome: ItemOutcome
) -> None:
    """Delete the staged versions up to `last`, which has become the current one."""
    superseded = versions[1 : versions.index(last) + 1]
    for row in superseded:
        writer.finish_job_items(row, outcome)
    writer.delete(superseded)
    del versions[1 : len(superseded) + 1]


def _promote_version(writer: ImageWriter, versions: list[ImageRow], staged: ImageRow) -> ImageRow:
    """Make `staged` the current version. The image keeps its key, and so its point's id."""
    current = versions[0]
    stored = signatures.load_signatures(
        writer.connection,
        images.c.image_key,
        match_keys([staged.key]),
        writer.collection.settings.enabled,
    )
    writer.replace_version(current, staged.record)
    writer.add_signatures(current, stored[staged.key])
    _delete_staged(writer, versions, staged, ItemOutcome("added", current.key))
    return current


def _keep_results(writer: ImageWriter, versions: list[ImageRow], staged: ImageRow) -> None:
    """Apply a replacement with unchanged bytes: copy its fields, and keep the signatures."""
    current, record = versions[0], staged.record
    writer.update(current, **{field: getattr(record, field) for field in _VERSION_FIELDS})
    writer.set_labels(current, record.labels, record.corrected)
    _delete_staged(writer, versions, staged, ItemOutcome("unchanged", current.key))


def _get_reported_fields(by_descriptor: dict[str, bytes]) -> dict[str, object]:
    """Return the record fields that signatures give, such as the palette."""
    fields: dict[str, object] = {}
    for key, packed in by_descriptor.items():
        if (descriptor := registry.get_descriptor_by_key(key)).build_record_fields:
            fields |= descriptor.build_record_fields(descriptor.unpack([packed])[0])
    return fields


def _store_success(
    writer: ImageWriter,
    versions: list[ImageRow],
    row: ImageRow,
    result: ExtractionResult,
    priority: int,
) -> None:
    settings = writer.collection.settings
    if result.file_version is not None:
        writer.update(row, file_version=result.file_version)
    if result.same_as:
        if versions[0].is_searchable and versions[0].record.generation == result.same_as:
            _keep_results(writer, versions, row)
        else:  # the current version changed meanwhile
            writer.enqueue(row, EXTRACTION, priority)
        return
    new_signatures = {
        key: packed for key, packed in result.signatures.items() if key in settings.enabled
    }
    if fields := dict(result.properties or {}) | _get_reported_fields(new_signatures):
        row.record = Record.model_validate(dict(row.record) | fields)
    extracted_keys = {*row.record.extracted_keys, *new_signatures}
    is_complete = row.record.state == "pending" and extracted_keys >= set(settings.active.values())
    if is_complete and row.is_staged:
        row = _promote_version(writer, versions, row)
    writer.add_signatures(row, new_signatures)
    if is_complete:
        delay = max(0, time.time() - row.record.accepted_at)
        writer.on_commit.append(metrics.IMAGES.labels("indexed").inc)
        writer.on_commit.append(partial(metrics.SEARCHABLE_SECONDS.observe, delay))
        writer.make_searchable(row)
        _report_outcome(writer, row)
    # This is also how a descriptor that was enabled after the claim reaches the image.
    if service := find_next_service(set(settings.enabled) - extracted_keys):
        priority = BACKFILL_PRIORITY if row.is_searchable else priority
        writer.enqueue(row, WORKER_KINDS[service], priority)


def _postpone_task(
    writer: ImageWriter, task_key: int, priority: int, result: ExtractionResult
) -> None:
    if result.error:  # it must not delay the uploads that came meanwhile
        priority = max(priority, get_arrival_priority())
    queue.postpone_tasks(
        writer.connection,
        tasks.c.task_key == task_key,
        result.retry_in or 0,
        error=result.error,
        priority=priority,
    )


def commit_extraction(writer: ImageWriter, request: CommitExtractionRequest) -> None:
    """Store each result whose generation still exists and still has its task.

    Signatures count even after their lease has expired. An error counts only under the lease.
    """
    connection, kind = writer.connection, WORKER_KINDS[request.kind]
    results = {result.generation: result for result in request.results}
    id_query = sa.select(images.c.image_id).where(is_in(images.c.generation, results))
    versions_by_id = writer.lock_versions(fetch_values(connection, id_query))
    rows = [row for versions in versions_by_id.values() for row in versions]
    # The worker may have stored a thumbnail for a version that was deleted meanwhile.
    writer.discarded_generations |= results.keys() - {row.record.generation for row in rows}

    task_query = sa.select(*tasks.c["image_key", "task_key", "priority", "lease_owner"]).where(
        queue.match_images((row.key for row in rows), kind), queue.IS_OPEN
    )
    open_tasks = {key: task for key, *task in fetch_rows(connection, task_query.with_for_update())}
    finished_task_keys, failed_task_keys = [], []
    # An image's older versions come first, so none is replaced before its result is stored.
    for row in rows:
        if (result := results.get(row.record.generation)) is None or row.key not in open_tasks:
            continue
        task_key, priority, lease_owner = open_tasks[row.key]
        if not result.error and result.retry_in is None:
            _store_success(writer, versions_by_id[row.record.id], row, result, priority)
            finished_task_keys.append(task_key)
        elif lease_owner != request.lease_owner:
            continue
        elif result.retry_in is not None:
            _postpone_task(writer, task_key, priority, result)
        else:
            _store_failure(writer, versions_by_id[row.record.id], row, result)
            failed_task_keys.append(task_key)
    queue.delete_tasks(connection, is_in(tasks.c.task_key, finished_task_keys))
    if failed_task_keys:
        queue.fail_tasks(connection, is_in(tasks.c.task_key, failed_task_keys))
