"""Relocation of the records under one directory to another directory.

Each batch is a transaction, and a relocated record is no longer under the old directory, so a
second run resumes where an interrupted one stopped.
"""

import os
from collections.abc import Iterator
from itertools import batched

from podoba.extraction.scanning.relocation_check import (
    has_same_bytes,
    is_under_old_directory,
    needs_relocation,
    stat_regular_file,
)
from podoba.extraction.scanning.scan_job import WRITE_BATCH_SIZE, ScanJob, add_failure
from podoba_core.contracts.api.jobs import Failure, Relocation, ScanCounts
from podoba_core.contracts.documents.records import Collection, FileLocation
from podoba_core.contracts.rpc import relocation
from podoba_core.contracts.rpc.indexing import IndexedFile
from podoba_core.contracts.rpc.tasks import get_scan_priority
from podoba_core.media.paths import (
    S3_SCHEME,
    decode_file_uri,
    encode_file_uri,
    format_path,
    is_under_any,
    rebase_path,
    require_under_roots,
    resolve_location,
)
from podoba_core.media.walk import format_file_version


def _has_entries(directory: str) -> bool:
    try:
        with os.scandir(directory) as entries:
            return any(entries)
    except OSError:
        return False


def _rebase_if_needed(path: str, old_directory: str, new_directory: str) -> str:
    if needs_relocation(path, old_directory, new_directory):
        return rebase_path(path, old_directory, new_directory)
    return path


class _Relocator:
    """Rewrites the paths in a collection's settings and records."""

    def __init__(self, job: ScanJob, request: Relocation) -> None:
        self._job = job
        self._old_directory = decode_file_uri(request.old)
        self._new_directory = decode_file_uri(request.new)
        self._failures: list[Failure] = []
        self._unavailable_directories: list[str] = []

    def _rebase_path(self, path: str) -> str:
        return _rebase_if_needed(path, self._old_directory, self._new_directory)

    def _rebase_source(self, source: str) -> str:
        """Rebase a path in the display form that `format_path` returns."""
        return _rebase_if_needed(
            source, format_path(self._old_directory), format_path(self._new_directory)
        )

    def _rebase_watch_paths(self, collection: Collection) -> dict[str, str]:
        """Map each watched location under the old directory to its new location."""
        new_locations = {}
        for stored_watch in collection.watches.values():
            for location in stored_watch.watch.paths:
                if location.startswith(S3_SCHEME):
                    continue
                for path in (resolve_location(location), decode_file_uri(location)):
                    if (new_path := self._rebase_path(path)) != path:
                        new_locations[location] = encode_file_uri(new_path)
        return new_locations

    def _rebase_unavailable_directories(self, collection: Collection) -> dict[str, str | None]:
        """Map each affected unavailable directory to its new path, or to None if that has files."""
        new_sources: dict[str, str | None] = {}
        for source in collection.unavailable:
            if (new_source := self._rebase_source(source)) != source:
                path = rebase_path(source, format_path(self._old_directory), self._new_directory)
                new_sources[source] = None if _has_entries(path) else new_source
        return new_sources

    def _relocate_settings(self) -> None:
        """Rewrite the collection's watched paths and unavailable directories."""
        collection = self._job.fetch_settings()
        new_sources = self._rebase_unavailable_directories(collection)
        self._unavailable_directories = [
            directory
            for source in collection.unavailable
            if (directory := new_sources.get(source, source))
            and is_under_any(directory, [format_path(self._new_directory)])
        ]
        request = relocation.RelocateSettingsRequest(
            collection=self._job.collection_name,
            new_directory=encode_file_uri(self._new_directory),
            watch_paths=self._rebase_watch_paths(collection),
            unavailable=new_sources,
        )
        self._job.write(relocation.RELOCATE_SETTINGS, request)

    def _add_failure(self, file: IndexedFile, error: str) -> None:
        add_failure(self._failures, Failure(id=file.id, source=file.source, error=error))

    def _plan_move(self, file: IndexedFile) -> relocation.RecordMove | None:
        """Return the record's move, or add a failure and return None if it cannot be relocated."""
        old_path = decode_file_uri(file.location)
        new_path = os.path.realpath(self._rebase_path(old_path))
        if needs_relocation(new_path, self._old_directory, self._new_directory):
            self._add_failure(
                file, f"not relocated: {format_path(new_path)} is under the old directory too"
            )
            return None
        if self._job.roots is not None and not is_under_any(new_path, self._job.roots):
            self._add_failure(file, "not relocated: a link leads outside the server's roots")
            return None
        file_stat = stat_regular_file(new_path, roots=None)
        if file_stat is None and file.state != "missing":
            if os.path.exists(old_path):
                self._add_failure(file, f"not relocated: there is no file {format_path(new_path)}")
                return None
            if not is_under_any(format_path(new_path), self._unavailable_directories):
                self._add_failure(
                    file, f"its file is in neither directory: {format_path(new_path)}"
                )
        fields = {field: getattr(file, field) for field in FileLocation.model_fields} | {
            "source": format_path(new_path)
            if file.source == format_path(old_path)
            else file.source,
            "location": encode_file_uri(new_path),
            "twin": file.twin and self._rebase_source(file.twin),
        }
        if file.sidecar:
            sidecar = self._rebase_path(decode_file_uri(file.sidecar))
            fields["sidecar"] = encode_file_uri(sidecar)
            if file_stat:
                if sidecar_stat := stat_regular_file(sidecar, self._job.roots):
                    fields["sidecar_version"] = format_file_version(sidecar_stat)
                else:
                    fields["sidecar"], fields["sidecar_version"] = None, ""
        content_status: relocation.ContentStatus = "absent"
        if file_stat:
            content_status = "same" if has_same_bytes(file, new_path, file_stat) else "changed"
            fields["file_version"] = format_file_version(file_stat)
            fields["device"] = None if file.device is None else file_stat.st_dev
        return relocation.RecordMove(
            id=file.id,
            generation=file.generation,
            old_location=file.location,
            file_location=FileLocation(**fields),
            content=content_status,
        )

    def _iterate_moves(self) -> Iterator[relocation.RecordMove]:
        # All records are read, because one that was added by reference can have any `source`.
        for file, _ in self._job.iterate_records():
            self._job.renew_lease_if_due()
            if not is_under_old_directory(file.location, self._old_directory, self._new_directory):
                continue
            if move := self._plan_move(file):
                yield move

    def relocate_all(self) -> ScanCounts:
        """Relocate the settings and then the records, and return the counts."""
        require_under_roots(self._new_directory, self._job.roots)
        # Settings go first, so that no watch re-indexes the old directory during the relocation.
        self._relocate_settings()
        counts = ScanCounts()
        for moves in batched(self._iterate_moves(), WRITE_BATCH_SIZE):
            request = relocation.RelocateRecordsRequest(
                collection=self._job.collection_name,
                job_id=self._job.id,
                moves=moves,
                priority=get_scan_priority(self._job.record.created, 0),
            )
            counts += self._job.write(relocation.RELOCATE_RECORDS, request)
        return counts + ScanCounts(failed=self._failures, unavailable=self._unavailable_directories)


def relocate_directory(job: ScanJob, request: Relocation) -> ScanCounts:
    """Rewrite the paths under `request.old` to be under `request.new`, and return the counts."""
    return _Relocator(job, request).relocate_all()
