"""The catalog's side of a relocation: new locations for records and watches, and merges."""

import uuid
from functools import partial

import sqlalchemy as sa

from podoba.indexing.catalog.collections import CollectionRow, get_collection, update_settings
from podoba.indexing.catalog.images import ImageRow
from podoba.indexing.image_writer import ImageWriter
from podoba.indexing.ingestion import accept_items, lock_scanned_images, restore_missing
from podoba.indexing.storage import Storage
from podoba.indexing.tasks.kinds import EXTRACTION
from podoba_core.contracts.api.jobs import ScanCounts
from podoba_core.contracts.documents.records import Record, StoredWatch
from podoba_core.contracts.rpc.indexing import IngestItem
from podoba_core.contracts.rpc.relocation import (
    RecordMove,
    RelocateRecordsRequest,
    RelocateSettingsRequest,
)
from podoba_core.media.paths import decode_file_uri, get_directory_label, is_under_any


def relocate_settings(
    connection: sa.Connection, collection: CollectionRow, request: RelocateSettingsRequest
) -> None:
    """Replace the old paths in the collection's watches and unavailable directories."""

    def relocate_watch(stored: StoredWatch) -> StoredWatch:
        paths = [request.watch_paths.get(path, path) for path in stored.watch.paths]
        if paths == stored.watch.paths:
            return stored
        roots = stored.roots
        if roots is not None and not is_under_any(
            decode_file_uri(request.new_directory), map(decode_file_uri, roots)
        ):
            roots = [*roots, request.new_directory]
        watch = stored.watch.model_copy(update={"paths": list(dict.fromkeys(paths))})
        return StoredWatch(watch=watch, roots=roots)

    settings = collection.settings
    unavailable = {request.unavailable.get(path, path) for path in settings.unavailable}
    update_settings(
        connection,
        collection,
        watches={name: relocate_watch(stored) for name, stored in settings.watches.items()},
        unavailable=sorted(filter(None, unavailable)),
    )


def _merge_annotations(writer: ImageWriter, row: ImageRow, copy: Record) -> None:
    """Add what users stored on `copy`. For a metadata key that both have, `row` keeps its value."""
    record, labels = row.record, copy.labels
    if record.corrected and not copy.corrected:  # `labels_from_folders` never undoes a correction
        labels = [label for label in labels if label != get_directory_label(copy.source)]
    writer.set_labels(row, [*record.labels, *labels], copy.corrected)
    writer.update(
        row,
        metadata=copy.metadata | record.metadata,
        dismissals=sorted({*record.dismissals, *copy.dismissals}),
        kept_at=max(filter(None, (record.kept_at, copy.kept_at)), default=None),
    )


def _merge_links(writer: ImageWriter, row: ImageRow, copy: Record) -> None:
    """Add the links of `copy`, since a link is stored with only one image of its pair."""
    if copy.sha256 == row.record.sha256:
        links = {(link.a, link.b): link for link in (*copy.links, *row.record.links)}
        compared_hashes = dict.fromkeys([*row.record.compared_hashes, *copy.compared_hashes])
        writer.update(row, links=list(links.values()), compared_hashes=list(compared_hashes))


def _is_same_image(record: Record, other: Record) -> bool:
    """Return whether two records at one location are one image, as a rescan would decide."""
    has_same_bytes = record.sha256 is not None and record.sha256 == other.sha256
    return has_same_bytes or "missing" not in (record.state, other.state)


def _move_versions(
    writer: ImageWriter, versions: list[ImageRow], move: RecordMove, request: RelocateRecordsRequest
) -> bool:
    """Update the locations. Return whether the file must be accepted as a new version."""
    current = versions[0]
    is_current = move.content == "same" and (
        move.file_location.sidecar_version == current.record.sidecar_version
    )
    for row in versions:
        if row.record.location != move.old_location:
            continue  # a staged upload or URL
        has_new_version = move.content != "absent" and row.record.state == "pending"
        # Unless the record describes the file, the old versions make a rescan notice that.
        excluded = {"file_version", "sidecar_version"}
        if has_new_version or (is_current and row is current):
            excluded = set()
        writer.update(row, **move.file_location.model_dump(exclude=excluded))
        if has_new_version:  # this discards the error of a worker that reads the old location
            writer.cancel_tasks(row)
            writer.enqueue(row, EXTRACTION, request.priority)
            writer.add_to_job(row, request.job_id)
    was_missing = current.record.state == "missing"
    if was_missing:
        if move.content != "same":
            return False
        restore_missing(writer, current, request.priority)
        if current.record.state != "ready":
            writer.add_to_job(current, request.job_id)
    return (
        move.content != "absent"
        and len(versions) == 1
        and (current.record.state == "failed" or not is_current)
    )


def _relocate_records(writer: ImageWriter, request: RelocateRecordsRequest) -> ScanCounts:
    moved_ids = {move.id for move in request.moves}
    copies = lock_scanned_images(writer, (move.file_location for move in request.moves))
    copy_ids = {row.record.id for rows in copies.values() for row in rows} - moved_ids
    versions_by_id = writer.lock_versions(moved_ids | copy_ids)
    items, moved_count, merged_count = [], 0, 0
    for move in request.moves:
        versions = versions_by_id.get(move.id)
        if not versions or versions[0].record.location != move.old_location:
            continue
        current = versions[0]
        if current.record.generation != move.generation and move.content == "same":
            move = move.model_copy(update={"content": "changed"})
        if _move_versions(writer, versions, move, request):
            generation = uuid.uuid4().hex
            items.append(
                IngestItem(
                    **dict(move.file_location),
                    id=move.id,
                    generation=generation,
                    priority=request.priority,
                )
            )
        moved_count += 1
        # A record that was added by reference is an image of its own.
        if move.file_location.device is None:
            continue
        for copy in copies[move.file_location.location]:
            if copy.record.id in copy_ids and _is_same_image(current.record, copy.record):
                copy_ids.remove(copy.record.id)
                copy_versions = versions_by_id[copy.record.id]
                for row in versions:
                    _merge_annotations(writer, row, copy_versions[-1].record)
                _merge_links(writer, current, copy.record)
                writer.delete(copy_versions)
                merged_count += 1
    if items:
        accept_items(writer, items, request.job_id)
    return ScanCounts(moved=moved_count, merged=merged_count)


def relocate_records(storage: Storage, request: RelocateRecordsRequest) -> ScanCounts:
    """Move a batch of records, and merge into each the record of its copy.

    The exclusive lock keeps a concurrent scan from adding a record at a new location unseen.
    """
    return storage.write_images(
        request.collection,
        partial(_relocate_records, request=request),
        partial(get_collection, lock="exclusive"),
    )
