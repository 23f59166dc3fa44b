"""Operations of the feedback service."""

from podoba_core.contracts.api.browsing import Browse, Overview
from podoba_core.contracts.api.labels import Prediction
from podoba_core.contracts.base import Message
from podoba_core.contracts.documents.sessions import UploadedExample
from podoba_core.contracts.filters import Clause
from podoba_core.contracts.rpc.descriptors import Pixels
from podoba_core.contracts.rpc.operation import CollectionRequest, Operation


class TrainingSetSpec(CollectionRequest):
    """The judged images to learn from.

    Attributes
    ----------
    using : dict
        Descriptor weights, by key.
    query : dict
        The query's packed signatures by key; empty unless the query is a whole image.
    examples : list of UploadedExample
        Judged images that are not in the collection.
    like, unlike : list of str
        The ids of the relevant and the irrelevant stored images.
    """

    using: dict[str, float]
    query: dict[str, bytes] = {}
    examples: list[UploadedExample] = []
    like: list[str]
    unlike: list[str]


class RankRequest(Message):
    """A request for one round of relevance feedback."""

    training_set: TrainingSetSpec
    method: str
    # The distances in the ranking before any feedback, by image id.
    initial_distances: dict[str, float]
    clauses: list[Clause]
    depth: int  # the number of results required
    ask: bool  # rank by informativeness instead of relevance
    explain: bool


class RankResponse(Message):
    """The ranked images of a feedback round, and the learned weights by descriptor name."""

    ids: list[str]
    distances: list[float]
    weights: dict[str, float]
    pool_size: int
    # With `explain`: by descriptor name, each image's distance to the nearest relevant image.
    descriptor_distances: dict[str, list[float]] = {}


class TrainTemplateRequest(Message):
    """A request to compute the template fields that are empty here; the others are kept.

    The weights in `training_set` are kept only if `has_fixed_weights` is set.
    """

    training_set: TrainingSetSpec
    has_fixed_weights: bool
    centroid: dict[str, list[float]]
    color: str | None
    threshold: float | None


class TrainedTemplate(Message):
    """The computed fields of a `Template`. The dicts are keyed by descriptor name."""

    weights: dict[str, float]
    threshold: float
    versions: dict[str, int]
    centroid: dict[str, list[float]]


class MatchTemplatesRequest(CollectionRequest):
    """A request to match a collection's templates against an image id or an uploaded image."""

    image: str | Pixels


class TemplateMatches(Message):
    """The labels of the templates that an image matches."""

    labels: list[Prediction]


class OverviewRequest(CollectionRequest):
    """A request for the overview of a collection."""

    browse: Browse


RANK = Operation("feedback", "rank", RankRequest, RankResponse)
TRAIN_TEMPLATE = Operation("feedback", "teach", TrainTemplateRequest, TrainedTemplate)
MATCH_TEMPLATES = Operation("feedback", "fit", MatchTemplatesRequest, TemplateMatches)
BUILD_OVERVIEW = Operation("feedback", "survey", OverviewRequest, Overview)
