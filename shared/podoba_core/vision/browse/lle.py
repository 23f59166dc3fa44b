"""Locally linear embedding.

Roweis and Saul, "Nonlinear dimensionality reduction by locally linear embedding", Science 290,
2000.

Photos form weakly connected groups, which the published method collapses to two or three dots. The
cost here therefore has a small extra term that rewards the directions of greatest variance. The
eigenproblem is solved only for landmarks, and every point is then positioned by the weights that
reconstruct it from them.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.browse.points import find_nearest_neighbors, sample_landmarks
from podoba_core.vision.distance.vectors import compute_squared_distances

NEIGHBOR_COUNT = 12
_MAX_LANDMARKS = 800
_RIDGE_PENALTY = 0.1
_VARIANCE_TERM_WEIGHT = 0.1


def _compute_reconstruction_weights(points: Array, landmarks: Array, neighbors: Array) -> Array:
    """Compute the (n, k) weights, summing to 1, that best reconstruct each point.

    `neighbors` holds each point's k indices into `landmarks`.
    """
    offsets = (landmarks[neighbors] - points[:, None]).astype(float)
    gram = offsets @ offsets.mT
    ridge = _RIDGE_PENALTY * np.trace(gram, axis1=1, axis2=2) + 1e-12
    gram += ridge[:, None, None] * np.eye(neighbors.shape[1])
    weights = np.linalg.solve(gram, np.ones((*neighbors.shape, 1)))[..., 0]
    return np.asarray(weights / weights.sum(1, keepdims=True))


def compute_lle(points: Array, neighbors: Array) -> Array:
    """Compute (n, 2) coordinates from (n, d) points.

    `neighbors` is unused, since this method needs the neighbors among its landmarks.
    """
    from scipy.linalg import eigh

    landmarks = points[sample_landmarks(len(points), _MAX_LANDMARKS)]
    landmark_count = len(landmarks)
    neighbor_count = min(NEIGHBOR_COUNT, landmark_count - 1)
    nearest = find_nearest_neighbors(landmarks, neighbor_count)
    weights = _compute_reconstruction_weights(landmarks, landmarks, nearest)
    residuals = np.eye(landmark_count)
    np.put_along_axis(residuals, nearest, -weights, 1)
    centered = landmarks - landmarks.mean(0)
    gram = centered @ centered.T
    variance_term = _VARIANCE_TERM_WEIGHT * gram / max(np.linalg.norm(gram), 1e-12)
    # Adding 1 to every entry excludes the constant eigenvector, whose cost would be zero.
    cost = residuals.T @ residuals + 1 - variance_term
    landmark_coordinates = eigh(cost, subset_by_index=(0, 1))[1]

    squared_distances = compute_squared_distances(points, landmarks)
    nearest = squared_distances.argpartition(neighbor_count - 1, 1)[:, :neighbor_count]
    weights = _compute_reconstruction_weights(points, landmarks, nearest)
    return np.asarray((weights[..., None] * landmark_coordinates[nearest]).sum(1))
