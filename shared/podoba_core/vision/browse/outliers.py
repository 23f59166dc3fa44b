"""Outlier scores: the mean distance from a point to its nearest neighbors."""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.browse.points import compute_neighbor_distances

NEIGHBOR_COUNT = 5


def compute_outlier_scores(points: Array, neighbors: Array, copy_counts: Array) -> Array:
    """Compute (n,) outlier scores.

    Parameters
    ----------
    points : (n, d) array
        Points without dimensionality reduction, since an outlier differs in the minor axes.
    neighbors : (n, k) array
        The indices of each point's approximate nearest neighbors.
    copy_counts : (n,) array
        The number of identical images that each point represents. Each counts as a neighbor.
    """
    distances = compute_neighbor_distances(points, neighbors)
    order = distances.argsort(1, kind="stable")
    distances = np.take_along_axis(distances, order, 1)
    neighbors = np.take_along_axis(neighbors, order, 1)
    # Use fewer neighbors in a tiny sample, where they would otherwise include every other image.
    neighbor_count = int(np.clip(copy_counts.sum() // 3, 1, NEIGHBOR_COUNT))
    cumulative_counts = (
        np.column_stack([copy_counts - 1, copy_counts[neighbors]])
        .cumsum(1)
        .clip(max=neighbor_count)
    )
    return np.asarray((np.diff(cumulative_counts) * distances).sum(1) / neighbor_count)
