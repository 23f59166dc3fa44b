"""Synchronization of a collection with the objects under a bucket prefix."""

import sqlite3
import uuid
from collections.abc import Iterable, Iterator

from podoba.extraction.bucket_client import ObjectInfo, list_objects
from podoba.extraction.scanning.scan_job import (
    KnownRecord,
    ScanJob,
    add_failure,
    parse_record,
    report_if_rejected,
)
from podoba_core.contracts.api.jobs import Failure, ScanCounts
from podoba_core.contracts.base import normalize_unicode
from podoba_core.contracts.documents.records import generate_image_id
from podoba_core.contracts.errors import PodobaError
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.tasks import get_scan_priority
from podoba_core.media.paths import S3_SCHEME
from podoba_core.media.temporary_database import open_temporary_database
from podoba_core.media.walk import classify_object_key
from podoba_core.runtime.buckets import split_location


class PrefixListing:
    """Compares the objects under a prefix with the records that existed before the listing.

    Attributes
    ----------
    object_count, unsupported_count : int
        The number of objects listed so far, and of those in an unsupported format.
    error : str or None
        The error that interrupted the listing.
    """

    def __init__(
        self, database: sqlite3.Connection, location: str, records: Iterable[KnownRecord]
    ) -> None:
        self._database = database
        self._location = location
        self.object_count = 0
        self.unsupported_count = 0
        self.error: str | None = None
        database.execute("CREATE TEMP TABLE unlisted (location PRIMARY KEY, document, is_counted)")
        database.executemany(
            "INSERT OR IGNORE INTO unlisted VALUES (?, ?, ?)",
            ((file.location, file.model_dump_json(), is_counted) for file, is_counted in records),
        )

    def _pop_record(self, location: str) -> KnownRecord | None:
        """Remove and return the record of `location`, if there is one."""
        statement = "DELETE FROM unlisted WHERE location = ? RETURNING document, is_counted"
        rows = self._database.execute(statement, (location,)).fetchall()
        return parse_record(*rows[0]) if rows else None

    def iterate_images(
        self, job: ScanJob
    ) -> Iterator[tuple[indexing.IngestItem, KnownRecord | None]]:
        """Yield an ingest item for each image object, with its existing record or None."""
        bucket = split_location(self._location)[0]
        base_priority = get_scan_priority(job.record.created, 0)
        for info in self._list_objects():
            job.renew_lease_if_due()
            self.object_count += 1
            location = f"{S3_SCHEME}{bucket}/{info.key}"
            if location in job.blob_locations:
                continue
            record = self._pop_record(location)
            kind = classify_object_key(info.key)
            if kind == "unsupported":
                self.unsupported_count += 1
            elif kind == "image":
                item = indexing.IngestItem(
                    id=generate_image_id(location),
                    source=location,
                    location=location,
                    file_version=info.etag,
                    generation=uuid.uuid4().hex,
                    event_time=info.modified_at,
                    keeps_corrected_labels=True,
                    priority=base_priority + self.object_count,
                )
                yield item, record

    def _list_objects(self) -> Iterator[ObjectInfo]:
        try:
            yield from list_objects(self._location)
        except PodobaError as error:
            self.error = str(error)

    def iterate_deleted(self) -> Iterator[indexing.IndexedFile]:
        """Yield the records that `iterate_images` did not find, unless already marked missing."""
        for row in self._database.execute("SELECT document, is_counted FROM unlisted"):
            if (file := parse_record(*row).file).state != "missing":
                yield file


def scan_bucket_prefix(job: ScanJob, location: str) -> ScanCounts:
    """Synchronize the collection with the prefix `location`, and return the counts."""
    records = job.find_records("folders", [normalize_unicode(location)])
    scanned_records = (
        record for record in records if record.file.id == generate_image_id(record.file.location)
    )
    with open_temporary_database() as database:
        return _apply_listing(job, location, PrefixListing(database, location, scanned_records))


def _apply_listing(job: ScanJob, location: str, listing: PrefixListing) -> ScanCounts:
    """Submit the new and changed objects, and mark the deleted ones as missing."""
    unchanged_count = 0
    failures: list[Failure] = []

    def iterate_changed_items() -> Iterator[indexing.IngestItem]:
        nonlocal unchanged_count
        for item, known_record in listing.iterate_images(job):
            record, is_counted = known_record or (None, False)
            directory_name = item.source.split("/")[-2]
            labels = job.compute_directory_labels(directory_name, item.source, record)
            if record and record.file_version and record.file_version == item.file_version:
                if record.state == "failed":
                    if not is_counted:
                        error = str(record.error)
                        add_failure(
                            failures, Failure(id=record.id, source=record.source, error=error)
                        )
                    continue
                if record.state == "ready" and labels is None:
                    if not is_counted:
                        unchanged_count += 1
                    continue
            if not report_if_rejected(failures, record, item):
                yield item.model_copy(update={"labels": labels})

    relabeled_count = job.submit_ingest_items(iterate_changed_items())
    if listing.error:  # an incomplete listing does not show which objects were deleted
        return ScanCounts(failed=[Failure(source=location, error=listing.error)])
    if not listing.object_count:
        if any(listing.iterate_deleted()):
            return ScanCounts(unavailable=[location])
        return ScanCounts(
            failed=[Failure(source=location, error="there is no object under this prefix")]
        )
    return ScanCounts(
        unchanged=unchanged_count + relabeled_count,
        removed=job.mark_missing(listing.iterate_deleted()),
        unsupported=listing.unsupported_count,
        failed=failures,
    )
