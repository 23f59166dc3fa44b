"""The interface of a vector store, and the types that its implementations share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from podoba.indexing.vector_store import policy
from podoba_core.contracts.api.methods import Metric
from podoba_core.contracts.errors import PodobaError, Unavailable

type Payload = dict[str, Any]
type Vector = list[float] | list[list[float]]  # the second form is a multivector

# The version of a point on which the replicas of an index disagree.
DIVERGED_VERSION = -1


class IndexDamaged(Unavailable):
    """An index is missing or corrupt. Callers outside this service see `Unavailable`."""

    def __init__(self, index_name: str, cause: str) -> None:
        self.cause = cause
        collection_name = index_name.partition(".")[0]
        super().__init__(
            f"the vector index of the collection {collection_name!r} is damaged: {cause}. "
            "No image is lost; run `podoba verify --repair` to rebuild the index"
        )


class RequestRejected(PodobaError):
    """The store refuses a request as invalid or over a limit, so repeating it will not help."""


class VectorKind(NamedTuple):
    """The configuration of a named vector. Vectors with the cosine metric are normalized.

    With `is_multivector`, a point has several vectors of this kind. With `is_coarse`, a store may
    keep four bits of each value: a search then requests more neighbors than it needs, and
    recomputes their distances from the signatures.
    """

    key: str
    size: int
    metric: Metric
    is_multivector: bool = False
    is_coarse: bool = False

    @property
    def datatype(self) -> str:
        """The Qdrant type in which the values are stored."""
        return policy.select_datatype(self.size, self.metric, self.is_coarse)


class Point(NamedTuple):
    """An image's entry in an index. `vectors` are by descriptor key."""

    key: int
    vectors: dict[str, Vector]
    payload: Payload


@dataclass(frozen=True)
class PointCondition:
    """Holds for a point that is among `keys`, has one of `terms`, or lies in one of `ranges`.

    `ranges` are pairs of a payload field and its bounds. `keys` excludes the other two.
    """

    keys: Collection[int] | None = None
    terms: Sequence[int] = ()
    ranges: Sequence[tuple[str, Mapping[str, float]]] = ()
    negated: bool = False


def convert_scores(scores: Mapping[int, float], metric: Metric, query: Vector) -> dict[int, float]:
    """Return Qdrant's scores as distances. For a multivector it sums over the query's parts."""
    part_count = len(query) if isinstance(query[0], list) else 1
    if metric == "cosine":
        return {key: max(0.0, 1 - score / part_count) for key, score in scores.items()}
    divisor = math.sqrt(part_count) if metric == "euclidean" else part_count
    return {key: score / divisor for key, score in scores.items()}


def build_qdrant_filter(
    conditions: Sequence[PointCondition],
    api: Any,
    build_has_id: Callable[[Collection[int]], Any],
    range_class: Any,
) -> Any:
    """Return `conditions` as a filter of `api`, which is `qdrant_edge` or the client's `models`.

    The two name their filter classes alike, except for `build_has_id` and `range_class`.
    """

    def convert(condition: PointCondition) -> Any:
        if condition.keys is not None:
            return build_has_id(condition.keys)
        alternatives = [
            api.FieldCondition(key=field, range=range_class(**bounds))
            for field, bounds in condition.ranges
        ]
        if condition.terms:
            match = api.MatchAny(any=list(condition.terms))
            alternatives.append(api.FieldCondition(key=policy.TERMS_FIELD, match=match))
        return alternatives[0] if len(alternatives) == 1 else api.Filter(should=alternatives)

    return api.Filter(
        must=[convert(condition) for condition in conditions if not condition.negated] or None,
        must_not=[convert(condition) for condition in conditions if condition.negated] or None,
    )


