"""The commit of object checks, which make an image agree with its object in a bucket."""

import uuid

from podoba.indexing.catalog.images import ImageRow, match_keys
from podoba.indexing.catalog.schema import tasks
from podoba.indexing.image_writer import ImageWriter
from podoba.indexing.ingestion import accept_items
from podoba.indexing.tasks import queue
from podoba_core.contracts.rpc.indexing import IngestItem
from podoba_core.contracts.rpc.tasks import (
    CommitObjectChecksRequest,
    ObjectCheckResult,
    get_arrival_priority,
)


def _needs_extraction(versions: list[ImageRow], result: ObjectCheckResult) -> bool:
    """Return whether the existing object in `result` differs from the image's latest version."""
    current, latest = versions[0].record, versions[-1].record
    if latest.location != result.location:  # an upload is replacing the image
        return False
    if latest.state == "missing":
        return True
    rejected_version = current.rejected.file_version if current.rejected else None
    return result.file_version not in (latest.file_version, rejected_version)


def commit_object_checks(writer: ImageWriter, request: CommitObjectChecksRequest) -> None:
    """Mark the images of absent objects as missing, and queue those of changed ones.

    A result counts only under its lease, which any later event, scan or upload revokes.
    """
    connection, is_leased = writer.connection, tasks.c.lease_owner == request.lease_owner
    rows = writer.lock_images(match_keys(queue.list_leased_images(connection, request.lease_owner)))
    versions_by_id = writer.lock_versions(row.record.id for row in rows)
    # Read again under the row locks, which every change to an image's tasks holds.
    leased_keys = set(queue.list_leased_images(connection, request.lease_owner))
    results = {result.id: result for result in request.results}
    changed_items = []
    for row in (row for row in rows if row.key in leased_keys):
        result, versions = results[row.record.id], versions_by_id[row.record.id]
        if result.retry_in is not None:
            queue.postpone_tasks(
                connection,
                is_leased & (tasks.c.image_key == row.key),
                result.retry_in,
                error=result.error,
                priority=get_arrival_priority(),  # after the checks in other buckets
            )
        elif row.record.location != result.location:  # a replacement has completed meanwhile
            continue
        elif result.file_version is None:
            if row.record.state != "missing":
                writer.mark_missing(versions, result.location)
        elif _needs_extraction(versions, result):
            item = IngestItem(
                id=result.id,
                source=row.record.source,
                location=result.location,
                file_version=result.file_version,
                generation=uuid.uuid4().hex,
                event_time=row.record.event_time,
                priority=get_arrival_priority(),
            )
            changed_items.append(item)
    queue.delete_tasks(connection, is_leased)
    if changed_items:
        accept_items(writer, changed_items, None)
