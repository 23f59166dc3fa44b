"""Models for measuring quality against a collection's labels or against relevance judgments."""

from typing import Annotated, Literal

from pydantic import Field

from podoba_core.contracts import limits
from podoba_core.contracts.api.duplicates import GroupingMethod
from podoba_core.contracts.api.images import Labels
from podoba_core.contracts.api.jobs import Failure
from podoba_core.contracts.api.labels import Labeller
from podoba_core.contracts.api.search import RankingOptions
from podoba_core.contracts.base import ImageId, Message, Text

RankCutoffs = Annotated[
    list[Annotated[int, Field(ge=1, le=limits.MAX_RESULTS)]], Field(min_length=1, max_length=16)
]
AssessmentTask = Literal["copies", "labels", "words", "concepts", "feedback"]
MergeRule = Literal["and", "or", "vote"]
PARTLY_RELEVANT, RELEVANT = 1, 2
# One assessor's grades by query id and image id: 0, `PARTLY_RELEVANT` or `RELEVANT`.
Grades = dict[ImageId, dict[ImageId, Annotated[int, Field(ge=0, le=RELEVANT)]]]


class Evaluate(RankingOptions):
    """A request to measure the retrieval quality of a plan or a descriptor."""

    k: RankCutoffs = Field([10, 20], description="The rank cutoffs for precision, recall and F1.")
    judgements: list[Grades] = Field(
        [],
        max_length=1000,
        description="Ground truth to use instead of the labels. For each assessor, grades by "
        "query id and image id: 0 for irrelevant, 1 for partly relevant, 2 for "
        "relevant.",
    )
    merge: MergeRule = Field(
        "vote",
        description="How many of a query's assessors must grade an image relevant: all (`and`), "
        "any (`or`) or a majority (`vote`).",
    )
    strong: bool = Field(False, description="Count partly relevant images as irrelevant.")


class Figures(Message):
    """Retrieval metrics, averaged over queries. The `*_at` fields are keyed by rank cutoff."""

    queries: int = Field(description="The number of queries.")
    map: float = Field(description="Mean average precision.")
    precision_at: dict[int, float]
    recall_at: dict[int, float]
    f1_at: dict[int, float]
    anmrr: float = Field(
        description="MPEG-7's average normalized modified retrieval rank; 0 is best."
    )
    ns: float = Field(
        description="The N-S score: class members in the top four, including the query."
    )
    bulls_eye: float = Field(
        description="The fraction of the class ranked within twice the class size."
    )


class JudgedHit(Message):
    """A search hit, and whether the ground truth considers it relevant."""

    id: str
    source: str
    relevant: bool


class Outcome(Message):
    """The result of one evaluated query. `id` and `source` identify the query image."""

    id: str
    source: str
    average_precision: float
    hits: list[JudgedHit]


class Evaluation(Figures):
    """The result of an evaluation."""

    plan: str
    truth: str = Field(description="The name of the ground truth.")
    images: int = Field(description="The number of images.")
    classes: int = Field(description="The number of classes.")
    micro_recall_at: dict[int, float]
    micro_f1_at: dict[int, float]
    map_over_classes: float | None = Field(description="The mean of the classes' `map` values.")
    precision_by_recall: list[float] = Field(
        description="Interpolated precision at the recalls 0, 0.1, ..., 1."
    )
    precision_by_scope: dict[int, float] = Field(
        description="Precision by the number of hits considered."
    )
    by_class: dict[str, Figures]
    worst: list[Outcome] = Field(description="The queries with the lowest average precision.")
    milliseconds_per_query: float = Field(description="The time to rank all images for one query.")
    search_milliseconds: float = Field(
        description="The median time of a search by an uploaded image."
    )
    left_out: list[Failure] = Field(
        [], description="Judged images that were omitted because they are not searchable."
    )


class Assess(RankingOptions):
    """A request to measure the quality of a feature against the collection's labels.

    `task` selects the feature:

    - `copies`: duplicate detection. Images that share a label are duplicates.
    - `words`: text search. Each label is a query.
    - `labels`: label prediction, for the images outside the labeler's `examples`.
    - `concepts`: concept search. Each label that names a concept is a query.
    - `feedback`: a simulated user judges a hit relevant if it has one of the query's labels.
    """

    task: AssessmentTask
    method: GroupingMethod = Field("verified", description="The grouping method for `copies`.")
    labeller: Labeller | None = None
    feedback: Text | None = Field(None, description="The relevance feedback method.")
    rounds: int = Field(2, ge=1, le=10, description="The number of feedback rounds.")
    shown: int = Field(
        20, ge=1, le=100, description="The number of hits that are judged in each round."
    )
    wanted: dict[ImageId, Labels] | None = Field(
        None,
        description="By query id, the labels to search for, one at a time. By default, every "
        "label of every image.",
    )
    k: RankCutoffs = Field([10, 20], description="The rank cutoffs of the metrics.")


class Assessment(Message):
    """The result of an assessment."""

    task: AssessmentTask | Literal["segments"]
    method: str
    images: int = Field(description="The number of images.")
    figures: dict[str, int | float] = Field(description="The metrics, by name.")
