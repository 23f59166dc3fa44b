"""Nearest-neighbor search in the vector index, with each hit checked against the catalog."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, zip_longest
from operator import itemgetter

import sqlalchemy as sa

from podoba.indexing.catalog.collections import CollectionRow
from podoba.indexing.catalog.dialects import fetch_rows, is_in_parameter
from podoba.indexing.catalog.filters import build_row_conditions
from podoba.indexing.catalog.images import IS_READY, match_keys
from podoba.indexing.catalog.schema import images
from podoba.indexing.catalog.signatures import load_signatures_by_id
from podoba.indexing.search.point_filters import build_point_filter
from podoba.indexing.storage import Storage
from podoba.indexing.vector_store.base import VectorStore
from podoba.indexing.vector_store.points import build_vectors, get_vector_kind
from podoba_core.contracts.errors import Conflict
from podoba_core.contracts.filters import Clause
from podoba_core.contracts.rpc import indexing
from podoba_core.vision import registry

# The index is asked for this many more neighbors, since its vectors are rounded.
OVERSAMPLING_COUNT = 12
COARSE_OVERSAMPLING_FRACTION = 0.25
# As a fraction of the distance between unrelated photos.
CLOSE_DISTANCE_FRACTION = 0.25

_SELECT_READY = sa.select(images.c.image_key, images.c.image_id).where(IS_READY)
_SELECT_READY_BY_KEYS = _SELECT_READY.where(is_in_parameter(images.c.image_key, "keys"))


class NeighborSearch:
    """Searches among the collection's images that match `clauses`."""

    def __init__(
        self,
        connection: sa.Connection,
        store: VectorStore,
        collection: CollectionRow,
        clauses: Sequence[Clause],
    ) -> None:
        self.connection = connection
        self._store = store
        self._collection = collection
        get_fields = partial(store.get_indexed_fields, collection.index_name)
        self._filter = build_point_filter(connection, collection.key, clauses, get_fields)
        exclusions = [clause for clause in clauses if clause.key == "id" and clause.negated]
        self._excluded_ids = {image_id for clause in exclusions for image_id in clause.values}
        other_clauses = [clause for clause in clauses if clause not in exclusions]
        self._conditions = build_row_conditions(connection, collection.key, other_clauses)

    def _check_points(self, image_keys: list[int]) -> dict[int, str]:
        """Return, by key, the ids of those images that are searchable and match the clauses."""
        if self._conditions:
            query = _SELECT_READY.where(match_keys(image_keys), *self._conditions)
            rows = fetch_rows(self.connection, query)
        else:
            rows = fetch_rows(self.connection, _SELECT_READY_BY_KEYS, {"keys": image_keys})
        return {
            image_key: image_id
            for image_key, image_id in rows
            if image_id not in self._excluded_ids
        }

    def find_approximate(
        self, descriptor_key: str, signature: bytes, limit: int
    ) -> dict[str, float]:
        """Return the distances of rounded vectors by image id, nearest first.

        A stale point, whose image was deleted or no longer matches, is never returned.
        """
        descriptor, kind = (
            registry.get_descriptor_by_key(descriptor_key),
            get_vector_kind(descriptor_key),
        )
        assert descriptor.embedding
        assert kind
        (vector,) = build_vectors(descriptor, [signature])
        point_limit = limit + self._filter.surplus_count
        while True:
            distances = self._store.find_nearest(
                self._collection.index_name,
                kind,
                vector,
                self._filter.conditions,
                point_limit,
                CLOSE_DISTANCE_FRACTION * descriptor.embedding.distance_scale,
            )
            image_ids = self._check_points([*distances])
            if len(image_ids) >= limit or len(distances) < point_limit:
                break
            point_limit *= 2
        hits = [
            (image_ids[image_key], distance)
            for image_key, distance in distances.items()
            if image_key in image_ids
        ]
        return dict(hits[:limit])

    def compute_exact_distances(
        self, descriptor_key: str, signature: bytes, image_ids: Sequence[str]
    ) -> dict[str, float]:
        """Return exact distances between the indexed forms, for the images that have one."""
        descriptor = registry.get_descriptor_by_key(descriptor_key)
        assert descriptor.embedding
        stored = load_signatures_by_id(
            self.connection, self._collection.key, image_ids, [descriptor_key]
        )
        candidates = {
            image_id: by_key[descriptor_key]
            for image_id, by_key in stored.items()
            if not descriptor.is_empty(by_key[descriptor_key])
        }
        if not candidates:
            return {}
        rows = descriptor.unpack([signature, *candidates.values()])
        distances = descriptor.embedding.compute_distances(rows[:1], rows[1:])[0]
        return dict(zip(candidates, distances.astype(float).clip(0).round(6).tolist(), strict=True))

    def find_nearest(self, descriptor_key: str, signature: bytes, limit: int) -> dict[str, float]:
        """Return distances by image id, nearest first."""
        kind = get_vector_kind(descriptor_key)
        assert kind
        extra_fraction = COARSE_OVERSAMPLING_FRACTION if kind.is_coarse else 0
        extra_count = OVERSAMPLING_COUNT + int(extra_fraction * limit)
        distances = self.find_approximate(descriptor_key, signature, limit + extra_count)
        # 8-bit quantization shifts a cosine by 1e-4, but makes other zero distances nonzero.
        if kind.is_coarse or kind.metric != "cosine":
            distances = self.compute_exact_distances(descriptor_key, signature, [*distances])
        return dict(sorted(distances.items(), key=itemgetter(1, 0))[:limit])


