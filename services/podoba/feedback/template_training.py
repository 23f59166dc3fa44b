"""The handler that computes a template's centroids, weights and threshold."""

from dataclasses import replace

import numpy as np

from podoba.feedback.training_set import fetch_judgments
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.rpc import feedback, indexing
from podoba_core.pipeline.signatures import fetch_features
from podoba_core.runtime.bus import Bus
from podoba_core.vision.arrays import Array
from podoba_core.vision.color.palette import PALETTE
from podoba_core.vision.color.query import parse_color_query
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.feedback.base import Judgments
from podoba_core.vision.feedback.template import compute_template_threshold, fit_template
from podoba_core.vision.learned.dinov2 import DINOV2, DINOV2_PATCHES

BACKGROUND_SAMPLE_SIZE = 500
MIN_IRRELEVANT_FOR_PATCHES = 3


def _parse_explicit_centroids(
    request: feedback.TrainTemplateRequest, judgments: Judgments
) -> dict[Descriptor, Array]:
    """Return the centroids that the request specifies, as numbers or as a color query."""
    if not request.centroid:
        colors = parse_color_query(str(request.color))
        return {
            descriptor: colors
            for descriptor in judgments.weights
            if descriptor.name == PALETTE.name
        }
    centroids = {
        descriptor: np.array(request.centroid[descriptor.name]) for descriptor in judgments.weights
    }
    for descriptor, centroid in centroids.items():
        if len(centroid) != descriptor.size:
            raise Invalid(
                f"a centroid of {descriptor.name} has {descriptor.size} values, not {len(centroid)}"
            )
        if descriptor.is_empty(descriptor.pack(centroid)):
            raise Invalid(f"the centroid of {descriptor.name} is empty")
    return centroids


def _restrict_to_subject_descriptor(judgments: Judgments) -> Judgments:
    """Use only `dinov2` if `dinov2-patches` would dominate and few images are judged irrelevant.

    Without irrelevant examples, a background that the relevant images share cannot be told from
    their subject.
    """
    dominant = max(judgments.weights, key=judgments.weights.__getitem__)
    subject_descriptor = next(
        (descriptor for descriptor in judgments.weights if descriptor.name == DINOV2.name), None
    )
    if (
        subject_descriptor is None
        or dominant.name != DINOV2_PATCHES.name
        or (~judgments.is_relevant).sum() >= MIN_IRRELEVANT_FOR_PATCHES
    ):
        return judgments
    return replace(
        judgments,
        features={subject_descriptor: judgments.features[subject_descriptor]},
        weights={subject_descriptor: 1},
    )


def train_template(bus: Bus, request: feedback.TrainTemplateRequest) -> feedback.TrainedTemplate:
    """Compute the centroids, weights and threshold that the request does not specify."""
    collection_name = request.training_set.collection
    judgments = fetch_judgments(bus, request.training_set)
    if not (request.has_fixed_weights or request.centroid):
        judgments = _restrict_to_subject_descriptor(judgments)
    sample = bus.call(
        indexing.SAMPLE_IMAGES,
        indexing.FindRequest(collection=collection_name, limit=BACKGROUND_SAMPLE_SIZE),
    )
    _, background = fetch_features(bus, "query", collection_name, sample.sources, judgments.weights)
    weights, threshold = dict(judgments.weights), None
    if request.centroid or request.color:
        centroids = _parse_explicit_centroids(request, judgments)
    else:
        centroids, learned_weights, learned_threshold = fit_template(judgments, background)
        if not request.has_fixed_weights:
            weights, threshold = learned_weights, learned_threshold
    if missing_descriptors := weights.keys() - centroids.keys():
        missing_name = min(descriptor.name for descriptor in missing_descriptors)
        raise Invalid(f"no centroid of {missing_name} can be derived from the template's inputs")
    if not any(descriptor.embedding for descriptor in weights):
        raise Invalid("a template needs a descriptor that can retrieve, and these only re-rank")
    quantized_centroids = {
        descriptor: descriptor.unpack([descriptor.pack(centroids[descriptor])])[0]
        for descriptor in weights
    }
    threshold = (
        request.threshold
        or threshold
        or compute_template_threshold(quantized_centroids, weights, judgments, background)
    )
    return feedback.TrainedTemplate(
        weights={descriptor.name: float(f"{weight:.4g}") for descriptor, weight in weights.items()},
        threshold=max(round(threshold, 4), 1e-4),
        versions={descriptor.name: descriptor.version for descriptor in weights},
        centroid={
            descriptor.name: [float(f"{value:.5g}") for value in row]
            for descriptor, row in quantized_centroids.items()
        },
    )
