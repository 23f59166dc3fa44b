"""Relevance feedback by moving the query toward relevant and away from irrelevant images.

Rocchio, "Relevance feedback in information retrieval", 1971. The initial query counts as one of the
relevant images, so its influence shrinks as judgments accumulate. Each descriptor has a separate
query.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.feedback.active_learning import estimate_informativeness
from podoba_core.vision.feedback.base import (
    Features,
    FeedbackMethod,
    FeedbackRanking,
    Judgments,
    RetrievalProbe,
    normalize_weights_by_name,
)
from podoba_core.vision.feedback.prior import blend_with_prior
from podoba_core.vision.feedback.retrieval_probes import build_weighted_probes
from podoba_core.vision.feedback.vector_spaces import (
    PointSet,
    build_point_set,
    build_point_sets,
    compute_nearest_judged_distances,
    compute_rocchio_signature,
)

# Rocchio's gamma, where beta - gamma is 1. It is far above the values used in text retrieval,
# because the irrelevant images are near misses and so the two means are close.
NEGATIVE_WEIGHT = 4.0


def build_probes(judgments: Judgments) -> list[RetrievalProbe]:
    """Return probes at the moved queries."""
    signed_weights = judgments.compute_signed_weights(NEGATIVE_WEIGHT)
    return build_weighted_probes(judgments, signed_weights, judgments.normalized_weights)


def _compute_moved_query_distances(
    descriptor: Descriptor, judgments: Judgments, candidates: PointSet
) -> Array | None:
    """Compute (n,) distances from the moved query; None if no relevant image has a signature."""
    signatures = judgments.features[descriptor]
    query = compute_rocchio_signature(
        descriptor, signatures, judgments.compute_signed_weights(NEGATIVE_WEIGHT)
    )
    mean = compute_rocchio_signature(descriptor, signatures, judgments.compute_signed_weights(0))
    if query is None or mean is None:
        return None
    query_and_mean = build_point_set(descriptor, np.array([query, mean]))
    # Moving the query away from the data increases all distances, except under the cosine metric.
    shift = (
        0
        if candidates.metric == "cosine"
        else query_and_mean.compute_distances(query_and_mean)[0, 1]
    )
    distances = query_and_mean[:1].compute_distances(candidates)[0] / np.hypot(1, shift)
    return np.where(candidates.has_signature, distances, 1)


def rank_candidates(
    judgments: Judgments, candidates: Features, initial_distances: Array
) -> FeedbackRanking:
    """Rank by the weighted mean distance from the descriptors' moved queries."""
    judged_points = build_point_sets(judgments.features)
    candidate_points = build_point_sets(candidates)
    relevant_distances, irrelevant_distances = compute_nearest_judged_distances(
        judgments, judgments.normalized_weights, judged_points, candidate_points
    )
    distances = np.zeros(len(initial_distances))
    for descriptor, weight in judgments.normalized_weights.items():
        descriptor_distances = _compute_moved_query_distances(
            descriptor, judgments, candidate_points[descriptor]
        )
        if descriptor_distances is None:
            # Without a relevant image, prefer the candidates far from the irrelevant ones.
            descriptor_distances = 2 - irrelevant_distances
        distances += weight * descriptor_distances
    distances = blend_with_prior(distances, judgments, initial_distances)
    return FeedbackRanking(
        distances,
        estimate_informativeness(distances, relevant_distances, irrelevant_distances),
        normalize_weights_by_name(judgments.weights),
    )


QUERY_MOVEMENT = FeedbackMethod(
    "Move the query towards the right images and away from the wrong ones",
    build_probes,
    rank_candidates,
)
