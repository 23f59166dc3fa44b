"""Models for imports, jobs and collection status."""

from typing import Any, Literal, Self

from pydantic import Field

from podoba_core.contracts.analyses import AnalysisName
from podoba_core.contracts.api.labels import Labeller
from podoba_core.contracts.api.methods import Profile
from podoba_core.contracts.base import Message, Text


class ExtractionOptions(Message):
    """The descriptors to enable. A new collection gets the `standard` profile by default."""

    profile: Profile | None = None
    descriptors: list[Text] = Field(
        [], max_length=256, description="Names of descriptors or plans."
    )


class Scan(ExtractionOptions):
    """A request to index files, directories and s3:// prefixes without copying them."""

    paths: list[Text] = Field([], max_length=100_000)
    labels_from_folders: bool = Field(
        False, description="Label each image with the name of its directory."
    )


class Relocation(Message):
    """A move between two directories on the server, given as absolute paths or file: URIs."""

    old: Text = Field(
        min_length=1,
        description="The directory in which the images were indexed. It need not exist any more.",
    )
    new: Text = Field(min_length=1, description="The directory that contains the files now.")


class SuggestedRelocation(Relocation):
    """A relocation that a scan suggests, because a new directory repeats an indexed one."""

    command: str = Field(description="The shell command that performs the relocation.")


class Failure(Message):
    """An image that could not be processed, and the reason."""

    source: str
    error: str
    id: str | None = None


class ScanCounts(Message):
    """The results of an import, apart from the images that it had to extract."""

    unchanged: int = 0
    moved: int = 0
    removed: int = 0
    unsupported: int = Field(
        0, description="The number of videos, and of images in unsupported formats."
    )
    unavailable: list[str] = Field(
        [], description="Directories that are empty or unreachable, whose images were kept."
    )
    failed: list[Failure] = []
    merged: int = Field(
        0, description="The number of records that a relocation merged into older ones."
    )
    suggested_relocations: list[SuggestedRelocation] = []

    def __add__(self, other: Self) -> Self:
        """Add the counts and concatenate the lists. All other fields are taken from `other`."""
        totals = {
            field_name: value + getattr(other, field_name)
            for field_name, value in self
            if isinstance(value, int | list)
        }
        return other.model_copy(update=totals)


# The kinds of job that a gateway computes, as opposed to imports.
ComputationKind = Literal["evaluate", "assess", "tune"]


class JobProgress(Message):
    """The progress of a job within its current stage."""

    stage: str
    completed: int = 0
    total: int | None = Field(None, description="The number of steps in this stage, if known.")


class JobError(Message):
    """The error that ended a job, with the `code` and `detail` of an HTTP error response."""

    code: str
    detail: str


class Job(ScanCounts):
    """The state of an import, or of a computation if `kind` is set."""

    id: str
    collection: str
    state: Literal["scanning", "running", "done"]
    added: int = Field(0, description="The number of new or changed images that the job processed.")
    pending: int = Field(0, description="The number of images that remain to be processed.")
    backfilled: int = Field(0, description="The number of stored images that got a new descriptor.")
    service: str | None = Field(
        None, description="The service that the first pending image waits for."
    )
    chore: AnalysisName | None = Field(
        None, description="The analysis that the pending images wait for, once they are extracted."
    )
    ids: list[str] = Field([], description="For an upload, the id of each file, in order.")
    waiting: str | None = Field(
        None, description="Why the pending images are blocked, if they are."
    )
    kind: ComputationKind | None = Field(
        None, description="The kind of computation; null for an import."
    )
    progress: JobProgress | None = None
    result: dict[str, Any] | None = Field(None, description="The result of a finished computation.")
    error: JobError | None = Field(
        None, description="Set instead of `result` if the computation failed."
    )


class CollectionStatus(Message):
    """The image counts and the configuration of a collection."""

    name: str
    images: int
    pending: int
    failed: int
    missing: int
    descriptors: list[str]
    backfilling: list[str] = Field(
        description="Descriptors that are still being extracted for stored images."
    )
    plans: list[str]
    templates: list[str] = []
    watches: dict[str, list[str]] = Field(description="The paths of each watch, by name.")
    webhooks: list[str]
    unavailable: list[str] = Field(
        description="Directories that are empty or unreachable, whose images were kept."
    )
    chores: dict[AnalysisName, int] = Field(
        {}, description="For each enabled analysis, the number of images that wait for it."
    )
    labeller: Labeller = Field(default_factory=Labeller)
