"""The stored forms of images, collections and jobs, and the keys of their blobs.

These documents are in the catalog and in backups, so changing one requires a migration of both.
"""

import hashlib
import json
from collections.abc import Iterable

from pydantic import Field

from podoba_core.contracts.analyses import AnalysisName
from podoba_core.contracts.api.events import Watch, Webhook
from podoba_core.contracts.api.images import ImageInfo
from podoba_core.contracts.api.jobs import Job, Relocation, Scan
from podoba_core.contracts.api.labels import Labeller, Prediction, merge_predictions
from podoba_core.contracts.api.plans import Plan
from podoba_core.contracts.base import CollectionName, Message
from podoba_core.contracts.documents.inspection import Inspection
from podoba_core.contracts.documents.links import Link
from podoba_core.contracts.errors import NotFound
from podoba_core.contracts.filters import Clause

FORMAT_VERSION = 4
MIN_FORMAT_VERSION = 3  # the oldest format that can be migrated
LIBRARY_LOCK_FILE = "podoba.lock"


class FileLocation(Message):
    """The location of an image's file, and the data that detects a change without reading it."""

    source: str
    location: str  # a file:, s3: or http(s): URI, or blob:KEY for an upload
    file_version: str = ""  # a file's size and modification time, or an object's ETag
    sidecar: str | None = None
    sidecar_version: str = ""
    twin: str | None = None  # the RAW file of the same photo
    device: int | None = None  # the `st_dev` of a scanned local file

    @property
    def is_upload(self) -> bool:
        """Whether the file is in the blob store."""
        return self.location.startswith(BLOB_SCHEME)


def hash_file_location(
    path: bytes,
    file_version: str,
    device: int,
    sidecar: str | None,
    sidecar_version: str,
    twin: str | None,
) -> int:
    """Return a signed 64-bit hash of the `FileLocation` fields of the scanned file at `path`."""
    fields = f"\0{file_version}\0{device}\0{sidecar}\0{sidecar_version}\0{twin}".encode()
    return int.from_bytes(hashlib.blake2b(path + fields, digest_size=8).digest(), signed=True)


class RejectedVersion(Message):
    """A file version that failed to replace an image, stored so that scans skip it."""

    file_version: str
    error: str


class Record(ImageInfo, FileLocation):
    """One version of an image, as the catalog stores it."""

    # Identifies this version and its blobs. A result for another generation is discarded.
    generation: str
    # The keys of the descriptors that have been extracted.
    extracted_keys: list[str] = []
    # Unix times, like the other `*_at` and `*_since` fields.
    accepted_at: float = 0
    missing_since: float | None = None
    rejected: RejectedVersion | None = None
    # The request that added the image, for correlating the logs of its extraction.
    request_id: str = ""
    # For an object in a bucket, these identify the latest event that was applied.
    sequencer: str | None = None
    event_time: float | None = None
    # The labels from the templates that the image matches.
    template_predictions: list[Prediction] = []
    # When the image last became a training example for labels, or changed as one.
    example_changed_at: float | None = None
    checked_for_copies: bool = False
    links: list[Link] = []
    # Prefixes of the hashes of files already compared with it, so that each pair is compared once.
    compared_hashes: list[str] = []
    # Whether another image has identical bytes. Unrelated to `twin`.
    has_twin: bool = False
    inspection: Inspection | None = None
    # Images that share one of these tokens are never reported as duplicates of each other.
    dismissals: list[str] = []
    # When a user chose the image as the keeper of its duplicate group.
    kept_at: float | None = None

    @property
    def predictions(self) -> list[Prediction]:
        """The labeler's predictions, merged with those of the templates."""
        from_templates = [] if self.corrected else self.template_predictions
        unassigned = [
            prediction for prediction in from_templates if prediction.label not in self.labels
        ]
        return merge_predictions([*self.predicted, *unassigned])

    def to_info(self) -> ImageInfo:
        """Return the public view of the record."""
        fields = {name: getattr(self, name) for name in ImageInfo.model_fields}
        return ImageInfo(**fields | {"predicted": self.predictions})


class StoredWatch(Message):
    """A watch, and the `roots` that its scans are confined to; None is unrestricted."""

    watch: Watch
    roots: list[str] | None


