"""Operations of the indexing service on collections, images, jobs, webhooks and backups."""

from typing import Literal

from podoba_core.contracts.api.events import Webhook
from podoba_core.contracts.api.images import Count, ImageChange, MetadataValue
from podoba_core.contracts.api.jobs import CollectionStatus, Job, ScanCounts
from podoba_core.contracts.api.plans import Plan
from podoba_core.contracts.api.templates import Template
from podoba_core.contracts.base import EmptyMessage, ImageBytes, Message, Name
from podoba_core.contracts.documents.deliveries import Delivery
from podoba_core.contracts.documents.records import (
    Collection,
    FileLocation,
    JobRecord,
    Record,
    RejectedVersion,
    StoredWatch,
)
from podoba_core.contracts.documents.sessions import SessionRecord
from podoba_core.contracts.filters import Clause, State
from podoba_core.contracts.rpc.operation import CollectionRequest, Operation


class EnableDescriptorsRequest(CollectionRequest):
    """A request to extract the descriptors `keys` for every image of a collection."""

    keys: list[str]


class SetNamedEntryRequest(CollectionRequest):
    """A request to store a plan, watch or webhook, or to delete it if `value` is None."""

    kind: Literal["plans", "watches", "webhooks"]
    name: Name
    value: Plan | StoredWatch | Webhook | None


class CollectionList(Message):
    """The configurations of several collections."""

    collections: list[Collection]


class IngestItem(FileLocation):
    """A new version of the image `id`. For a newly found file, `id` is None and is generated."""

    id: str | None = None
    generation: str
    bytes: int | None = None
    sha256: str | None = None
    labels: list[str] | None = None
    metadata: dict[str, MetadataValue] | None = None
    priority: int
    # For an upload: the stored blobs of the same bytes are damaged, so it counts as changed.
    repairs_blobs: bool = False
    # For a scan: `labels` is ignored if a user has corrected the image's labels.
    keeps_corrected_labels: bool = False
    # The item comes from a bucket event, which may be late or repeated.
    is_event: bool = False
    # The event may have removed the object, so the bucket must be checked.
    is_removal: bool = False
    sequencer: str | None = None
    event_time: float | None = None


class AcceptRequest(CollectionRequest):
    """A request to ingest items for the existing job `job_id`, or for no job."""

    job_id: str | None = None
    items: list[IngestItem]
    # If given, the items are ignored unless a stored watch still has exactly these paths.
    watch_paths: list[str] | None = None


class IngestRequest(CollectionRequest):
    """A request to ingest items, and to create their job in the same transaction."""

    job: JobRecord
    items: list[IngestItem]


class ReserveRequest(CollectionRequest):
    """A request to check the backlog limit and register generations before their blobs exist."""

    generations: list[str] = []
    max_backlog: int


class FileMove(Message):
    """An unchanged file, possibly at a new location. With a `priority`, the job waits for it."""

    id: str
    generation: str
    file_location: FileLocation
    labels: list[str] | None = None
    priority: int | None = None


class MoveFilesRequest(CollectionRequest):
    """A request to record the files that a scan found moved or missing."""

    job_id: str
    moves: list[FileMove] = []
    missing: list[str] = []
    # By image id, the location that the scan read. A record whose location differs is skipped.
    expected_locations: dict[str, str] = {}


class FindRequest(CollectionRequest):
    """A request that concerns up to `limit` images that match all `clauses`."""

    clauses: list[Clause] = []
    limit: int = 1000
    cursor: str | None = None


class RecordPage(Message):
    """A page of image records. `cursor` is None on the last page."""

    records: list[Record]
    cursor: str | None = None


class IndexedFile(FileLocation):
    """The fields of a `Record` that a scan needs."""

    id: str
    generation: str
    state: State = "pending"
    error: str | None = None
    bytes: int | None = None
    sha256: str | None = None
    labels: list[str] = []
    corrected: bool = False
    extracted_keys: list[str] = []
    rejected: RejectedVersion | None = None
    accepted_at: float = 0


class FindFilesRequest(FindRequest):
    """A request for a page of `IndexedFile`s."""

    job_id: str | None = None


class IndexedFilePage(Message):
    """A page of indexed files. `cursor` is None on the last page."""

    files: list[IndexedFile]
    # The ids of those files that the request's job already counts.
    ids_in_job: list[str] = []
    cursor: str | None = None


class ListLocationHashesRequest(CollectionRequest):
    """A request for a page of the location hashes of the images under `directories`.

    `cursor` is an index into `directories`, and an image key.
    """

    directories: list[str]
    job_id: str
    labels_from_directories: bool = False
    limit: int
    cursor: tuple[int, int] = (0, 0)


