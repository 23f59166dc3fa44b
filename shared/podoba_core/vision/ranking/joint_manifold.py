"""Re-ranking by diffusion on one graph that combines the neighbors of several distances.

This is the ranking of Zhou, Weston, Gretton, Bousquet and Schölkopf ("Ranking on data manifolds",
NIPS 2003), divided by the square root of each point's degree so that hubs have no advantage.
`manifold` finds neighbors after averaging the distances, so a pair must be close by all of them.
Here each distance contributes its own edges, and a walk may switch between them at every step.

Edge weights depend only on ranks, so dense and sparse classes are connected equally well.
"""

import numpy as np

from podoba_core.vision.arrays import Array

# An edge weakens by a factor of e for every this many points that are nearer, at either end.
RANK_DECAY_SCALE = 6
# All points beyond this rank are treated as equally distant.
NEIGHBOR_COUNT = 32
DIFFUSION_ALPHA = 0.98
# The log ratio of the diffused mass at the query to that at an unrelated point.
_UNRELATED_LOG_RATIO = 6


def _build_affinity_matrix(pairwise: Array, decay_scale: float) -> Array:
    """Convert (n, n) distances to symmetric edge weights that decay with the rank at each end."""
    neighbor_count = min(NEIGHBOR_COUNT, len(pairwise))
    rows = np.arange(len(pairwise))[:, None]
    nearest = np.argpartition(pairwise, neighbor_count - 1)[:, :neighbor_count]
    nearest = nearest[rows, pairwise[rows, nearest].argsort()]
    # Equal distances share a rank, so that the order of the candidates does not matter.
    sorted_distances = pairwise[rows, nearest]
    is_increase = np.diff(sorted_distances, prepend=0) > 0
    ranks = np.maximum.accumulate(is_increase * np.arange(neighbor_count, dtype=np.float32), axis=1)
    neighbor_weights = np.exp(-ranks / decay_scale)
    distant_weight = np.float32(np.exp(-NEIGHBOR_COUNT / decay_scale))
    directed_weights = np.where(
        pairwise > sorted_distances[:, -1:], distant_weight, neighbor_weights[:, -1:]
    )
    directed_weights[rows, nearest] = neighbor_weights
    return np.asarray(directed_weights * directed_weights.T)


def compute_joint_manifold_distances(layers: Array, weights: Array) -> Array:
    """Compute (n - 1,) distances from the query, which are about 1 for unrelated points.

    `layers` holds (k, n, n) calibrated distances with the query as point 0, and `weights` is (k,).
    """
    point_count = layers.shape[1]
    decay_scale = min(RANK_DECAY_SCALE, point_count / 8)
    affinity = np.zeros((point_count, point_count), np.float32)
    for pairwise, weight in zip(layers, weights / weights.sum(), strict=True):
        affinity += np.float32(weight) * _build_affinity_matrix(pairwise, decay_scale)
    system = np.diag(affinity.sum(1)) - DIFFUSION_ALPHA * affinity
    mass = np.linalg.solve(system, np.eye(1, point_count)[0])
    # Ranks cannot distinguish a duplicate of the query from a neighbor, but the distance can.
    direct_distances = np.average(layers[:, 0, 1:], axis=0, weights=weights).clip(0)
    return np.asarray(np.log(mass[0] / mass[1:]) / _UNRELATED_LOG_RATIO * np.sqrt(direct_distances))
