"""Relevance feedback by Gaussian process regression, with graph smoothing of the top scores.

The kernel is that of `labels.ridge`. Unlike a single moved query, it can model several kinds of
relevant image at once, and its predictive variance measures informativeness. The top candidates
then propagate their scores to their neighbors (Zhou et al., "Learning with local and global
consistency", NIPS 2003), which demotes an isolated false positive.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.feedback.base import (
    Features,
    FeedbackMethod,
    FeedbackRanking,
    Judgments,
    normalize_weights_by_name,
)
from podoba_core.vision.feedback.prior import compute_prior_scores, compute_prior_weight
from podoba_core.vision.feedback.query_movement import build_probes
from podoba_core.vision.feedback.reweighting import learn_descriptor_weights
from podoba_core.vision.feedback.vector_spaces import build_point_sets, compute_mean_distances
from podoba_core.vision.labels.ridge import UNRELATED_KERNEL_VALUE, compute_kernel

# The regression target of an irrelevant image. That of a relevant image is 1; the prior mean is 0.
IRRELEVANT_TARGET = -0.3
NOISE_VARIANCE = 0.05
MAX_SMOOTHED_CANDIDATES = 100
# An edge weakens by a factor of e for each such fraction of the smoothed candidates that is nearer.
SMOOTHING_RADIUS_FRACTION = 0.06
SMOOTHING_WEIGHT = 0.3
# Judging candidates near the decision boundary helps less than judging the top hits. The most
# informative candidates score as relevant, yet are unlike every judged image.
INFORMATIVE_SCORE_MEAN, INFORMATIVE_SCORE_STD = 1.0, 0.3


def _smooth_scores(scores: Array, pairwise_distances: Array) -> Array:
    """Smooth (n,) scores over the neighbor graph of (n, n) distances.

    The results stay within the range of `scores`, so none falls below an unsmoothed candidate.
    """
    # Equal distances share a rank, so that duplicates get equal scores.
    ranks = np.array([np.searchsorted(np.sort(row), row) for row in pairwise_distances])
    ranks = ranks.reshape(pairwise_distances.shape)  # keeps two dimensions if n is 0
    radius = SMOOTHING_RADIUS_FRACTION * len(scores)
    affinity = SMOOTHING_WEIGHT * np.exp(-(ranks + ranks.T) / radius)
    return np.linalg.solve(np.diag(1 + affinity.sum(1)) - affinity, scores)


def rank_candidates(
    judgments: Judgments, candidates: Features, initial_distances: Array
) -> FeedbackRanking:
    """Rank by the posterior mean of a Gaussian process that is fitted to the judgments."""
    judged_points = build_point_sets(judgments.features)
    candidate_points = build_point_sets(candidates)
    weights = learn_descriptor_weights(judgments, judged_points)
    judged_distances = compute_mean_distances(weights, judged_points, judged_points)
    kernel = compute_kernel(judged_distances).astype(np.float64)
    np.fill_diagonal(kernel, 1 + NOISE_VARIANCE)
    inverse = np.linalg.inv(kernel)
    dual_coefficients = inverse @ np.where(judgments.is_relevant, 1, IRRELEVANT_TARGET)
    cross_kernel = compute_kernel(compute_mean_distances(weights, judged_points, candidate_points))
    predicted_scores = dual_coefficients @ cross_kernel
    scores = predicted_scores + compute_prior_weight(judgments) * compute_prior_scores(
        initial_distances
    )

    top_rows = np.argsort(-scores, kind="stable")[:MAX_SMOOTHED_CANDIDATES]
    top_points = {descriptor: points[top_rows] for descriptor, points in candidate_points.items()}
    scores[top_rows] = _smooth_scores(
        scores[top_rows], compute_mean_distances(weights, top_points, top_points)
    )

    ideal_score = judgments.is_relevant.any() + compute_prior_weight(judgments)
    unrelated_score = UNRELATED_KERNEL_VALUE * dual_coefficients.sum()
    score_deficits = (ideal_score - scores) / max(ideal_score - unrelated_score, 0.25)
    # Softplus, unlike clipping at 0, keeps the order of the candidates above `ideal_score`.
    distances = np.logaddexp(0, 10 * score_deficits) / 10
    variance = (1 - np.einsum("mn,mn->n", inverse @ cross_kernel, cross_kernel)).clip(0)
    z_scores = (scores - INFORMATIVE_SCORE_MEAN) / INFORMATIVE_SCORE_STD
    informativeness = np.sqrt(variance) * np.exp(-np.square(z_scores) / 2)
    return FeedbackRanking(distances, informativeness, normalize_weights_by_name(weights))


LEARNED_RANKER = FeedbackMethod(
    "Learn a score from the marks by Gaussian-process regression", build_probes, rank_candidates
)
