"""Qdrant's engine inside this process, with a directory for each index."""

import shutil
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import qdrant_edge as edge

from podoba.indexing.vector_store import edge_files, policy
from podoba.indexing.vector_store.base import (
    IndexDamaged,
    Point,
    PointCondition,
    Vector,
    VectorKind,
    VectorStore,
    build_qdrant_filter,
)
from podoba.indexing.vector_store.edge_index import EdgeIndex, create_index_files, read_manifest
from podoba.indexing.vector_store.edge_optimizer import Optimizer
from podoba.indexing.vector_store.policy import VERSION_FIELD
from podoba_core.contracts.documents.records import LIBRARY_LOCK_FILE
from podoba_core.contracts.errors import LibraryHeld, PodobaError, Unavailable
from podoba_core.runtime.disk import INDEX_RESERVE_BYTES, require_space

INDEX_DIRECTORY = "index"
# An open shard takes about 60 memory maps and a few threads.
MAX_OPEN_INDEXES = 32
IDLE_TIMEOUT_SECONDS = 300
# Optimizing copies the whole shard, so a large one waits until this fraction of it is new.
MIN_NEW_FRACTION = 0.04
OPTIMIZATION_RETRY_SECONDS = 600


class EdgeStore(VectorStore):
    """A vector store in the library's directory. It holds the library lock while it is open."""

    def __init__(self, library: Path, optimize_after: int) -> None:
        if version_error := edge_files.find_version_error():
            raise Unavailable(version_error)
        self._directory = library / INDEX_DIRECTORY
        self._file_lock = filelock.FileLock(library / LIBRARY_LOCK_FILE, thread_local=False)
        try:
            library.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file_lock.acquire(blocking=False)
        except filelock.Timeout:
            raise LibraryHeld(f"another process holds the library {library}") from None
        except OSError as error:
            raise Unavailable(f"cannot open the library {library}: {error.strerror}") from error
        self._open_indexes = OrderedDict[str, EdgeIndex]()  # the least recently used first
        self._lock = threading.RLock()
        self._optimize_after = optimize_after
        self._optimizer: Optimizer | None = None
        self._retry_times: dict[str, float] = {}
        # Held to start or cancel the optimizer, and taken before any other lock.
        self._optimizer_lock = threading.Lock()

    @contextmanager
    def _lock_store(self) -> Iterator[None]:
        with self._lock:
            if not self._file_lock.is_locked:
                raise Unavailable("the library is closed")
            try:
                yield
            except PodobaError:
                raise
            except Exception as error:  # Edge raises nothing more specific
                raise Unavailable(f"the vector index failed: {error}") from error

    def _is_optimizing(self, index: EdgeIndex | None) -> bool:
        return bool(
            self._optimizer and self._optimizer.is_alive() and self._optimizer.index is index
        )

    def _close_if_unused(self, index_name: str) -> None:
        if not self._is_optimizing(self._open_indexes[index_name]):
            self._open_indexes.pop(index_name).close()

    @contextmanager
    def _open_for_reading(self, index_name: str) -> Iterator[EdgeIndex]:
        with self._lock_store():
            if index_name not in self._open_indexes:
                self._open_indexes[index_name] = EdgeIndex(self._directory / index_name)
                for oldest in list(self._open_indexes)[:-MAX_OPEN_INDEXES]:
                    self._close_if_unused(oldest)
            self._open_indexes.move_to_end(index_name)
            self._open_indexes[index_name].used_at = time.monotonic()
            try:
                yield self._open_indexes[index_name]
            except IndexDamaged:  # reading a mapped file that was truncated would kill the process
                self._close_if_unused(index_name)
                raise

    @contextmanager
    def _open_for_writing(self, index_name: str) -> Iterator[EdgeIndex]:
        while True:
            with self._open_for_reading(index_name) as index:
                write_lock = index.write_lock
            with write_lock, self._open_for_reading(index_name) as index:
                if index.write_lock is write_lock:  # else it was closed and opened in between
                    yield index
                    return

    def check_health(self) -> None:
        with self._lock_store():
            pass

    def create_index(self, index_name: str, vectors: Sequence[VectorKind]) -> None:
        with self._lock_store():
            self._directory.mkdir(mode=0o700, exist_ok=True)
            require_space(self._directory, INDEX_RESERVE_BYTES)
            create_index_files(self._directory / index_name, vectors)

    def drop_index(self, index_name: str) -> None:
        with self._optimizer_lock:
            if self._optimizer and self._is_optimizing(self._open_indexes.get(index_name)):
                self._optimizer.cancel()
            with self._lock_store():
                if index_name in self._open_indexes:
                    self._open_indexes.pop(index_name).close()
                if (self._directory / index_name).exists():
                    shutil.rmtree(self._directory / index_name)

    def list_indexes(self) -> list[str]:
        return sorted(path.name for path in self._directory.glob("*") if path.is_dir())

    def add_vectors(self, index_name: str, vectors: Sequence[VectorKind]) -> None:
        with self._open_for_reading(index_name) as index:
            if all(kind.key in index.has_graph for kind in vectors):
                return
        with self._open_for_writing(index_name) as index:
            index.add_vectors(vectors)

    def remove_vector(self, index_name: str, descriptor_key: str) -> None:
        with self._open_for_writing(index_name) as index:
            index.remove_vector(descriptor_key)

    def write_points(
        self, index_name: str, points: Sequence[Point], deleted_keys: Sequence[int]
    ) -> None:
        edge_points = [edge.Point(key, {**vectors}, payload) for key, vectors, payload in points]
        changed_keys = [*deleted_keys, *(point.key for point in points)]
        # Points are deleted first. When Edge grows a multivector in place, a kill can leave its
        # parts on space that is then given to another point.
        operations = [
            edge.UpdateOperation.delete_points([*changed_keys]),
            edge.UpdateOperation.upsert_points(edge_points),
        ]
        with self._open_for_writing(index_name) as index:
            if index.changed_keys is not None:
                index.changed_keys.update(changed_keys)
            index.update(operations)

    def count_points(self, index_name: str) -> int:
        with self._open_for_reading(index_name) as index:
            return index.shard.info().points_count

    def list_versions(self, index_name: str, first_key: int, limit: int) -> dict[int, int]:
        request = edge.ScrollRequest(
            offset=first_key, limit=limit, with_payload=[VERSION_FIELD], with_vector=False
        )
        with self._open_for_reading(index_name) as index:
            records: list[Any] = index.shard.scroll(request)[0]
        return {record.id: (record.payload or {}).get(VERSION_FIELD, 0) for record in records}

    def get_versions(self, index_name: str, keys: Sequence[int]) -> dict[int, int]:
        with self._open_for_reading(index_name) as index:
            records: list[Any] = index.shard.retrieve([*keys], [VERSION_FIELD], False)
        return {record.id: (record.payload or {}).get(VERSION_FIELD, 0) for record in records}

    def check_integrity(self, index_name: str) -> None:
        with self._open_for_reading(index_name) as index:
            read_manifest(index.directory)
            index.check_files()

    def get_indexed_fields(self, index_name: str) -> set[str]:
        with self._open_for_reading(index_name) as index:
            return index.indexed_fields

    def _query_points(
        self,
        index_name: str,
        descriptor_key: str,
        vector: Vector,
        conditions: Sequence[PointCondition],
        limit: int,
        search_width: int,
    ) -> dict[int, float]:
        query = edge.Query.Nearest(vector, using=descriptor_key)
        # With no filter, Edge fails on a vector that was added after an optimization.
        point_filter = build_qdrant_filter(
            conditions or [PointCondition(keys=[0], negated=True)],
            edge,
            lambda keys: edge.HasIdCondition({*keys}),
            edge.RangeFloat,
        )
        acorn = edge.AcornSearchParams(True, policy.ACORN_MAX_SELECTIVITY)
        params = edge.SearchParams(hnsw_ef=search_width, acorn=acorn)
        request = edge.QueryRequest(limit, query=query, filter=point_filter, params=params)
        with self._open_for_reading(index_name) as index:
            points: list[Any] = index.shard.query(request)
        return {point.id: point.score for point in points}

    def _count_graph_points(self, index_name: str, descriptor_key: str) -> int:
        with self._open_for_reading(index_name) as index:
            return index.shard.info().points_count if index.has_graph.get(descriptor_key) else 0

    def optimize_if_due(
        self, index_name: str, graph_keys: Sequence[str], list_fields: Callable[[], Sequence[str]]
    ) -> bool:
        with self._optimizer_lock:
            if previous := self._optimizer:
                if previous.is_alive():
                    return True
                if previous.failed_at:
                    retry_at = previous.failed_at + OPTIMIZATION_RETRY_SECONDS
                    self._retry_times[previous.index.directory.name] = retry_at
            if time.monotonic() < self._retry_times.get(index_name, 0):
                return True
            with self._open_for_reading(index_name) as index:
                new_count = edge_files.count_unoptimized_points(index.shard_directory)
                new_count -= index.manifest.unoptimizable_count
                point_count = index.shard.info().points_count
                if new_count >= max(self._optimize_after, MIN_NEW_FRACTION * point_count):
                    self._optimizer = Optimizer(index, graph_keys, list_fields(), self._lock_store)
                    self._optimizer.start()
        return False

    def close_idle_indexes(self) -> None:
        with self._lock_store():
            for index_name, index in list(self._open_indexes.items()):
                if time.monotonic() - index.used_at > IDLE_TIMEOUT_SECONDS:
                    self._close_if_unused(index_name)

    def close(self) -> None:
        with self._optimizer_lock:
            if self._optimizer:
                self._optimizer.cancel()
            with self._lock:
                while self._open_indexes:
                    self._open_indexes.popitem()[1].close()
                self._file_lock.release()