class Collection(Message):
    """The stored configuration of a collection."""

    name: CollectionName
    # The keys of the descriptors that are extracted for every image.
    enabled: list[str] = []
    # By descriptor name, the key that searches use. Every searchable image has that signature.
    active: dict[str, str] = {}
    # Keys that a newer version has replaced, and whose storage has not been freed yet.
    retired: list[str] = []
    plans: dict[str, Plan] = {}
    # Custom concept definitions, by name.
    concepts: dict[str, str] = {}
    # A hash of each template, by name. The templates are large, so they are stored separately.
    templates: dict[str, str] = {}
    watches: dict[str, StoredWatch] = {}
    webhooks: dict[str, Webhook] = {}
    # Directories that were empty or unreachable at their last scan.
    unavailable: list[str] = []
    labeller: Labeller = Field(default_factory=Labeller)
    # The Unix time at which duplicate detection was enabled; None while it is disabled.
    checking_since: float | None = None
    # For each enabled analysis, a hash of its inputs. The analysis is rerun when it changes.
    input_hashes: dict[AnalysisName, str] = {}

    @property
    def ranking_config_hash(self) -> str:
        """A hash of the settings that determine how a search is planned."""
        return hash_json(self.model_dump(mode="json", include={"active", "plans", "concepts"}))

    def require_template(self, name: str) -> None:
        """Raise `NotFound` unless the collection has the template `name`."""
        if name not in self.templates:
            hint = f"; there are: {', '.join(self.templates)}" if self.templates else ""
            raise NotFound(f"there is no template {name[:64]!r}{hint}")

    def validate_clauses(self, clauses: list[Clause]) -> list[Clause]:
        """Return `clauses`, or raise `NotFound` if one names an unknown template.

        A mistyped name would otherwise match no image or, if negated, every image.
        """
        for clause in clauses:
            if clause.key == "templates":
                for template_name in clause.values:
                    self.require_template(str(template_name))
        return clauses

    @property
    def backfilling_keys(self) -> list[str]:
        """The enabled descriptor keys that are not active yet."""
        return [key for key in self.enabled if key not in self.active.values()]


class JobRecord(Message):
    """A job as the catalog stores it: its public state, and the input needed to run it."""

    job: Job
    created: float
    scan: Scan | None = None
    # The analysis that the job waits for.
    chore: AnalysisName | None = None
    # If set, `scan` has no paths, and the scan's worker runs this relocation instead.
    relocation: Relocation | None = None
    # The directories that symbolic links may lead the scan into; None is unrestricted.
    roots: list[str] | None = None
    # A watch's rescan, which emits no event unless it finds a change.
    routine: bool = False
    # The rescan of a stored watch, which adds no image once that watch is moved or deleted.
    is_stored_watch: bool = False
    # For an unfinished computation: its request as JSON, and how often it has been claimed.
    request: str | None = None
    attempt_count: int = 0


def describe_format_error(version: int) -> str | None:
    """Return why the storage format `version` is unreadable, or None if it is readable.

    The text has no subject; the caller prepends one.
    """
    if MIN_FORMAT_VERSION <= version <= FORMAT_VERSION:
        return None
    remedy = "upgrade Podoba" if version > FORMAT_VERSION else "index the images again"
    readable = f"{MIN_FORMAT_VERSION} to {FORMAT_VERSION}"
    return f"has format {version}, and this Podoba reads the formats {readable}; {remedy}"


def hash_json(data: object) -> str:
    """Return the hexadecimal SHA-256 of `data` as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def generate_image_id(location: str) -> str:
    """Derive the default id of an image from its location."""
    return hashlib.sha256(location.encode()).hexdigest()[:20]


def build_thumbnail_key(collection: str, generation: str) -> str:
    """Return the blob key of an image's JPEG thumbnail."""
    return f"thumbnails/{collection}/{generation[:2]}/{generation}.jpg"


def build_original_key(collection: str, generation: str) -> str:
    """Return the blob key of an uploaded file."""
    return f"originals/{collection}/{generation[:2]}/{generation}"


def build_keypoints_key(collection: str, generation: str) -> str:
    """Return the blob key of an image's cached keypoints, which backups omit."""
    return f"keypoints/{collection}/{generation[:2]}/{generation}"


def list_blob_keys(collection: str, generations: Iterable[str]) -> list[str]:
    """Return the keys of all blobs that the generations can have."""
    builders = (build_original_key, build_thumbnail_key, build_keypoints_key)
    return [build(collection, generation) for generation in generations for build in builders]


BLOB_KINDS = ("originals", "thumbnails", "keypoints")
BLOB_SCHEME = "blob:"
