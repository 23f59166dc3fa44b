"""The `jobs` table. Writes to images update the counters, so reading a job changes nothing."""

import time
from typing import Any

import sqlalchemy as sa

from podoba.indexing.catalog import outbox
from podoba.indexing.catalog.collections import (
    IS_ACTIVE,
    CollectionRow,
    get_collection,
    update_settings,
)
from podoba.indexing.catalog.dialects import fetch_values
from podoba.indexing.catalog.filters import Condition
from podoba.indexing.catalog.schema import collections, job_failures, job_items, jobs, tasks
from podoba.indexing.tasks import kinds, queue
from podoba_core.contracts import limits
from podoba_core.contracts.api.jobs import Failure, Job
from podoba_core.contracts.documents.records import JobRecord
from podoba_core.contracts.errors import NotFound
from podoba_core.contracts.rpc import indexing
from podoba_core.media.paths import is_under_any

RETENTION_SECONDS = 7 * 24 * 3600
MAX_FAILURES_IN_EVENT = 100
# In the `state` column: a job that a gateway finishes, rather than the writes to its images.
COMPUTING = "computing"
_IMPORT_ANALYSES = [kind for kind in kinds.ANALYSES if kind.delays_import]


def update_job(record: JobRecord, **changes: Any) -> JobRecord:
    """Return a copy of `record` with `changes` applied to its job."""
    return record.model_copy(update={"job": record.job.model_copy(update=changes)})


def _get_stored_state(job: Job) -> str:
    return COMPUTING if job.kind and job.state != "done" else job.state


def insert_job(
    connection: sa.Connection, collection_key: int, record: JobRecord, lease_seconds: float = 0
) -> None:
    """Insert a job. For `lease_seconds`, the reconciler does not treat it as abandoned."""
    values = {
        "job_id": record.job.id,
        "collection_key": collection_key,
        "state": _get_stored_state(record.job),
        "created_at": record.created,
        "is_collection_wide": bool(record.scan or record.chore),
        "lease_expires_at": time.time() + lease_seconds,
        "pending_count": 0,
        "added_count": 0,
        "unchanged_count": 0,
        "document": record.model_dump_json(exclude_unset=True),
    }
    connection.execute(jobs.insert(), values)


def create_job(connection: sa.Connection, record: JobRecord, lease_seconds: float) -> None:
    """Insert a job into an active collection. A scan also records the backfill count."""
    collection = get_collection(connection, record.job.collection, "shared")
    if record.scan:
        backfill_count = queue.count_tasks(connection, queue.match_backfills(collection.key))
        record = update_job(record, backfilled=backfill_count)
    insert_job(connection, collection.key, record, lease_seconds)


def save_job(connection: sa.Connection, record: JobRecord, **columns: Any) -> None:
    """Store the job's record and state, and the values of other `columns`."""
    document = record.model_dump_json(exclude_unset=True)
    statement = jobs.update().where(jobs.c.job_id == record.job.id)
    state = _get_stored_state(record.job)
    connection.execute(statement, {"state": state, "document": document, **columns})


def add_item_counts(connection: sa.Connection, row: sa.Row[*tuple[Any, ...]]) -> JobRecord:
    """Return the record of a row of `jobs`, with its items' counts and failures added."""
    record = JobRecord.model_validate_json(row.document)
    if (job := record.job).state == "done":
        return record
    query = sa.select(job_failures.c.document).where(job_failures.c.job_id == job.id)
    documents = fetch_values(connection, query.limit(limits.MAX_LISTED_FAILURES))
    failures = [*job.failed, *map(Failure.model_validate_json, documents)]
    return update_job(
        record,
        added=job.added + row.added_count,
        unchanged=job.unchanged + row.unchanged_count,
        failed=sorted(failures, key=lambda failure: failure.source)[: limits.MAX_LISTED_FAILURES],
    )


def _list_awaited_analyses(record: JobRecord) -> list[kinds.AnalysisKind]:
    return [kind for kind in kinds.ANALYSES if kind.name == record.chore] or _IMPORT_ANALYSES


