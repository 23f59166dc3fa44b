"""Attribution of a hit's similarity to the measures that scored it."""

from collections.abc import Mapping, Sequence

from podoba.gateway.search.text_ranker import KEYWORD_MEASURE_NAME
from podoba_core.contracts.api.plans import PREVIOUS
from podoba_core.contracts.api.search import StageReport
from podoba_core.vision import registry


def _get_distance_scale(measure_name: str, stage: StageReport) -> float:
    """Return the distance between unrelated photos by a measure, as `stage` computes it."""
    descriptor = registry.get_current_descriptors().get(measure_name)
    if descriptor is None:
        return 1
    if stage.op == "retrieve" and descriptor.embedding:
        return descriptor.embedding.distance_scale
    return descriptor.distance_scale


def compute_measure_contributions(
    stages: Sequence[StageReport], distances: Mapping[str, float]
) -> dict[str, float]:
    """Return the fraction of a hit's similarity that each measure contributes.

    A contribution is the measure's weight in the last stage that scored the hit, times how much
    nearer than an unrelated photo the measure puts the hit. The weight of `previous` is divided
    among the measures of the stages before.

    Parameters
    ----------
    stages
        The reports of the search's stages, in order.
    distances
        The hit's uncalibrated distance by each measure that scored it.
    """
    contributions: dict[str, float] = {}
    for stage in stages:
        scored_names = stage.using.keys() & distances.keys()
        missed_rerank = stage.op == "rerank" and scored_names < stage.using.keys() - {PREVIOUS}
        if stage.skipped or not scored_names or missed_rerank:
            continue
        total_weight = sum(stage.using.values())
        # A text stage is averaged with the stages before it, so their contributions stay whole.
        if KEYWORD_MEASURE_NAME not in scored_names:
            previous_weight = stage.using.get(PREVIOUS, 0) / total_weight
            contributions = {name: value * previous_weight for name, value in contributions.items()}
        for name in sorted(scored_names):
            similarity = max(0, 1 - distances[name] / _get_distance_scale(name, stage))
            contribution = similarity * stage.using[name] / total_weight
            contributions[name] = contributions.get(name, 0) + contribution
    total = sum(contributions.values())
    return {name: round(value / total, 3) for name, value in contributions.items() if value > 0}
