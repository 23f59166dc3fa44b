"""Operations with which bulk workers claim tasks from the catalog and commit their results."""

import time
import uuid

from pydantic import Field

from podoba_core.contracts.analyses import AnalysisName
from podoba_core.contracts.api.images import FileProperties, Metadata
from podoba_core.contracts.api.labels import Prediction
from podoba_core.contracts.base import EmptyMessage, Message
from podoba_core.contracts.documents.records import Collection, Record
from podoba_core.contracts.rpc.analyses import DuplicateCheckResult
from podoba_core.contracts.rpc.operation import CollectionRequest, Operation

# Tasks are claimed in ascending order of priority: uploads, then scanned files, then backfills.
BACKFILL_PRIORITY = 9 * 10**15


def get_arrival_priority() -> int:
    """Return the priority of a task that is served first in, first out."""
    return int(time.time() * 1e6)


def get_scan_priority(started_at: float, rank: int) -> int:
    """Return the priority of a scan's file. The latest scan is first, since a user waits for it."""
    return BACKFILL_PRIORITY - int(started_at * 1e6) + rank


class LeaseStates(Message):
    """Lease owners whose worker did not die: it still runs, or it gave up after a timeout."""

    running: list[str] = []
    abandoned: list[str] = []


class ClaimRequest(Message):
    """A request to lease up to `limit` tasks. `kind` names a kind of task for workers."""

    kind: str
    limit: int
    lease_owner: str = Field(default_factory=lambda: uuid.uuid4().hex)
    lease_states: LeaseStates = LeaseStates()


class Batch(Message):
    """Leased tasks of one collection. `collection` is None if there was nothing to claim."""

    collection: Collection | None = None
    lease_owner: str = ""
    records: list[Record] = []
    # By the generation of a staged replacement: the version that it replaces, if the results of
    # that version can be kept when the bytes are the same.
    previous_versions: dict[str, Record] = {}


class RenewRequest(Message):
    """A request to extend the lease on a batch."""

    lease_owner: str


class ExtractionResult(Message):
    """The result for one image: signatures, an `error`, or a retry after `retry_in` seconds."""

    generation: str
    signatures: dict[str, bytes] = {}
    properties: FileProperties | None = None
    file_version: str | None = None
    # The generation that has the same bytes, so that nothing was extracted.
    same_as: str | None = None
    error: str | None = None
    retry_in: float | None = None


class CommitExtractionRequest(CollectionRequest):
    """A request to store the results of a leased extraction batch."""

    kind: str
    lease_owner: str
    results: list[ExtractionResult]


class AnalysisResult(Message):
    """The result of one analysis for one image.

    `retry_in` requests a retry after that many seconds. With neither it nor a result field, the
    analysis has failed.
    """

    id: str
    duplicate_check: DuplicateCheckResult | None = None
    predicted: list[Prediction] | None = None
    template_matches: dict[str, Prediction] | None = None  # by template name
    metadata: Metadata | None = None  # keys to set on the image, where None removes one
    retry_in: float | None = None


class CommitAnalysisRequest(CollectionRequest):
    """A request to store the results of a leased analysis batch."""

    kind: AnalysisName
    lease_owner: str
    results: list[AnalysisResult]


class ObjectCheckResult(Message):
    """The state of the object at `location`, which is the original of the image `id`.

    `file_version` is its ETag, or None if it does not exist. With `retry_in`, the state is unknown.
    """

    id: str
    location: str
    file_version: str | None = None
    error: str | None = None
    retry_in: float | None = None


class CommitObjectChecksRequest(CollectionRequest):
    """A request to store the results of a leased batch of object checks."""

    lease_owner: str
    results: list[ObjectCheckResult]


CLAIM = Operation("indexing", "claim", ClaimRequest, Batch)
RENEW = Operation("indexing", "renew", RenewRequest, EmptyMessage)
COMMIT_EXTRACTION = Operation("indexing", "commit", CommitExtractionRequest, EmptyMessage)
COMMIT_ANALYSIS = Operation("indexing", "commit_analysis", CommitAnalysisRequest, EmptyMessage)
COMMIT_OBJECT_CHECKS = Operation(
    "indexing", "commit_object_checks", CommitObjectChecksRequest, EmptyMessage
)
