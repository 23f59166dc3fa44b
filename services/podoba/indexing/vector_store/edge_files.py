"""All code that depends on the layout of Qdrant Edge's private files.

Run as a program, this optimizes a shard that no process has open; Edge holds the GIL throughout.
The arguments are the shard's directory, and JSON lists of the vectors that get a graph and of
the payload fields that get an index. It imports no service, so that it starts quickly.
"""

import json
import os
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import qdrant_edge as edge

from podoba.indexing.vector_store import policy
from podoba_core.runtime.disk import sync_tree
from podoba_core.runtime.subprocesses import lower_process_priority

SUPPORTED_VERSION = "0.10."
MEMORY_PLACEMENT: edge.Memory = getattr(edge.Memory, policy.MEMORY_PLACEMENT.title())
# Two that are indexed, and the one that takes writes. Each is searched in full.
SEGMENT_COUNT = 3

_CONFIG_FILE = "edge_config.json"
# Only a segment that takes writes has this file, which grows by an entry for each new point.
_MUTABLE_MAPPINGS_FILE = "mutable_id_tracker.mappings"
_MAPPING_ENTRY_BYTES = 13
_IMMUTABLE_MARKER_FILE = "id_tracker.deleted"
# Repeats what a flush has also written elsewhere. Edge deletes it when it loads the shard.
_JOURNAL_FILE = "tracker_journal.dat"
# The files of the write-ahead log, which are renamed and deleted as it advances.
_LOG_PREFIX = "wal/"


def find_version_error() -> str | None:
    """Return a message if the installed Edge version may have an unsupported file layout."""
    if (installed := version("qdrant-edge-py")).startswith(SUPPORTED_VERSION):
        return None
    return f"qdrant-edge-py {installed} is installed; Podoba needs {SUPPORTED_VERSION}x"


def measure_files(shard: Path) -> dict[str, int]:
    """Return the size of every file of a shard, by its "/"-separated path within the shard."""
    sizes = {}
    for directory, _, names in os.walk(shard):
        for path in (os.path.join(directory, name) for name in names if name != _JOURNAL_FILE):
            with suppress(FileNotFoundError):  # a thread of Edge's renames the log's next file
                sizes[path[len(str(shard)) + 1 :].replace(os.sep, "/")] = os.stat(path).st_size
    return sizes


def find_damage(shard: Path, expected_sizes: Mapping[str, int]) -> str | None:
    """Return a message for a missing or truncated file, which Edge would crash on or skip.

    Between two optimizations Edge's files only grow, except for JSON, which it rewrites.
    """
    sizes = measure_files(shard)
    has_log = any(name.startswith(_LOG_PREFIX) for name in sizes)
    for name, expected_size in expected_sizes.items():
        if name not in sizes:
            if not (name.startswith(_LOG_PREFIX) and has_log):
                return f"{shard / name} is missing"
        elif sizes[name] < expected_size and not _is_json(shard / name):
            return f"{shard / name} has {sizes[name]:,} of {expected_size:,} bytes"
    return None


def _is_json(path: Path) -> bool:
    try:
        return path.suffix == ".json" and json.loads(path.read_bytes()) is not None
    except ValueError:
        return False


def count_unoptimized_points(shard: Path) -> int:
    """Return the number of points that were written to the shard's mutable segments."""
    mappings = shard.glob(f"segments/*/{_MUTABLE_MAPPINGS_FILE}")
    return sum(path.stat().st_size for path in mappings) // _MAPPING_ENTRY_BYTES


def split_files_for_copy(shard: Path) -> tuple[list[Path], list[Path]]:
    """Return the paths that must be copied at one moment, and those that may be during writes.

    In an indexed segment's directories, a write only marks a point as deleted, and that point is
    carried over afterwards.
    """
    mutable = [path for path in shard.iterdir() if path.name != "segments"]
    immutable = list[Path]()
    for segment in (shard / "segments").iterdir():
        is_indexed = (segment / _IMMUTABLE_MARKER_FILE).exists()
        for path in segment.iterdir():
            (immutable if is_indexed and path.is_dir() else mutable).append(path)
    return mutable, immutable


def read_vector_keys(shard: Path) -> dict[str, bool]:
    """Return the names of the shard's vectors, and for each whether it has a graph."""
    vectors = json.loads((shard / _CONFIG_FILE).read_bytes()).get("vectors") or {}
    return {
        key: bool((vector.get("hnsw_config") or {}).get("m")) for key, vector in vectors.items()
    }


def _build_field_index(field: str) -> edge.IntegerIndexParams | edge.FloatIndexParams:
    options = policy.build_payload_index(field)
    options["memory"] = MEMORY_PLACEMENT
    is_integer = options.pop("type") == "integer"
    return (edge.IntegerIndexParams if is_integer else edge.FloatIndexParams)(**options)


def optimize_shard(directory: Path, graph_keys: Collection[str], fields: Collection[str]) -> None:
    """Build graphs for the vectors in `graph_keys`, and payload indexes for `fields`."""
    path = directory / _CONFIG_FILE
    config = json.loads(path.read_bytes())
    for key, vector in config.get("vectors", {}).items():
        vector["memory"] = policy.MEMORY_PLACEMENT
        vector["hnsw_config"] = policy.build_hnsw_config(vector["size"], key in graph_keys)
    config["optimizers"] = {
        "default_segment_number": SEGMENT_COUNT,
        "indexing_threshold": 1,
        "max_segment_size": 2**31,
    }
    path.write_text(json.dumps(config))
    shard = edge.EdgeShard.load(str(directory))
    shard.optimize()
    for field in set(fields) - set(shard.info().payload_schema):
        shard.update(edge.UpdateOperation.create_field_index(field, _build_field_index(field)))
    shard.flush()
    shard.close()
    sync_tree(directory)


if __name__ == "__main__":
    lower_process_priority()
    optimize_shard(Path(sys.argv[1]), json.loads(sys.argv[2]), json.loads(sys.argv[3]))