class VectorStore(ABC):
    """Named indexes of points. A method raises `IndexDamaged` for an index that is missing."""

    # Whether other deployments may keep their indexes in the same store.
    is_shared = False

    @abstractmethod
    def check_health(self) -> None:
        """Raise `Unavailable` if the store cannot be reached."""

    @abstractmethod
    def create_index(self, index_name: str, vectors: Sequence[VectorKind]) -> None:
        """Create an empty index with the named `vectors`."""

    @abstractmethod
    def drop_index(self, index_name: str) -> None:
        """Delete the index if it exists, even if it is damaged."""

    @abstractmethod
    def list_indexes(self) -> list[str]:
        """Return the names of all indexes."""

    @abstractmethod
    def add_vectors(self, index_name: str, vectors: Sequence[VectorKind]) -> None:
        """Add those of the named vectors that the index lacks."""

    @abstractmethod
    def remove_vector(self, index_name: str, descriptor_key: str) -> None:
        """Remove a named vector from all points, if the index has it."""

    @abstractmethod
    def write_points(
        self, index_name: str, points: Sequence[Point], deleted_keys: Sequence[int]
    ) -> None:
        """Replace and delete whole points. The changes are durable when this returns."""

    @abstractmethod
    def count_points(self, index_name: str) -> int:
        """Return the exact number of points, which may take a scan of the index."""

    def estimate_point_count(self, index_name: str) -> int:
        """Return the number of points in constant time. It may be inexact during writes."""
        return self.count_points(index_name)

    @abstractmethod
    def list_versions(self, index_name: str, first_key: int, limit: int) -> dict[int, int]:
        """Return the versions, by key, of up to `limit` points from `first_key` on."""

    @abstractmethod
    def get_versions(self, index_name: str, keys: Sequence[int]) -> dict[int, int]:
        """Return the versions, by key, of those of the points that exist on any replica."""

    def check_integrity(self, index_name: str) -> None:
        """Raise `IndexDamaged` if the index cannot serve, even if it is open already."""
        self.estimate_point_count(index_name)

    @abstractmethod
    def get_indexed_fields(self, index_name: str) -> Collection[str]:
        """Return the payload fields that a filter can use without scanning the payloads."""

    @abstractmethod
    def _query_points(
        self,
        index_name: str,
        descriptor_key: str,
        vector: Vector,
        conditions: Sequence[PointCondition],
        limit: int,
        search_width: int,
    ) -> dict[int, float]:
        """Return Qdrant's scores by key, best first."""

    @abstractmethod
    def _count_graph_points(self, index_name: str, descriptor_key: str) -> int:
        """Return the approximate size of a named vector's graph, or 0 if it has none."""

    def find_nearest(
        self,
        index_name: str,
        kind: VectorKind,
        vector: Vector,
        conditions: Sequence[PointCondition],
        limit: int,
        close_distance: float = math.inf,
    ) -> dict[int, float]:
        """Return distances by key, nearest first. They are those of rounded vectors.

        A graph search can end in a local minimum: a tight cluster far from the query. So it is
        repeated more widely if it finds nothing within `close_distance`.
        """
        for width in (policy.SEARCH_WIDTH, policy.WIDE_SEARCH_WIDTH):
            scores = self._query_points(index_name, kind.key, vector, conditions, limit, width)
            distances = convert_scores(scores, kind.metric, vector)
            if (
                min(distances.values(), default=0) <= close_distance
                or self._count_graph_points(index_name, kind.key) <= policy.MAX_EXACT_SEARCH_POINTS
            ):
                break
        return distances

    @abstractmethod
    def optimize_if_due(
        self, index_name: str, graph_keys: Sequence[str], list_fields: Callable[[], Sequence[str]]
    ) -> bool:
        """Start building graphs and payload indexes in the background, if enough has changed.

        Return whether it is due but cannot start yet, so that the caller asks again.
        """

    @abstractmethod
    def close_idle_indexes(self) -> None:
        """Free the resources of the indexes that have not been used recently."""

    @abstractmethod
    def close(self) -> None:
        """Stop background work and release the store's resources."""
