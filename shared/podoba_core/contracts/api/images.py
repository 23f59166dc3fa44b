"""Models for listing, adding, editing and deleting images."""

import json
from datetime import datetime
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from podoba_core.contracts import limits
from podoba_core.contracts.api.labels import Prediction
from podoba_core.contracts.base import Cursor, ImageBytes, ImageId, Label, Message, Text
from podoba_core.contracts.filters import METADATA_KEY, Scalar, State, Where

MetadataValue = Scalar | list[Scalar] | None


def _validate_metadata(metadata: dict[str, MetadataValue]) -> dict[str, MetadataValue]:
    if len(json.dumps(metadata, ensure_ascii=False).encode()) > limits.MAX_METADATA_BYTES:
        raise ValueError(f"metadata is over the limit of {limits.MAX_METADATA_BYTES} bytes")
    for key in metadata:
        if not METADATA_KEY.fullmatch(key):
            raise ValueError(f'the key {key[:40]!r} is not 1 to 128 characters without " or \\')
    return metadata


Metadata = Annotated[
    dict[Annotated[str, StringConstraints(min_length=1)], MetadataValue],
    Field(max_length=limits.MAX_METADATA_KEYS),
    AfterValidator(_validate_metadata),
]
Labels = Annotated[list[Label], Field(max_length=limits.MAX_LABELS)]


class FileProperties(Message):
    """Properties read from an image file. `width` and `height` are those of the upright image."""

    width: int | None = None
    height: int | None = None
    format: str | None = None
    bytes: int | None = Field(None, description="The file size.")
    sha256: str | None = None
    date: datetime | None = None
    caption: str | None = None
    keywords: list[str] = []

    @property
    def size(self) -> tuple[int, int]:
        """The (width, height) in pixels, with 1 for an unknown dimension."""
        return self.width or 1, self.height or 1


class Swatch(Message):
    """One of an image's dominant colors."""

    color: str = Field(examples=["#4682b4"])
    name: str
    share: float = Field(description="The fraction of the image that has this color.")


class ImageInfo(FileProperties):
    """A stored image."""

    id: str
    source: str
    state: State = "pending"
    error: str | None = None
    labels: list[str] = Field([], description="Assigned labels, as opposed to predicted ones.")
    predicted: list[Prediction] = []
    templates: list[str] = Field(
        [], description="The names of the templates that the image matches."
    )
    corrected: bool = Field(
        False,
        description="True if a user has set the labels, which are then never changed "
        "automatically.",
    )
    metadata: dict[str, MetadataValue] = {}
    twin: str | None = Field(None, description="The RAW file of the same photo.")
    palette: list[Swatch] = Field([], description="The dominant colors, by descending share.")
    # Image statistics, each from 0 to 1.
    brightness: float | None = None
    colorfulness: float | None = None
    sharpness: float | None = None
    texture: float | None = None


class Preview(Message):
    """A JPEG preview. `width` and `height` are the upright original's, to which boxes refer."""

    width: int
    height: int
    jpeg: ImageBytes = Field(repr=False)


class ImagePage(Message):
    """A page of images."""

    images: list[ImageInfo]
    cursor: str | None = Field(
        None, description="Send it with the next request to get the next page."
    )
    warnings: list[str] = Field(
        [], description="Likely errors in the filter; on the first page only."
    )


class Listing(Message):
    """A request for a page of the images that match `where`."""

    where: Where = {}
    limit: int = Field(100, ge=1, le=1000)
    cursor: Cursor | None = None


class NewImage(Message):
    """The attributes of an image to add.

    If the id exists and `labels` or `metadata` is omitted, the stored value is kept.
    """

    id: ImageId | None = None
    source: Text | None = None
    labels: Labels | None = None
    metadata: Metadata | None = None


class ImageEdit(Message):
    """An edit of an image.

    `labels` replaces all labels. `metadata` sets the listed keys, and a null value removes a key.
    """

    labels: Labels | None = None
    metadata: Metadata | None = None


class ImageChange(ImageEdit):
    """An edit of the image `id`."""

    id: ImageId


class ImageChanges(Message):
    """A batch of image edits."""

    changes: list[ImageChange] = Field(min_length=1, max_length=1000)
    imported: bool = Field(
        False,
        description="Do not treat the labels as corrections, and do not overwrite corrected "
        "labels.",
    )


class Selection(Message):
    """The images to delete: by `ids`, by `where`, or, given both, the ids that match the filter."""

    ids: list[ImageId] | None = Field(None, max_length=limits.MAX_FILTER_VALUES)
    where: Where = {}
    dry_run: bool = Field(
        False, description="Validate the filter and count the images, but delete nothing."
    )
    force: bool = Field(
        False, description="Skip the check of the filter against the stored images."
    )

    @model_validator(mode="after")
    def _require_ids_or_filter(self) -> Self:
        if self.ids is None and not self.where:
            raise ValueError("ids or a filter is required; got neither `ids` nor `where`")
        return self


class Retry(Message):
    """A request to extract the failed images that match `where` again."""

    where: Where = {}


class Count(Message):
    """The number of items that an operation matched or affected."""

    count: int
