"""Operations for extracting a query's signatures and for scoring candidates against them."""

from podoba_core.contracts.api.plans import KEYPOINTS, STAR_MODEL, WINDOWS, Filling
from podoba_core.contracts.base import Box, Message
from podoba_core.contracts.rpc.operation import SIGNATURE_SERVICES, CollectionRequest, Operation


class Pixels(Message):
    """A query image at working size, as row-major uint8 buffers."""

    rgb: bytes
    alpha: bytes | None
    width: int
    height: int
    filling: Filling = "projection"


class DescribeRequest(Message):
    """A request to extract a query's signatures for the descriptors `keys`."""

    keys: list[str]
    pixels: Pixels | None = None
    box: Box | None = None  # if set, only this part of the image is the query
    source_signatures: dict[str, bytes] = {}  # from the earlier services, for derived descriptors


class DescribeResponse(Message):
    """Packed signatures, by descriptor key."""

    signatures: dict[str, bytes]


class ArrangementQuery(Message):
    """A spatial arrangement as text, with the custom concepts and the regions' descriptor key."""

    text: str
    concepts: dict[str, str]
    regions_key: str


class ScoreRequest(CollectionRequest):
    """A request for the distances from a query to the candidates `ids`.

    Attributes
    ----------
    signatures : dict
        The query's packed signatures, by descriptor key.
    keys : dict
        The key of each descriptor to score by, by descriptor name.
    rankers : list of str
        The names of the graph re-rankers to score by.
    graph_weights : dict
        By key, the weights of the descriptors from which the graph is built.
    locate_by : str or None
        The name of the descriptor that also computes each candidate's matching box.
    """

    ids: list[str]
    signatures: dict[str, bytes]
    keys: dict[str, str]
    rankers: list[str] = []
    graph_weights: dict[str, float] = {}
    locate_by: str | None = None
    arrangement: ArrangementQuery | None = None


class Scores(Message):
    """The scores of a list of candidates, in the order of their ids. None means unknown."""

    # By the name of a descriptor or re-ranker.
    distances: dict[str, list[float | None]]
    # The part of each candidate that matches the query; empty if it was not computed.
    boxes: list[Box | None] = []
    # Above this distance a box is unreliable, so a box from an earlier stage takes precedence.
    max_reliable_distance: float | None = None


class MatchImagesRequest(CollectionRequest):
    """A request to score candidates by their pixels. `query` is an image id or a thumbnail."""

    ids: list[str]
    query: str | bytes


class MatchRegionsRequest(CollectionRequest):
    """A request to score candidates against the query regions that `regions` selects."""

    ids: list[str]
    key: str
    signature: bytes
    regions: str
    weights: dict[str, float]


DESCRIBE = {
    service: Operation(service, "describe", DescribeRequest, DescribeResponse)
    for service in SIGNATURE_SERVICES
}
SCORE = {
    service: Operation(service, "score", ScoreRequest, Scores) for service in SIGNATURE_SERVICES
}

# In ascending order of the reliability of their boxes.
MATCH_IMAGES = {
    WINDOWS: Operation("segmentation", "scan_windows", MatchImagesRequest, Scores),
    STAR_MODEL: Operation("extraction", "vote", MatchImagesRequest, Scores),
    KEYPOINTS: Operation("extraction", "align", MatchImagesRequest, Scores),
}
MATCH_REGIONS = Operation("segmentation", "match_regions", MatchRegionsRequest, Scores)
