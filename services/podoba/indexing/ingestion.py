"""Ingestion of new images and versions, and updates for files that were moved or deleted."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from podoba.indexing.catalog.collections import CollectionRow, count_images_by_state
from podoba.indexing.catalog.filters import select_matching_keys
from podoba.indexing.catalog.images import ImageRow
from podoba.indexing.catalog.job_items import get_item_outcome
from podoba.indexing.catalog.schema import images
from podoba.indexing.image_writer import ImageWriter
from podoba.indexing.tasks import blob_deletion, queue
from podoba.indexing.tasks.kinds import EXTRACTION, OBJECT_CHECK
from podoba_core.contracts.api.images import Count
from podoba_core.contracts.documents.records import FileLocation, Record, generate_image_id
from podoba_core.contracts.errors import Busy
from podoba_core.contracts.filters import match_any
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.indexing import IngestItem
from podoba_core.contracts.rpc.tasks import get_arrival_priority
from podoba_core.runtime.context import request_id

# The fields that a new version takes over from the one before, unless its item sets them.
INHERITED_FIELDS = {"labels", "corrected", "metadata", "sequencer", "dismissals", "kept_at"}
_RECORD_FIELDS = IngestItem.model_fields.keys() & Record.model_fields.keys()


def check_backlog(connection: sa.Connection, collection: CollectionRow, max_backlog: int) -> None:
    """Raise `Busy` if at least `max_backlog` images of the collection wait for extraction."""
    counts = count_images_by_state(connection, [collection.key])[collection.key]
    if (backlog := counts["pending"] + counts["staged"]) >= max_backlog:
        raise Busy(
            f"{backlog:,} images wait for extraction, which is the limit (PODOBA_MAX_BACKLOG)"
        )


def lock_scanned_images(
    writer: ImageWriter, files: Iterable[FileLocation]
) -> dict[str, list[ImageRow]]:
    """Return, by location, the current rows that a scan has stored for `files`."""
    rows_by_location = defaultdict[str, list[ImageRow]](list)
    if sources := [file.source for file in files]:
        clause = match_any("source", sources)
        keys = select_matching_keys(writer.connection, writer.collection.key, clause)
        for row in writer.lock_images(images.c.image_key.in_(keys)):
            if row.record.device is not None:
                rows_by_location[row.record.location].append(row)
    return rows_by_location


def _assign_ids(
    writer: ImageWriter, items: Sequence[IngestItem]
) -> tuple[list[str], dict[str, list[ImageRow]]]:
    """Return each item's id, and the locked versions of the ids that exist.

    A new file's id is a hash of its location, so that two scans cannot index it twice. A file that
    has moved keeps that id, and a new file at its old location takes the hash of the id.
    """
    # A relocation may have brought a record to the location since the scan read the catalog.
    scanned = lock_scanned_images(writer, (item for item in items if not item.id))
    current_ids = {
        location: row.record.id
        for location, rows in scanned.items()
        for row in rows
        if row.record.state != "missing"
    }
    image_ids = [
        item.id or current_ids.get(item.location) or generate_image_id(item.location)
        for item in items
    ]
    while True:
        versions = writer.lock_versions(image_ids)
        collisions = [
            index
            for index, (item, image_id) in enumerate(zip(items, image_ids, strict=True))
            if not item.id
            and image_id in versions
            and versions[image_id][0].record.location != item.location
        ]
        if not collisions:
            return image_ids, versions
        for index in collisions:
            image_ids[index] = generate_image_id(image_ids[index])


def _is_outdated_event(record: Record, item: IngestItem) -> bool:
    """Return whether a bucket's event is no later than the latest that `record` reflects."""
    if not item.is_event:
        return False
    if record.sequencer and item.sequencer:
        return int(item.sequencer, 16) <= int(record.sequencer, 16)
    return bool(record.event_time and item.event_time and item.event_time < record.event_time)


def _is_outdated_scan(record: Record, item: IngestItem) -> bool:
    """Return whether an upload or a reference has taken over the id of a scanned file."""
    return item.device is not None and record.device is None and record.location != item.location


def _has_same_content(record: Record, item: IngestItem) -> bool:
    if record.state not in ("pending", "ready") or item.repairs_blobs:
        return False
    if item.is_upload:
        return record.is_upload and record.sha256 == item.sha256
    fields = ("location", "file_version", "sidecar_version")
    return bool(record.file_version) and all(
        getattr(record, field) == getattr(item, field) for field in fields
    )


def _drop_nulls[Value](fields: dict[str, Value | None]) -> dict[str, Value]:
    return {name: value for name, value in fields.items() if value is not None}


def _build_record(image_id: str, previous: Record | None, item: IngestItem) -> Record:
    fields = previous.model_dump(include=INHERITED_FIELDS) if previous else {}
    fields |= _drop_nulls(item.model_dump(include=_RECORD_FIELDS))
    return Record.model_validate(
        fields
        | {
            "id": image_id,
            "metadata": _drop_nulls(fields.get("metadata", {})),
            "accepted_at": time.time(),
            "request_id": request_id.get(),
        }
    )


def _update_annotations(writer: ImageWriter, row: ImageRow, item: IngestItem) -> None:
    writer.update(row, source=item.source)
    writer.set_labels(row, item.labels, corrected=False)
    if item.metadata is not None:
        writer.update(row, metadata=_drop_nulls(item.metadata))


