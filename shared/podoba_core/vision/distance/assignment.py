"""The distance between weighted sets under one-to-one ("hard") matching.

Šilhán, "Similarity of bitmap images", 2008, section 6.3. The survey does not specify the pairing.
This module uses the one of minimum cost, by solving the assignment problem.
"""

import numpy as np

from podoba_core.vision.arrays import Array


def compute_assignment_distances(
    costs: Array, query_weights: Array, candidate_weights: Array, unmatched_cost: float = 1.0
) -> Array:
    """Return the (n,) matching costs for (n, a, b) `costs` and (a,) and (n, b) weights.

    Each member contributes its weight times the cost to its partner, or times `unmatched_cost`
    if it has no partner. The result is the mean of the two sets' totals. Members with weight 0
    are absent.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    row_weights, column_weights = query_weights[:, None], candidate_weights[:, None]
    both_present = row_weights * column_weights > 0
    savings = np.maximum(unmatched_cost - costs, 0) * (row_weights + column_weights) * both_present
    max_savings = [matrix[linear_sum_assignment(matrix, maximize=True)].sum() for matrix in savings]
    total_weights = query_weights.sum() + candidate_weights.sum(1)
    return np.asarray(np.maximum(unmatched_cost * total_weights - max_savings, 0) / 2)
