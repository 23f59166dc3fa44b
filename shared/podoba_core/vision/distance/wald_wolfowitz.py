"""The multivariate Wald-Wolfowitz test of whether two samples come from one distribution.

Theoharatos, Laskaris, Economou and Fotopoulos, "A generic scheme for color image retrieval based
on the multivariate Wald-Wolfowitz test", IEEE TKDE 17(6), 2005, after Friedman and Rafsky.
"""

import numpy as np

from podoba_core.vision.arrays import Array


def _build_minimum_spanning_trees(points: Array) -> Array:
    """Run Prim's algorithm on each of n point sets, given as an (n, point_count, d) array.

    Returns the (n, point_count) index of each point's parent in the tree rooted at point 0.
    """
    set_indices = np.arange(len(points))
    coordinates = np.ascontiguousarray(points.transpose(2, 0, 1))
    parents, last_added = np.zeros(points.shape[:2], int), np.zeros(len(points), int)
    # Squared distances from each point to the tree built so far.
    tree_distances = np.full(points.shape[:2], np.inf, np.float32)
    penalties = np.zeros_like(tree_distances)  # infinite for the points already in the tree
    for _ in range(points.shape[1] - 1):
        penalties[set_indices, last_added] = tree_distances[set_indices, last_added] = np.inf
        distances = penalties + sum(
            np.square(axis - axis[set_indices, last_added, None]) for axis in coordinates
        )
        np.copyto(parents, last_added[:, None], where=distances < tree_distances)
        tree_distances = np.minimum(tree_distances, distances)
        last_added = tree_distances.argmin(1)
    return parents


def compute_wald_wolfowitz_statistics(query_points: Array, candidate_points: Array) -> Array:
    """Return the (n,) statistics W for an (a, d) query sample and (n, b, d) candidate samples.

    Each sample needs at least two points. Removing the edges between the two samples from their
    joint minimum spanning tree leaves subtrees, called runs. W is the standardized run count. It
    is approximately normal if the samples have the same distribution, and far below 0 otherwise.
    """
    query_size = len(query_points)
    candidate_count, candidate_size, _ = candidate_points.shape
    repeated_query = np.broadcast_to(query_points, (candidate_count, *query_points.shape))
    pooled_points = np.concatenate([repeated_query, candidate_points], axis=1)
    parents = _build_minimum_spanning_trees(pooled_points)[:, 1:]
    size = query_size + candidate_size
    cross_pairs = 2 * query_size * candidate_size
    run_counts = 1 + ((parents < query_size) != (np.arange(1, size) < query_size)).sum(1)
    degrees = np.tile(np.arange(size) > 0, (candidate_count, 1)).astype(int)
    np.add.at(degrees, (np.arange(candidate_count)[:, None], parents), 1)
    adjacent_edge_pairs = (degrees * (degrees - 1) // 2).sum(1)
    topology_term = (
        (adjacent_edge_pairs - size + 2)
        / ((size - 2) * (size - 3))
        * (size * (size - 1) - 2 * cross_pairs + 2)
    )
    variance = cross_pairs / (size * (size - 1)) * ((cross_pairs - size) / size + topology_term)
    # The variance can be zero: a star-shaped tree has the same run count under every labeling.
    return np.asarray((run_counts - cross_pairs / size - 1) / np.sqrt(np.maximum(variance, 1e-9)))
