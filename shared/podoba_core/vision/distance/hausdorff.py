"""The Hausdorff distance between sets.

As in Ko and Byun, "Integrated region-based image retrieval using region's spatial relationships",
ICPR 2002.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.distance.sets import compute_nearest_costs


def compute_hausdorff_distances(
    costs: Array, query_weights: Array, candidate_weights: Array
) -> Array:
    """Return the (n,) costs of the worst-matched member, for (n, a, b) `costs`.

    The (a,) and (n, b) weights only mark which members are present.
    """
    forward, backward = compute_nearest_costs(costs, query_weights, candidate_weights)
    return np.asarray(np.maximum(forward.max(1), backward.max(1)))
