"""Handlers that accept uploads, references, bucket events and scans, and report their jobs."""

import time
import uuid
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, BinaryIO, Literal

from podoba.gateway.caller import Caller
from podoba.gateway.handlers import EndpointHandler, bind_endpoint, bind_endpoint_with_caller
from podoba.gateway.ingestion import references
from podoba.gateway.ingestion.bucket_events import build_event_items
from podoba.gateway.ingestion.uploads import UploadWriter
from podoba.gateway.redaction import redact_job
from podoba.gateway.search import planner
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts import limits
from podoba_core.contracts.analyses import AnalysisName
from podoba_core.contracts.api.events import AcceptedEvents, BucketEvents, References
from podoba_core.contracts.api.images import NewImage, Retry
from podoba_core.contracts.api.jobs import ExtractionOptions, Failure, Job, Relocation, Scan
from podoba_core.contracts.api.methods import Profile
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.documents.records import Collection, JobRecord, StoredWatch
from podoba_core.contracts.endpoints import event_endpoints, image_endpoints
from podoba_core.contracts.endpoints.registry import ANALYSIS_ENDPOINTS
from podoba_core.contracts.errors import Invalid, NotFound, TooLarge, Unavailable
from podoba_core.contracts.filters import build_clauses, match_value, normalize_directory
from podoba_core.contracts.rpc import analyses, extraction, indexing
from podoba_core.contracts.rpc.operation import WORK, CollectionRequest
from podoba_core.contracts.rpc.relocation import (
    CHECK_RELOCATION,
    CHECK_TIMEOUT_SECONDS,
    CheckRelocationRequest,
)
from podoba_core.media.paths import is_url
from podoba_core.pipeline.active_descriptors import resolve_descriptor
from podoba_core.runtime.blobs import BlobLocations, BlobStore
from podoba_core.runtime.bus import Bus
from podoba_core.runtime.settings import Settings
from podoba_core.vision import registry

ENABLE_TIMEOUT_SECONDS = 120


def _resolve_descriptor_keys(options: ExtractionOptions, collection: Collection | None) -> set[str]:
    """Return the keys of the newest versions of the descriptors that `options` asks for."""
    profile = options.profile or (None if collection and collection.enabled else "standard")
    descriptor_names = [*registry.PROFILES[profile]] if profile else []
    for name in options.descriptors:
        descriptor_names += planner.list_required_descriptors(name, collection)
    return registry.collect_required_keys(map(resolve_descriptor, descriptor_names))


def _build_job_record(job: Job, **fields: Any) -> JobRecord:
    return JobRecord(job=job, created=time.time(), **fields)


def _build_job(collection_name: str, state: Literal["scanning", "running"]) -> Job:
    return Job(id=uuid.uuid4().hex, collection=collection_name, state=state)


