"""One open index of the embedded store: an Edge shard, and a manifest of its files.

Edge does not sync its log, so the catalog keeps each update until the shard is flushed.
"""

import shutil
import threading
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import qdrant_edge as edge
from pydantic import BaseModel, ValidationError

from podoba.indexing.vector_store import edge_files, policy
from podoba.indexing.vector_store.base import IndexDamaged, VectorKind
from podoba_core.runtime.disk import INDEX_RESERVE_BYTES, require_space, write_durably

MANIFEST_FILE = "manifest.json"


class Manifest(BaseModel):
    """Which shard directory is current, and the sizes of its files at the last flush."""

    shard_number: int = 0
    file_sizes: dict[str, int] = {}
    # The points that the last optimization left as they were, for having no vectors.
    unoptimizable_count: int = 0

    def get_shard_directory(self, index_directory: Path) -> Path:
        """Return the directory of the shard that this manifest describes."""
        return index_directory / f"shard-{self.shard_number}"


def read_manifest(directory: Path) -> Manifest:
    """Return the manifest of the index in `directory`, or raise `IndexDamaged`."""
    path = directory / MANIFEST_FILE
    try:
        return Manifest.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        missing = path if directory.is_dir() else directory
        raise IndexDamaged(directory.name, f"{missing} is missing") from None
    except ValidationError:
        raise IndexDamaged(directory.name, f"{path} is truncated or corrupt") from None


def _write_manifest(directory: Path, manifest: Manifest) -> None:
    write_durably(directory / MANIFEST_FILE, manifest.model_dump_json().encode())


def _get_vector_options(kind: VectorKind) -> dict[str, Any]:
    max_sim = edge.MultiVectorConfig(edge.MultiVectorComparator.MaxSim)
    return {
        "size": kind.size,
        "distance": getattr(edge.Distance, policy.DISTANCES[kind.metric]),
        "multivector_config": max_sim if kind.is_multivector else None,
        "datatype": getattr(edge.VectorStorageDatatype, kind.datatype.title()),
    }


def create_index_files(directory: Path, vectors: Sequence[VectorKind]) -> None:
    """Create an empty shard and its manifest in `directory`."""
    config = edge.EdgeConfig(
        {
            kind.key: edge.EdgeVectorParams(
                **_get_vector_options(kind), memory=edge_files.MEMORY_PLACEMENT
            )
            for kind in vectors
        },
        # Edge requires one vector from the start; an empty sparse one costs nothing.
        None if vectors else {"none": edge.EdgeSparseVectorParams()},
        id_tracker_memory=edge_files.MEMORY_PLACEMENT,
        # The catalog could replay the updates, but without its log Edge reuses operation numbers
        # after a kill, and then ignores later writes to some points.
        wal_enabled=True,
    )
    shard_directory = Manifest().get_shard_directory(directory)
    edge.EdgeShard.create(str(shard_directory), config).close()
    _write_manifest(directory, Manifest(file_sizes=edge_files.measure_files(shard_directory)))


class EdgeIndex:
    """An open index. Opening it raises `IndexDamaged` if a file is missing or truncated."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.manifest = read_manifest(directory)
        self.check_files()
        try:
            self._set_shard(edge.EdgeShard.load(str(self.shard_directory)))
        except KeyboardInterrupt, SystemExit:
            raise
        except BaseException as error:  # Edge raises nothing specific, and a panic is no Exception
            require_space(directory, INDEX_RESERVE_BYTES)
            raise IndexDamaged(directory.name, f"{self.shard_directory}: {error}") from error
        for leftover in set(directory.glob("shard-*")) - {self.shard_directory}:
            shutil.rmtree(leftover, ignore_errors=True)
        # Held by each write, and taken before the store's lock. Reads do not need it.
        self.write_lock = threading.RLock()
        # While a copy is optimized: the points that have changed since it was made.
        self.changed_keys: set[int] | None = None
        self.used_at = time.monotonic()

    @property
    def shard_directory(self) -> Path:
        return self.manifest.get_shard_directory(self.directory)

    def check_files(self) -> None:
        """Raise `IndexDamaged` if a file of the manifest is missing or truncated."""
        if damage := edge_files.find_damage(self.shard_directory, self.manifest.file_sizes):
            raise IndexDamaged(self.directory.name, damage)

    def _set_shard(self, shard: edge.EdgeShard) -> None:
        self.shard = shard
        self.has_graph = edge_files.read_vector_keys(self.shard_directory)
        self.indexed_fields = set(shard.info().payload_schema)

    def _save_manifest(self, manifest: Manifest) -> None:
        if manifest != self.manifest:
            _write_manifest(self.directory, manifest)
            self.manifest = manifest

    def update(self, operations: Iterable[edge.UpdateOperation]) -> None:
        """Apply the operations, and make them durable.

        The files are measured before and after the write. Before, because a write to a truncated
        file can kill the process or hide the damage; after, because the manifest must cover the
        bytes that this write appends.
        """
        self.check_files()
        require_space(self.directory, INDEX_RESERVE_BYTES)
        for operation in operations:
            self.shard.update(operation)
        self.shard.flush()
        file_sizes = edge_files.measure_files(self.shard_directory)
        self._save_manifest(self.manifest.model_copy(update={"file_sizes": file_sizes}))

    def add_vectors(self, vectors: Sequence[VectorKind]) -> None:
        """Add those of the named vectors that the shard lacks."""
        if new_kinds := [kind for kind in vectors if kind.key not in self.has_graph]:
            self.changed_keys = None  # a copy that is being optimized would lack them
            create = edge.UpdateOperation.create_dense_vector
            self.update(create(kind.key, **_get_vector_options(kind)) for kind in new_kinds)
            self._set_shard(self.shard)

    def remove_vector(self, descriptor_key: str) -> None:
        """Remove a named vector, if the shard has it."""
        if descriptor_key in self.has_graph:
            self.changed_keys = None
            # After a crash in between, the deleted files must not count as damage.
            self._save_manifest(self.manifest.model_copy(update={"file_sizes": {}}))
            self.update([edge.UpdateOperation.delete_vector_name(descriptor_key)])
            self._set_shard(self.shard)

    def switch_shard(self, shard: edge.EdgeShard, manifest: Manifest) -> None:
        """Serve from another flushed shard. Saving its manifest is the atomic step."""
        file_sizes = edge_files.measure_files(manifest.get_shard_directory(self.directory))
        self._save_manifest(manifest.model_copy(update={"file_sizes": file_sizes}))
        self._set_shard(shard)

    def close(self) -> None:
        """Close the shard, and cancel a running optimization of it."""
        self.changed_keys = None
        self.shard.close()
