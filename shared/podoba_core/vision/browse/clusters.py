"""Clustering by Ward linkage on a sample, cut at the best silhouette score, refined by k-means."""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.browse.points import sample_landmarks
from podoba_core.vision.distance.vectors import compute_squared_distances, find_nearest_centers

MAX_AUTOMATIC_CLUSTERS = 30
_MAX_SAMPLE_SIZE = 1500
_KMEANS_ITERATIONS = 15
_MIN_AXIS_COUNT = 24
# The silhouette score alone often prefers two or three clusters, which reveal little about a
# collection, so it is multiplied by this power of the cluster count.
_CLUSTER_COUNT_EXPONENT = 0.12


def _build_membership_matrix(labels: Array) -> Array:
    """Convert (n,) labels to a one-hot (k, n) float32 matrix, without empty clusters."""
    return np.asarray(np.unique(labels)[:, None] == labels, np.float32)


def _compute_silhouette_score(distances: Array, labels: Array) -> float:
    """Compute the mean silhouette coefficient from (n, n) distances. A singleton scores 0."""
    membership = _build_membership_matrix(labels)
    distance_sums, sizes = membership @ distances, membership.sum(1, keepdims=True)
    peer_counts = (membership * (sizes - 1)).sum(0)
    intra_distances = (membership * distance_sums).sum(0) / peer_counts.clip(1)
    inter_distances = np.where(membership, np.inf, distance_sums / sizes).min(0)
    scale = np.maximum(intra_distances, inter_distances).clip(1e-9)
    return float(((inter_distances - intra_distances) / scale * (peer_counts > 0)).mean())


def _compute_centers(points: Array, labels: Array) -> Array:
    """Compute the (k, d) means of the nonempty clusters."""
    membership = _build_membership_matrix(labels)
    return np.asarray(membership @ points / membership.sum(1, keepdims=True))


def assign_clusters(points: Array, copy_counts: Array, cluster_count: int | None) -> Array:
    """Assign each point to a cluster.

    Parameters
    ----------
    points : (n, d) array
        Coordinates along the principal axes, by descending variance.
    copy_counts : (n,) array
        The number of identical images that each point represents.
    cluster_count : int or None
        The maximum number of clusters, or None to choose it automatically.

    Returns
    -------
    (n,) array
        Cluster indices, where 0 is the cluster with the most images.
    """
    from scipy.cluster.hierarchy import fcluster, ward

    points = points[:, : max(_MIN_AXIS_COUNT, cluster_count or 0)]
    sample = points[sample_landmarks(len(points), _MAX_SAMPLE_SIZE)]
    distances = np.sqrt(compute_squared_distances(sample, sample))
    tree = ward(distances[np.triu_indices(len(sample), 1)])
    max_automatic_count = min(MAX_AUTOMATIC_CLUSTERS, len(sample) // 2)
    candidate_counts = [cluster_count] if cluster_count else range(2, max_automatic_count + 1)
    cuts = [fcluster(tree, count, "maxclust") for count in candidate_counts]
    cuts = [cut for cut in cuts if cut.max() > 1]
    if not cuts:
        return np.zeros(len(points), np.intp)
    best_cut = max(
        cuts,
        key=lambda cut: (
            _compute_silhouette_score(distances, cut) * cut.max() ** _CLUSTER_COUNT_EXPONENT
        ),
    )
    labels = find_nearest_centers(points, _compute_centers(sample, best_cut))
    for _ in range(_KMEANS_ITERATIONS):
        labels = find_nearest_centers(points, _compute_centers(points, labels))
    _, first_rows, labels = np.unique(labels, return_index=True, return_inverse=True)
    by_descending_size = np.lexsort((first_rows, -np.bincount(labels, copy_counts)))
    return np.asarray(by_descending_size.argsort()[labels])
