"""Synchronization of a collection with files and directories on disk."""

import os
import uuid
from collections.abc import Iterator

from podoba.extraction.scanning.change_detection import FileChanges, find_changes
from podoba.extraction.scanning.relocation_suggestions import suggest_relocations
from podoba.extraction.scanning.scan_job import ScanJob, add_failure, report_if_rejected
from podoba_core.contracts.api.jobs import Failure, ScanCounts
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.tasks import get_scan_priority
from podoba_core.media.walk import walk_paths


def scan_disk(job: ScanJob, paths: set[str]) -> tuple[ScanCounts, set[str]]:
    """Scan `paths`, and return the counts and the directories that were scanned or are absent."""
    absent_paths = {path for path in paths if not os.path.exists(path)}
    with walk_paths(
        paths - absent_paths, job.roots, job.renew_lease_if_due, job.blob_locations.directories
    ) as walk:
        changes = find_changes(job, walk, absent_paths)
        counts = ScanCounts(
            unsupported=walk.unsupported_count,
            failed=walk.failures,
            suggested_relocations=suggest_relocations(job, changes),
        )
        return counts + _apply_changes(job, changes), changes.roots


def _apply_changes(job: ScanJob, changes: FileChanges) -> ScanCounts:
    """Update the moved records, submit new and edited files, and mark deleted ones as missing."""
    failures: list[Failure] = []
    unchanged_count, moved_count = changes.unchanged_count, 0
    enabled_keys = set(job.fetch_settings().enabled)

    def iterate_moves() -> Iterator[tuple[indexing.IndexedFile, indexing.FileMove]]:
        nonlocal unchanged_count, moved_count
        for file, (record, is_counted) in changes.iterate_content_matches():
            file_location = file.file_location
            if file_location.sidecar_version != record.sidecar_version:
                changes.require_extraction(file)
                continue
            is_pending = record.state == "pending" or (
                record.state == "missing" and not enabled_keys <= set(record.extracted_keys)
            )
            if record.state == "failed" and not is_counted:
                failure = Failure(
                    id=record.id, source=file_location.source, error=str(record.error)
                )
                add_failure(failures, failure)
            elif not (is_pending or is_counted):  # otherwise the job counts it as added
                if file_location.location != record.location or record.state == "missing":
                    moved_count += 1
                else:
                    unchanged_count += 1
            labels = job.compute_directory_labels(file.directory_name, file_location.source, record)
            has_changed = any(getattr(record, field) != value for field, value in file_location)
            if has_changed or labels is not None or record.state in ("pending", "missing"):
                move = indexing.FileMove(
                    id=record.id,
                    generation=record.generation,
                    file_location=file_location,
                    labels=labels,
                    priority=get_scan_priority(job.record.created, 0) if is_pending else None,
                )
                yield record, move

    # Apply the moves first, because a new file may have the old path of a moved one.
    job.move_records(iterate_moves())
    unchanged_count += job.submit_ingest_items(
        indexing.IngestItem(
            **dict(file.file_location),
            id=record.id if record else None,
            generation=uuid.uuid4().hex,
            labels=job.compute_directory_labels(
                file.directory_name, file.file_location.source, record
            ),
            keeps_corrected_labels=True,
            priority=get_scan_priority(job.record.created, rank),
        )
        for rank, (file, record) in enumerate(changes.iterate_files_to_extract())
        if not report_if_rejected(failures, record, file.file_location)
    )
    removed_count = job.mark_missing(changes.iterate_deleted())
    return ScanCounts(
        unchanged=unchanged_count,
        moved=moved_count,
        removed=removed_count,
        unavailable=sorted(changes.unavailable_directories),
        failed=failures,
    )
