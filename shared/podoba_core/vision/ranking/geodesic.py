"""Re-ranking by shortest paths in the candidates' nearest-neighbor graph.

This is the geodesic distance of Tenenbaum, de Silva and Langford, "A global geometric framework for
nonlinear dimensionality reduction", Science 290, 2000. They keep only the largest connected
component. Here a disconnected component is joined to the rest by its shortest edge.
"""

import numpy as np

from podoba_core.vision.arrays import Array

NEIGHBOR_COUNT = 6


def compute_shortest_paths(pairwise: Array, neighbor_count: int) -> Array:
    """Compute (n,) path lengths from point 0 by Dijkstra's algorithm.

    `pairwise` holds (n, n) symmetric distances. Two points share an edge if either is among the
    other's `neighbor_count` nearest.
    """
    point_count = len(pairwise)
    radii = np.partition(pairwise, neighbor_count, axis=1)[:, neighbor_count]
    edge_lengths = np.where(pairwise <= np.maximum.outer(radii, radii), pairwise, np.inf)
    path_lengths, tentative = np.zeros(point_count), np.full(point_count, np.inf)
    # Infinite once a point is visited, so that adding it excludes the point from a minimum.
    visited_penalty = np.zeros(point_count)
    # Each point's direct distance to the nearest visited point, whether or not that is an edge.
    direct_distances = np.full(point_count, np.inf)
    point = 0
    for _ in range(point_count - 1):
        visited_penalty[point] = tentative[point] = np.inf
        np.minimum(
            tentative, path_lengths[point] + edge_lengths[point] + visited_penalty, out=tentative
        )
        np.minimum(direct_distances, pairwise[point], out=direct_distances)
        point = int(tentative.argmin())
        if tentative[point] == np.inf:
            # No edge leaves the visited set, so continue with the nearest unvisited point.
            point = int((direct_distances + visited_penalty).argmin())
            visited = np.flatnonzero(visited_penalty)
            nearest_visited = visited[pairwise[point, visited].argmin()]
            tentative[point] = direct_distances[point] + path_lengths[nearest_visited]
        path_lengths[point] = tentative[point]
    return path_lengths


def compute_geodesic_distances(pairwise: Array) -> Array:
    """Compute (n - 1,) distances from the query, point 0 of (n, n) calibrated distances.

    Path lengths grow with n, so they are scaled to the mean of the direct distances.
    """
    pairwise = np.maximum(pairwise + pairwise.T, 0) / 2
    np.fill_diagonal(pairwise, 0)
    neighbor_count = min(NEIGHBOR_COUNT, max(1, len(pairwise) // 3))
    path_lengths = compute_shortest_paths(pairwise, neighbor_count)[1:]
    return np.asarray(path_lengths * (pairwise[0].sum() / max(path_lengths.sum(), 1e-12)))
