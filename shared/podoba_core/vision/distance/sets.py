"""Helpers that the distances between weighted sets share.

A set distance compares one query set of a members with n candidate sets of b members, and returns
an (n,) array. `costs` is (n, a, b), `query_weights` is (a,) and `candidate_weights` is (n, b).
A smaller set is padded with members of weight 0, which are called absent.
"""

import numpy as np

from podoba_core.vision.arrays import Array


def compute_squared_member_distances(query_points: Array, candidate_points: Array) -> Array:
    """Return the (n, a, b) squared Euclidean distances between (a, d) and (n, b, d) points."""
    flat_points = candidate_points.reshape(-1, candidate_points.shape[2])
    squared_distances = (-2 * query_points) @ flat_points.T
    squared_distances += np.einsum("pd,pd->p", flat_points, flat_points)
    squared_distances += np.einsum("pd,pd->p", query_points, query_points)[:, None]
    squared_distances = squared_distances.reshape(len(query_points), *candidate_points.shape[:2])
    # Rounding can make a result slightly negative.
    return np.asarray(np.abs(squared_distances.swapaxes(0, 1), order="C"))


def mask_absent_members(costs: Array, query_weights: Array, candidate_weights: Array) -> Array:
    """Return a copy of `costs` that is infinite wherever either member is absent."""
    penalties = np.where(candidate_weights > 0, 0, np.inf).astype(costs.dtype)
    masked_costs: Array = costs + penalties[:, None]
    masked_costs[:, query_weights <= 0] = np.inf
    return masked_costs


def compute_nearest_costs(
    costs: Array, query_weights: Array, candidate_weights: Array
) -> tuple[Array, Array]:
    """Return each member's cost to the nearest member of the other set, or 0 if it is absent.

    The results are (n, a) for the query's members and (n, b) for the candidates'.
    """
    masked_costs = mask_absent_members(costs, query_weights, candidate_weights)
    forward = np.where(query_weights > 0, masked_costs.min(2), 0)
    backward = np.where(candidate_weights > 0, masked_costs.min(1), 0)
    return forward, backward
