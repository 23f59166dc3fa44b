"""Models for duplicate groups, duplicate lookups and users' decisions about them."""

from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from podoba_core.contracts import limits
from podoba_core.contracts.api.images import ImageInfo
from podoba_core.contracts.base import Cursor, ImageId, Message

# From the strictest to the loosest.
Level = Literal["exact", "copy", "similar"]
LEVELS: tuple[Level, ...] = get_args(Level)
# A modification that only one image of a pair has.
Edit = Literal["overlay", "border", "grey", "blur"]
DecisionAction = Literal["dismiss", "keep", "undismiss", "unkeep", "forget"]
GroupingMethod = Literal["verified", "gist"]


class Relation(Message):
    """The transformation that maps a reference image, such as a group's keeper, to this image."""

    crop: bool = Field(description="Whether this image shows only a part of the reference.")
    mirror: bool = Field(description="Whether it is flipped horizontally, before the rotation.")
    turn: float = Field(description="The rotation in degrees clockwise, from -180 to 180.")
    scale: float = Field(description="Pixels of this image per pixel of the reference.")
    stretch: float = Field(description="The horizontal scale divided by the vertical scale.")
    overlap: float = Field(description="The fraction of the reference that this image shows.")
    edits: list[Edit] = []
    frame: tuple[float, ...] = Field(
        (1, 0, 0, 0, 1, 0),
        description="The affine map from this image's unit square to the reference's, as a "
        "row-major 2 x 3 matrix.",
    )

    def __str__(self) -> str:
        steps = []
        if self.crop:
            steps.append(f"crop to {self.overlap:.0%}")
        if self.mirror:
            steps.append("mirror")
        if self.turn:
            steps.append(f"turn {self.turn:g} degrees")
        if self.scale != 1:
            steps.append(f"scale {self.scale:g}")
        if self.stretch != 1:
            steps.append("stretch")
        return ", ".join([*steps, *self.edits]) or "same frame"


class Member(Message):
    """An image in a duplicate group, or in the result of a duplicate lookup."""

    id: str
    source: str
    level: Level = Field(description="How closely it matches the keeper or the query.")
    relation: Relation | None = Field(
        None, description="Null for the keeper, and with the `gist` method."
    )
    width: int | None = None
    height: int | None = None
    bytes: int | None = None

    @classmethod
    def from_image(cls, image: ImageInfo, level: Level, relation: Relation | None) -> Self:
        """Create a member with the id, source, dimensions and file size of `image`."""
        image_fields = image.model_dump(include={"id", "source", "width", "height", "bytes"})
        return cls(**image_fields, level=level, relation=relation)


class Group(Message):
    """Images that are duplicates of each other. The keeper is the one recommended for keeping."""

    level: Level = Field(description="The loosest level among the members.")
    keep: str = Field(description="The id of the keeper, which is the first of `members`.")
    reason: str = Field(description="Why the keeper was chosen.")
    members: list[Member]
    dismissed: bool = False


class Grouping(Message):
    """A request for a page of duplicate groups."""

    level: Level = Field("copy", description="The loosest level that joins two images in a group.")
    method: GroupingMethod = "verified"
    dismissed: bool = Field(False, description="Include dismissed groups.")
    cursor: Cursor | None = None


class GroupPage(Message):
    """A page of duplicate groups."""

    groups: list[Group]
    cursor: str | None = Field(
        None, description="Send it with the next request to get the next page."
    )
    unchecked: int = Field(
        0, description="The number of images that have not been checked for duplicates yet."
    )
    failed: int = Field(
        0, description="The number of images whose check failed; on the first page only."
    )
    stale: int = Field(
        0, description="The number of images omitted because their files changed after indexing."
    )


class Decision(Message):
    """A user's decision about duplicates.

    `dismiss` prevents the images from being grouped together. `keep` makes the image the keeper of
    its group. `undismiss` and `unkeep` each undo one of those, and `forget` undoes both.
    """

    action: DecisionAction
    ids: list[ImageId] = Field(min_length=1, max_length=limits.MAX_RESULTS)

    @model_validator(mode="after")
    def _validate_id_count(self) -> Self:
        if self.action == "dismiss" and len(set(self.ids)) < 2:
            raise ValueError(
                f"dismiss requires two or more distinct `ids`; got {len(set(self.ids))}"
            )
        if self.action == "keep" and len(self.ids) > 1:
            raise ValueError(f"keep takes one image in `ids`; got {len(self.ids)}")
        return self


class Lookup(Message):
    """A request for the stored duplicates of one image."""

    level: Level = Field("copy", description="The loosest level to report.")


class Found(Message):
    """The result of a duplicate lookup: the stored duplicates of `query`, closest first."""

    query: str
    duplicates: list[Member]


def get_levels_up_to(level: Level) -> tuple[Level, ...]:
    """Return `level` and all stricter levels, strictest first."""
    return LEVELS[: LEVELS.index(level) + 1]


class DuplicateEvent(Message):
    """The data of an `image.duplicate` event: an image, and the earlier images it duplicates."""

    id: str
    source: str
    duplicates: list[Member]
