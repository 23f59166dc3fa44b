"""Operations of the annotation service."""

from podoba_core.contracts.api.images import ImageInfo
from podoba_core.contracts.api.labels import Labeller, Prediction
from podoba_core.contracts.base import Message
from podoba_core.contracts.filters import Clause
from podoba_core.contracts.rpc.descriptors import Pixels, Scores
from podoba_core.contracts.rpc.operation import CollectionRequest, Operation


class PredictRequest(CollectionRequest):
    """A request to predict labels for stored `images` or, with `pixels`, for one upload.

    If `images` is empty, the labeler configuration is only validated.
    """

    labeller: Labeller | None = None
    images: list[ImageInfo] = []
    pixels: Pixels | None = None


class Predictions(Message):
    """The predictions for each requested image, in order."""

    method: str
    labels: list[list[Prediction]]


class MatchConceptRequest(CollectionRequest):
    """A request for the images that match the concept query `text`."""

    text: str
    custom_concepts: dict[str, str]
    regions_key: str  # the key of the descriptor that stores the regions
    active_keys: dict[str, str]  # `Collection.active`
    clauses: list[Clause]
    depth: int  # the minimum number of neighbors to retrieve per probe


class ConceptMatches(Scores):
    """The candidate images of a concept query, with their scores in the same order."""

    ids: list[str]


MATCH_CONCEPT = Operation("annotation", "match_concept", MatchConceptRequest, ConceptMatches)
PREDICT = Operation("annotation", "predict", PredictRequest, Predictions)
