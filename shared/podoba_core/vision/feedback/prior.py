"""The initial ranking as a prior. For a non-image query, it is all that represents the query."""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.feedback.base import Judgments

# The rank at which a hit scores half as much as the first hit.
HALF_WEIGHT_RANK = 50
# The weight of the prior, relative to a weight of 1 for the judgments.
BASE_PRIOR_WEIGHT = 0.25
# A non-image query is not among the judged images, so it counts as about this many relevant ones.
NON_IMAGE_QUERY_PSEUDOCOUNT = 2.0
# Without a relevant image, the prior is the only positive evidence.
NO_RELEVANT_PRIOR_WEIGHT = 0.5


def compute_prior_scores(initial_distances: Array) -> Array:
    """Convert (n,) initial distances to scores from 0 to 1. NaN scores 0.

    The score depends only on rank, since each plan's distances have a different scale.
    """
    is_unranked = np.isnan(initial_distances)
    ranks = np.searchsorted(np.sort(initial_distances[~is_unranked]), initial_distances)
    return np.where(is_unranked, 0, HALF_WEIGHT_RANK / (HALF_WEIGHT_RANK + ranks))


def compute_prior_weight(judgments: Judgments) -> float:
    """Return the weight of the prior, which falls as more of the judgments are irrelevant."""
    if not judgments.is_relevant.any():
        return NO_RELEVANT_PRIOR_WEIGHT
    smoothed_relevant_count = int(judgments.is_relevant.sum()) + 1
    weight = BASE_PRIOR_WEIGHT
    if not judgments.has_query:
        weight += NON_IMAGE_QUERY_PSEUDOCOUNT / smoothed_relevant_count
    return weight * smoothed_relevant_count / (len(judgments.is_relevant) + 2)


def blend_with_prior(distances: Array, judgments: Judgments, initial_distances: Array) -> Array:
    """Return the weighted mean of (n,) `distances` and the prior's rank-based distances."""
    weight = compute_prior_weight(judgments)
    prior_distances = 1 - compute_prior_scores(initial_distances)
    return np.asarray((distances + weight * prior_distances) / (1 + weight))