class LocationHashPage(Message):
    """For each id, the record's `hash_file_location`, or None if a scan must read the record."""

    ids: list[str]
    hashes: list[int | None]
    cursor: tuple[int, int] | None = None


class ChangeImagesRequest(CollectionRequest):
    """A request to edit labels and metadata; see `ImageChanges`."""

    changes: list[ImageChange]
    imported: bool = False


class RetrieveRequest(CollectionRequest):
    """A request for the nearest neighbors of each of `signatures`, which is keyed by descriptor."""

    # If set, the request fails unless the collection still has this hash.
    ranking_config_hash: str | None = None
    signatures: dict[str, bytes]
    clauses: list[Clause]
    limit: int


class Neighbors(Message):
    """Retrieved images. Each list is in the order of `ids`."""

    ids: list[str]
    ranks: list[int]  # the best rank under any descriptor
    distances: dict[str, list[float | None]]  # by descriptor key


class Probe(Message):
    """A query for the `limit` nearest neighbors of a packed signature."""

    key: str
    signature: bytes
    limit: int


class GatherRequest(CollectionRequest):
    """A request for the union of the neighbors of several probes."""

    probes: list[Probe]
    clauses: list[Clause]


class GatherResponse(Message):
    """The neighbors of all probes, interleaved round-robin."""

    ids: list[str]


class ImageSample(Message):
    """A sample of `total` matching images: sources by id, in pseudorandom order."""

    sources: dict[str, str]
    total: int


class MatchWordsRequest(CollectionRequest):
    """A request to match `text` against names and captions.

    The response covers the best `limit` images, and also the images `ids`.
    """

    text: str
    clauses: list[Clause]
    limit: int
    ids: list[str] = []


class WordMatches(Message):
    """By image id, the fraction of the text that is matched, from 0 to 1."""

    coverage: dict[str, float]


class SignaturesRequest(CollectionRequest):
    """A request for the stored signatures of the images `ids` for the descriptors `keys`."""

    ids: list[str]
    keys: list[str]
    # `ids` holds generations, which also identify staged replacements.
    by_generation: bool = False


class Signatures(Message):
    """By descriptor key, one packed signature per requested id; None if the image has none."""

    signatures: dict[str, list[bytes | None]]


class JobId(Message):
    """A request that concerns one job."""

    id: str


class ScanReport(JobId):
    """A scan worker's progress report, which acquires or renews its lease on the job."""

    lease_owner: str
    counts: ScanCounts = ScanCounts()
    finished: bool = False
    scanned: list[str] = []  # the directories and prefixes that a finished scan covered


class ScanLease(Message):
    """The response to a `ScanReport`. `record` is None if the scan is over or leased to another."""

    record: JobRecord | None = None


class UnclaimedWork(Message):
    """The services that have tasks to claim, and the ids of the scans that no worker runs."""

    services: list[str] = []
    scans: list[str] = []
    # The indexing service has more internal tasks to run, so call it again immediately.
    has_more: bool = False


class RequeueRequest(CollectionRequest):
    """A request to queue the matching images for extraction again, under a new job."""

    clauses: list[Clause]
    job: JobRecord


class LeaderLeaseRequest(Message):
    """A request to acquire or renew the scheduler's leader lease for `seconds`."""

    lease_owner: str
    seconds: float


class LeaderLeaseResponse(Message):
    """Whether the caller now holds the leader lease."""

    granted: bool = False


class LibraryStatistics(Message):
    """The collections' status and the sizes of the backlogs, for metrics."""

    collections: list[CollectionStatus]
    deliveries: int
    stages: dict[str, int]  # images that wait for each service after extraction
    index_updates: int


class WebhookBatch(Message):
    """The due deliveries of one webhook."""

    webhook: Webhook
    deliveries: list[Delivery]


class DueDeliveries(Message):
    """The deliveries that are due, grouped by webhook."""

    batches: list[WebhookBatch]


class AcknowledgeDeliveriesRequest(Message):
    """A request to remove the finished deliveries from the outbox, and to reschedule `retries`."""

    finished_ids: list[str]
    retries: list[Delivery]


class Health(Message):
    """The result of a health check. `index_error` is None if the vector index responded."""

    index_error: str | None = None


ExportPart = Literal["jobs", "images", "deliveries", "sessions", "templates"]


class ExportRequest(FindRequest):
    """A request for a page of one part of a collection's backup."""

    part: ExportPart = "images"


class StoredTask(Message):
    """An image's unfinished task, in a backup."""

    kind: str
    priority: int
    failed: bool = False


