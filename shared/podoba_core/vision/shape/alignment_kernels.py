"""Numba kernels for `alignment`. Import this module lazily, because Numba is slow to import.

An alignment starts at an anchor: a variant index, a query point index and a candidate point index.
Cell (i, j) of its table holds the minimum cost of aligning the next i query points with the next j
candidate points. See `ContourAligner` for the parameters.
"""

import numpy as np
from numba import njit

from podoba_core.vision.arrays import Array

# Finite, because `fastmath` assumes that no value is infinite.
UNREACHABLE_COST = np.float32(1e30)


@njit(cache=True, nogil=True)
def _select_anchors(costs: Array, band_radius: int, start_count: int) -> Array:
    """Return the (k, 3) anchors of the best rigid alignments for (v, p, p) costs."""
    variant_count, point_count, _ = costs.shape
    anchors = np.zeros((start_count or variant_count, 3), np.int64)
    if not start_count:
        for variant in range(variant_count):
            anchors[variant, 0] = variant
        return anchors
    # Twice as wide as the cost matrix, so that no diagonal wraps around while it is summed.
    rigid_costs = np.zeros((variant_count, 2 * point_count), np.float32)
    for variant in range(variant_count):
        for i in range(point_count):
            diagonal_sums, cost_row = rigid_costs[variant, point_count - i :], costs[variant, i]
            for j in range(point_count):
                diagonal_sums[j] += cost_row[j]
        for shift in range(point_count):
            rigid_costs[variant, shift] += rigid_costs[variant, point_count + shift]
    for anchor_index in range(start_count):
        best_variant, best_shift = 0, 0
        for variant in range(variant_count):
            for shift in range(point_count):
                if rigid_costs[variant, shift] < rigid_costs[best_variant, best_shift]:
                    best_variant, best_shift = variant, shift
        # Suppress nearby shifts, which would yield the same alignment.
        for offset in range(-(band_radius // 4), band_radius // 4 + 1):
            rigid_costs[best_variant, (best_shift + offset) % point_count] = UNREACHABLE_COST
        # Anchor at the lowest-cost pair, which does not depend on which contour is the query.
        min_cost = UNREACHABLE_COST
        for i in range(point_count):
            j = i + best_shift - (point_count if i + best_shift >= point_count else 0)
            if costs[best_variant, i, j] < min_cost:
                min_cost = costs[best_variant, i, j]
                anchors[anchor_index, 0] = best_variant
                anchors[anchor_index, 1] = i
                anchors[anchor_index, 2] = j
    return anchors


@njit(cache=True, nogil=True, fastmath=True)
def _fill_table(
    costs: Array,
    anchor: Array,
    band_radius: int,
    gap_cost: np.float32,
    stretch_cost: np.float32,
    table: Array,
) -> float:
    """Fill the band of the (p + 1, p + 1) `table` from `anchor`, and return the total cost."""
    point_count = costs.shape[1]
    one = np.uint64(1)  # Numba skips the negative-index check for unsigned indices.
    for j in range(point_count + 1):
        table[0, j] = j * gap_cost if j <= band_radius else UNREACHABLE_COST
    for i in range(1, point_count + 1):
        cost_row = costs[anchor[0], (anchor[1] + i - 1) % point_count]
        previous_row, current_row = table[i - 1], table[i]
        band_start, band_end = max(1, i - band_radius), min(point_count, i + band_radius)
        left = np.float32(i * gap_cost) if i <= band_radius else UNREACHABLE_COST
        current_row[band_start - 1] = left
        column = np.uint64((anchor[2] + band_start - 1) % point_count)
        for j in range(np.uint64(band_start), np.uint64(band_end + 1)):
            pair_cost = cost_row[column]
            skip_cost = min(gap_cost, pair_cost + stretch_cost)
            from_previous_row = min(previous_row[j - one] + pair_cost, previous_row[j] + skip_cost)
            left = current_row[j] = min(from_previous_row, left + skip_cost)
            column = column + one if column + one < np.uint64(point_count) else np.uint64(0)
        if band_end < point_count:
            current_row[band_end + 1] = UNREACHABLE_COST
    return float(table[point_count, point_count])


@njit(cache=True, nogil=True)
def _find_best_anchor(
    costs: Array,
    band_radius: int,
    gap_cost: np.float32,
    stretch_cost: np.float32,
    start_count: int,
    table: Array,
) -> tuple[float, Array]:
    """Return the minimum alignment cost and its anchor. `table` is scratch space."""
    anchors = _select_anchors(costs, band_radius, start_count)
    min_cost, best_index = np.inf, 0
    for index in range(len(anchors)):
        cost = _fill_table(costs, anchors[index], band_radius, gap_cost, stretch_cost, table)
        if cost < min_cost:
            min_cost, best_index = cost, index
    return min_cost, anchors[best_index]


@njit(cache=True, nogil=True)
def compute_min_path_costs(
    costs: Array, band_radius: int, gap_cost: np.float32, stretch_cost: np.float32, start_count: int
) -> Array:
    """Return the (n,) total costs of the best alignments for (n, v, p, p) pair costs."""
    table = np.empty((costs.shape[2] + 1, costs.shape[2] + 1), np.float32)
    path_costs = np.empty(len(costs))
    for index in range(len(costs)):
        path_costs[index] = _find_best_anchor(
            costs[index], band_radius, gap_cost, stretch_cost, start_count, table
        )[0]
    return path_costs


@njit(cache=True, nogil=True)
def backtrack_best_path(
    costs: Array, band_radius: int, gap_cost: np.float32, stretch_cost: np.float32, start_count: int
) -> tuple[int, Array]:
    """Return the best variant of (v, p, p) costs, and its (k, 2) index pairs in contour order."""
    point_count = costs.shape[1]
    table = np.empty((point_count + 1, point_count + 1), np.float32)
    anchor = _find_best_anchor(costs, band_radius, gap_cost, stretch_cost, start_count, table)[1]
    _fill_table(costs, anchor, band_radius, gap_cost, stretch_cost, table)
    pairs, first_pair = np.empty((2 * point_count, 2), np.int64), 2 * point_count
    i = j = point_count
    while i and j:
        query_index = (anchor[1] + i - 1) % point_count
        candidate_index = (anchor[2] + j - 1) % point_count
        pair_cost = costs[anchor[0], query_index, candidate_index]
        skip_cost = min(gap_cost, pair_cost + stretch_cost)
        above, left = table[i - 1, j], table[i, j - 1]
        is_diagonal = table[i - 1, j - 1] + pair_cost <= min(above, left) + skip_cost
        if is_diagonal or pair_cost + stretch_cost < gap_cost:
            first_pair -= 1
            pairs[first_pair, 0], pairs[first_pair, 1] = query_index, candidate_index
        if is_diagonal or above <= left:
            i -= 1
        if is_diagonal or above > left:
            j -= 1
    return anchor[0], pairs[first_pair:]
