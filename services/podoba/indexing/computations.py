"""The queue and the leases of the jobs that a gateway computes."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import sqlalchemy as sa

from podoba.indexing.catalog.collections import get_collection
from podoba.indexing.catalog.database import Database
from podoba.indexing.catalog.schema import jobs
from podoba.indexing.jobs import COMPUTING, insert_job, match_expired_leases, save_job, update_job
from podoba.indexing.tasks.queue import MAX_ATTEMPTS
from podoba_core.contracts import limits
from podoba_core.contracts.api.jobs import JobError
from podoba_core.contracts.base import EmptyMessage, Message
from podoba_core.contracts.documents.records import JobRecord
from podoba_core.contracts.errors import Busy, Conflict, PodobaError
from podoba_core.contracts.rpc import computations
from podoba_core.contracts.rpc.indexing import JobId
from podoba_core.runtime.bus import Handler, bind_handler

_CANCELLED = JobError(code=Conflict.code, detail="the job was cancelled")
_QUARANTINED = JobError(
    code=PodobaError.code, detail=f"the process that ran the job died {MAX_ATTEMPTS} times"
)


def _lock_record(connection: sa.Connection, *conditions: Any) -> JobRecord | None:
    """Lock and return the oldest unfinished computation that matches `conditions`."""
    query = sa.select(jobs.c.document).where(jobs.c.state == COMPUTING, *conditions)
    document = connection.scalar(query.order_by(jobs.c.created_at).limit(1).with_for_update())
    return JobRecord.model_validate_json(document) if document else None


def _end_job(connection: sa.Connection, record: JobRecord, **outcome: Any) -> None:
    record = update_job(record, state="done", **outcome)
    save_job(connection, record.model_copy(update={"request": None}), lease_owner=None)


def _add_attempts(record: JobRecord, count: int) -> JobRecord:
    return record.model_copy(update={"attempt_count": record.attempt_count + count})


def _create_job(connection: sa.Connection, record: JobRecord) -> EmptyMessage:
    collection = get_collection(connection, record.job.collection, "exclusive")
    query = sa.select(sa.func.count()).where(
        jobs.c.state == COMPUTING, jobs.c.collection_key == collection.key
    )
    if connection.execute(query).scalar_one() >= limits.MAX_UNFINISHED_COMPUTATIONS:
        raise Busy(
            f"the collection has {limits.MAX_UNFINISHED_COMPUTATIONS} unfinished evaluations and "
            "tunings, which is the limit"
        )
    insert_job(connection, collection.key, record)
    return EmptyMessage()


def _cancel_job(connection: sa.Connection, request: JobId) -> EmptyMessage:
    if record := _lock_record(connection, jobs.c.job_id == request.id):
        _end_job(connection, record, error=_CANCELLED)
    return EmptyMessage()


class ComputationQueue:
    """The queue of evaluation and tuning jobs, which gateways lease and run."""

    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database = database
        self._lease_seconds = lease_seconds

    def build_handlers(self) -> list[Handler]:
        """Return the handlers that create, claim, report on and cancel jobs."""
        return [
            bind_handler(computations.CREATE, partial(self._run_transaction, _create_job)),
            bind_handler(computations.CLAIM, self._claim_job),
            bind_handler(computations.REPORT, partial(self._run_transaction, self._store_report)),
            bind_handler(computations.CANCEL, partial(self._run_transaction, _cancel_job)),
        ]

    def _run_transaction[Request, Response: Message](
        self, transaction: Callable[[sa.Connection, Request], Response], request: Request
    ) -> Response:
        return self._database.write(lambda connection: transaction(connection, request))

    def _lease_oldest_job(
        self, connection: sa.Connection, request: computations.ClaimRequest
    ) -> computations.ClaimResponse:
        while record := _lock_record(connection, match_expired_leases(COMPUTING)):
            if record.attempt_count < MAX_ATTEMPTS:
                expires_at = time.time() + self._lease_seconds
                record = _add_attempts(update_job(record, progress=None), 1)
                save_job(
                    connection, record, lease_owner=request.lease_owner, lease_expires_at=expires_at
                )
                break
            _end_job(connection, record, error=_QUARANTINED)
        return computations.ClaimResponse(record=record)

    def _claim_job(self, request: computations.ClaimRequest) -> computations.ClaimResponse:
        """Lease the oldest available job. This is polled, so it writes only if there is one."""
        query = sa.select(jobs.c.job_id).where(match_expired_leases(COMPUTING)).limit(1)
        with self._database.read() as connection:
            if connection.scalar(query) is None:
                return computations.ClaimResponse()
        return self._run_transaction(self._lease_oldest_job, request)

    def _store_report(
        self, connection: sa.Connection, report: computations.ProgressReport
    ) -> computations.LeaseStatus:
        """Store a job's progress or outcome, if the reporting gateway still holds its lease."""
        is_owner = jobs.c.lease_owner == report.lease_owner
        if (record := _lock_record(connection, jobs.c.job_id == report.id, is_owner)) is None:
            return computations.LeaseStatus(is_held=False)
        record = update_job(record, progress=report.progress)
        if report.result is not None or report.error:
            _end_job(connection, record, result=report.result, error=report.error)
        elif report.releases_lease:
            save_job(connection, _add_attempts(record, -1), lease_owner=None, lease_expires_at=0)
        else:
            save_job(connection, record, lease_expires_at=time.time() + self._lease_seconds)
        return computations.LeaseStatus(is_held=True)