class StoredVersion(Message):
    """One version of an image with its signatures and tasks, in a backup."""

    record: Record
    signatures: dict[str, ImageBytes]
    tasks: list[StoredTask] = []
    job_ids: list[str] = []  # of the unfinished jobs that count it


class StoredImage(StoredVersion):
    """The current version of an image and its staged replacements, in a backup."""

    replacements: list[StoredVersion] = []  # staged, oldest first


class ExportBatch(CollectionRequest):
    """One page of a collection's backup."""

    images: list[StoredImage] = []
    jobs: list[JobRecord] = []
    deliveries: list[Delivery] = []
    sessions: list[SessionRecord] = []
    templates: dict[str, Template] = {}
    cursor: str | None = None


class BackupMember(Message):
    """JSON from a backup of an older format: a collection's settings, and one of its batches."""

    settings: bytes
    content: bytes | None = None


class ConvertedMember(Message):
    """A `BackupMember` converted to the current format."""

    settings: Collection
    batch: ExportBatch


ENABLE_DESCRIPTORS = Operation("indexing", "enable", EnableDescriptorsRequest, Collection)
GET_COLLECTION = Operation("indexing", "collection", CollectionRequest, Collection)
LIST_COLLECTIONS = Operation("indexing", "collections", EmptyMessage, CollectionList)
GET_STATUS = Operation("indexing", "status", CollectionRequest, CollectionStatus)
SET_NAMED_ENTRY = Operation("indexing", "set_named", SetNamedEntryRequest, EmptyMessage)
LIST_WATCHED_COLLECTIONS = Operation("indexing", "watched", EmptyMessage, CollectionList)
CHECK_HEALTH = Operation("indexing", "health", EmptyMessage, Health)
GET_STATISTICS = Operation("indexing", "census", EmptyMessage, LibraryStatistics)
DROP_COLLECTION = Operation("indexing", "drop", CollectionRequest, EmptyMessage)

RESERVE = Operation("indexing", "reserve", ReserveRequest, EmptyMessage)
INGEST = Operation("indexing", "ingest", IngestRequest, Job)
ACCEPT = Operation("indexing", "accept", AcceptRequest, Count)
MOVE_FILES = Operation("indexing", "relocate", MoveFilesRequest, EmptyMessage)
FIND_RECORDS = Operation("indexing", "records", FindRequest, RecordPage)
FIND_FILES = Operation("indexing", "files", FindFilesRequest, IndexedFilePage)
LIST_LOCATION_HASHES = Operation(
    "indexing", "place_hashes", ListLocationHashesRequest, LocationHashPage
)
CHANGE_IMAGES = Operation("indexing", "change", ChangeImagesRequest, RecordPage)
DELETE_IMAGES = Operation("indexing", "delete", FindRequest, Count)

REQUEUE = Operation("indexing", "requeue", RequeueRequest, Job)
RECONCILE = Operation("indexing", "reconcile", EmptyMessage, UnclaimedWork)
DELETE_EXPIRED = Operation("indexing", "sweep", EmptyMessage, EmptyMessage)

RETRIEVE = Operation("indexing", "retrieve", RetrieveRequest, Neighbors)
GATHER = Operation("indexing", "gather", GatherRequest, GatherResponse)
SAMPLE_IMAGES = Operation("indexing", "sample", FindRequest, ImageSample)
MATCH_WORDS = Operation("indexing", "match_words", MatchWordsRequest, WordMatches)
GET_SIGNATURES = Operation("indexing", "signatures", SignaturesRequest, Signatures)

CREATE_JOB = Operation("indexing", "open_job", JobRecord, Job)
GET_JOB = Operation("indexing", "job", JobId, Job)
REPORT_SCAN = Operation("indexing", "report_scan", ScanReport, ScanLease)

ACQUIRE_LEADER_LEASE = Operation("indexing", "lead", LeaderLeaseRequest, LeaderLeaseResponse)
LIST_DUE_DELIVERIES = Operation("indexing", "due", EmptyMessage, DueDeliveries)
ACKNOWLEDGE_DELIVERIES = Operation("indexing", "settle", AcknowledgeDeliveriesRequest, EmptyMessage)

EXPORT_BATCH = Operation("indexing", "export", ExportRequest, ExportBatch)
CONVERT_BACKUP = Operation("indexing", "convert_backup", BackupMember, ConvertedMember)
BEGIN_RESTORE = Operation("indexing", "begin_restore", Collection, EmptyMessage)
IMPORT_BATCH = Operation("indexing", "load", ExportBatch, EmptyMessage)
END_RESTORE = Operation("indexing", "end_restore", CollectionRequest, EmptyMessage)
