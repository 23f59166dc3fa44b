"""Selection of the descriptors that relevance feedback learns from."""

from collections.abc import Collection, Mapping

from podoba_core.contracts.errors import Invalid
from podoba_core.vision import registry
from podoba_core.vision.feedback.vector_spaces import get_global_embedding

MAX_DESCRIPTORS = 4
_NEURAL_WEIGHTS = {"dinov2": 2.0, "dinov2-patches": 4.0, "fuzzy-lab": 1.0, "siglip2": 3.0}
_CLASSIC_WEIGHTS = {"visual-words": 4.0, "gist": 2.0, "fuzzy-lab": 1.0, "bic": 1.0}
# A plan for one property, such as shape or texture, keeps this fraction of the weight for its own
# descriptors.
_PLAN_WEIGHT_FRACTION = 0.8
# These suit text and sketch queries, but are poor at comparing two photos.
_QUERY_ONLY_DESCRIPTORS = frozenset({"palette", "relations", "edges", "color-blobs"})


def _find_global_descriptor(name: str) -> str | None:
    """Return the name of this descriptor or of a substitute with one vector per image, or None."""
    descriptor = registry.get_current_descriptors().get(name)
    if descriptor is None or name in _QUERY_ONLY_DESCRIPTORS:
        return None
    if get_global_embedding(descriptor) and not descriptor.variant_of:
        return name
    substitute_name = descriptor.retrieved_by or descriptor.variant_of
    return (
        _find_global_descriptor(substitute_name)
        if substitute_name and substitute_name != name
        else None
    )


def _scale_to_sum(total: float, weights: Mapping[str, float]) -> dict[str, float]:
    return {name: total * weight / sum(weights.values()) for name, weight in weights.items()}


def select_feedback_descriptors(
    plan_weights: Mapping[str, float], available_names: Collection[str]
) -> dict[str, float]:
    """Return initial descriptor weights by name, which sum to 1.

    Judgments can refer to any property of a photo, so the set is broader than the plan's. It
    includes a neural descriptor only if the plan uses its model, or if `plan_weights` is empty, as
    it is for a text search.
    """
    descriptors = registry.get_current_descriptors()
    global_plan_weights: dict[str, float] = {}
    for name, weight in plan_weights.items():
        if (global_name := _find_global_descriptor(name)) and global_name in available_names:
            global_plan_weights[global_name] = global_plan_weights.get(global_name, 0) + weight
    plan_descriptors = [descriptors[name] for name in plan_weights if name in descriptors]
    plan_models = [descriptor.model for descriptor in plan_descriptors if descriptor.model]
    neural_weights = {
        name: weight
        for name, weight in _NEURAL_WEIGHTS.items()
        if name in available_names
        and (not plan_descriptors or descriptors[name].model in (None, *plan_models))
    }
    classic_weights = {
        name: weight for name, weight in _CLASSIC_WEIGHTS.items() if name in available_names
    }
    weights = (
        neural_weights
        if any(descriptors[name].model for name in neural_weights)
        else classic_weights
    )
    if global_plan_weights.keys() - weights.keys():
        weights = _scale_to_sum(1 - _PLAN_WEIGHT_FRACTION, weights)
        for name, weight in _scale_to_sum(_PLAN_WEIGHT_FRACTION, global_plan_weights).items():
            weights[name] = weights.get(name, 0) + weight
    top_names = sorted(weights, key=lambda name: (-weights[name], name))[:MAX_DESCRIPTORS]
    if not any(descriptors[name].embedding for name in top_names):
        raise Invalid("feedback needs a descriptor of whole images, and the collection has none")
    return _scale_to_sum(1, {name: weights[name] for name in top_names})
