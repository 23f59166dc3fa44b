"""Re-ranking by diffusion on the candidates' nearest-neighbor graph.

Zhou, Weston, Gretton, Bousquet and Schölkopf, "Ranking on data manifolds", NIPS 2003. The paper
ranks by the mass that reaches each point from the query, which can rank a hub above a duplicate of
the query. Here mass diffuses from every point, and two points are close if their resulting
distributions are similar.
"""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array

# A few views of one object and a whole class of scenes need different neighborhood sizes.
NEIGHBOR_COUNTS = (4, 12)
DIFFUSION_ALPHA = 0.95
# A matrix of this size or more is inverted blockwise. Below half of this size, OpenCV uses its own
# slow loops instead of LAPACK.
_MIN_BLOCKWISE_SIZE = 200


def _invert_positive_definite(matrix: Array) -> Array | None:
    """Return the inverse of a symmetric matrix, or None if it is not positive definite.

    OpenCV stays in float32, and is five times as fast as NumPy. Blockwise inversion moves most of
    the work into matrix products, which are faster still.
    """
    if len(matrix) < _MIN_BLOCKWISE_SIZE:
        is_definite, inverse = cv2.invert(matrix, flags=cv2.DECOMP_CHOLESKY)
        return inverse if is_definite else None
    half = len(matrix) // 2
    if (top_inverse := _invert_positive_definite(matrix[:half, :half])) is None:
        return None
    coupling = top_inverse @ matrix[:half, half:]
    schur_complement = matrix[half:, half:] - matrix[:half, half:].T @ coupling
    if (schur_inverse := _invert_positive_definite(schur_complement)) is None:
        return None
    off_diagonal = coupling @ -schur_inverse
    return np.block(
        [[top_inverse - off_diagonal @ coupling.T, off_diagonal], [off_diagonal.T, schur_inverse]]
    )


def _compute_diffusion_distances(
    pairwise: Array, edges: tuple[Array, Array], radii: Array
) -> Array | None:
    """Compute (n - 1,) distances from point 0, or None if the diffusion does not converge.

    `edges` holds the source and target indices of every edge, in both directions. `radii` is each
    point's neighborhood radius.
    """
    point_count = len(pairwise)
    sources, targets = edges
    lengths = pairwise[sources, targets]
    source_radii, target_radii = radii[sources], radii[targets]
    reverse_lengths = pairwise[targets, sources]
    mutuality = (lengths <= source_radii).astype(np.float32) + (reverse_lengths <= target_radii)
    gaussian_weights = np.exp(np.maximum(-2 * lengths**2 / (source_radii * target_radii), -20))
    # An edge that is within the radius of only one of its ends gets a quarter of the weight.
    affinity = np.square(mutuality / 2) * gaussian_weights
    root_degree = np.sqrt(np.bincount(sources, affinity, point_count), dtype=np.float32)
    system = np.eye(point_count, dtype=np.float32)
    system[sources, targets] -= (
        DIFFUSION_ALPHA * affinity / (root_degree[sources] * root_degree[targets])
    )
    if (diffusion := _invert_positive_definite(system)) is None:
        return None
    diffusion.flat[:: point_count + 1] -= 1  # exclude the walks of length zero
    cv2.threshold(diffusion, 0, 0, cv2.THRESH_TOZERO, dst=diffusion)
    # The cosine between the square roots of the rows, with each column weighted by `root_degree`.
    mass = diffusion @ root_degree
    roots = np.sqrt(diffusion, out=diffusion)
    overlaps = roots[1:] @ (roots[0] * root_degree)
    return np.asarray(np.clip(1 - overlaps / np.sqrt(mass[1:] * mass[0]), 0, 1))


def compute_manifold_distances(pairwise: Array) -> Array:
    """Compute (n - 1,) distances from 0 to 1 from the query, point 0 of (n, n) distances."""
    point_count = len(pairwise)
    if point_count < 3:  # diffusion would make a single candidate close, however dissimilar
        return np.asarray(pairwise[0, 1:].clip(0, 1))
    pairwise = pairwise.astype(np.float32)
    np.fill_diagonal(pairwise, 0)
    neighbor_counts = np.minimum(NEIGHBOR_COUNTS, point_count // 3)
    radii_by_scale = np.sort(pairwise)[:, neighbor_counts].T + np.float32(1e-3)
    is_neighbor = pairwise <= radii_by_scale.max(0)[:, None]
    edges = np.divmod(np.flatnonzero(is_neighbor | is_neighbor.T), point_count)
    distance_sums = np.zeros(point_count - 1, np.float32)
    for radii in radii_by_scale:
        distances = _compute_diffusion_distances(pairwise, edges, radii)
        if distances is None and (pairwise > pairwise.T).any():  # an asymmetric distance
            return compute_manifold_distances((pairwise + pairwise.T) / 2)
        distance_sums += 1 if distances is None else distances
    return distance_sums / len(radii_by_scale)