@contextmanager
def open_search(
    storage: Storage, collection: CollectionRow, clauses: Sequence[Clause]
) -> Iterator[NeighborSearch]:
    """Yield a `NeighborSearch`, or raise `Unavailable` if the index could miss images."""
    storage.index.prepare_search(collection)
    with storage.database.read() as connection:
        yield NeighborSearch(connection, storage.index.store, collection, clauses)


def retrieve_neighbors(storage: Storage, request: indexing.RetrieveRequest) -> indexing.Neighbors:
    """Return each descriptor's nearest images, with their distances under all descriptors."""
    collection = storage.get_collection(request.collection)
    if request.ranking_config_hash not in (None, collection.settings.ranking_config_hash):
        raise Conflict("the collection's descriptors or plans changed; search again")
    with open_search(storage, collection, request.clauses) as search:
        distances_by_key = {
            descriptor_key: search.find_nearest(descriptor_key, signature, request.limit)
            for descriptor_key, signature in request.signatures.items()
        }
        ranks: dict[str, int] = {}
        for distances in distances_by_key.values():
            for rank, image_id in enumerate(distances):
                ranks[image_id] = min(rank, ranks.get(image_id, rank))
        for descriptor_key, distances in distances_by_key.items():
            if unmeasured := [image_id for image_id in ranks if image_id not in distances]:
                distances |= search.compute_exact_distances(
                    descriptor_key, request.signatures[descriptor_key], unmeasured
                )
    return indexing.Neighbors(
        ids=list(ranks),
        ranks=list(ranks.values()),
        distances={
            descriptor_key: [*map(distances.get, ranks)]
            for descriptor_key, distances in distances_by_key.items()
        },
    )


def gather_neighbors(storage: Storage, request: indexing.GatherRequest) -> indexing.GatherResponse:
    """Return the probes' neighbors, interleaved by rank."""
    collection = storage.get_collection(request.collection)
    with open_search(storage, collection, request.clauses) as search:
        rankings = [
            search.find_approximate(probe.key, probe.signature, probe.limit)
            for probe in request.probes
        ]
    interleaved = dict.fromkeys(chain.from_iterable(zip_longest(*rankings)))
    return indexing.GatherResponse(
        ids=[image_id for image_id in interleaved if image_id is not None]
    )