class IngestionService:
    """Creates the jobs that add images to a collection or analyze them."""

    def __init__(
        self, settings: Settings, bus: Bus, blobs: BlobStore, image_reader: StoredImageReader
    ) -> None:
        self._settings = settings
        self._bus = bus
        self._image_reader = image_reader
        self._blob_locations = BlobLocations(settings)
        self._upload_writer = UploadWriter(blobs, settings.request_image_limits)

    def build_handlers(self) -> list[EndpointHandler]:
        """Return the handlers of this service's endpoints."""
        return [
            bind_endpoint(image_endpoints.upload_images, self.ingest_uploads),
            bind_endpoint(image_endpoints.put_image, self.ingest_stream),
            bind_endpoint_with_caller(image_endpoints.scan_folders, self.start_scan),
            bind_endpoint_with_caller(image_endpoints.relocate_directory, self.start_relocation),
            bind_endpoint(image_endpoints.get_job, self.get_job),
            bind_endpoint_with_caller(event_endpoints.add_by_reference, self.ingest_references),
            bind_endpoint_with_caller(event_endpoints.take_bucket_events, self.ingest_events),
            bind_endpoint(event_endpoints.retry_failed, self.retry_failed_images),
            *(
                bind_endpoint(endpoint, partial(self.start_analysis, analysis_name))
                for analysis_name, endpoint in ANALYSIS_ENDPOINTS.items()
            ),
        ]

    def find_collection(self, collection_name: str) -> Collection | None:
        """Return the collection's settings, or None if it does not exist."""
        with suppress(NotFound):
            request = CollectionRequest(collection=collection_name)
            return self._bus.call(indexing.GET_COLLECTION, request)
        return None

    def enable_descriptors(
        self,
        collection_name: str,
        options: ExtractionOptions,
        check_models: bool,
        create: bool = True,
    ) -> None:
        """Add descriptors to the collection. No descriptor is ever removed.

        With `check_models`, the models of those already enabled are prepared too. Without `create`,
        a collection that does not exist raises `NotFound`.
        """
        collection = self.find_collection(collection_name)
        if collection is None and not create:
            raise NotFound(f"the collection {collection_name!r} was dropped")
        enabled_keys = set(collection.enabled if collection else [])
        new_keys = _resolve_descriptor_keys(options, collection) - enabled_keys
        # The models come first, so that no collection waits for one that cannot be downloaded.
        if new_keys or check_models:
            self._bus.call(
                extraction.PREPARE_MODELS,
                extraction.PrepareModelsRequest(keys=sorted(new_keys | enabled_keys)),
                timeout=extraction.MODEL_TIMEOUT_SECONDS,
            )
        if new_keys:
            request = indexing.EnableDescriptorsRequest(
                collection=collection_name, keys=sorted(new_keys)
            )
            self._bus.call(indexing.ENABLE_DESCRIPTORS, request, timeout=ENABLE_TIMEOUT_SECONDS)

    def _has_images_at(self, collection_name: str, path: str) -> bool:
        """Return whether `path` is an indexed file, or a directory that contains one."""
        clauses = (match_value("folders", normalize_directory(path)), match_value("source", path))
        requests = (
            indexing.FindFilesRequest(collection=collection_name, clauses=[clause], limit=1)
            for clause in clauses
        )
        return bool(self.find_collection(collection_name)) and any(
            self._bus.call(indexing.FIND_FILES, request).files for request in requests
        )

    def _reserve_backlog(self, collection_name: str, generations: Sequence[str] = ()) -> None:
        """Raise `Busy` if the backlog is full. The generations' blobs may be written after this."""
        request = indexing.ReserveRequest(
            collection=collection_name,
            generations=generations,
            max_backlog=self._settings.max_backlog,
        )
        self._bus.call(indexing.RESERVE, request)

    def validate_scan_paths(
        self, collection_name: str, scan: Scan, roots: list[str] | None
    ) -> None:
        """Raise an error for a URL, or a path outside `roots`, in the blob store, or absent."""
        if any(map(is_url, scan.paths)):
            raise Invalid("a URL in `paths` cannot be scanned; add it as one image")
        request = extraction.ResolvePathsRequest(paths=scan.paths, roots=roots)
        resolved_paths = self._bus.call(extraction.RESOLVE_PATHS, request)
        for location in resolved_paths.locations:
            self._blob_locations.reject_location(location)
        for path in resolved_paths.missing:
            if not self._has_images_at(collection_name, path):  # otherwise its disk is unmounted
                raise NotFound(f"there is no file or folder {path}")

    def _create_job(self, record: JobRecord) -> Job:
        """Store the job, start its scan if it has one, and return it."""
        job = self._bus.call(indexing.CREATE_JOB, record)
        if record.scan:
            with suppress(Unavailable):  # the job is stored, so the reconciler will start it
                self._bus.send(extraction.SCAN, indexing.JobId(id=job.id))
        return self._wake_job_workers(job, is_new=True)

    def _wake_job_workers(self, job: Job, is_new: bool = False) -> Job:
        """Wake the job's workers before the reconciler does, and return the job for the caller."""
        job = redact_job(job)
        if job.service is None or not job.pending:
            return job
        if is_new or job.chore:
            self._bus.wake_workers(WORK[job.service if job.chore else "extraction"])
        with suppress(Unavailable):
            if not self._bus.has_worker(job.service, "bulk"):
                cause = f"no bulk worker of the {job.service} service runs"
                return job.model_copy(update={"waiting": cause})
        return job

    def get_job(self, collection_name: str, job_id: str) -> Job:
        """Return a job of the collection, redacted for the caller, or raise `NotFound`."""
        job = self._bus.call(indexing.GET_JOB, indexing.JobId(id=job_id))
        if job.collection != collection_name:
            raise NotFound(f"there is no job {job_id!r}")
        return self._wake_job_workers(job)

    def start_analysis(self, analysis_name: AnalysisName, collection_name: str) -> Job:
        """Return a job that is done when the analysis is up to date for all images."""
        request = CollectionRequest(collection=collection_name)
        self._bus.call(indexing.GET_COLLECTION, request)
        if analysis_name == "copies":
            options = ExtractionOptions(profile="fast")
            self.enable_descriptors(collection_name, options, check_models=False, create=False)
            self._bus.call(analyses.ENABLE_DUPLICATE_DETECTION, request)
        job = _build_job(collection_name, "running")
        return self._create_job(_build_job_record(job, chore=analysis_name))

    def _create_scan_job(
        self, collection_name: str, scan: Scan, roots: list[str] | None, **record_fields: bool
    ) -> Job:
        if roots is not None and scan.paths:  # the library's owner may always resume an import
            self._reserve_backlog(collection_name)
        job = _build_job(collection_name, "scanning")
        return self._create_job(_build_job_record(job, scan=scan, roots=roots, **record_fields))

    def start_scan(self, caller: Caller, collection_name: str, scan: Scan) -> Job:
        """Validate the paths against the caller's roots, and return a job that scans them."""
        self.validate_scan_paths(collection_name, scan, caller.roots)
        self.enable_descriptors(collection_name, scan, check_models=True)
        return self._create_scan_job(collection_name, scan, caller.roots)

    def rescan_watch(
        self, collection_name: str, stored_watch: StoredWatch, is_stored_watch: bool
    ) -> Job:
        """Start a watch's scan. `is_stored_watch` is False for the directory of `podoba serve`."""
        scan = Scan.model_validate(stored_watch.watch.model_dump(exclude={"every"}))
        self.enable_descriptors(collection_name, scan, check_models=True, create=False)
        return self._create_scan_job(
            collection_name, scan, stored_watch.roots, routine=True, is_stored_watch=is_stored_watch
        )

    def start_relocation(self, caller: Caller, collection_name: str, relocation: Relocation) -> Job:
        """Validate the relocation against the caller's roots, and return its job."""
        request = CheckRelocationRequest(
            collection=collection_name, relocation=relocation, roots=caller.roots
        )
        relocation = self._bus.call(CHECK_RELOCATION, request, timeout=CHECK_TIMEOUT_SECONDS)
        job = _build_job(collection_name, "scanning")
        return self._create_job(
            _build_job_record(job, scan=Scan(), relocation=relocation, roots=caller.roots)
        )

    def _ingest_items(
        self,
        collection_name: str,
        items: list[indexing.IngestItem],
        image_ids: list[str],
        failures: list[Failure],
    ) -> Job:
        """Commit `items`, and a job for them, in one transaction."""
        job = _build_job(collection_name, "running")
        job = job.model_copy(update={"ids": image_ids, "failed": failures})
        request = indexing.IngestRequest(
            collection=collection_name, job=_build_job_record(job), items=items
        )
        return self._wake_job_workers(self._bus.call(indexing.INGEST, request), is_new=True)

    def ingest_references(self, caller: Caller, collection_name: str, request: References) -> Job:
        """Return a job that indexes the referenced URLs, objects and paths."""
        items = references.build_reference_items(self._bus, self._settings, request, caller.roots)
        self.enable_descriptors(collection_name, request, check_models=False)
        self._reserve_backlog(collection_name)
        return self._ingest_items(collection_name, items, [str(item.id) for item in items], [])

    def ingest_events(
        self, caller: Caller, collection_name: str, events: BucketEvents
    ) -> AcceptedEvents:
        """Accept bucket events. They get no job: no caller waits, and there may be millions."""
        items, failures = build_event_items(events, caller.roots, self._blob_locations)
        if items:
            self.enable_descriptors(collection_name, ExtractionOptions(), check_models=False)
            if not all(item.is_removal for item in items):
                self._reserve_backlog(collection_name)
            request = indexing.AcceptRequest(collection=collection_name, items=items)
            self._bus.call(indexing.ACCEPT, request)
            self._bus.wake_workers(WORK["extraction"])
        return AcceptedEvents(count=len(items), rejected=failures)

    def retry_failed_images(self, collection_name: str, retry: Retry) -> Job:
        """Return a job that extracts the matching failed and quarantined images again."""
        request = indexing.RequeueRequest(
            collection=collection_name,
            job=_build_job_record(_build_job(collection_name, "running")),
            clauses=build_clauses(retry.where),
        )
        return self._wake_job_workers(self._bus.call(indexing.REQUEUE, request), is_new=True)

    def ingest_stream(
        self, collection_name: str, image_id: str, stream: BinaryIO, profile: Profile | None = None
    ) -> Job:
        """Store `stream` as the image `image_id`, and return its job."""
        upload = Upload(image_id, lambda: nullcontext(stream), NewImage(id=image_id))
        return self.ingest_uploads(collection_name, [upload], ExtractionOptions(profile=profile))

    def ingest_uploads(
        self, collection_name: str, uploads: Sequence[Upload], options: ExtractionOptions
    ) -> Job:
        """Store the uploads. One that is invalid is listed in the job's `failed`."""
        if not uploads:
            raise Invalid("an upload needs at least one image")
        if len(uploads) > limits.MAX_UPLOAD_BATCH_SIZE:
            raise TooLarge(f"one upload takes at most {limits.MAX_UPLOAD_BATCH_SIZE} images")
        image_ids = [upload.attributes.id or uuid.uuid4().hex for upload in uploads]
        repeated_id, count = Counter(image_ids).most_common(1)[0]
        if count > 1:
            raise Invalid(f"the id {repeated_id!r} is given to {count} images")
        self.enable_descriptors(collection_name, options, check_models=False)
        generations = [uuid.uuid4().hex for _ in image_ids]
        self._reserve_backlog(collection_name, generations)
        records = self._image_reader.fetch_records(collection_name, image_ids)
        items, failures = [], []
        for upload, image_id, generation in zip(uploads, image_ids, generations, strict=True):
            try:
                item = self._upload_writer.store_upload(
                    collection_name, upload, image_id, generation, records.get(image_id)
                )
            except Invalid as error:
                source = upload.attributes.source or upload.name
                failures.append(Failure(id=image_id, source=source, error=str(error)))
            else:
                items.append(item)
        return self._ingest_items(collection_name, items, image_ids, failures)
