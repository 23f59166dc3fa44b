"""The Isomap embedding.

Tenenbaum, de Silva and Langford, "A global geometric framework for nonlinear dimensionality
reduction", Science 290, 2000. Shortest paths are computed only from a sample of landmarks, as de
Silva and Tenenbaum proposed in 2002.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.browse.neighbor_graph import build_connected_graph
from podoba_core.vision.browse.points import sample_landmarks

NEIGHBOR_COUNT = 4
_MAX_LANDMARKS = 150


def compute_isomap(points: Array, neighbors: Array) -> Array:
    """Compute (n, 2) coordinates from (n, d) points and their (n, k) neighbor indices."""
    from scipy.sparse.csgraph import dijkstra

    graph = build_connected_graph(points, neighbors[:, :NEIGHBOR_COUNT])
    landmarks = sample_landmarks(len(points), _MAX_LANDMARKS)
    squared_distances = np.square(dijkstra(graph, indices=landmarks))
    squared_distances -= squared_distances[:, landmarks].mean(1, keepdims=True)
    gram = (squared_distances.mean(0) - squared_distances) / 2
    eigenvalues, eigenvectors = np.linalg.eigh(gram[:, landmarks])
    variances, axes = eigenvalues[:-3:-1], eigenvectors[:, :-3:-1]  # the two largest
    # Points on one line have no second axis.
    scales = (variances > 1e-6 * variances[0]) / np.sqrt(variances.clip(1e-12))
    return np.asarray(gram.T @ axes * scales)
