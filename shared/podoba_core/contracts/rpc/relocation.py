"""Operations that update records after their files have moved to another directory."""

from typing import Literal

from podoba_core.contracts.api.jobs import Relocation, ScanCounts
from podoba_core.contracts.base import EmptyMessage, Message
from podoba_core.contracts.documents.records import FileLocation
from podoba_core.contracts.rpc.operation import CollectionRequest, Operation

# How the file at a record's new location compares with the bytes that were indexed.
type ContentStatus = Literal["same", "changed", "absent"]

# The check may hash a sample of large files.
CHECK_TIMEOUT_SECONDS = 300


class CheckRelocationRequest(CollectionRequest):
    """A request to validate a relocation before its job is created."""

    relocation: Relocation
    roots: list[str] | None


class RelocateSettingsRequest(CollectionRequest):
    """A request to replace paths in watches and in `unavailable`, where None removes an entry."""

    new_directory: str
    watch_paths: dict[str, str]
    unavailable: dict[str, str | None]


class RecordMove(Message):
    """The new location of one record, and the status of the file there."""

    id: str
    generation: str
    old_location: str
    file_location: FileLocation
    content: ContentStatus


class RelocateRecordsRequest(CollectionRequest):
    """A request to move records. The job `job_id` waits for any extractions, at `priority`."""

    job_id: str
    moves: list[RecordMove]
    priority: int


CHECK_RELOCATION = Operation("extraction", "check_relocation", CheckRelocationRequest, Relocation)
RELOCATE_SETTINGS = Operation(
    "indexing", "relocate_settings", RelocateSettingsRequest, EmptyMessage
)
RELOCATE_RECORDS = Operation("indexing", "relocate_records", RelocateRecordsRequest, ScanCounts)
