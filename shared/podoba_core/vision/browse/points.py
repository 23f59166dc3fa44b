"""Conversion of signatures to points in one Euclidean space, and neighbor search in it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from podoba_core.contracts.errors import Invalid
from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import DISTANCE_FUNCTIONS

PCA_COMPONENT_COUNT = 64
_ROW_BATCH_SIZE = 512


@dataclass(frozen=True)
class DescriptorView:
    """One descriptor's (n, d) vectors of the images, and its fraction of the total weight."""

    embedding: Embedding
    vectors: Array
    weight: float

    def compute_euclidean_points(self) -> Array:
        """Return centered (n, d) points whose total variance is `weight`, unless all are equal."""
        points = self.vectors
        if self.embedding.metric == "manhattan":  # the Hellinger distance ranks similarly
            points = np.sign(points) * np.sqrt(np.abs(points))
        points = points - points.mean(0)
        variance = max(float(np.vdot(points, points)) / len(points), 1e-12)
        return np.asarray(points * (self.weight / variance) ** 0.5)

    def compute_distances(self, row: int, other_rows: Array) -> Array:
        """Compute distances by the descriptor's metric, with unrelated photos `weight` apart."""
        metric = self.embedding.metric
        distances = DISTANCE_FUNCTIONS[metric](self.vectors[[row]], self.vectors[other_rows])[0]
        distances = distances / self.embedding.distance_scale
        return np.asarray(self.weight * (np.sqrt(distances) if metric == "cosine" else distances))


def build_descriptor_views(
    features: Mapping[Descriptor, Array], weights: Mapping[Descriptor, float]
) -> list[DescriptorView]:
    """Return a view for each descriptor with a nonzero weight.

    Raises `Invalid` for invalid weights, and for a descriptor without a single-vector embedding.
    """
    nonzero_weights = {
        descriptor: weights[descriptor] for descriptor in features if weights[descriptor]
    }
    if not (nonzero_weights and all(0 < weight < np.inf for weight in nonzero_weights.values())):
        raise Invalid("weights must be numbers from 0 up, and at least one above 0")
    views = []
    for descriptor, weight in nonzero_weights.items():
        embedding, signatures = descriptor.embedding, features[descriptor]
        if embedding is None or embedding.is_multivector:
            raise Invalid(f"{descriptor.name} has no single vector for an image; browse by another")
        vectors = embedding.compute_vectors(signatures) if len(signatures) else signatures
        normalized_weight = weight / sum(nonzero_weights.values())
        views.append(DescriptorView(embedding, np.asarray(vectors, np.float32), normalized_weight))
    return views


def project_onto_principal_axes(points: Array, axis_count: int) -> Array:
    """Project centered (n, d) points onto at most `axis_count` axes, by descending variance."""
    if points.shape[1] > 4 * PCA_COMPONENT_COUNT:
        # Halko, Martinsson and Tropp's randomized range finder, with oversampling.
        rng = np.random.default_rng(0)
        axes = rng.standard_normal((points.shape[1], axis_count + 16), np.float32)
        for _ in range(3):
            axes = np.linalg.qr(points.T @ (points @ axes))[0]
        points = points @ axes
    return np.asarray(points @ np.linalg.eigh(points.T @ points)[1][:, ::-1][:, :axis_count])


def find_nearest_neighbors(points: Array, neighbor_count: int) -> Array:
    """Return the (n, neighbor_count) indices of each point's neighbors, nearest first."""
    batches, half_squared_norms = [], np.square(points).sum(1) / 2
    for start in range(0, len(points), _ROW_BATCH_SIZE):
        # |b|^2 / 2 - a.b orders the points b in the same way as their distance from a.
        sort_keys = half_squared_norms - points[start : start + _ROW_BATCH_SIZE] @ points.T
        np.fill_diagonal(sort_keys[:, start:], np.inf)
        neighbors = sort_keys.argpartition(neighbor_count - 1, 1)[:, :neighbor_count]
        order = np.take_along_axis(sort_keys, neighbors, 1).argsort(1, kind="stable")
        batches.append(np.take_along_axis(neighbors, order, 1))
    return np.vstack(batches)


def compute_neighbor_distances(points: Array, neighbors: Array) -> Array:
    """Compute the (n, k) Euclidean distances from each point to its (n, k) `neighbors`."""
    offsets = (points[column] - points for column in neighbors.T)
    return np.sqrt([np.einsum("nd,nd->n", offset, offset) for offset in offsets]).T


def sample_landmarks(point_count: int, max_count: int) -> Array:
    """Return the sorted indices of a deterministic random sample of at most `max_count` points."""
    return np.sort(np.random.default_rng(0).permutation(point_count)[:max_count])
