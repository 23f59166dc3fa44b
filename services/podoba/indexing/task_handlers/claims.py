"""The handler that leases batches of tasks to the services' workers."""

import random
from functools import partial

import sqlalchemy as sa

from podoba.indexing.catalog import schema
from podoba.indexing.catalog.collections import get_collection
from podoba.indexing.catalog.dialects import is_in
from podoba.indexing.catalog.images import ImageRow, load_images, match_keys
from podoba.indexing.storage import Storage
from podoba.indexing.task_handlers.analysis_results import commit_analysis
from podoba.indexing.task_handlers.extraction_results import QUARANTINE_ERROR, commit_extraction
from podoba.indexing.tasks import kinds, queue
from podoba_core.contracts.documents.records import Record
from podoba_core.contracts.errors import NotFound
from podoba_core.contracts.rpc import tasks


def _find_previous_versions(connection: sa.Connection, rows: list[ImageRow]) -> dict[str, Record]:
    """Return, by staged generation, the searchable version whose results it may be able to keep."""
    staged = [row for row in rows if row.replaces_key and not row.record.extracted_keys]
    if not staged:
        return {}
    current_rows = load_images(connection, match_keys(row.replaces_key or 0 for row in staged))
    searchable = {row.key: row.record for row in current_rows if row.is_searchable}
    return {
        row.record.generation: previous
        for row in staged
        if (previous := searchable.get(row.replaces_key or 0))
        and previous.sidecar_version == row.record.sidecar_version
    }


def _claim_in_collection(
    collection_name: str,
    request: tasks.ClaimRequest,
    lease_seconds: float,
    connection: sa.Connection,
) -> tuple[tasks.Batch, int]:
    """Return the batch, which may be empty, and the number of this attempt at it."""
    collection, kind = (
        get_collection(connection, collection_name, "shared"),
        kinds.WORKER_KINDS[request.kind],
    )
    claimed = queue.claim_tasks(connection, kind, collection.key, request, lease_seconds)
    if claimed is None:
        return tasks.Batch(), 0
    rows_by_key = {row.key: row for row in load_images(connection, match_keys(claimed.image_keys))}
    rows = [rows_by_key[key] for key in claimed.image_keys if key in rows_by_key]
    batch = tasks.Batch(
        collection=collection.settings,
        lease_owner=request.lease_owner,
        records=[row.record for row in rows],
        previous_versions=_find_previous_versions(connection, rows),
    )
    return batch, claimed.attempt_count


def _quarantine_task(
    storage: Storage, collection_name: str, kind: kinds.TaskKind, batch: tasks.Batch
) -> None:
    """Fail the task of a batch of one, whose workers never ended their attempts."""
    (record,), lease = (
        batch.records,
        {"collection": collection_name, "lease_owner": batch.lease_owner},
    )
    if isinstance(kind, kinds.AnalysisKind):
        failure = tasks.AnalysisResult(id=record.id)
        analysis = tasks.CommitAnalysisRequest(kind=kind.name, results=[failure], **lease)
        storage.write_images(collection_name, partial(commit_analysis, request=analysis))
    else:
        error = tasks.ExtractionResult(generation=record.generation, error=QUARANTINE_ERROR)
        extraction = tasks.CommitExtractionRequest(kind=kind.name, results=[error], **lease)
        storage.write_images(collection_name, partial(commit_extraction, request=extraction))


def _release_abandoned_leases(storage: Storage, lease_owners: list[str]) -> None:
    """Make the tasks of `lease_owners` claimable, and do not count their attempt."""
    is_abandoned = is_in(schema.tasks.c.lease_owner, lease_owners)
    with storage.database.read() as connection:
        if not queue.has_tasks(connection, is_abandoned):
            return
    storage.database.write(partial(queue.postpone_tasks, condition=is_abandoned, seconds=0))


def claim_batch(storage: Storage, lease_seconds: float, request: tasks.ClaimRequest) -> tasks.Batch:
    """Lease tasks of a collection that is chosen at random, so that no import starves another."""
    kind = kinds.WORKER_KINDS[request.kind]
    if request.lease_states.abandoned:
        _release_abandoned_leases(storage, request.lease_states.abandoned)
    with storage.database.read() as connection:
        collection_names = [row.name for row in queue.list_collections_with_tasks(connection, kind)]
    random.shuffle(collection_names)
    while collection_names:
        try:
            batch, attempt_count = storage.database.write(
                partial(_claim_in_collection, collection_names[-1], request, lease_seconds)
            )
            if not batch.records:
                collection_names.pop()
            # An object check reads no image, so the image cannot be why its worker died.
            elif attempt_count > queue.MAX_ATTEMPTS and kind != kinds.OBJECT_CHECK:
                _quarantine_task(storage, collection_names[-1], kind, batch)
            else:
                return batch
        except NotFound:  # it was dropped meanwhile
            collection_names.pop()
    return tasks.Batch()
