"""Optimization of an embedded index while it serves requests.

A child process optimizes a copy of the shard. The points that changed meanwhile are then carried
over, and the copy replaces the shard. Up to that step, a crash only leaves a directory to delete.
"""

import json
import logging
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import qdrant_edge as edge

from podoba.indexing.vector_store import edge_files
from podoba.indexing.vector_store.edge_index import EdgeIndex, Manifest
from podoba_core.contracts.errors import Unavailable
from podoba_core.runtime import metrics
from podoba_core.runtime.disk import BLOB_RESERVE_BYTES, require_space
from podoba_core.runtime.sparse_files import copy_sparse_tree, measure_disk_usage
from podoba_core.runtime.subprocesses import build_child_command

log = logging.getLogger(__name__)

CARRY_OVER_BATCH_SIZE = 128


class _Cancelled(Exception):
    """The store was closed, or the index was dropped, or its vectors were changed."""


class Optimizer(threading.Thread):
    """A thread that optimizes `index` once. `lock_store` excludes every other call to Edge."""

    def __init__(
        self,
        index: EdgeIndex,
        graph_keys: Sequence[str],
        fields: Sequence[str],
        lock_store: Callable[[], AbstractContextManager[None]],
    ) -> None:
        super().__init__(name="optimizer", daemon=True)
        self.index = index
        self.failed_at: float | None = None
        self._arguments = json.dumps(graph_keys), json.dumps(fields)
        self._lock_store = lock_store
        self._manifest = Manifest(shard_number=index.manifest.shard_number + 1)
        self._source = index.shard_directory
        self._target = self._manifest.get_shard_directory(index.directory)
        self._cancellation = threading.Event()

    def cancel(self) -> None:
        """Stop the optimization, and wait for the thread to end."""
        self._cancellation.set()
        self.join()

    def _get_changed_keys(self) -> set[int]:
        """Return the keys written since the copy began, or raise `_Cancelled`."""
        changed_keys = self.index.changed_keys
        if changed_keys is None or self._cancellation.is_set():
            raise _Cancelled
        return changed_keys

    def _run_child(self, *command: str | Path) -> None:
        with subprocess.Popen(build_child_command(*command), stdin=subprocess.DEVNULL) as child:
            try:
                while child.poll() is None:
                    self._get_changed_keys()
                    time.sleep(0.01)
            finally:
                child.kill()
        if child.returncode:
            raise Unavailable(f"{command[0]} ended with status {child.returncode}")

    def _copy_paths(self, paths: Iterable[Path]) -> None:
        for path in paths:
            target = self._target / path.relative_to(self._source)
            copy_sparse_tree(path, target, on_progress=self._get_changed_keys)

    def _copy_points(self, copy: edge.EdgeShard, keys: list[Any]) -> None:
        records: list[Any] = self.index.shard.retrieve(keys, True, True)
        points = [edge.Point(record.id, record.vector or {}, record.payload) for record in records]
        copy.update(edge.UpdateOperation.delete_points(keys))
        copy.update(edge.UpdateOperation.upsert_points(points))

    def _replace_shard(self) -> None:
        index, copy = self.index, edge.EdgeShard.load(str(self._target))
        original = index.shard
        try:
            while index.shard is original:
                time.sleep(0.005)  # lets searches take the lock
                with index.write_lock, self._lock_store():
                    changed_keys = self._get_changed_keys()
                    batch_size = min(CARRY_OVER_BATCH_SIZE, len(changed_keys))
                    self._copy_points(copy, [changed_keys.pop() for _ in range(batch_size)])
                    if not changed_keys:
                        copy.flush()
                        index.switch_shard(copy, self._manifest)
        finally:
            time.sleep(0.05)
            (original if index.shard is copy else copy).close()

    def _optimize_copy(self) -> None:
        shard_bytes = measure_disk_usage(self._source)
        require_space(self._source, 2 * shard_bytes + BLOB_RESERVE_BYTES)
        with self.index.write_lock:  # every write flushes, so the files are complete
            self.index.changed_keys = set()
            mutable_paths, immutable_paths = edge_files.split_files_for_copy(self._source)
            self._copy_paths(mutable_paths)
        self._copy_paths(immutable_paths)
        self._run_child(sys.executable, "-P", edge_files.__file__, self._target, *self._arguments)
        self._manifest.unoptimizable_count = edge_files.count_unoptimized_points(self._target)
        self._replace_shard()

    def run(self) -> None:
        """Optimize the index, log a failure, and delete the shard that is not in use."""
        name, started_at, outcome = self.index.directory.name, time.monotonic(), "done"
        try:
            self._optimize_copy()
            log.info("optimized %s in %.0f s", name, time.monotonic() - started_at)
        except _Cancelled:
            outcome = "stopped"
        except Exception as error:  # Edge raises nothing more specific
            outcome, self.failed_at = "failed", time.monotonic()
            log.warning("could not optimize %s, so its searches stay slower: %s", name, error)
        finally:
            self.index.changed_keys = None
            is_replaced = self.index.shard_directory == self._target
            shutil.rmtree(self._source if is_replaced else self._target, ignore_errors=True)
            metrics.OPTIMIZATIONS.labels(outcome).inc()
