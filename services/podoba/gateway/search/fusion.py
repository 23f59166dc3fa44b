"""Fusion of several measures' distances into one ranking."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

import numpy as np

from podoba.gateway.search.ranking import Candidate
from podoba_core.contracts.api.plans import PREVIOUS

# Rounding makes identical images tie on any machine, so that they are ordered by id.
DISTANCE_DECIMALS = 5
MIN_DISTANCE_STEP = 10**-DISTANCE_DECIMALS


def fuse_distances(
    candidates: Sequence[Candidate],
    weights: Mapping[str, float],
    distances: Mapping[str, Sequence[float | None]],
    distance_scales: Mapping[str, float],
) -> None:
    """Set each candidate's `distance` to the weighted mean of its calibrated distances.

    Parameters
    ----------
    candidates
        Modified in place. The uncalibrated distances are added to their `distances`.
    weights
        The weight of each measure, by name.
    distances
        For each measure, one distance per candidate. None counts as the distance of an
        unrelated photo.
    distance_scales
        The divisor that calibrates each measure, or 1 for a measure that is absent.
    """
    weighted_sums = np.zeros(len(candidates))
    for measure_name, weight in weights.items():
        calibrated = np.array(distances[measure_name], float) / distance_scales.get(measure_name, 1)
        weighted_sums += weight * np.nan_to_num(calibrated, nan=1)
        if measure_name != PREVIOUS:
            for candidate, distance in zip(candidates, distances[measure_name], strict=True):
                if distance is not None:
                    candidate.distances[measure_name] = distance
    fused_distances = np.round(weighted_sums / sum(weights.values()), DISTANCE_DECIMALS)
    for candidate, distance in zip(candidates, fused_distances.tolist(), strict=True):
        candidate.distance = distance


def sort_by_distance(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Return `candidates` nearest first, with ties ordered by id."""
    return sorted(candidates, key=attrgetter("distance", "id"))


def exclude_candidates(
    candidates: Iterable[Candidate], excluded: Iterable[Candidate]
) -> list[Candidate]:
    """Return the `candidates` whose id is not in `excluded`, in the same order."""
    excluded_ids = {candidate.id for candidate in excluded}
    return [candidate for candidate in candidates if candidate.id not in excluded_ids]


def concatenate_rankings(head: list[Candidate], tail: list[Candidate]) -> list[Candidate]:
    """Return `head + tail`, offsetting the tail's distances in place to keep them ascending."""
    if head and tail and (overlap := head[-1].distance - tail[0].distance) >= 0:
        for candidate in tail:
            candidate.distance += overlap + MIN_DISTANCE_STEP
    return head + tail
