"""The methods of the Python API that add images to a collection."""

import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from podoba.client.arguments import (
    FilterLike,
    NamesLike,
    PathsLike,
    parse_filter_argument,
    resolve_locations,
    split_names,
)
from podoba.client.image_inputs import ImageLike, PathLike, build_upload, to_absolute_path
from podoba.client.jobs import ProgressCallback, retry_while_busy, wait_for_job
from podoba.client.mixins.images import ImagesMixin
from podoba.client.mixins.labels import LabelsMixin
from podoba.client.tables.label_table import LabelTable
from podoba.client.uploads import upload_directories, upload_in_batches
from podoba_core.contracts.api.events import Reference
from podoba_core.contracts.api.images import ImageInfo, NewImage, Retry
from podoba_core.contracts.api.jobs import ExtractionOptions, Job, Relocation, Scan
from podoba_core.contracts.api.methods import Profile
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.endpoints import event_endpoints, image_endpoints
from podoba_core.contracts.errors import Invalid, OutsideRoots
from podoba_core.media.paths import S3_SCHEME, is_url


def _parse_item(item: ImageLike | Mapping[str, Any]) -> Upload | Reference:
    """Convert an item of `add_many` to an upload, or to a reference if it is a URL."""
    fields: dict[str, Any] = dict(item) if isinstance(item, Mapping) else {"image": item}
    if isinstance(fields.get("labels"), str):
        fields["labels"] = [fields["labels"]]
    image = fields.pop("image", None)
    if isinstance(image, str) and (is_url(image) or image.startswith(S3_SCHEME)):
        return Reference.parse(fields | {"location": image})
    if fields.get("id") is None:  # generated here, so that a retry does not add a second image
        fields["id"] = uuid.uuid4().hex
    return build_upload(image, NewImage.parse(fields))


class IngestionMixin(ImagesMixin, LabelsMixin):
    """Indexing files in place, and adding uploads and URLs."""

    def index(
        self,
        paths: PathsLike = (),
        *,
        profile: Profile | None = None,
        descriptors: NamesLike = (),
        labels: PathLike | None = None,
        labels_from_folders: bool = False,
        progress: ProgressCallback | None = None,
    ) -> Job:
        """Index files, directories and s3:// prefixes in place, and return the finished job.

        Files that the gateway may not read are uploaded instead. `descriptors` are added to the
        profile's, also for the images that the collection has. `labels` is a table's path.
        """
        label_table = LabelTable(Path(to_absolute_path(labels))) if labels else None
        scan = Scan.parse(
            {
                "paths": resolve_locations(paths),
                "profile": profile,
                "descriptors": split_names(descriptors),
                "labels_from_folders": labels_from_folders,
            }
        )
        try:
            job = retry_while_busy(self.connection, image_endpoints.scan_folders, self.name, scan)
        except OutsideRoots:
            if any(path.startswith(S3_SCHEME) for path in scan.paths):
                raise
            job = upload_directories(self, scan, progress)
        job = wait_for_job(self.connection, job, progress)
        if label_table is None:
            return job
        changes, failures = label_table.build_changes(self.images())
        self.change(changes, imported=True)
        self.relabel(progress)
        return job.model_copy(update={"failed": [*job.failed, *failures]})

    def relocate(
        self, old: PathLike, new: PathLike, *, progress: ProgressCallback | None = None
    ) -> Job:
        """Point the images and watches under the directory `old` at their files under `new`."""
        old_location, new_location = resolve_locations([old, new])
        request = Relocation.parse({"old": old_location, "new": new_location})
        job = self.connection.call(image_endpoints.relocate_directory, self.name, request)
        return wait_for_job(self.connection, job, progress)

    def add(
        self,
        image: ImageLike,
        *,
        id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        labels: NamesLike | None = None,
        source: str | None = None,
        profile: Profile | None = None,
    ) -> ImageInfo:
        """Store one image, or index a URL or an s3:// object, and return it once it is searchable.

        An image that has the same `id` is replaced.
        """
        item = {"image": image, "id": id, "metadata": metadata, "labels": labels, "source": source}
        job = self.add_many([item], profile=profile)
        if job.failed:
            raise Invalid(f"{job.failed[0].source}: {job.failed[0].error}")
        return self.get(job.ids[0])

    def add_many(
        self,
        images: Iterable[ImageLike | Mapping[str, Any]],
        *,
        profile: Profile | None = None,
        progress: ProgressCallback | None = None,
    ) -> Job:
        """Add images, and return the sum of their finished jobs.

        Each item is an image, or a dict with "image" and any other arguments of `add`.
        """
        if isinstance(images, str | bytes | Mapping):
            raise Invalid("add_many takes a list; use add for one image")
        options = ExtractionOptions.parse({"profile": profile})
        return upload_in_batches(self, map(_parse_item, images), options, progress)

    def retry(
        self, where: FilterLike | None = None, progress: ProgressCallback | None = None
    ) -> Job:
        """Extract failed and quarantined images again, and return the finished job."""
        request = Retry.parse({"where": parse_filter_argument(where)})
        job = self.connection.call(event_endpoints.retry_failed, self.name, request)
        return wait_for_job(self.connection, job, progress)
