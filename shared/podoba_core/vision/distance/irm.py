"""Integrated region matching (IRM), a greedy distance between weighted sets.

Li, Wang and Wiederhold, "IRM", ACM Multimedia, 2000.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.distance.sets import mask_absent_members


def compute_irm_distances(costs: Array, query_weights: Array, candidate_weights: Array) -> Array:
    """Return the (n,) IRM distances for (n, a, b) `costs` and (a,) and (n, b) weights.

    Pairs are matched in order of increasing cost, each with the maximum weight that both members
    have left. The result is a feasible flow, so IRM is an upper bound on the earth mover's
    distance. Members with weight 0 are absent.
    """
    candidate_count, row_count, column_count = costs.shape
    supplies, demands = np.tile(query_weights, (candidate_count, 1)), candidate_weights.copy()
    remaining_costs = mask_absent_members(costs, query_weights, candidate_weights)
    total_costs = np.zeros(candidate_count, costs.dtype)
    candidates = np.arange(candidate_count)
    # Every iteration exhausts the weight of at least one member.
    for _ in range(row_count + column_count - 1):
        cheapest = remaining_costs.reshape(candidate_count, row_count * column_count).argmin(1)
        rows, columns = np.divmod(cheapest, column_count)
        supply, demand = supplies[candidates, rows], demands[candidates, columns]
        flow = np.minimum(supply, demand)
        total_costs += flow * costs[candidates, rows, columns]
        supplies[candidates, rows], demands[candidates, columns] = supply - flow, demand - flow
        supply_exhausted = np.flatnonzero(supply <= demand)
        demand_exhausted = np.flatnonzero(demand <= supply)
        remaining_costs[supply_exhausted, rows[supply_exhausted]] = np.inf
        remaining_costs[demand_exhausted, :, columns[demand_exhausted]] = np.inf
    return total_costs
