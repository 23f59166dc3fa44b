"""Greedy matching of landmarks on a circle, compiled with Numba.

A landmark has a position in revolutions, a value, and a weight, which is its cost if it remains
unmatched. A landmark set is a (k, 3) array sorted by decreasing weight and padded with zero-weight
rows. Import this module lazily, because Numba is slow to import.
"""

import numpy as np
from numba import njit

from podoba_core.vision.arrays import Array

# The columns of a landmark set.
_POSITION, _VALUE, _WEIGHT = 0, 1, 2


@njit(cache=True, nogil=True)
def _match_greedily(
    landmarks: Array, position_weight: float, use_weighted_l1: bool, max_cost: float
) -> float:
    """Return the cost of matching two landmark sets, stopping early at `max_cost`.

    The heaviest unmatched landmark of either set is matched to the one that reduces the cost most.
    `landmarks` is (2, k, 3), and the weight of each processed landmark is set to 0 in place.
    """
    landmark_count = landmarks.shape[1]
    total_cost, i, j = 0.0, 0, 0
    while total_cost < max_cost:
        while i < landmark_count - 1 and landmarks[0, i, _WEIGHT] == 0:
            i += 1
        while j < landmark_count - 1 and landmarks[1, j, _WEIGHT] == 0:
            j += 1
        if landmarks[0, i, _WEIGHT] >= landmarks[1, j, _WEIGHT]:
            side, index, search_start = 0, i, j
        else:
            side, index, search_start = 1, j, i
        position = landmarks[side, index, _POSITION]
        value = landmarks[side, index, _VALUE]
        weight = landmarks[side, index, _WEIGHT]
        if weight == 0:
            break
        best_index, best_gain, best_cost = -1, 0.0, weight
        for other_index in range(search_start, landmark_count):
            other_weight = landmarks[1 - side, other_index, _WEIGHT]
            if other_weight == 0:
                continue
            offset = position - landmarks[1 - side, other_index, _POSITION]
            position_cost = abs(offset - np.rint(offset)) * position_weight
            value_cost = abs(value - landmarks[1 - side, other_index, _VALUE])
            if use_weighted_l1:
                cost = (position_cost + value_cost) * 2 * other_weight + weight - other_weight
            else:
                cost = np.sqrt(position_cost * position_cost + value_cost * value_cost)
            gain = weight + other_weight - cost
            if gain > best_gain:
                best_index, best_gain, best_cost = other_index, gain, cost
        landmarks[side, index, _WEIGHT] = 0
        if best_index >= 0:
            landmarks[1 - side, best_index, _WEIGHT] = 0
        total_cost += best_cost
    return total_cost


@njit(cache=True, nogil=True)
def compute_min_matching_costs(
    queries: Array,
    candidates: Array,
    position_weight: float,
    anchor_count: int,
    use_weighted_l1: bool,
) -> Array:
    """Return the (m, n) matching costs, minimized over several rotations and over mirroring.

    Parameters
    ----------
    queries, candidates
        (m, k, 3) and (n, k, 3) landmark sets.
    position_weight
        The cost of a position difference of one revolution, in units of value.
    anchor_count
        Each rotation aligns two landmarks whose indices sum to less than this.
    use_weighted_l1
        If true, a pair costs its L1 distance times twice the smaller weight, plus the difference of
        the weights. If false, it costs its Euclidean distance.
    """
    landmark_count = queries.shape[1]
    min_costs = np.empty((len(queries), len(candidates)))
    aligned = np.empty((2, landmark_count, 3))
    for query_index in range(len(queries)):
        for candidate_index in range(len(candidates)):
            first, second, min_cost = queries[query_index], candidates[candidate_index], np.inf
            # A canonical order breaks ties between equal weights symmetrically.
            if first.sum() > second.sum():
                first, second = second, first
            for direction in (1, -1):
                for i in range(anchor_count):
                    for j in range(anchor_count - i):
                        if (i and first[i, _WEIGHT] == 0) or (j and second[j, _WEIGHT] == 0):
                            continue
                        for row in range(landmark_count):
                            for column in range(3):
                                aligned[0, row, column] = first[row, column]
                                aligned[1, row, column] = second[row, column]
                            offset = first[row, _POSITION] - first[i, _POSITION]
                            aligned[0, row, _POSITION] = direction * offset + second[j, _POSITION]
                        cost = _match_greedily(aligned, position_weight, use_weighted_l1, min_cost)
                        min_cost = min(min_cost, cost)
            min_costs[query_index, candidate_index] = min_cost
    return min_costs
