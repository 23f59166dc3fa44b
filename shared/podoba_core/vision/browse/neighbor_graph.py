"""Construction of a connected nearest-neighbor graph."""

from typing import Any

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.browse.points import compute_neighbor_distances
from podoba_core.vision.distance.vectors import compute_squared_distances

# A sparse matrix treats an edge of length zero as absent.
_MIN_EDGE_LENGTH = 1e-6


def build_connected_graph(points: Array, neighbors: Array) -> Any:
    """Return a symmetric sparse (n, n) matrix of edge lengths, from (n, k) neighbor indices.

    While the graph is disconnected, each component gets an edge to the nearest point outside it.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    point_count = len(points)
    sources, targets = np.arange(point_count).repeat(neighbors.shape[1]), neighbors.ravel()
    lengths = compute_neighbor_distances(points, neighbors).ravel()
    while True:
        graph = csr_array(
            (lengths.clip(_MIN_EDGE_LENGTH), (sources, targets)), (point_count, point_count)
        )
        component_count, component_labels = connected_components(graph, directed=False)
        if component_count == 1:
            return graph.maximum(graph.T)
        # Skipping the largest component bounds the work; the others connect to it.
        for component in np.argsort(np.bincount(component_labels), kind="stable")[:-1]:
            member_rows = np.flatnonzero(component_labels == component)
            squared_distances = np.where(
                component_labels == component,
                np.inf,
                compute_squared_distances(points[member_rows], points),
            )
            row, target = divmod(int(squared_distances.argmin()), point_count)
            sources, targets = np.append(sources, member_rows[row]), np.append(targets, target)
            lengths = np.append(lengths, np.sqrt(squared_distances[row, target]))
