"""Order-preserving alignment of the points of two closed contours, by dynamic programming.

Both contours have p points with f features each. The query is given in v variants, usually the
original and its mirror image, and the variant with the lowest cost is used. Aligning from every
start offset would take p times as long as from one, so the offsets are first ranked by the cost of
a rigid, point-for-point alignment.
"""

from dataclasses import dataclass

import numpy as np

from podoba_core.vision.arrays import Array

# These two limits keep a block of pairwise costs in the CPU cache.
_CANDIDATE_BATCH_SIZE = 8
_MAX_COSTS_PER_BLOCK = 100_000
# Higher than the cost of any alignment, but finite, because the kernels use `fastmath`.
_PROHIBITIVE_COST = 1e20


def _build_distance_factor(features: Array, is_query: bool) -> Array:
    """Return one factor of a matrix product that yields squared Euclidean distances.

    For (..., p, f) features, the query factor is (..., p, f + 2) and the candidate factor is
    (..., f + 2, p).
    """
    squared_norms = np.einsum("...f,...f->...", features, features)[..., None]
    ones = np.ones_like(squared_norms)
    terms = [-2 * features, squared_norms, ones] if is_query else [features, ones, squared_norms]
    factor = np.concatenate(terms, axis=-1, dtype=np.float32)
    return factor if is_query else np.ascontiguousarray(factor.swapaxes(-1, -2))


@dataclass(frozen=True)
class ContourAligner:
    """Aligns closed contours under a fixed set of costs and constraints.

    Setting only `gap_cost` gives the optimal correspondence of Wang and Pavlidis (PAMI 12, 1990).
    Setting only `stretch_cost=0` gives dynamic time warping.

    Attributes
    ----------
    band_radius
        Maximum deviation from the rigid alignment, in points.
    gap_cost
        Cost of leaving a point unmatched.
    stretch_cost
        Cost of matching a point to the same point as its neighbor, added to the cost of the pair.
    start_count
        Number of lowest-cost rigid alignments, over all variants, to refine. With 0, each variant
        is aligned from the first point of both contours only.
    take_square_root
        Whether a pair of points costs the Euclidean distance between their features instead of its
        square.
    """

    band_radius: int
    gap_cost: float = _PROHIBITIVE_COST
    stretch_cost: float = _PROHIBITIVE_COST
    start_count: int = 4
    take_square_root: bool = False

    def compute_distances(self, queries: Array, candidates: Array) -> Array:
        """Return (m, n) minimum costs per point for (m, v, p, f) and (n, p, f) features."""
        query_factors = _build_distance_factor(queries, is_query=True)
        distances = np.empty((len(queries), len(candidates)))
        _, variant_count, point_count, _ = queries.shape
        costs_per_query = _CANDIDATE_BATCH_SIZE * variant_count * point_count**2
        query_batch_size = max(1, _MAX_COSTS_PER_BLOCK // costs_per_query)
        for candidate_start in range(0, len(candidates), _CANDIDATE_BATCH_SIZE):
            columns = slice(candidate_start, candidate_start + _CANDIDATE_BATCH_SIZE)
            candidate_factors = _build_distance_factor(candidates[columns], is_query=False)
            for query_start in range(0, len(queries), query_batch_size):
                rows = slice(query_start, query_start + query_batch_size)
                min_costs = self.compute_min_costs(
                    self._compute_pair_costs(query_factors[rows], candidate_factors)
                )
                distances[rows, columns] = min_costs.reshape(-1, len(candidate_factors))
        return distances

    def compute_min_costs(self, costs: Array) -> Array:
        """Return (n,) minimum costs per point for (n, v, p, p) costs with query points in rows."""
        from podoba_core.vision.shape.alignment_kernels import compute_min_path_costs

        path_costs = compute_min_path_costs(*self._build_kernel_arguments(costs))
        return np.asarray(np.maximum(path_costs, 0) / costs.shape[-1])

    def find_matched_pairs(self, query: Array, candidate: Array) -> tuple[int, Array]:
        """Align one (v, p, f) query with one (p, f) candidate.

        Return the index of the best variant, and (k, 2) pairs of query and candidate point indices.
        """
        from podoba_core.vision.shape.alignment_kernels import backtrack_best_path

        costs = self._compute_pair_costs(
            _build_distance_factor(query[None], is_query=True),
            _build_distance_factor(candidate[None], is_query=False),
        )[0]
        variant_index, pairs = backtrack_best_path(*self._build_kernel_arguments(costs))
        return variant_index, pairs

    def _compute_pair_costs(self, query_factors: Array, candidate_factors: Array) -> Array:
        """Return the (m * n, v, p, p) costs of all point pairs of m queries and n candidates."""
        query_count, variant_count, point_count, _ = query_factors.shape
        query_rows = query_factors.reshape(query_count, 1, variant_count * point_count, -1)
        costs = query_rows @ candidate_factors
        if self.take_square_root:
            np.sqrt(np.abs(costs, out=costs), out=costs)
        return np.asarray(costs.reshape(-1, variant_count, point_count, point_count))

    def _build_kernel_arguments(
        self, costs: Array
    ) -> tuple[Array, int, np.float32, np.float32, int]:
        return (
            np.ascontiguousarray(costs, np.float32),
            self.band_radius,
            np.float32(self.gap_cost),
            np.float32(self.stretch_cost),
            self.start_count,
        )
