"""Operations that store and lease computation jobs: evaluations, assessments and tunings."""

from typing import Any

from podoba_core.contracts.api.jobs import JobError, JobProgress
from podoba_core.contracts.base import EmptyMessage, Message
from podoba_core.contracts.documents.records import JobRecord
from podoba_core.contracts.rpc.indexing import JobId
from podoba_core.contracts.rpc.operation import Operation


class ClaimRequest(Message):
    """A request to lease a computation that no process is running."""

    lease_owner: str


class ClaimResponse(Message):
    """The leased computation, or None if there is none."""

    record: JobRecord | None = None


class ProgressReport(JobId):
    """A report that renews the job's lease. A `result` or an `error` ends the job."""

    lease_owner: str
    progress: JobProgress | None = None
    result: dict[str, Any] | None = None
    error: JobError | None = None
    # The process is shutting down, so another one may claim the job immediately.
    releases_lease: bool = False


class LeaseStatus(Message):
    """`is_held` is False if the job was canceled or deleted, or another process has claimed it."""

    is_held: bool


CREATE = Operation("indexing", "create_computation", JobRecord, EmptyMessage)
CLAIM = Operation("indexing", "claim_computation", ClaimRequest, ClaimResponse)
REPORT = Operation("indexing", "report_computation", ProgressReport, LeaseStatus)
CANCEL = Operation("indexing", "cancel_computation", JobId, EmptyMessage)
