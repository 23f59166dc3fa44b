"""A running scan job: its lease, and its calls to the indexing service."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

from podoba_core.contracts import limits
from podoba_core.contracts.api.jobs import Failure, ScanCounts
from podoba_core.contracts.base import Message, normalize_unicode
from podoba_core.contracts.documents.records import Collection, FileLocation, JobRecord
from podoba_core.contracts.errors import Unavailable
from podoba_core.contracts.filters import Clause, match_any
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.operation import WORK, CollectionRequest, Operation
from podoba_core.media.paths import resolve_location
from podoba_core.runtime.blobs import BlobLocations
from podoba_core.runtime.bus import Bus

WRITE_BATCH_SIZE = 256
RECORD_PAGE_SIZE = 2048
HASH_PAGE_SIZE = 8192
LEASE_RENEWAL_INTERVAL_SECONDS = 2


class KnownRecord(NamedTuple):
    """A record from the catalog. `is_counted` means that an earlier run of this job accepted it."""

    file: indexing.IndexedFile
    is_counted: bool


def parse_record(document: str, is_counted: int) -> KnownRecord:
    """Convert the two columns in which a temporary table stores a `KnownRecord`."""
    return KnownRecord(indexing.IndexedFile.model_validate_json(document), bool(is_counted))


def add_failure(failures: list[Failure], failure: Failure) -> None:
    """Append `failure`, unless `failures` already has `limits.MAX_LISTED_FAILURES` items."""
    if len(failures) < limits.MAX_LISTED_FAILURES:
        failures.append(failure)


def report_if_rejected(
    failures: list[Failure], record: indexing.IndexedFile | None, file_location: FileLocation
) -> bool:
    """Return whether this file version has already failed to replace `record`.

    If so, the earlier error is added to `failures`.
    """
    rejection = record.rejected if record else None
    if not (record and rejection and rejection.file_version == file_location.file_version):
        return False
    add_failure(failures, Failure(id=record.id, source=file_location.source, error=rejection.error))
    return True


class ScanJob:
    """A scan or relocation job whose lease this worker holds."""

    def __init__(
        self, bus: Bus, record: JobRecord, lease_owner: str, blob_locations: BlobLocations
    ) -> None:
        assert record.scan
        self.bus = bus
        self.record = record
        self.request = record.scan
        self.id = record.job.id
        self.collection_name = record.job.collection
        self.roots = None if record.roots is None else [*map(resolve_location, record.roots)]
        self.blob_locations = blob_locations
        self._lease_owner = lease_owner
        self._last_renewal_time = time.monotonic()

    def report_progress(
        self,
        *,
        counts: ScanCounts | None = None,
        finished: bool = False,
        scanned: Sequence[str] = (),
    ) -> None:
        """Renew the lease and report the job's state. Raises `Unavailable` if the lease is lost.

        Parameters
        ----------
        counts : ScanCounts, optional
            The job's results.
        finished : bool
            Whether the scan has ended.
        scanned : sequence of str
            The directories and bucket prefixes that the scan covered.
        """
        report = indexing.ScanReport(
            id=self.id,
            lease_owner=self._lease_owner,
            counts=counts or ScanCounts(),
            finished=finished,
            scanned=scanned,
        )
        if not self.bus.call(indexing.REPORT_SCAN, report, "bulk").record:
            raise Unavailable(
                f"the scan job {self.id} was deleted, or another worker has its lease"
            )

    def renew_lease_if_due(self) -> None:
        """Renew the lease at intervals. Raises `Unavailable` if it is lost, or on shutdown."""
        if self.bus.closing.is_set():
            raise Unavailable("the scan was stopped")
        if time.monotonic() - self._last_renewal_time > LEASE_RENEWAL_INTERVAL_SECONDS:
            self._last_renewal_time = time.monotonic()
            self.report_progress()

    def iterate_records(self, *clauses: Clause) -> Iterator[KnownRecord]:
        """Yield the collection's records that match all `clauses`, fetching a page at a time."""
        request = indexing.FindFilesRequest(
            collection=self.collection_name, clauses=clauses, limit=RECORD_PAGE_SIZE, job_id=self.id
        )
        while True:
            page = self.bus.call(indexing.FIND_FILES, request, "bulk")
            counted_ids = set(page.ids_in_job)
            yield from (KnownRecord(file, file.id in counted_ids) for file in page.files)
            self.renew_lease_if_due()
            if page.cursor is None:
                return
            request = request.model_copy(update={"cursor": page.cursor})

    def find_records(self, field: str, values: Iterable[str | int]) -> Iterator[KnownRecord]:
        """Yield the records whose filter field `field` has one of `values`."""
        for batch in batched(values, limits.MAX_FILTER_VALUES):
            yield from self.iterate_records(match_any(field, batch))

    def iterate_location_hashes(
        self, directories: Iterable[str]
    ) -> Iterator[indexing.LocationHashPage]:
        """Yield pages of the ids and location hashes of the records under `directories`."""
        for batch in batched(directories, WRITE_BATCH_SIZE):
            cursor: tuple[int, int] | None = 0, 0
            while cursor:
                request = indexing.ListLocationHashesRequest(
                    collection=self.collection_name,
                    directories=batch,
                    job_id=self.id,
                    labels_from_directories=self.request.labels_from_folders,
                    limit=HASH_PAGE_SIZE,
                    cursor=cursor,
                )
                yield (page := self.bus.call(indexing.LIST_LOCATION_HASHES, request, "bulk"))
                self.renew_lease_if_due()
                cursor = page.cursor

    def compute_directory_labels(
        self, directory_name: str, source: str, record: indexing.IndexedFile | None
    ) -> list[str] | None:
        """Return the labels of the file `source` with its directory's label, or None if unchanged.

        A moved file loses the label of its old directory. Corrected labels are never changed.
        """
        if not self.request.labels_from_folders or not directory_name.strip():
            return None
        if record and record.corrected:
            return None
        old_labels = record.labels if record else []
        kept_labels = old_labels
        if record and record.source != source and (old_name := record.source.split("/")[-2]):
            kept_labels = [label for label in old_labels if label != normalize_unicode(old_name)]
        new_labels = list(dict.fromkeys([*kept_labels, normalize_unicode(directory_name).strip()]))
        return None if set(new_labels) == set(old_labels) else new_labels

    def mark_missing(self, files: Iterable[indexing.IndexedFile]) -> int:
        """Mark the records of `files` as missing, and return their number."""
        file_count = 0
        for batch in batched(files, WRITE_BATCH_SIZE):
            self._update_records(batch, missing_ids=[file.id for file in batch])
            file_count += len(batch)
        return file_count

    def move_records(self, moves: Iterable[tuple[indexing.IndexedFile, indexing.FileMove]]) -> None:
        """Apply each move to its record, in batches."""
        for batch in batched(moves, WRITE_BATCH_SIZE):
            self._update_records((file for file, _ in batch), moves=[move for _, move in batch])

    def _update_records(
        self,
        files: Iterable[indexing.IndexedFile],
        *,
        moves: Sequence[indexing.FileMove] = (),
        missing_ids: Sequence[str] = (),
    ) -> None:
        """Send updates that apply only to the `files` whose location has not changed meanwhile."""
        request = indexing.MoveFilesRequest(
            collection=self.collection_name,
            job_id=self.id,
            expected_locations={file.id: file.location for file in files},
            moves=moves,
            missing=missing_ids,
        )
        self.write(indexing.MOVE_FILES, request)

    def write[Request: Message, Response: Message](
        self, operation: Operation[Request, Response], request: Request
    ) -> Response:
        """Call an operation that may enqueue extraction tasks, and wake the workers."""
        response = self.bus.call(operation, request, "bulk")
        self.bus.wake_workers(WORK["extraction"])
        self.renew_lease_if_due()
        return response

    def submit_ingest_items(self, items: Iterable[indexing.IngestItem]) -> int:
        """Submit `items` for indexing, and return how many of them were unchanged."""
        unchanged_count = 0
        watch_paths = self.request.paths if self.record.is_stored_watch else None
        for batch in batched(items, WRITE_BATCH_SIZE):
            request = indexing.AcceptRequest(
                collection=self.collection_name,
                job_id=self.id,
                items=batch,
                watch_paths=watch_paths,
            )
            unchanged_count += self.write(indexing.ACCEPT, request).count
        return unchanged_count

    def fetch_settings(self) -> Collection:
        """Return the collection's current settings."""
        return self.bus.call(
            indexing.GET_COLLECTION, CollectionRequest(collection=self.collection_name), "bulk"
        )