def _add_version(
    writer: ImageWriter, image_id: str, versions: list[ImageRow], item: IngestItem
) -> ImageRow:
    """Add the item's row. It is staged if the current version has data to preserve."""
    record = _build_record(image_id, versions[-1].record if versions else None, item)
    if not versions:
        versions.append(writer.insert(record))
        return versions[-1]
    current = versions[0].record
    if current.state in ("pending", "ready") or current.is_upload or len(versions) > 1:
        versions.append(writer.insert(record, replaces=versions[0]))
    else:
        writer.replace_version(versions[0], record)
    return versions[-1]


def _request_object_check(
    writer: ImageWriter, image_id: str, versions: list[ImageRow], item: IngestItem
) -> None:
    """Queue a check of the item's object. A searchable image stays so until the check's result."""
    if not versions:  # a removal that comes before its image leaves a tombstone
        _add_version(writer, image_id, versions, item)
        writer.mark_missing(versions, item.location)
    if versions[0].record.location == item.location:
        writer.enqueue(versions[0], OBJECT_CHECK, item.priority)


def _accept_item(
    writer: ImageWriter,
    image_id: str,
    versions: list[ImageRow],
    item: IngestItem,
    job_id: str | None,
) -> bool:
    """Apply one item, and keep `versions` current. Return whether its image was unchanged."""
    # Even a removal that seems outdated is checked: MinIO gives the deletion of a version the
    # sequencer of its creation. Events without an order may bring a creation after its removal.
    if item.is_removal or (item.is_event and versions and versions[0].record.state == "missing"):
        _request_object_check(writer, image_id, versions, item)
    if versions and (
        _is_outdated_event(versions[0].record, item) or _is_outdated_scan(versions[-1].record, item)
    ):
        return True
    if item.is_event:
        for row in versions:
            writer.update(row, sequencer=item.sequencer, event_time=item.event_time)
    if item.is_removal:
        return False
    if item.keeps_corrected_labels and versions and versions[-1].record.corrected:
        item = item.model_copy(update={"labels": None})
    if versions and _has_same_content(versions[-1].record, item):
        row = versions[-1]
        _update_annotations(writer, row, item)
        if item.is_upload:
            writer.discarded_generations.add(item.generation)
    else:
        row = _add_version(writer, image_id, versions, item)
        writer.enqueue(row, EXTRACTION, item.priority)
    if row.record.state == "pending":
        writer.add_to_job(row, job_id)
    return row.record.state != "pending"


def accept_items(writer: ImageWriter, items: Sequence[IngestItem], job_id: str | None) -> int:
    """Store the items in order. Return how many were unchanged, and so need no extraction."""
    uploads = [item.generation for item in items if item.is_upload]
    blob_deletion.confirm_generations(writer.connection, writer.collection.key, uploads)
    image_ids, versions = _assign_ids(writer, items)
    if versions:
        # A check in progress may have read the bucket before these changes, so it is restarted.
        checks = queue.match_images((rows[0].key for rows in versions.values()), OBJECT_CHECK)
        queue.update_tasks(writer.connection, checks, **queue.UNCLAIMED)
    writer.reserve_keys(len(items))
    return sum(
        _accept_item(writer, image_id, versions.setdefault(image_id, []), item, job_id)
        for image_id, item in zip(image_ids, items, strict=True)
    )


def accept_request(writer: ImageWriter, request: indexing.AcceptRequest) -> Count:
    """Accept a batch of items, and return how many were unchanged.

    The batch of a watch whose paths have changed is ignored, so that a scan that overlaps a
    relocation does not index the old directory again.
    """
    watched_paths = [stored.watch.paths for stored in writer.collection.settings.watches.values()]
    if request.watch_paths is not None and request.watch_paths not in watched_paths:
        return Count(count=0)
    return Count(count=accept_items(writer, request.items, request.job_id))


def restore_missing(writer: ImageWriter, row: ImageRow, priority: int | None) -> None:
    """Make a missing image searchable again, or queue it if it lacks signatures."""
    if set(writer.collection.settings.enabled) <= set(row.record.extracted_keys):
        writer.make_searchable(row)
    else:  # it went missing before its extraction ended, or descriptors were added meanwhile
        writer.update(row, state="pending", missing_since=None, error=None, accepted_at=time.time())
        writer.enqueue(row, EXTRACTION, priority or get_arrival_priority())


def relocate_files(writer: ImageWriter, request: indexing.MoveFilesRequest) -> None:
    """Store a scan's findings: the files that were moved, and those that are missing."""
    versions = writer.lock_versions([*(move.id for move in request.moves), *request.missing])
    for image_id, location in request.expected_locations.items():
        if image_id in versions and versions[image_id][0].record.location != location:
            del versions[image_id]
    for move in request.moves:
        if move.id not in versions or versions[move.id][0].record.generation != move.generation:
            continue
        row, *staged = versions[move.id]
        # The file has the current version's bytes after all. Only a scan sets `device`.
        writer.delete(version for version in staged if version.record.device is not None)
        writer.update(row, **dict(move.file_location))
        if not row.record.corrected:  # the correction may be newer than the scan's read
            writer.set_labels(row, move.labels, corrected=False)
        if row.record.state == "missing":
            restore_missing(writer, row, move.priority)
        if move.priority is not None:
            writer.add_to_job(row, request.job_id)
            if row.record.state != "pending":  # its extraction ended after the scan read it
                writer.finish_job_items(row, get_item_outcome(row.record))
    for image_id in versions.keys() & set(request.missing):
        writer.mark_missing(versions[image_id], versions[image_id][0].record.location)
