"""A Qdrant server, through qdrant-client."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import UnexpectedResponse

from podoba.indexing.vector_store import policy, server_nodes, server_schema
from podoba.indexing.vector_store.base import (
    DIVERGED_VERSION,
    IndexDamaged,
    Point,
    PointCondition,
    Vector,
    VectorKind,
    VectorStore,
    build_qdrant_filter,
)
from podoba.indexing.vector_store.policy import TERMS_FIELD, VERSION_FIELD
from podoba.indexing.vector_store.server_nodes import CollectionMissing, NodePool, ResponseTimeout
from podoba_core.contracts.errors import Unavailable
from podoba_core.runtime.settings import Settings

# Keeps a request under the server's limit of 32 MiB.
POINT_BATCH_SIZE = 128
SCROLL_PAGE_SIZE = 2000
# Conditional writes need all replicas to apply them in one order.
WRITE_ORDERING = models.WriteOrdering.MEDIUM
# Well under PODOBA_QUERY_TIMEOUT's default, so that the request that causes a write succeeds.
WRITE_TIMEOUT_SECONDS = 4.0
# Qdrant waits this long for a new collection's replica on a node that is down, and then goes on.
CREATION_TIMEOUT_SECONDS = 5
INFO_TTL_SECONDS = 10.0
# How long one call of `optimize_if_due` may go on requesting payload indexes.
SCHEMA_UPDATE_TIMEOUT_SECONDS = 1


class _CachedInfo(NamedTuple):
    info: models.CollectionInfo
    expires_at: float


def _build_filter(conditions: Sequence[PointCondition]) -> Any:
    return build_qdrant_filter(
        conditions, models, lambda keys: models.HasIdCondition(has_id=[*keys]), models.Range
    )


def _apply_limit(value: int, limit: int | None) -> int:
    return min(value, limit or value)


def _parse_version(version: str) -> list[int]:
    return [int(number) for number in version.split(".")[:2]]


def _read_versions(points: Sequence[Any]) -> dict[int, int]:
    return {point.id: point.payload.get(VERSION_FIELD, 0) for point in points}


def _merge_versions(versions_by_node: Sequence[dict[int, int]]) -> dict[int, int]:
    """Return the version of each point that any node has, in the order of the keys."""
    merged = {}
    for key in sorted(set[int]().union(*versions_by_node)):
        distinct = {versions.get(key, DIVERGED_VERSION) for versions in versions_by_node}
        merged[key] = distinct.pop() if len(distinct) == 1 else DIVERGED_VERSION
    return merged


class ServerStore(VectorStore):
    """A vector store in a Qdrant server, with a client for each of its nodes.

    An index is the collection `PREFIX_INDEXNAME`.
    """

    is_shared = True

    def __init__(
        self, *clients: QdrantClient, prefix: str = "podoba", shards: int = 1, replicas: int = 1
    ) -> None:
        self._nodes = NodePool(clients)
        self._prefix = f"{prefix}_"
        self._shards = shards
        self._replicas = replicas
        self._cached_infos: dict[str, _CachedInfo] = {}
        # The indexes whose last write timed out.
        self._slow_indexes: set[str] = set()

    @contextmanager
    def _resolve_collection(self, index_name: str) -> Iterator[str]:
        """Yield the Qdrant collection's name, and raise `IndexDamaged` if it is missing."""
        try:
            yield (collection := self._prefix + index_name)
        except CollectionMissing as error:
            raise IndexDamaged(index_name, f"Qdrant has no collection {collection}") from error

    def call[Result](
        self, method: Callable[..., Result], index_name: str, *arguments: Any, **options: Any
    ) -> Result:
        """Call an idempotent `method` of `QdrantClient` on the collection of `index_name`."""
        with self._resolve_collection(index_name) as collection:
            return self._nodes.call(
                lambda client: method(client, collection, *arguments, **options)
            )

    def _fetch_info(self, index_name: str) -> models.CollectionInfo:
        info = self.call(QdrantClient.get_collection, index_name)
        self._cached_infos[index_name] = _CachedInfo(info, time.monotonic() + INFO_TTL_SECONDS)
        return info

    def _get_info(self, index_name: str) -> models.CollectionInfo:
        """Return the collection's description, which may be up to `INFO_TTL_SECONDS` old."""
        cached = self._cached_infos.get(index_name)
        if cached and time.monotonic() < cached.expires_at:
            return cached.info
        return self._fetch_info(index_name)

    def _get_limits(self, index_name: str) -> models.StrictModeConfigOutput:
        return server_schema.get_limits(self._get_info(index_name))

    def check_health(self) -> None:
        self.call(QdrantClient.collection_exists, "")  # unlike `info`, this needs the API key
        version = self._nodes.call(QdrantClient.info).version
        if _parse_version(version) < _parse_version(server_nodes.MIN_SERVER_VERSION):
            raise Unavailable(
                f"the Qdrant server has version {version}; "
                f"Podoba needs {server_nodes.MIN_SERVER_VERSION} or newer"
            )

    def create_index(self, index_name: str, vectors: Sequence[VectorKind]) -> None:
        def create_collection(client: QdrantClient, collection: str) -> None:
            try:
                client.create_collection(
                    collection,
                    shard_number=self._shards,
                    replication_factor=self._replicas,
                    timeout=CREATION_TIMEOUT_SECONDS,
                    **server_schema.build_collection_options(vectors),
                )
            except UnexpectedResponse as error:
                if error.status_code != 409:  # else an attempt on another node has created it
                    raise

        self.check_health()
        self.call(create_collection, index_name)
        for field in (TERMS_FIELD, VERSION_FIELD):
            self._create_payload_index(index_name, field, wait=True)

    def _create_payload_index(self, index_name: str, field: str, wait: bool) -> None:
        schema = server_schema.build_field_schema(field)
        self.call(QdrantClient.create_payload_index, index_name, field, schema, wait=wait)
        self._cached_infos.pop(index_name, None)

    def drop_index(self, index_name: str) -> None:
        self._cached_infos.pop(index_name, None)
        self._slow_indexes.discard(index_name)
        self.call(QdrantClient.delete_collection, index_name)

    def list_indexes(self) -> list[str]:
        collections = self._nodes.call(QdrantClient.get_collections).collections
        names = [collection.name for collection in collections]
        return [name.removeprefix(self._prefix) for name in names if name.startswith(self._prefix)]

    def add_vectors(self, index_name: str, vectors: Sequence[VectorKind]) -> None:
        existing = server_schema.get_vectors(self._fetch_info(index_name))
        for kind in (kind for kind in vectors if kind.key not in existing):
            config = server_schema.build_vector_config(kind)
            self.call(QdrantClient.create_vector_name, index_name, kind.key, config)
        if server_schema.forbids_exact_search(self._get_info(index_name)):
            self._update_config(index_name, graph_keys=())  # before the first search

    def _update_config(self, index_name: str, graph_keys: Collection[str]) -> None:
        if changes := server_schema.build_config_changes(self._fetch_info(index_name), graph_keys):
            self.call(QdrantClient.update_collection, index_name, **changes)
            self._cached_infos.pop(index_name, None)

    def remove_vector(self, index_name: str, descriptor_key: str) -> None:
        if descriptor_key in server_schema.get_vectors(self._fetch_info(index_name)):
            self.call(QdrantClient.delete_vector_name, index_name, descriptor_key)

    def _write(
        self, method: Callable[..., Any], index_name: str, *arguments: Any, **options: Any
    ) -> None:
        """Call a `method` that changes points, without waiting behind a long operation.

        A shard applies no write while it builds a payload index. After a write has timed out,
        later ones fail at once until the shards' queues are empty. The catalog keeps them.
        """
        timeout = WRITE_TIMEOUT_SECONDS
        if index_name in self._slow_indexes:
            if (queue := self._fetch_info(index_name).update_queue) and queue.length:
                raise Unavailable("Qdrant is still applying earlier operations to the index")
            timeout = server_nodes.RESPONSE_TIMEOUT_SECONDS
        with self._resolve_collection(index_name) as collection:
            try:
                self._nodes.call(
                    lambda client: method(
                        client, collection, *arguments, ordering=WRITE_ORDERING, **options
                    ),
                    timeout,
                )
            except ResponseTimeout:
                self._slow_indexes.add(index_name)
                raise
        self._slow_indexes.discard(index_name)

    def write_points(
        self, index_name: str, points: Sequence[Point], deleted_keys: Sequence[int]
    ) -> None:
        points_by_version = defaultdict[int, list[models.PointStruct]](list)
        for key, vectors, payload in points:
            point = models.PointStruct(id=key, vector={**vectors}, payload=payload)
            points_by_version[payload[VERSION_FIELD]].append(point)
        max_batch_size = self._get_limits(index_name).upsert_max_batchsize
        for version, same_version in points_by_version.items():
            # A request that timed out may still arrive, and must not undo a later one.
            is_older = _build_filter([PointCondition(ranges=[(VERSION_FIELD, {"lte": version})])])
            for batch in batched(same_version, _apply_limit(POINT_BATCH_SIZE, max_batch_size)):
                self._write(QdrantClient.upsert, index_name, [*batch], update_filter=is_older)
        if deleted_keys:
            selector = models.PointIdsList(points=[*deleted_keys])
            self._write(QdrantClient.delete, index_name, selector)

    def count_points(self, index_name: str) -> int:
        if not server_schema.forbids_exact_search(self._get_info(index_name)):
            return self.call(QdrantClient.count, index_name, exact=True).count
        point_count, first_key = 0, 0
        while versions := self.list_versions(index_name, first_key, SCROLL_PAGE_SIZE):
            point_count, first_key = point_count + len(versions), max(versions) + 1
        return point_count

    def estimate_point_count(self, index_name: str) -> int:
        return self.call(QdrantClient.count, index_name, exact=False).count

    def _is_replicated(self, index_name: str) -> bool:
        return (self._get_info(index_name).config.params.replication_factor or 1) > 1

    def _read_from_each_node(
        self, read: Callable[[QdrantClient, str], dict[int, int]], index_name: str
    ) -> list[dict[int, int]]:
        """Return the result of `read` on each node. A node prefers its own replicas."""
        if not self._is_replicated(index_name):
            return [self.call(read, index_name)]
        with self._resolve_collection(index_name) as collection:
            return self._nodes.call_all(lambda client: read(client, collection))

    def list_versions(self, index_name: str, first_key: int, limit: int) -> dict[int, int]:
        max_page_size = self._get_limits(index_name).max_query_limit

        def scroll(client: QdrantClient, collection: str) -> dict[int, int]:
            versions: dict[int, int] = {}
            offset: Any = first_key
            while offset is not None and len(versions) < limit:
                page_size = _apply_limit(limit - len(versions), max_page_size)
                points, offset = client.scroll(
                    collection, limit=page_size, offset=offset, with_payload=[VERSION_FIELD]
                )
                versions |= _read_versions(points)
            return versions

        merged = _merge_versions(self._read_from_each_node(scroll, index_name))
        return dict([*merged.items()][:limit])

    def get_versions(self, index_name: str, keys: Sequence[int]) -> dict[int, int]:
        def retrieve(client: QdrantClient, collection: str, **options: Any) -> dict[int, int]:
            return _read_versions(client.retrieve(collection, keys, [VERSION_FIELD], **options))

        results = self._read_from_each_node(retrieve, index_name)
        if self._is_replicated(index_name):
            # This omits a point on which the replicas disagree, even behind a load balancer.
            retrieve_from_all = partial(retrieve, consistency=models.ReadConsistencyType.ALL)
            results.append(self.call(retrieve_from_all, index_name))
        return _merge_versions(results)

    def get_indexed_fields(self, index_name: str) -> Collection[str]:
        return set(self._get_info(index_name).payload_schema)

    def _query_points(
        self,
        index_name: str,
        descriptor_key: str,
        vector: Vector,
        conditions: Sequence[PointCondition],
        limit: int,
        search_width: int,
    ) -> dict[int, float]:
        limits = self._get_limits(index_name)
        params = models.SearchParams(
            hnsw_ef=_apply_limit(search_width, limits.search_max_hnsw_ef),
            acorn=models.AcornSearchParams(
                enable=True, max_selectivity=policy.ACORN_MAX_SELECTIVITY
            ),
        )
        scores: dict[int, float] = {}
        while len(scores) < limit:
            page_size = _apply_limit(limit - len(scores), limits.max_query_limit)
            # Unlike an offset, this neither repeats nor skips points with equal scores.
            exclusions = [PointCondition(keys=scores, negated=True)] if scores else []
            points: list[Any] = self.call(
                QdrantClient.query_points,
                index_name,
                vector,
                using=descriptor_key,
                query_filter=_build_filter([*conditions, *exclusions]),
                search_params=params,
                limit=page_size,
                with_payload=False,
            ).points
            scores |= {point.id: point.score for point in points}
            if len(points) < page_size:
                break
        return scores

    def _count_graph_points(self, index_name: str, descriptor_key: str) -> int:
        info = self._get_info(index_name)
        vector = server_schema.get_vectors(info).get(descriptor_key)
        has_graph = vector and vector.hnsw_config and vector.hnsw_config.m
        return (info.points_count or 0) if has_graph else 0

    def optimize_if_due(
        self, index_name: str, graph_keys: Sequence[str], list_fields: Callable[[], Sequence[str]]
    ) -> bool:
        """Apply the index policy to the collection. The server then optimizes it by itself."""
        deadline = time.monotonic() + SCHEMA_UPDATE_TIMEOUT_SECONDS
        self._update_config(index_name, graph_keys)
        fields = server_schema.list_fields_to_index(
            self._get_info(index_name), [*list_fields(), VERSION_FIELD]
        )
        while fields:
            self._create_payload_index(index_name, fields.pop(0), wait=False)
            if time.monotonic() > deadline:
                break
        return bool(fields)

    def close_idle_indexes(self) -> None:
        """Delete the expired descriptions of collections. A server manages its own memory."""
        for index_name, cached in list(self._cached_infos.items()):
            if cached.expires_at < time.monotonic():
                self._cached_infos.pop(index_name, None)

    def close(self) -> None:
        self._nodes.close()


def open_server_store(settings: Settings) -> ServerStore:
    """Return the store on the nodes in PODOBA_QDRANT_URL."""
    api_key = settings.qdrant_api_key.get_secret_value() if settings.qdrant_api_key else None
    return ServerStore(
        *(server_nodes.create_client(url, api_key) for url in settings.qdrant_node_urls),
        prefix=settings.qdrant_prefix,
        shards=settings.qdrant_shards,
        replicas=settings.qdrant_replicas,
    )