def _match_item_tasks(job_id: Any, *task_kinds: kinds.TaskKind) -> list[Condition]:
    return [
        job_items.c.job_id == job_id,
        tasks.c.image_key == job_items.c.image_key,
        tasks.c.kind.in_([kind.name for kind in task_kinds]),
        queue.IS_OPEN,
    ]


def _find_first_stage(connection: sa.Connection, collection_key: int) -> str | None:
    """Return the service that has the collection's most urgent extraction task."""
    first_priorities = [
        sa.select(tasks.c.priority)
        .where(queue.match_kinds(collection_key, kind), queue.IS_OPEN)
        .order_by(tasks.c.priority)
        .limit(1)
        .scalar_subquery()
        for kind in kinds.EXTRACTION_STAGES
    ]
    priorities = connection.execute(sa.select(*first_priorities)).one()
    stages = zip(priorities, kinds.EXTRACTION_STAGES, strict=True)
    waiting = [(priority, kind.name) for priority, kind in stages if priority is not None]
    return min(waiting)[1] if waiting else None


def get_job(connection: sa.Connection, job_id: str) -> Job:
    """Return a job with its current counts and the stage that it waits for."""
    row = connection.execute(jobs.select().where(jobs.c.job_id == job_id)).first()
    if row is None:
        raise NotFound(f"there is no job {job_id!r}")
    record = add_item_counts(connection, row)
    if record.job.state == "done" or record.job.kind:
        return record.job
    collection_key, pending_count = row.collection_key, row.pending_count
    if row.is_collection_wide:
        pending_count += queue.count_tasks(connection, queue.match_backfills(collection_key))
    progress: dict[str, Any] = {"pending": pending_count}
    if pending_count or record.job.state == "scanning":
        progress["service"] = _find_first_stage(connection, collection_key)
    else:
        for kind in _list_awaited_analyses(record):
            conditions = _match_item_tasks(job_id, kind)
            if row.is_collection_wide:
                conditions = [queue.match_kinds(collection_key, kind), queue.IS_OPEN]
            if task_count := queue.count_tasks(connection, *conditions):
                progress = {"pending": task_count, "chore": kind.name, "service": kind.service}
                break
    errors = sa.select(tasks.c.error).where(
        tasks.c.collection_key == collection_key, tasks.c.error.is_not(None), queue.IS_OPEN
    )
    return record.job.model_copy(update=progress | {"waiting": connection.scalar(errors.limit(1))})


def _match_extracted_jobs(collection_key: int) -> Condition:
    """Return the condition for the running jobs that have no pending item."""
    is_running = (jobs.c.state == "running") & (jobs.c.collection_key == collection_key)
    return is_running & (jobs.c.pending_count == 0)


def has_job_awaiting_analyses(connection: sa.Connection, collection_key: int) -> bool:
    """Return whether a running collection-wide job has no pending item left."""
    query = sa.select(jobs.c.job_id).where(
        _match_extracted_jobs(collection_key), jobs.c.is_collection_wide
    )
    return connection.scalar(query.limit(1)) is not None


def list_complete_jobs(connection: sa.Connection, collection: CollectionRow) -> list[str]:
    """Return the ids of the running jobs that have nothing left to wait for."""
    has_item_tasks = sa.exists().where(
        *_match_item_tasks(jobs.c.job_id, *_IMPORT_ANALYSES, kinds.INDEX_UPDATE)
    )
    query = sa.select(jobs.c.job_id, jobs.c.is_collection_wide, jobs.c.document).where(
        _match_extracted_jobs(collection.key), jobs.c.is_collection_wide | ~has_item_tasks
    )

    def is_collection_complete(record: JobRecord) -> bool:
        awaited = [*_list_awaited_analyses(record), kinds.INDEX_UPDATE, kinds.REFRESH]
        return not (
            collection.settings.backfilling_keys
            or queue.has_tasks(connection, queue.match_backfills(collection.key))
            or queue.has_tasks(
                connection, queue.match_kinds(collection.key, *awaited), queue.IS_OPEN
            )
        )

    return [
        job_id
        for job_id, is_collection_wide, document in connection.execute(query).all()
        if not is_collection_wide or is_collection_complete(JobRecord.model_validate_json(document))
    ]


