"""Construction of the queries that retrieve a feedback round's candidates."""

from collections.abc import Mapping

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.feedback.base import Judgments, RetrievalProbe
from podoba_core.vision.feedback.vector_spaces import compute_rocchio_signature

TOTAL_NEIGHBOR_COUNT = 400
MAX_PROBES = 4


def build_weighted_probes(
    judgments: Judgments, signed_weights: Array, weights: Mapping[Descriptor, float]
) -> list[RetrievalProbe]:
    """Return a Rocchio probe for each of the `MAX_PROBES` indexed descriptors of most weight.

    `signed_weights` has one value per judged image. The probes share `TOTAL_NEIGHBOR_COUNT` in
    proportion to the descriptors' `weights`.
    """
    indexed_descriptors = sorted(
        (descriptor for descriptor in weights if descriptor.embedding),
        key=lambda descriptor: (-weights[descriptor], descriptor.name),
    )
    signatures = {}
    for descriptor in indexed_descriptors[:MAX_PROBES]:
        signature = compute_rocchio_signature(
            descriptor, judgments.features[descriptor], signed_weights
        )
        if signature is not None:
            signatures[descriptor] = signature
    total_weight = sum(weights[descriptor] for descriptor in signatures)
    return [
        RetrievalProbe(
            descriptor,
            signature,
            max(1, round(TOTAL_NEIGHBOR_COUNT * weights[descriptor] / total_weight)),
        )
        for descriptor, signature in signatures.items()
    ]
