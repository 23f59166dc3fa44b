"""Models for searching a collection and for comparing two images."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator
from pydantic_core import from_json

from podoba_core.contracts import limits
from podoba_core.contracts.api.duplicates import Level, Relation
from podoba_core.contracts.api.images import MetadataValue
from podoba_core.contracts.api.methods import Profile
from podoba_core.contracts.api.plans import Plan
from podoba_core.contracts.base import ImageBytes, ImageId, Message, Name, Text
from podoba_core.contracts.filters import Where


class RankingOptions(Message):
    """The choice of ranking. By default it is the best preset that the collection supports."""

    plan: Text | Plan | None = Field(None, description="A plan, or the name of a plan.")
    using: Text | None = Field(
        None, description="The name of a single descriptor, instead of a plan."
    )

    @model_validator(mode="after")
    def _validate_plan_or_descriptor(self) -> Self:
        if self.plan is not None and self.using is not None:
            raise ValueError("specify `plan` or `using`, not both")
        return self


QueryText = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.MAX_QUERY_CHARACTERS),
]


def _parse_box(value: Any) -> Any:
    """Split a box given as text, such as "0,0,80,60", and check that it has four items."""
    parts = re.split(r"[\s,;]+", value.strip(" ()[]")) if isinstance(value, str) else value
    if not hasattr(parts, "__len__") or len(parts) != 4:
        raise ValueError("a box is four numbers: x, y, width and height, in pixels")
    return list(parts)


def _validate_box_length(length: float) -> float:
    if length <= 0:
        raise ValueError("a box's width and height are above 0")
    return length


def _parse_weights(value: Any) -> Any:
    """Parse weights given as JSON text or as "color=2,shape=0". Return other types unchanged."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("{"):
        return from_json(value)
    pairs = [part.split("=") for part in value.split(",") if part.strip()]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("weights are written as color=2,shape=0")
    return {name.strip(): weight.strip() for name, weight in pairs}


_Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]
_Length = Annotated[float, Field(le=1e9), AfterValidator(_validate_box_length)]
PixelBox = Annotated[tuple[_Coordinate, _Coordinate, _Length, _Length], BeforeValidator(_parse_box)]
Weights = Annotated[
    dict[Text, Annotated[float, Field(ge=0, le=1e6)]],
    Field(max_length=8),
    BeforeValidator(_parse_weights),
]


JudgedIds = Annotated[list[ImageId], Field(max_length=limits.MAX_JUDGMENTS)]


class Judgments(Message):
    """Relevance judgments: the images that a user has marked relevant or irrelevant."""

    like: JudgedIds = Field([], description="The ids of relevant images.")
    unlike: JudgedIds = Field([], description="The ids of irrelevant images.")

    @model_validator(mode="after")
    def _validate_disjoint(self) -> Self:
        if conflicting_ids := set(self.like) & set(self.unlike):
            raise ValueError(
                f"the image {min(conflicting_ids)!r} is marked both right and wrong: "
                "it is in `like` and in `unlike`"
            )
        return self


class ResultOptions(Message):
    """Options that control which hits are returned, and in how much detail."""

    limit: int = Field(10, ge=1, le=limits.MAX_RESULTS, description="The maximum number of hits.")
    explain: bool = Field(
        False, description="Include each stage's report and each hit's distances."
    )
    ask: bool = Field(
        False,
        description="Return the images that are most informative to judge, instead of the best "
        "hits.",
    )


class Search(RankingOptions, Judgments, ResultOptions):
    """A search request."""

    id: ImageId | None = Field(
        None,
        description="The id of a stored image to use as the query. It is excluded from the hits.",
    )
    text: QueryText | None = Field(
        None, description="A text query, alone or combined with an image."
    )
    box: PixelBox | None = Field(
        None,
        description="The part of the query image to search for: x, y, width and height in pixels.",
    )
    regions: QueryText | None = Field(
        None, description='The regions of the query image to search for, such as "1 and not 3".'
    )
    weights: Weights = Field(
        {}, description="For `regions`, the weights of color, texture, shape and position."
    )
    arrangement: QueryText | None = Field(
        None, description='A spatial arrangement, such as "blue above green".'
    )
    color: QueryText | None = Field(None, description='A color query, such as "red=60%, #ffd700".')
    sketch: bool = Field(False, description="Treat the uploaded image as a sketch.")
    concept: QueryText | None = Field(None, description='A concept query, such as "sky and grass".')
    template: Name | None = Field(None, description="The name of a stored template.")
    feedback: Text | None = Field(
        None, description="The relevance feedback method, from the list of methods."
    )
    where: Where = {}
    group_by: Text | None = Field(
        None, description="The field to group hits by: metadata.KEY, folder or label."
    )

    @property
    def non_upload_queries(self) -> list[str]:
        """The values of the query fields that need no upload. A valid search has at most one."""
        queries = (self.id, self.arrangement, self.color, self.concept, self.template)
        return [query for query in queries if query]

    @model_validator(mode="after")
    def _validate_query_fields(self) -> Self:
        if sum(map(bool, (self.box, self.regions, self.arrangement, self.color, self.sketch))) > 1:
            raise ValueError(
                "only one of `box`, `regions`, `arrangement`, `color` and `sketch` is allowed"
            )
        if self.weights and self.regions is None:
            raise ValueError("`weights` applies to a search by regions; `regions` is not set")
        return self


class Hit(Message):
    """One result of a search."""

    id: str
    source: str
    score: float = Field(description="From 0 to 1; higher is better.")
    weak: bool | None = Field(
        None, description="For a text, concept or template query: true if the match is doubtful."
    )
    box: list[int] | None = Field(
        None, description="The matching part of the image: x, y, width and height in pixels."
    )
    labels: list[str] = []
    predicted: list[str] = []
    metadata: dict[str, MetadataValue] = {}
    distances: dict[str, float] | None = Field(
        None, description="With `explain`, the distance by each measure."
    )
    shares: dict[str, float] | None = Field(
        None,
        description="With `explain`, the fraction of the similarity that each measure contributes.",
    )


class StageReport(Message):
    """What one stage of a plan did during a search."""

    op: str
    using: dict[str, float]
    candidates: int = Field(description="The number of candidates that it ranked.")
    kept: int = Field(description="The number of candidates that it passed on.")
    milliseconds: float
    skipped: str | None = Field(None, description="Why the stage was skipped, if it was.")


class SearchResult(Message):
    """The hits of a search, best first."""

    query: str
    plan: str
    hits: list[Hit]
    warnings: list[str] = Field([], description="Skipped stages, and likely errors in the filter.")
    stages: list[StageReport] | None = None


class Compare(Message):
    """A request to compare two images."""

    profile: Profile = "standard"
    using: list[Text] = Field(
        [], max_length=256, description="The descriptors to use instead of the profile's."
    )
    draw: bool = Field(False, description="Also return a drawing of the alignment.")


class Likeness(Message):
    """The distance between two images by one descriptor."""

    distance: float
    relative: float = Field(
        description="The calibrated distance: 0 for identical images, about 1 for unrelated photos."
    )


class Comparison(Message):
    """The result of comparing the images `a` and `b`."""

    a: str
    b: str
    descriptors: dict[str, Likeness]
    level: Level | None = Field(
        None, description="The duplicate level; null if they are not duplicates."
    )
    relation: Relation | None = Field(None, description="The transformation that maps `a` to `b`.")
    drawing: ImageBytes | None = Field(None, description="A JPEG of the alignment.", repr=False)
