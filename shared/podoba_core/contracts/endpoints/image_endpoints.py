"""Endpoints that add, read, change and delete images."""

from collections.abc import Sequence
from typing import Annotated, BinaryIO

from podoba_core.contracts.api.images import (
    Count,
    ImageChanges,
    ImageEdit,
    ImageInfo,
    ImagePage,
    Listing,
    Selection,
)
from podoba_core.contracts.api.jobs import ExtractionOptions, Job, Relocation, Scan
from podoba_core.contracts.api.methods import Profile
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.base import ImageId
from podoba_core.contracts.endpoints import forms
from podoba_core.contracts.endpoints.base import CollectionParam, EndpointGroup, ParameterInfo

group = EndpointGroup("images")


@group.declare(
    "POST",
    "images",
    "write",
    status_code=202,
    waits_for_job=True,
    form=forms.UPLOAD_FORM,
    request_class="upload",
)
def upload_images(
    collection: CollectionParam, uploads: Sequence[Upload], options: ExtractionOptions, /
) -> Job:
    """Store the files, and extract them as a job. An image with the same id is replaced."""


@group.declare(
    "PUT",
    "images/{id:path}",
    "write",
    status_code=202,
    waits_for_job=True,
    body_limit="upload",
    request_class="upload",
)
def put_image(
    collection: CollectionParam, id: ImageId, stream: BinaryIO, profile: Profile | None = None, /
) -> Job:
    """Store the request's body as the image with this id."""


@group.declare(
    "POST", "scans", "write", status_code=202, waits_for_job=True, request_class="upload"
)
def scan_folders(collection: CollectionParam, body: Scan, /) -> Job:
    """Index files and directories in place. They must be under the server's roots."""


@group.declare("GET", "jobs/{job}", "read", waits_for_job=True)
def get_job(collection: CollectionParam, job: str, /) -> Job:
    """Get a job's progress, or its result."""


@group.declare("GET", "images", "read")
def list_images(
    collection: CollectionParam,
    where: Annotated[list[str] | None, ParameterInfo(examples=(["width>=800"],))] = None,
    limit: int = 100,
    cursor: str | None = None,
    /,
) -> ImagePage:
    """List one page of the images that match a filter."""


@group.declare("POST", "list", "read", request_class="read")
def list_images_by_long_filter(collection: CollectionParam, body: Listing, /) -> ImagePage:
    """List one page of images, with the filter in the body."""


@group.declare("GET", "images/{id:path}", "read")
def get_image(collection: CollectionParam, id: ImageId, /) -> ImageInfo:
    """Get an image's properties, labels and metadata."""


@group.declare("GET", "thumbnails/{id:path}", "read", media_type="image/jpeg")
def get_thumbnail(collection: CollectionParam, id: ImageId, /) -> bytes:
    """Get a JPEG of at most 400 x 400 pixels."""


@group.declare(
    "GET", "previews/{id:path}", "read", media_type="image/jpeg", request_class="compute"
)
def get_preview(collection: CollectionParam, id: ImageId, /) -> bytes:
    """Get a JPEG of at most 1,600 x 1,600 pixels, without metadata.

    If the original is unavailable or has changed, the response is the thumbnail.
    """


@group.declare("PATCH", "images/{id:path}", "write")
def change_image(collection: CollectionParam, id: ImageId, body: ImageEdit, /) -> ImageInfo:
    """Change an image's labels or metadata, without extracting it again."""


@group.declare("PATCH", "images", "write")
def change_images(collection: CollectionParam, body: ImageChanges, /) -> list[ImageInfo]:
    """Change the labels or metadata of several images."""


@group.declare("DELETE", "images/{id:path}", "write")
def delete_image(collection: CollectionParam, id: ImageId, /) -> None:
    """Delete an image. A file that is indexed in place stays on its disk."""


@group.declare("POST", "delete", "write")
def delete_images(collection: CollectionParam, body: Selection, /) -> Count:
    """Delete images by ids or by a filter. Files that are indexed in place stay on their disk."""


@group.declare("POST", "relocations", "admin", status_code=202, waits_for_job=True)
def relocate_directory(collection: CollectionParam, body: Relocation, /) -> Job:
    """Point the images and watches under `old` at `new`, which must be under the server's roots."""
