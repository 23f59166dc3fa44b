"""The index policy as requests to a Qdrant server, and a collection's differences from it."""

from collections.abc import Collection, Sequence
from typing import Any

from pydantic import BaseModel
from qdrant_client import models

from podoba.indexing.vector_store import policy
from podoba.indexing.vector_store.base import VectorKind

# Qdrant sends each write to all replicas. If this many succeed, it marks the others as dead before
# it responds, and later recovers them. If fewer succeed, it leaves the failed ones active. So a
# higher factor would fail every write during an outage, and let the replicas diverge.
WRITE_CONSISTENCY_FACTOR = 1

_MEMORY = models.Memory(policy.MEMORY_PLACEMENT)
_MAX_SIM = models.MultiVectorConfig(comparator=models.MultiVectorComparator.MAX_SIM)


def _build_vector_options(kind: VectorKind) -> dict[str, Any]:
    return {
        "size": kind.size,
        "distance": policy.DISTANCES[kind.metric],
        "datatype": kind.datatype,
        "multivector_config": _MAX_SIM if kind.is_multivector else None,
    }


def build_collection_options(vectors: Sequence[VectorKind]) -> dict[str, Any]:
    """Return the arguments of `create_collection`. `build_config_changes` enables the graphs."""
    return {
        "vectors_config": {
            kind.key: models.VectorParams(**_build_vector_options(kind), memory=_MEMORY)
            for kind in vectors
        },
        "hnsw_config": models.HnswConfigDiff(m=0, payload_m=0),
        "id_tracker": models.IdTrackerParams(memory=_MEMORY),
        "write_consistency_factor": WRITE_CONSISTENCY_FACTOR,
    }


def build_vector_config(kind: VectorKind) -> models.DenseVectorNameConfig:
    """Return the configuration of a vector that is added to an existing collection."""
    dense = models.DenseVectorConfig(**_build_vector_options(kind))
    return models.DenseVectorNameConfig(dense=dense)


def build_field_schema(field: str) -> models.IntegerIndexParams | models.FloatIndexParams:
    """Return the parameters of the index of a payload field."""
    options = policy.build_payload_index(field)
    is_integer = options["type"] == "integer"
    return (models.IntegerIndexParams if is_integer else models.FloatIndexParams)(**options)


def get_vectors(info: models.CollectionInfo) -> dict[str, models.VectorParams]:
    """Return the collection's named vectors."""
    vectors = info.config.params.vectors
    return vectors if isinstance(vectors, dict) else {}


def get_limits(info: models.CollectionInfo) -> models.StrictModeConfigOutput:
    """Return the limits of the collection's strict mode. If it is disabled, all are None."""
    limits = info.config.strict_mode_config
    return limits if limits and limits.enabled else models.StrictModeConfigOutput()


def forbids_exact_search(info: models.CollectionInfo) -> bool:
    """Return whether strict mode rejects exact counts, and queries on vectors without a graph."""
    return get_limits(info).search_allow_exact is False


def _has_values(config: BaseModel | None, expected: dict[str, Any]) -> bool:
    return all(getattr(config, name, None) == value for name, value in expected.items())


def build_config_changes(
    info: models.CollectionInfo, graph_keys: Collection[str]
) -> dict[str, Any]:
    """Return the arguments of `update_collection` that apply the policy, or none if it applies.

    The datatype of an existing vector cannot be changed. If strict mode forbids exact search,
    every vector gets a graph, since Qdrant then rejects a query on one that has none.
    """
    changes: dict[str, Any] = {}
    if forbids_exact_search(info):
        graph_keys = get_vectors(info)
    for key, vector in get_vectors(info).items():
        hnsw_config = policy.build_hnsw_config(vector.size, key in graph_keys)
        if vector.memory != _MEMORY or not _has_values(vector.hnsw_config, hnsw_config):
            changes.setdefault("vectors_config", {})[key] = models.VectorParamsDiff(
                hnsw_config=models.HnswConfigDiff(**hnsw_config), memory=_MEMORY
            )
    params = info.config.params
    if params.write_consistency_factor != WRITE_CONSISTENCY_FACTOR or not _has_values(
        params.id_tracker, {"memory": _MEMORY}
    ):
        changes["collection_params"] = models.CollectionParamsDiff(
            write_consistency_factor=WRITE_CONSISTENCY_FACTOR,
            id_tracker=models.IdTrackerParams(memory=_MEMORY),
        )
    return changes


def list_fields_to_index(info: models.CollectionInfo, fields: Sequence[str]) -> list[str]:
    """Return the `fields` whose index is outdated, or is missing and allowed by strict mode."""
    indexes = info.payload_schema
    missing = [field for field in fields if field not in indexes]
    if (max_count := get_limits(info).max_payload_index_count) is not None:
        missing = missing[: max(0, max_count - len(indexes))]
        if len(indexes) >= max_count:  # Qdrant counts a replacement as a new index
            return []
    return missing + [
        field
        for field in fields
        if field in indexes
        and not _has_values(indexes[field].params, policy.build_payload_index(field))
    ]
