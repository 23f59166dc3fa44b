"""Operations of the indexing service that support duplicate detection and label prediction."""

from podoba_core.contracts.analyses import AnalysisName
from podoba_core.contracts.api.duplicates import Decision, DuplicateEvent, Level
from podoba_core.contracts.api.images import Count
from podoba_core.contracts.api.labels import Labeller
from podoba_core.contracts.base import EmptyMessage, Message
from podoba_core.contracts.documents.inspection import Inspection
from podoba_core.contracts.documents.links import Link
from podoba_core.contracts.documents.records import Record
from podoba_core.contracts.rpc.indexing import RecordPage
from podoba_core.contracts.rpc.operation import CollectionRequest, Operation


class DuplicateCheckResult(Message):
    """The result of checking one image for duplicates."""

    links: list[Link]
    compared_hashes: list[str]
    has_exact_copy: bool
    inspections: dict[str, Inspection]  # by file hash, including the linked files
    events: dict[str, DuplicateEvent]  # by the generation of the image that each is about


class FindCandidatesRequest(CollectionRequest):
    """A request for the possible duplicates of the stored image `id`, or of `signatures`."""

    id: str | None = None
    signatures: dict[str, bytes] = {}
    sha256: str
    excluded_hashes: list[str] = []  # files that have been compared already


class DuplicateCandidates(Message):
    """The images with identical bytes, and the near neighbors that need verification."""

    exact_copies: list[Record]
    records: list[Record]
    # If this many of `records` are duplicates, more may lie beyond the retrieval limit.
    saturation_count: int


class ListLinkedRequest(CollectionRequest):
    """A request for a page of the records that have a link of `level` or stricter."""

    level: Level
    cursor: str | None = None


class ListNearPairsRequest(CollectionRequest):
    """A request for a page of the image pairs within `distance` by the descriptor `key`."""

    key: str
    distance: float
    cursor: str | None = None


class NearPairs(Message):
    """A page of image pairs, each with its distance."""

    pairs: list[tuple[str, str, float]]
    cursor: str | None = None


class DecisionRequest(CollectionRequest):
    """A request to apply a user's decision about duplicates."""

    decision: Decision


class LabelerRequest(CollectionRequest):
    """A request that concerns one labeler configuration."""

    labeler: Labeller


class TrainingSetHash(Message):
    """A hash of everything that a labeler learns from; empty if there is nothing to learn."""

    input_hash: str


class ExamplePage(Message):
    """A page of training examples."""

    labels: dict[str, list[str]]  # by image id
    corrected_ids: list[str]
    cursor: str | None = None


class ListExamplesRequest(LabelerRequest):
    """A request for a page of a labeler's training examples."""

    cursor: str | None = None


ENABLE_DUPLICATE_DETECTION = Operation(
    "indexing", "start_checking", CollectionRequest, EmptyMessage
)
FIND_CANDIDATES = Operation("indexing", "candidates", FindCandidatesRequest, DuplicateCandidates)
LIST_LINKED = Operation("indexing", "linked", ListLinkedRequest, RecordPage)
LIST_NEAR_PAIRS = Operation("indexing", "near_pairs", ListNearPairsRequest, NearPairs)
APPLY_DECISION = Operation("indexing", "decide", DecisionRequest, EmptyMessage)

SET_LABELER = Operation("indexing", "set_labeller", LabelerRequest, EmptyMessage)
HASH_TRAINING_SET = Operation("indexing", "basis", LabelerRequest, TrainingSetHash)
LIST_EXAMPLES = Operation("indexing", "examples", ListExamplesRequest, ExamplePage)


class AnalysisRequest(CollectionRequest):
    """A request that concerns one analysis of a collection."""

    kind: AnalysisName


COUNT_FAILED = Operation("indexing", "count_failed", AnalysisRequest, Count)
