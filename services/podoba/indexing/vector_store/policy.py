"""The index settings of both vector stores, in Qdrant's JSON terms.

Edge's optimizer process imports this module, so it has no costly imports at the top level.
"""

from collections.abc import Iterable
from typing import Any

# Payload fields. Every other one holds numbers that are filtered by range.
TERMS_FIELD = "terms"
VERSION_FIELD = "version"

# Vectors, payload indexes and id mappings stay on disk, and are read through the page cache.
MEMORY_PLACEMENT = "cold"
# Vectors with the cosine metric are stored normalized.
DISTANCES = {"cosine": "Dot", "euclidean": "Euclid", "manhattan": "Manhattan"}
# With fewer values, a byte for each would be too coarse and would save little.
MIN_QUANTIZED_SIZE = 64
GRAPH_LINK_COUNT = 16
# A filter that leaves fewer points than this is searched exactly, in a few milliseconds.
MAX_EXACT_SEARCH_POINTS = 40_000
# `hnsw_ef` of a search, and of its repetition if it finds no close point.
SEARCH_WIDTH = 128
WIDE_SEARCH_WIDTH = 4096
# ACORN keeps a graph connected under a filter that leaves at most this fraction of its points.
ACORN_MAX_SELECTIVITY = 0.3


def select_datatype(size: int, metric: str, is_coarse: bool) -> str:
    """Return the type in which the values of a named vector are stored."""
    if size < MIN_QUANTIZED_SIZE or metric == "manhattan":
        return "float16"
    return "turbo4" if is_coarse else "turbo8"


def build_hnsw_config(vector_size: int, has_graph: bool) -> dict[str, Any]:
    """Return the HNSW parameters of a named vector. Payload indexes add no links to its graph."""
    return {
        "m": GRAPH_LINK_COUNT if has_graph else 0,
        "payload_m": 0,
        "ef_construct": 100,
        "full_scan_threshold": MAX_EXACT_SEARCH_POINTS * vector_size // 1024 + 10,  # in KiB
    }


def build_payload_index(field: str) -> dict[str, Any]:
    """Return the type and the parameters of the index of a payload field."""
    options = {"memory": MEMORY_PLACEMENT, "enable_hnsw": False}
    if field in (TERMS_FIELD, VERSION_FIELD):
        is_terms = field == TERMS_FIELD
        return {"type": "integer", "lookup": is_terms, "range": not is_terms, **options}
    return {"type": "float", **options}


def select_hnsw_keys(descriptor_keys: Iterable[str]) -> list[str]:
    """Return the keys of the vectors that get an HNSW graph, which is costly to build.

    With `dinov2` enabled, the standard profile's other vectors are seldom a first stage, so they
    are scanned.
    """
    from podoba_core.vision.learned.dinov2 import DINOV2
    from podoba_core.vision.registry import PROFILES, get_descriptor_by_key

    descriptors = [get_descriptor_by_key(key) for key in descriptor_keys]
    has_model = any(descriptor.name == DINOV2.name for descriptor in descriptors)
    scanned_names = (
        set(PROFILES["standard"]) - {DINOV2.name} if has_model else {"palette", "qualities"}
    )
    return [
        descriptor.key
        for descriptor in descriptors
        if descriptor.embedding
        and not descriptor.embedding.is_multivector
        and descriptor.name not in scanned_names
    ]
