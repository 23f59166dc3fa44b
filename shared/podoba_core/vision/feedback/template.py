"""Fitting and applying semantic templates: centroids, descriptor weights and a threshold.

A template labels images automatically, so its threshold favors precision over recall. The threshold
is relative to the collection's median distance from the centroids, not to the variance of the
relevant images: those of a session are one query's nearest neighbors, and those chosen manually may
be far apart.
"""

from collections.abc import Mapping

import numpy as np

from podoba_core.contracts.errors import Invalid
from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.feedback.base import (
    Features,
    Judgments,
    compute_nonempty_mask,
    normalize_weights,
)
from podoba_core.vision.feedback.reweighting import learn_descriptor_weights
from podoba_core.vision.feedback.vector_spaces import build_point_sets, compute_rocchio_signature

Centroids = Mapping[Descriptor, Array]
Weights = Mapping[Descriptor, float]

# A centroid moves less than a query does, since the relevant images must stay near it.
NEGATIVE_WEIGHT = 2.0
MAX_CENTROID_SHIFT = 0.5
# The threshold is a fraction of the median background distance. It grows with the number of both
# relevant and irrelevant judgments, which together locate the boundary.
BASE_THRESHOLD_FRACTION = 0.6
MAX_THRESHOLD_FRACTION = 0.8
THRESHOLD_GROWTH_RATE = 0.4
JUDGMENT_PSEUDOCOUNT = 20
# The cost of accepting an irrelevant image, relative to that of rejecting a relevant one.
FALSE_POSITIVE_COST = 4
# This many unrelated images are added to the background, which may be tiny or homogeneous.
BACKGROUND_PSEUDOCOUNT = 10
# Exceeds the quantization error of stored signatures.
DISTANCE_TOLERANCE = 0.01


def compute_template_distances(centroids: Centroids, weights: Weights, features: Features) -> Array:
    """Compute (n,) weighted means of calibrated distances. An empty signature has distance 1."""
    mean_distances = np.zeros(len(features[next(iter(weights))]))
    for descriptor, weight in normalize_weights(weights).items():
        signatures = features[descriptor]
        is_nonempty = compute_nonempty_mask(descriptor, signatures)
        calibrated_distances = np.ones(len(signatures))
        if is_nonempty.any():
            centroid = centroids[descriptor]
            distances = descriptor.compute_distances(centroid[None], signatures[is_nonempty])[0]
            calibrated_distances[is_nonempty] = distances / descriptor.distance_scale
        mean_distances += weight * calibrated_distances
    return mean_distances


def _tighten_threshold(distances: Array, is_relevant: Array, threshold: float) -> float:
    """Lower `threshold` if that reduces the misclassification cost of the judged images."""
    order = np.lexsort((is_relevant, distances))[: np.count_nonzero(distances <= threshold)]
    gains = np.append(0, np.where(is_relevant[order], 1, -FALSE_POSITIVE_COST).cumsum())
    accepted_count = np.flatnonzero(gains == gains.max())[-1]
    if accepted_count == len(order):
        return threshold
    first_rejected = distances[order[accepted_count]]
    last_accepted = distances[order[accepted_count - 1]] if accepted_count else 0.8 * first_rejected
    return float((first_rejected + last_accepted) / 2)


def compute_template_threshold(
    centroids: Centroids, weights: Weights, judgments: Judgments, background: Features
) -> float:
    """Compute the maximum distance at which an image matches the template.

    `background` is a random sample of the collection. It and `judgments` may be empty.
    """
    background_distances = (
        compute_template_distances(centroids, weights, background) if background else np.ones(0)
    )
    median_distance = float(
        np.median(np.append(background_distances, np.ones(BACKGROUND_PSEUDOCOUNT)))
    )
    threshold = BASE_THRESHOLD_FRACTION * median_distance
    if judged_count := len(judgments.is_relevant):
        distances = compute_template_distances(centroids, weights, judgments.features)
        if relevant_count := int(judgments.is_relevant.sum()):
            minority_count = min(relevant_count - 1, judged_count - relevant_count)
            evidence = minority_count / (judged_count + JUDGMENT_PSEUDOCOUNT)
            relevant_median = (
                np.sort(distances[judgments.is_relevant])[relevant_count // 2] + DISTANCE_TOLERANCE
            )
            threshold = min(
                max(
                    threshold + THRESHOLD_GROWTH_RATE * evidence * median_distance, relevant_median
                ),
                MAX_THRESHOLD_FRACTION * median_distance,
            )
        threshold = _tighten_threshold(distances, judgments.is_relevant, threshold)
    return float(max(threshold, DISTANCE_TOLERANCE))


def fit_template(
    judgments: Judgments, background: Features
) -> tuple[dict[Descriptor, Array], dict[Descriptor, float], float]:
    """Learn a template from judged images and a random `background` sample of the collection.

    Returns the (size,) centroids, quantized as they will be stored, the weights, which sum to 1,
    and the threshold.
    """
    if not judgments.is_relevant.any():
        raise Invalid("a template needs at least one image that is marked right")
    signed_weights = judgments.compute_signed_weights(NEGATIVE_WEIGHT)
    centroids = {}
    for descriptor in judgments.normalized_weights:
        centroid = compute_rocchio_signature(
            descriptor, judgments.features[descriptor], signed_weights, MAX_CENTROID_SHIFT
        )
        if centroid is not None:
            centroids[descriptor] = centroid
    if not centroids:
        empty_reason = next(iter(judgments.normalized_weights)).empty_reason
        raise Invalid(f"each image that is marked right {empty_reason}")
    learned_weights = learn_descriptor_weights(judgments, build_point_sets(judgments.features))
    weights = normalize_weights(
        {descriptor: learned_weights[descriptor] for descriptor in centroids}
    )
    return centroids, weights, compute_template_threshold(centroids, weights, judgments, background)


def compute_template_confidences(distances: Array, threshold: float) -> Array:
    """Map distances to confidences: near 1 at the centroids, 0.5 at `threshold`, then toward 0."""
    return np.asarray(0.5 + 0.5 * np.tanh(4 * (1 - np.asarray(distances) / max(threshold, 1e-6))))
