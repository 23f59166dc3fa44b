"""Distances from a query to its candidates, for a re-rank stage."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from podoba_core.contracts.rpc.descriptors import ScoreRequest, Scores
from podoba_core.pipeline.signatures import fetch_signatures, unpack_features
from podoba_core.runtime.bus import Bus
from podoba_core.vision import registry
from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.feedback.base import compute_nonempty_mask
from podoba_core.vision.ontology.arrangement import build_concept_signatures


def build_scores(
    image_ids: Sequence[str],
    scored_ids: Iterable[str],
    distances: Mapping[str, Any],
    boxes: Any = (),
) -> Scores:
    """Build the `Scores` of `image_ids` from the values of the subset `scored_ids`.

    `boxes` and each value of `distances` is a sequence or array in the order of `scored_ids`.
    An image that was not scored gets None, and so does a NaN distance.
    """
    rows_by_id = {image_id: row for row, image_id in enumerate(scored_ids)}

    def align_values(scored_values: Any) -> list[Any]:
        values = scored_values.tolist() if isinstance(scored_values, np.ndarray) else scored_values
        return [
            values[rows_by_id[image_id]] if image_id in rows_by_id else None
            for image_id in image_ids
        ]

    def align_distances(scored_values: Any) -> list[float | None]:
        return [
            None if distance is None or math.isnan(distance) else distance
            for distance in align_values(scored_values)
        ]

    return Scores(
        distances={name: align_distances(values) for name, values in distances.items()},
        boxes=align_values(boxes) if len(boxes) else [],
    )


def _compute_query_distances(descriptor: Descriptor, signatures: Array) -> Array:
    """Return the distances from row 0 to each other row; NaN for an empty signature."""
    query, candidates = signatures[:1], signatures[1:]
    is_nonempty = compute_nonempty_mask(descriptor, candidates)
    if is_nonempty.all():
        return np.asarray(descriptor.compute_distances(query, candidates)[0])
    distances = np.full(len(candidates), np.nan)
    if is_nonempty.any():
        distances[is_nonempty] = descriptor.compute_distances(query, candidates[is_nonempty])[0]
    return distances


def _compute_distance_layers(descriptor: Descriptor, signatures: Array) -> Array:
    """Return (k, n, n) calibrated pairwise distances. An empty signature is 1 from all others."""
    is_nonempty = compute_nonempty_mask(descriptor, signatures)
    if not is_nonempty.all():
        nonempty_layers = _compute_distance_layers(descriptor, signatures[is_nonempty])
        layer_count = len(nonempty_layers)
        layers = np.tile(1 - np.eye(len(signatures)), (layer_count, 1, 1))
        layers[:, np.outer(is_nonempty, is_nonempty)] = nonempty_layers.reshape(layer_count, -1)
        return layers
    if descriptor.compute_distance_layers:
        return descriptor.compute_distance_layers(signatures) / descriptor.distance_scale
    # An embedding's distance is a matrix product, whereas the exact one may loop over pairs.
    measure = descriptor.embedding or descriptor
    return measure.compute_distances(signatures, signatures)[None] / measure.distance_scale


def _build_distance_graph(
    weights: dict[str, float], signatures: dict[str, Array]
) -> tuple[Array, Array]:
    """Return the (k, n, n) distance layers of all descriptors, and the (k,) layer weights.

    Both arguments are keyed by descriptor key. A descriptor's layers share its weight equally.
    """
    layers_by_key = {
        key: _compute_distance_layers(registry.get_descriptor_by_key(key), signatures[key])
        for key in weights
    }
    layer_weights = [
        weights[key] / len(layers) for key, layers in layers_by_key.items() for _ in layers
    ]
    return (
        np.concatenate(list(layers_by_key.values()), dtype=np.float32),
        np.array(layer_weights, np.float32),
    )


def score_candidates(bus: Bus, request: ScoreRequest) -> Scores:
    """Compute each candidate's distance from the query, by each descriptor and graph re-ranker."""
    arrangement = request.arrangement
    keys = {*request.keys.values(), *request.graph_weights}
    regions_keys = {arrangement.regions_key} if arrangement else set()
    candidates = fetch_signatures(bus, request.collection, request.ids, keys | regions_keys)
    if not candidates:
        no_distances: dict[str, Any] = {name: [] for name in (*request.keys, *request.rankers)}
        return build_scores(request.ids, [], no_distances)

    # In each array, row 0 is the query and the other rows are the candidates.
    signatures = {
        key: registry.get_descriptor_by_key(key).unpack(
            [packed[key] for packed in (request.signatures, *candidates.values())]
        )
        for key in keys
    }
    if arrangement:
        regions_descriptor = registry.get_descriptor_by_key(arrangement.regions_key)
        regions = unpack_features(candidates.values(), [regions_descriptor])[regions_descriptor]
        signatures = {
            key: build_concept_signatures(arrangement.text, arrangement.concepts, rows[1:], regions)
            for key, rows in signatures.items()
        }

    distances: dict[str, Array] = {}
    boxes: Any = ()
    for descriptor_name, key in request.keys.items():
        descriptor, rows = registry.get_descriptor_by_key(key, descriptor_name), signatures[key]
        distances[descriptor_name] = _compute_query_distances(descriptor, rows)
        if descriptor.locate_matches and descriptor_name == request.locate_by:
            boxes = descriptor.locate_matches(rows[0], rows[1:])
    if request.rankers:
        layers, layer_weights = _build_distance_graph(request.graph_weights, signatures)
        for ranker_name in request.rankers:
            ranker = registry.GRAPH_RANKERS[ranker_name]
            distances[ranker_name] = ranker.compute_distances(layers, layer_weights)
    return build_scores(request.ids, candidates, distances, boxes)
