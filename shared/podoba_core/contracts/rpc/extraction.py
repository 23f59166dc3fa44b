"""Operations of the extraction service."""

from podoba_core.contracts.api.duplicates import Member
from podoba_core.contracts.api.images import FileProperties
from podoba_core.contracts.base import EmptyMessage, Message
from podoba_core.contracts.documents.inspection import Inspection
from podoba_core.contracts.documents.records import Record
from podoba_core.contracts.rpc.descriptors import Pixels
from podoba_core.contracts.rpc.indexing import JobId
from podoba_core.contracts.rpc.operation import CollectionRequest, Operation

# Downloading a model and building its graph can take this long.
MODEL_TIMEOUT_SECONDS = 1800


class PrepareModelsRequest(Message):
    """A request to download the models of the descriptors `keys` and, with `load`, to load them."""

    keys: list[str]
    load: bool = False


class ResolvePathsRequest(Message):
    """A request to resolve `paths`, which must be under `roots` unless that is None."""

    paths: list[str]
    roots: list[str] | None


class ResolvedPaths(Message):
    """The paths with symbolic links resolved, and the sources of those that do not exist."""

    locations: list[str]
    missing: list[str]


class EmbedTextRequest(Message):
    """A request to embed texts in the image embedding space."""

    texts: list[str]


class TextEmbeddings(Message):
    """One packed signature per text, in order."""

    signatures: list[bytes]


class ComparisonInput(Message):
    """The data of a query image that duplicate verification needs."""

    properties: FileProperties
    thumbnail: bytes
    # The expensive fields below are sent only after a response has set `needs_complete_input`.
    is_complete: bool = False
    high_resolution: bytes | None = None
    inspection: Inspection | None = None


class FindDuplicatesRequest(CollectionRequest):
    """A request for the stored duplicates of an uploaded image."""

    image: ComparisonInput
    pixels: Pixels


class VerifyPairRequest(Message):
    """A request to verify whether two images are duplicates."""

    a: ComparisonInput
    b: ComparisonInput
    # Whether the images are close enough for the vector index to return them as candidates.
    is_candidate_pair: bool
    draw: bool


class DuplicateMatches(Message):
    """Verified duplicates. With `needs_complete_input`, resend the request with complete input."""

    duplicates: list[Member]
    needs_complete_input: bool = False
    drawing: bytes | None = None


class StatFilesRequest(Message):
    """A request for the file system status of the files at `locations`."""

    locations: list[str]


class FileStat(Message):
    """The status of a file. Hard links to one file have the same `inode`."""

    inode: str
    file_version: str
    modified: float  # Unix time


class FileStats(Message):
    """The status of each requested file, in order; None if it is inaccessible."""

    files: list[FileStat | None]


class RenderPreviewRequest(Message):
    """A request to render an image's original at no more than `max_side` pixels per side."""

    record: Record
    max_side: int


class RenderedPreview(Message):
    """A preview. `jpeg` is None if the original is unavailable or has changed since indexing."""

    jpeg: bytes | None


PREPARE_MODELS = Operation("extraction", "prepare", PrepareModelsRequest, EmptyMessage)
RESOLVE_PATHS = Operation("extraction", "locate", ResolvePathsRequest, ResolvedPaths)
SCAN = Operation("extraction", "scan", JobId, EmptyMessage)
EMBED_TEXT = Operation("extraction", "sentences", EmbedTextRequest, TextEmbeddings)
FIND_DUPLICATES = Operation("extraction", "look_up", FindDuplicatesRequest, DuplicateMatches)
VERIFY_PAIR = Operation("extraction", "judge", VerifyPairRequest, DuplicateMatches)
STAT_FILES = Operation("extraction", "identify", StatFilesRequest, FileStats)
RENDER_PREVIEW = Operation("extraction", "enlarge", RenderPreviewRequest, RenderedPreview)
