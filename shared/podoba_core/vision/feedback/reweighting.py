"""Relevance feedback by increasing the weight of the features that separate the judgments.

Rui, Huang, Ortega and Mehrotra, "Relevance feedback: a power tool for interactive content-based
image retrieval", IEEE TCSVT 8, 1998, at both of its levels: descriptors, and their dimensions. The
paper weights a dimension by its inverse variance among the relevant images. That favors bins that
are empty in every image, so the weight here is the ratio of the irrelevant images' variance to that
of the relevant ones.
"""

from dataclasses import replace

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.distance.vectors import normalize_rows
from podoba_core.vision.feedback.active_learning import estimate_informativeness
from podoba_core.vision.feedback.base import (
    Features,
    FeedbackMethod,
    FeedbackRanking,
    Judgments,
    RetrievalProbe,
    normalize_weights,
    normalize_weights_by_name,
)
from podoba_core.vision.feedback.prior import blend_with_prior
from podoba_core.vision.feedback.retrieval_probes import build_weighted_probes
from podoba_core.vision.feedback.vector_spaces import (
    PointSet,
    PointSets,
    build_point_sets,
    compute_nearest_judged_distances,
)

# A descriptor's weight is multiplied by this power of `_compute_separation`.
SEPARATION_EXPONENT = 2.0
# With this many judgments of each kind, a weight moves halfway to its estimated value.
SHRINKAGE_PSEUDOCOUNT = 2.0
# Added to every dimension's variance, as a fraction of the mean variance.
VARIANCE_FLOOR_FRACTION = 0.2
# The limit on a variance ratio, without which one noisy dimension would dominate.
MAX_VARIANCE_RATIO = 10.0
# The separation is estimated from at most this many of the latest judgments of each kind.
_MAX_SEPARATION_SAMPLES = 100


def _compute_confidence(relevant_count: int, irrelevant_count: int) -> float:
    """Return the shrinkage factor for an estimate, from 0 without data toward 1."""
    sample_count = max(0, min(relevant_count - 1, irrelevant_count))
    return sample_count / (sample_count + SHRINKAGE_PSEUDOCOUNT)


def _split_by_relevance(judged_points: PointSet, is_relevant: Array) -> tuple[PointSet, PointSet]:
    """Return the relevant and the irrelevant points, without those that have no signature."""
    has_signature = judged_points.has_signature
    return judged_points[has_signature & is_relevant], judged_points[has_signature & ~is_relevant]


def _compute_separation(judged_points: PointSet, is_relevant: Array) -> float:
    """Compute the ratio of relevant-to-irrelevant distance to the distance among relevant images.

    With few judgments, the ratio is shrunk toward 1.
    """
    relevant, irrelevant = (
        points[-_MAX_SEPARATION_SAMPLES:]
        for points in _split_by_relevance(judged_points, is_relevant)
    )
    relevant_count = len(relevant.has_signature)
    if not (confidence := _compute_confidence(relevant_count, len(irrelevant.has_signature))):
        return 1
    pair_count = relevant_count * (relevant_count - 1)
    within_distance = relevant.compute_distances(relevant).sum() / pair_count
    between_distance = relevant.compute_distances(irrelevant).mean()
    return float(((between_distance + 0.05) / (within_distance + 0.05)) ** confidence)


def learn_descriptor_weights(
    judgments: Judgments, judged_points: PointSets
) -> dict[Descriptor, float]:
    """Return normalized weights that favor the descriptors that separate the judgments best."""
    weights = {}
    for descriptor, weight in judgments.normalized_weights.items():
        separation = _compute_separation(judged_points[descriptor], judgments.is_relevant)
        weights[descriptor] = weight * separation**SEPARATION_EXPONENT
    return normalize_weights(weights)


def _compute_dimension_scales(relevant: Array, irrelevant: Array) -> Array:
    """Compute a (size,) scale factor per dimension, preserving the judgments' total variance."""
    within_variance = relevant.var(0)
    between_variance = (
        np.square(irrelevant - relevant.mean(0)).mean(0) if len(irrelevant) else within_variance
    )
    if not between_variance.any():
        return np.ones(len(within_variance), np.float32)
    floor = VARIANCE_FLOOR_FRACTION * (within_variance + between_variance).mean() / 2
    ratios = (between_variance + floor) / (within_variance + floor)
    ratios = ratios.clip(1 / MAX_VARIANCE_RATIO, MAX_VARIANCE_RATIO)
    weights = ratios ** (2 * _compute_confidence(len(relevant), len(irrelevant)))
    return np.asarray(
        np.sqrt(weights / np.average(weights, weights=within_variance + between_variance))
    )


def _compute_center_distances(
    judged_points: PointSet, is_relevant: Array, candidates: PointSet
) -> Array | None:
    """Compute (n,) scaled distances from the mean relevant image; None if there is none."""
    relevant, irrelevant = _split_by_relevance(judged_points, is_relevant)
    if not len(relevant.has_signature):
        return None
    scales = _compute_dimension_scales(relevant.vectors, irrelevant.vectors)
    center = relevant.vectors.mean(0, keepdims=True) * scales
    vectors = candidates.vectors * scales
    if candidates.metric == "cosine":
        center, vectors = normalize_rows(center), normalize_rows(vectors)
    center_point = replace(relevant[:1], vectors=center)
    return np.asarray(center_point.compute_distances(replace(candidates, vectors=vectors))[0])


def build_probes(judgments: Judgments) -> list[RetrievalProbe]:
    """Return probes at the mean of the relevant images, sized by the learned weights."""
    return build_weighted_probes(
        judgments,
        judgments.compute_signed_weights(0),
        learn_descriptor_weights(judgments, build_point_sets(judgments.features)),
    )


def rank_candidates(
    judgments: Judgments, candidates: Features, initial_distances: Array
) -> FeedbackRanking:
    """Rank by the distance from the mean relevant image, under the learned weights."""
    judged_points = build_point_sets(judgments.features)
    candidate_points = build_point_sets(candidates)
    weights = learn_descriptor_weights(judgments, judged_points)
    relevant_distances, irrelevant_distances = compute_nearest_judged_distances(
        judgments, weights, judged_points, candidate_points
    )
    distances = np.zeros(len(initial_distances))
    for descriptor, weight in weights.items():
        descriptor_distances = _compute_center_distances(
            judged_points[descriptor], judgments.is_relevant, candidate_points[descriptor]
        )
        if descriptor_distances is None:
            # Without a relevant image, prefer the candidates far from the irrelevant ones.
            descriptor_distances = 2 - irrelevant_distances
        distances += weight * descriptor_distances
    distances = blend_with_prior(distances, judgments, initial_distances)
    return FeedbackRanking(
        distances,
        estimate_informativeness(distances, relevant_distances, irrelevant_distances),
        normalize_weights_by_name(weights),
    )


REWEIGHTING = FeedbackMethod(
    "Weigh the descriptors and dimensions that tell the right images from the wrong",
    build_probes,
    rank_candidates,
)
