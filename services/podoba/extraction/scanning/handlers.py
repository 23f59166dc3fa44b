"""The handlers that resolve a scan's paths and run its job."""

import logging
import os
import uuid

from podoba.extraction.scanning.bucket_scan import scan_bucket_prefix
from podoba.extraction.scanning.disk_scan import scan_disk
from podoba.extraction.scanning.relocation import relocate_directory
from podoba.extraction.scanning.scan_job import ScanJob
from podoba_core.contracts import limits
from podoba_core.contracts.api.jobs import Failure, ScanCounts
from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.errors import Unavailable
from podoba_core.contracts.rpc import extraction, indexing
from podoba_core.media.paths import (
    S3_SCHEME,
    encode_file_uri,
    format_path,
    require_under_roots,
    resolve_location,
)
from podoba_core.runtime.blobs import BlobLocations
from podoba_core.runtime.bus import Bus

log = logging.getLogger(__name__)

_MAX_PATHS_IN_FAILURE = 5


def resolve_scan_paths(request: extraction.ResolvePathsRequest) -> extraction.ResolvedPaths:
    """Resolve and check the paths on this worker's file system, and list the missing ones."""
    locations, missing_paths = [], []
    for requested_path in request.paths:
        require_under_roots(requested_path, request.roots)
        path = resolve_location(requested_path)
        if path.startswith(S3_SCHEME):
            locations.append(path)
        else:
            locations.append(encode_file_uri(path))
            if not os.path.exists(path):
                missing_paths.append(format_path(path))
    return extraction.ResolvedPaths(locations=locations, missing=missing_paths)


def _execute_job(job: ScanJob) -> None:
    """Run the job's relocation or scan, and report it as finished."""
    if job.record.relocation:
        job.report_progress(counts=relocate_directory(job, job.record.relocation), finished=True)
        return
    paths = {resolve_location(path) for path in job.request.paths}
    for path in paths:  # a restored job or watch has not been checked against these roots
        require_under_roots(path, job.roots)
    prefixes = sorted(path for path in paths if path.startswith(S3_SCHEME))
    counts, directories = scan_disk(job, paths - set(prefixes))
    for prefix in prefixes:
        counts += scan_bucket_prefix(job, prefix)
    counts = counts.model_copy(update={"failed": counts.failed[: limits.MAX_LISTED_FAILURES]})
    job.report_progress(
        counts=counts, finished=True, scanned=[*map(format_path, directories), *prefixes]
    )


def run_scan_job(bus: Bus, blob_locations: BlobLocations, request: indexing.JobId) -> EmptyMessage:
    """Acquire the job's lease and run it, unless it has finished or another worker has it."""
    lease_owner = uuid.uuid4().hex
    report = indexing.ScanReport(id=request.id, lease_owner=lease_owner)
    if record := bus.call(indexing.REPORT_SCAN, report, "bulk").record:
        job = ScanJob(bus, record, lease_owner, blob_locations)
        try:
            _execute_job(job)
        except Unavailable:
            raise  # the lease expires, and the scan is retried
        except Exception as error:  # a retry would fail the same way, indefinitely
            log.exception("the scan failed")
            paths = [record.relocation.old] if record.relocation else job.request.paths
            source = ", ".join(
                format_path(resolve_location(path)) for path in paths[:_MAX_PATHS_IN_FAILURE]
            )
            failure = Failure(source=source, error=f"the scan failed: {error!r}")
            job.report_progress(counts=ScanCounts(failed=[failure]), finished=True)
    return EmptyMessage()