def build_finished_event(job: Job) -> outbox.Event:
    """Return the "job.finished" event, with at most `MAX_FAILURES_IN_EVENT` failures."""
    data = job.model_copy(update={"failed": job.failed[:MAX_FAILURES_IN_EVENT]})
    return outbox.Event(job.id, "job.finished", data.model_dump(mode="json"))


def finish_job(connection: sa.Connection, collection: CollectionRow, job_id: str) -> None:
    """Store a complete job's final counts, unless another process has, and post its event."""
    query = jobs.select().where(jobs.c.job_id == job_id, jobs.c.state == "running")
    if (row := connection.execute(query.with_for_update()).first()) is None:
        return
    record = update_job(add_item_counts(connection, row), state="done")
    save_job(connection, record.model_copy(update={"scan": None}))
    for table in (job_items, job_failures):
        connection.execute(table.delete().where(table.c.job_id == job_id))
    job = record.job
    has_new_failures = len(job.failed) > len(JobRecord.model_validate_json(row.document).job.failed)
    if not record.routine or job.added or job.moved or job.removed or has_new_failures:
        outbox.post_events(connection, collection, [build_finished_event(job)])


def report_scan(
    connection: sa.Connection, report: indexing.ScanReport, lease_seconds: float
) -> indexing.ScanLease:
    """Acquire or renew the scan's lease, and store its counts so far."""
    if report.finished:  # every transaction locks the collection before a job
        name_query = sa.select(collections.c.name).join(jobs).where(jobs.c.job_id == report.id)
        if (collection_name := connection.scalar(name_query)) is None:
            return indexing.ScanLease()
        collection = get_collection(connection, collection_name, "exclusive")
    now = time.time()
    query = sa.select(jobs.c.document).where(
        jobs.c.job_id == report.id,
        jobs.c.state == "scanning",
        (sa.func.coalesce(jobs.c.lease_owner, report.lease_owner) == report.lease_owner)
        | (jobs.c.lease_expires_at <= now),
    )
    if (document := connection.scalar(query.with_for_update())) is None:
        return indexing.ScanLease()
    record = JobRecord.model_validate_json(document)
    if report.finished:
        previous = collection.settings.unavailable
        unavailable = {path for path in previous if not is_under_any(path, report.scanned)}
        if (unavailable := unavailable | set(report.counts.unavailable)) != set(previous):
            update_settings(connection, collection, unavailable=sorted(unavailable))
    save_job(
        connection,
        update_job(
            record, **dict(report.counts), state="running" if report.finished else "scanning"
        ),
        lease_owner=report.lease_owner,
        lease_expires_at=now + lease_seconds,
    )
    return indexing.ScanLease(record=record)


def match_expired_leases(state: str) -> Condition:
    """Return the condition for the jobs in `state` whose lease has expired."""
    is_visible = sa.exists().where(collections.c.collection_key == jobs.c.collection_key, IS_ACTIVE)
    return (jobs.c.state == state) & (jobs.c.lease_expires_at <= time.time()) & is_visible


def match_abandoned_scans() -> Condition:
    """Return the condition for the scans whose lease has expired."""
    return match_expired_leases("scanning")


def release_abandoned_scans(connection: sa.Connection, lease_seconds: float) -> list[str]:
    """Release the abandoned scans and return their ids, each once per `lease_seconds`."""
    statement = jobs.update().where(match_abandoned_scans()).returning(jobs.c.job_id)
    values = {"lease_owner": None, "lease_expires_at": time.time() + lease_seconds}
    return list(connection.scalars(statement.values(values)))


def delete_expired_jobs(connection: sa.Connection) -> None:
    """Delete the finished jobs that were created more than `RETENTION_SECONDS` ago."""
    expiry = time.time() - RETENTION_SECONDS
    connection.execute(jobs.delete().where(jobs.c.state == "done", jobs.c.created_at < expiry))
