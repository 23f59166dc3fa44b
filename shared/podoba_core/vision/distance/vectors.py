"""Distance functions for vectors and histograms.

Unless its docstring says otherwise, a distance function takes (m, d) queries and (n, d) candidates
and returns an (m, n) matrix.
"""

from collections.abc import Callable

import numpy as np

from podoba_core.contracts.api.methods import Metric
from podoba_core.vision.arrays import Array

_EPSILON = 1e-12  # prevents division by zero


def compute_cosine_distances(queries: Array, candidates: Array) -> Array:
    """Return one minus the cosine similarity. The rows must have unit length."""
    return np.asarray(np.maximum(1 - queries @ candidates.T, 0))


def compute_euclidean_distances(queries: Array, candidates: Array) -> Array:
    """Return the L2 distances."""
    # Centering avoids catastrophic cancellation in float32 between nearly equal rows.
    centered_queries = queries - queries[0]
    # The product of an array with its own transpose takes half the work.
    centered_candidates = centered_queries if candidates is queries else candidates - queries[0]
    squared_distances = -2 * (centered_queries @ centered_candidates.T)
    squared_distances += np.einsum("ij,ij->i", centered_queries, centered_queries)[:, None]
    squared_distances += np.einsum("ij,ij->i", centered_candidates, centered_candidates)
    return np.asarray(np.sqrt(np.maximum(squared_distances, 0, out=squared_distances)))


def compute_squared_distances(points: Array, centers: Array) -> Array:
    """Return the (n, k) squared L2 distances between (n, d) `points` and (k, d) `centers`.

    Unlike `compute_euclidean_distances`, this does not center its inputs first.
    """
    squared_norms = np.einsum("ij,ij->i", points, points)[:, None] + np.square(centers).sum(1)
    return np.asarray(np.maximum(squared_norms - 2 * points @ centers.T, 0))


def find_nearest_centers(points: Array, centers: Array) -> Array:
    """Return the index of the nearest of (k, d) `centers` for each of (n, d) `points`."""
    return np.asarray((points @ centers.T - np.square(centers).sum(1) / 2).argmax(1))


def compute_manhattan_distances(queries: Array, candidates: Array) -> Array:
    """Return the L1 distances."""
    return np.array([np.abs(candidates - query).sum(1) for query in queries])


def compute_paired_intersection_distances(queries: Array, candidates: Array) -> Array:
    """Return one minus the histogram intersection, normalized by the smaller histogram's sum.

    The histograms lie along the last axis, and the other axes are broadcast.
    """
    intersection = np.minimum(queries, candidates).sum(-1)
    return np.asarray(1 - intersection / np.minimum(queries.sum(-1), candidates.sum(-1)))


def compute_intersection_distances(queries: Array, candidates: Array) -> Array:
    """Return `compute_paired_intersection_distances` for every query and candidate."""
    return np.array([compute_paired_intersection_distances(query, candidates) for query in queries])


def normalize_rows(rows: Array) -> Array:
    """Scale each row to unit L2 norm. An all-zero row stays zero."""
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), _EPSILON))


def compute_minkowski_distances(
    queries: Array, candidates: Array, power: float = 2, weights: Array | None = None
) -> Array:
    """Return sum(weights * |query - candidate| ** power) ** (1 / power); `weights` is (d,)."""
    weights = np.ones(queries.shape[1], np.float32) if weights is None else weights
    sums = np.array([np.abs(candidates - query) ** power @ weights for query in queries])
    return np.asarray(sums ** (1 / power))


def compute_chi_squared_distances(queries: Array, candidates: Array) -> Array:
    """Return half the sum of (a - b) ** 2 / (a + b), which is in 0..1 for normalized histograms."""
    return np.array(
        [
            (np.square(candidates - query) / (candidates + (query + _EPSILON))).sum(1) / 2
            for query in queries
        ]
    )


def compute_symmetric_kl_divergences(
    queries: Array, candidates: Array, smoothing: float = 1e-3
) -> Array:
    """Return the sum of both Kullback-Leibler divergences between normalized histograms.

    `smoothing` is added to every bin, since an empty bin would make the divergence infinite.
    """
    smoothed_queries, smoothed_candidates = (
        (histograms + smoothing) / (1 + smoothing * histograms.shape[1])
        for histograms in (queries, candidates)
    )
    log_candidates = np.log(smoothed_candidates)
    return np.array(
        [
            np.einsum("nd,nd->n", smoothed_candidates - query, log_candidates - np.log(query))
            for query in smoothed_queries
        ]
    )


DISTANCE_FUNCTIONS: dict[Metric, Callable[[Array, Array], Array]] = {
    "cosine": compute_cosine_distances,
    "euclidean": compute_euclidean_distances,
    "manhattan": compute_manhattan_distances,
}
