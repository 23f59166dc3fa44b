"""Unified feature matching (UFM), the fuzzy successor of integrated region matching.

Chen and Wang, "A region-based fuzzy feature matching approach to content-based image retrieval",
IEEE TPAMI 24(9), 2002. Each member is a fuzzy set with a Cauchy membership function centered on its
point, whose width is the mean distance between the points of the member's set. Here all features
form one space, whereas the paper uses a separate fuzzy set for shape.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.distance.sets import compute_nearest_costs, compute_squared_member_distances

# A set with a single member has no pairwise distances to derive a width from.
MIN_MEMBERSHIP_WIDTH = 0.25


def _compute_membership_widths(points: Array, weights: Array) -> Array:
    """Return the (n,) mean pairwise distances within (n, b, d) sets that have (n, b) weights."""
    i, j = np.triu_indices(points.shape[1], 1)
    distances = np.sqrt(sum(np.square(axis[i] - axis[j]) for axis in points.T.copy())).T
    both_present = weights[:, i] * weights[:, j] > 0
    mean_distances = (distances * both_present).sum(1) / np.maximum(both_present.sum(1), 1)
    return np.asarray(np.maximum(mean_distances, MIN_MEMBERSHIP_WIDTH))


def compute_ufm_distances(
    query_points: Array,
    query_weights: Array,
    candidate_points: Array,
    candidate_weights: Array,
    exponent: float = 2,
) -> Array:
    """Return one minus the UFM similarity of a query set to n candidate sets, as (n,) in 0..1.

    The similarity of two fuzzy sets is the maximum of their intersection. Each member is compared
    with the union of the other set's members.

    Parameters
    ----------
    query_points, candidate_points : (a, d) and (n, b, d) arrays
        The features of the members.
    query_weights, candidate_weights : (a,) and (n, b) arrays
        The weights of each set sum to one. Members with weight 0 are absent.
    exponent
        The exponent of the Cauchy membership function.
    """
    query_width = _compute_membership_widths(query_points[None], query_weights[None])
    widths = (query_width + _compute_membership_widths(candidate_points, candidate_weights))[
        :, None
    ]
    costs = compute_squared_member_distances(query_points, candidate_points)
    forward, backward = (
        1 - 1 / (1 + (np.sqrt(squared_distances) / widths) ** exponent)
        for squared_distances in compute_nearest_costs(costs, query_weights, candidate_weights)
    )
    return np.asarray((forward @ query_weights + (backward * candidate_weights).sum(1)) / 2)
