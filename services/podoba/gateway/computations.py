"""Running evaluations, assessments and tunings as stored jobs, each in a thread under a lease.

A job whose lease expires is claimed by another process, which runs it again from the start.
"""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from podoba.gateway.progress import ProgressCallback
from podoba_core.contracts.api.computations import (
    REQUEST_TYPES,
    ComputationRequest,
    get_computation_kind,
)
from podoba_core.contracts.api.jobs import Job, JobError, JobProgress
from podoba_core.contracts.base import Message
from podoba_core.contracts.documents.records import JobRecord
from podoba_core.contracts.errors import PodobaError, Unavailable
from podoba_core.contracts.rpc import computations
from podoba_core.pipeline.leases import commit_results
from podoba_core.runtime.bus import Bus

log = logging.getLogger(__name__)

MAX_CONCURRENT_JOBS = 4
REPORT_INTERVAL_SECONDS = 0.5
SHUTDOWN_TIMEOUT_SECONDS = 5

# Takes the collection's name, the request and a progress callback, and returns the result.
type ComputeFunction = Callable[[str, ComputationRequest, ProgressCallback], Message]


class _LeaseLost(Exception):
    """The job was cancelled or claimed by another process, or this one is shutting down."""


class _JobRun:
    """One attempt to run a job, under one lease."""

    def __init__(self, bus: Bus, record: JobRecord, lease_owner: str, lease_seconds: float) -> None:
        self._bus = bus
        self._record = record
        self._lease_owner = lease_owner
        self._lease_seconds = lease_seconds
        self._progress: JobProgress | None = None
        self._stopped = threading.Event()
        self._report_lock = threading.Lock()  # so that the stored progress is monotonic

    def _build_report(self, **fields: Any) -> computations.ProgressReport:
        return computations.ProgressReport(
            id=self._record.job.id, lease_owner=self._lease_owner, progress=self._progress, **fields
        )

    def _send_report(self, **fields: Any) -> None:
        """Store the progress and renew the lease. If the lease is lost, stop the run."""
        with self._report_lock, suppress(Unavailable):
            lease = self._bus.call(computations.REPORT, self._build_report(**fields), "bulk")
            if not lease.is_held:
                self._stopped.set()

    def _renew_lease(self) -> None:
        """Send a report when the progress changes or the lease is due, until the run stops."""
        renewal_seconds = self._lease_seconds / 3
        reported_progress, reported_at = self._progress, time.monotonic()
        while not self._stopped.wait(min(REPORT_INTERVAL_SECONDS, renewal_seconds)):
            if (
                self._progress != reported_progress
                or time.monotonic() - reported_at > renewal_seconds
            ):
                reported_progress, reported_at = self._progress, time.monotonic()
                self._send_report()

    def _report_progress(self, stage: str, completed: int, total: int | None) -> None:
        """Record the progress, or raise `_LeaseLost`. A new stage is stored before it begins."""
        is_new_stage = self._progress is None or self._progress.stage != stage
        self._progress = JobProgress(stage=stage, completed=completed, total=total)
        if is_new_stage and not self._stopped.is_set():
            self._send_report()
        if self._stopped.is_set():
            raise _LeaseLost

    def _compute_outcome(self, compute: ComputeFunction) -> dict[str, Any]:
        """Return the report's `result` or `error` field, or no field if the lease is lost."""
        job = self._record.job
        assert job.kind
        try:
            request = REQUEST_TYPES[job.kind].parse(self._record.request)
            result = compute(job.collection, request, self._report_progress)
            return {"result": result.model_dump(mode="json")}
        except PodobaError as error:
            return {"error": JobError(code=error.code, detail=str(error))}
        except _LeaseLost:
            return {}
        except Exception:
            log.exception("the job %s failed", job.id)
            detail = "the job failed; the gateway's log has the cause"
            return {"error": JobError(code=PodobaError.code, detail=detail)}

    def run_job(self, compute: ComputeFunction) -> None:
        """Compute the job's outcome and store it, renewing the lease in another thread."""
        threading.Thread(target=self._renew_lease, name="job lease", daemon=True).start()
        try:
            outcome = self._compute_outcome(compute)
            if not self._stopped.is_set():
                commit_results(self._bus, computations.REPORT, self._build_report(**outcome))
        except Unavailable as error:
            log.warning("the job %s will run again: %s", self._record.job.id, error)
        finally:
            self._stopped.set()

    def release_lease(self) -> None:
        """Stop the run, so that another process can claim the job at once."""
        self._stopped.set()
        self._send_report(releases_lease=True)


class ComputationRunner:
    """Stores jobs, and runs at most `MAX_CONCURRENT_JOBS` of them in this process."""

    def __init__(self, bus: Bus, lease_seconds: float, compute: ComputeFunction) -> None:
        self._bus = bus
        self._lease_seconds = lease_seconds
        self._compute = compute
        self._threads: dict[_JobRun, threading.Thread] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def submit_job(self, collection_name: str, request: ComputationRequest) -> Job:
        """Store the job, and start it unless this process runs `MAX_CONCURRENT_JOBS` already."""
        kind = get_computation_kind(request)
        job = Job(id=uuid.uuid4().hex, collection=collection_name, state="running", kind=kind)
        encoded_request = request.model_dump_json(exclude_unset=True)
        record = JobRecord(job=job, created=time.time(), request=encoded_request)
        self._bus.call(computations.CREATE, record)
        with suppress(Unavailable):  # the job is stored, so the reconciler will start it
            self.claim_jobs()
        return job

    def claim_jobs(self) -> None:
        """Start the jobs that no process runs, oldest first."""
        with self._lock:
            while not self._is_closed and len(self._threads) < MAX_CONCURRENT_JOBS:
                claim = computations.ClaimRequest(lease_owner=uuid.uuid4().hex)
                if (record := self._bus.call(computations.CLAIM, claim, "bulk").record) is None:
                    return
                run = _JobRun(self._bus, record, claim.lease_owner, self._lease_seconds)
                self._threads[run] = threading.Thread(
                    target=self._run_and_claim, args=(run,), name="job", daemon=True
                )
                self._threads[run].start()

    def _run_and_claim(self, run: _JobRun) -> None:
        try:
            run.run_job(self._compute)
        finally:
            with self._lock:
                del self._threads[run]
        with suppress(Unavailable):
            self.claim_jobs()

    def close(self) -> None:
        """Stop the running jobs, and leave them to another process."""
        with self._lock:
            self._is_closed = True
            threads = dict(self._threads)
        for run in threads:
            run.release_lease()
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        for thread in threads.values():
            thread.join(max(0, deadline - time.monotonic()))
