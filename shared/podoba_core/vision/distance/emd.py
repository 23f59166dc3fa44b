"""The earth mover's distance (EMD) between weighted sets.

Rubner, Tomasi and Guibas, IJCV 40, 2000. If both sets have a total weight of one, it equals the
Mallows distance (Levina and Bickel, ICCV 2001).
"""

import numpy as np

from podoba_core.vision.arrays import Array


def compute_emd(costs: Array, query_weights: Array, candidate_weights: Array) -> Array:
    """Return the (n,) minimum costs per unit of flow, for (n, a, b) `costs`.

    The weights are (a,) and (n, b). The total flow is the smaller of the two sets' total weights.
    Members with weight 0 are absent.
    """
    # Numba is slow to import.
    from podoba_core.vision.distance.transport import solve_transport_problems

    candidate_count, source_count, sink_count = costs.shape
    supply = query_weights.sum(dtype=float)
    demand = candidate_weights.sum(1, dtype=float)[:, None]
    total_flow = np.minimum(supply, demand)
    # A zero-cost dummy source and sink absorb the excess weight of the heavier set.
    padded_costs = np.zeros((candidate_count, source_count + 1, sink_count + 1))
    padded_costs[:, :source_count, :sink_count] = costs
    source_weights = np.tile(query_weights, (candidate_count, 1))
    weights = np.hstack(
        [source_weights, demand - total_flow, candidate_weights, supply - total_flow]
    )
    return np.asarray(np.maximum(solve_transport_problems(padded_costs, weights / total_flow), 0))
