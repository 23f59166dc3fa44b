"""Uploading images in batches, and directories that the gateway cannot read itself."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, groupby
from typing import TYPE_CHECKING, Any

from podoba.client.base import BaseCollection
from podoba.client.image_inputs import build_upload
from podoba.client.jobs import ProgressCallback, retry_while_busy, wait_for_job
from podoba_core.contracts.api.events import Reference, References
from podoba_core.contracts.api.images import ImageInfo, NewImage
from podoba_core.contracts.api.jobs import ExtractionOptions, Failure, Job, Scan
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.documents.records import generate_image_id
from podoba_core.contracts.endpoints import event_endpoints, image_endpoints
from podoba_core.contracts.errors import Invalid, NotFound
from podoba_core.media.digest import hash_stream
from podoba_core.media.paths import decode_file_uri, format_path

if TYPE_CHECKING:
    from podoba_core.media.walk import DirectoryWalk

UPLOAD_BATCH_SIZE = 16
LOOKUP_BATCH_SIZE = 256
MAX_UNFINISHED_JOBS = 1024


def upload_in_batches(
    collection: BaseCollection,
    images: Iterable[Upload | Reference],
    options: ExtractionOptions,
    progress: ProgressCallback | None,
    keep_ids: bool = True,
) -> Job:
    """Send `images` in small requests, and return the sum of their finished jobs.

    Without `keep_ids`, the sum has no `ids`, so that its size does not grow with the import.
    """
    connection, name = collection.connection, collection.name
    total = Job(id="", collection=name, state="done")
    jobs = deque[Job]()

    def send_batch(batch: Sequence[Any]) -> Job:
        if isinstance(batch[0], Reference):
            request = References(images=batch, **dict(options))
            return retry_while_busy(connection, event_endpoints.add_by_reference, name, request)
        return retry_while_busy(connection, image_endpoints.upload_images, name, batch, options)

    def wait_for_oldest_job() -> Job:
        if progress:
            pending_count = sum(len(job.ids) for job in jobs)
            progress(total.model_copy(update={"state": "running", "pending": pending_count}))
        job = wait_for_job(connection, jobs.popleft(), None)
        return job if keep_ids else job.model_copy(update={"ids": []})

    for _, images_of_one_type in groupby(images, type):
        for batch in batched(images_of_one_type, UPLOAD_BATCH_SIZE):
            jobs.append(send_batch(batch))
            if len(jobs) > MAX_UNFINISHED_JOBS:
                total += wait_for_oldest_job()
    while jobs:
        total += wait_for_oldest_job()
    return total


def upload_directories(
    collection: BaseCollection, scan: Scan, progress: ProgressCallback | None
) -> Job:
    """Upload the images under the scan's paths, except those that the collection has."""
    from podoba_core.media.walk import walk_paths

    paths = [decode_file_uri(location) for location in scan.paths]
    for path in paths:
        if not os.path.exists(path):
            raise NotFound(f"there is no file or folder {format_path(path)}")
    with walk_paths(paths) as walk:
        return _upload_changed_files(collection, scan, walk, progress)


def _merge_labels(stored_image: ImageInfo | None, directory_label: str | None) -> list[str]:
    """Return a file's stored labels and, unless a user corrected those, its directory's label."""
    labels = stored_image.labels if stored_image else []
    if directory_label is not None and not (stored_image and stored_image.corrected):
        labels = [*labels, directory_label]
    return list(dict.fromkeys(labels))


def _upload_changed_files(
    collection: BaseCollection, scan: Scan, walk: DirectoryWalk, progress: ProgressCallback | None
) -> Job:
    unchanged_count, failures = 0, list(walk.failures)

    def iterate_changed_files() -> Iterator[Upload]:
        nonlocal unchanged_count
        for files in batched(walk.iterate_newest_first(), LOOKUP_BATCH_SIZE):
            image_ids = [generate_image_id(file.file_location.location) for file in files]
            stored_images = collection.images({"id": image_ids, "state": "ready"})
            images_by_id = {image.id: image for image in stored_images}
            for image_id, file in zip(image_ids, files, strict=True):
                stored_image = images_by_id.get(image_id)
                directory_label = file.directory_name if scan.labels_from_folders else None
                labels = _merge_labels(stored_image, directory_label)
                attributes = NewImage(id=image_id, labels=labels or None)
                upload = build_upload(file.path, attributes)
                try:
                    with upload.open() as stream:
                        sha256 = hash_stream(stream)
                except (Invalid, NotFound) as error:
                    failures.append(Failure(source=upload.name, error=str(error)))
                    continue
                if (
                    stored_image
                    and stored_image.sha256 == sha256
                    and stored_image.labels == (attributes.labels or [])
                ):
                    unchanged_count += 1
                else:
                    yield upload

    # A scan with no paths adds the descriptors, and waits for their backfill.
    backfill_job = collection.connection.call(
        image_endpoints.scan_folders, collection.name, scan.model_copy(update={"paths": []})
    )
    options = ExtractionOptions(profile=scan.profile, descriptors=scan.descriptors)
    total = upload_in_batches(
        collection, iterate_changed_files(), options, progress, keep_ids=False
    )
    counts = {
        "unchanged": unchanged_count,
        "unsupported": walk.unsupported_count,
        "failed": failures,
    }
    backfill_job = wait_for_job(collection.connection, backfill_job, progress)
    return total + backfill_job.model_copy(update=counts)
