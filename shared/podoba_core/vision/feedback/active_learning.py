"""Active learning: selection of the candidates that are most informative to judge."""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.feedback.base import Features, FeedbackRanking
from podoba_core.vision.feedback.vector_spaces import build_point_set, compute_mean_distances

# Judging an image makes those within about this calibrated distance redundant.
REDUNDANCY_RADIUS = 0.7
MIN_QUESTION_CANDIDATES = 120


def estimate_informativeness(
    distances: Array, relevant_distances: Array, irrelevant_distances: Array
) -> Array:
    """Estimate (n,) informativeness, for a method that has no predictive variance.

    It is high for a candidate that has a low ranking distance in `distances`, and is far from both
    the nearest relevant and the nearest irrelevant image.
    """
    return np.asarray(np.minimum(relevant_distances, irrelevant_distances) * np.exp(-4 * distances))


def select_informative_rows(ranking: FeedbackRanking, candidates: Features, count: int) -> Array:
    """Greedily select up to `count` rows of `candidates`, most informative first.

    Each selection lowers the scores of similar candidates, so that the result is diverse.
    """
    shortlist_size = max(MIN_QUESTION_CANDIDATES, 2 * count)
    rows = np.argsort(-ranking.informativeness, kind="stable")[:shortlist_size]
    weights = {
        descriptor: ranking.weights[descriptor.name]
        for descriptor in candidates
        if descriptor.name in ranking.weights
    }
    point_sets = {
        descriptor: build_point_set(descriptor, candidates[descriptor][rows])
        for descriptor in weights
    }
    pairwise_distances = compute_mean_distances(weights, point_sets, point_sets)
    # The fraction of a candidate's informativeness that remains after another one is selected.
    novelty = -np.expm1(-np.square(pairwise_distances / REDUNDANCY_RADIUS))
    log_scores = np.log(ranking.informativeness[rows].astype(np.float64) + 1e-9)
    selected = np.empty(min(count, len(rows)), np.intp)
    for step in range(len(selected)):
        selected[step] = row = log_scores.argmax()
        log_scores += np.log(novelty[row] + 1e-12)
        log_scores[row] = -np.inf
    return np.asarray(rows[selected])
