"""Execution of one stage of a plan: the first retrieval, or a refinement of its ranking."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter

from podoba.gateway.search.fusion import (
    concatenate_rankings,
    exclude_candidates,
    fuse_distances,
    sort_by_distance,
)
from podoba.gateway.search.planner import ResolvedStage
from podoba.gateway.search.query import SearchContext
from podoba.gateway.search.ranking import Candidate
from podoba.gateway.search.scorers import score_measures
from podoba_core.contracts.api.plans import KEYPOINTS, STAR_MODEL
from podoba_core.contracts.filters import Clause, match_any
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.descriptors import Scores

# Most candidates have no match by these measures, and so tie.
_SPARSE_MEASURE_NAMES = frozenset({KEYPOINTS, STAR_MODEL})

# Scores the input of a stage after the first, and returns new candidates, nearest first.
type Refiner = Callable[[SearchContext, ResolvedStage, list[Candidate]], list[Candidate]]


def retrieve_candidates(
    context: SearchContext, stage: ResolvedStage, clauses: list[Clause], depth: int
) -> list[Candidate]:
    """Return the fused union of each descriptor's `depth` nearest images that match `clauses`.

    The first `stage.keep` candidates are the same for any `depth` of at least `stage.keep`.
    """
    descriptors = {name: context.plan.descriptors[name] for name in stage.weights}
    request = indexing.RetrieveRequest(
        collection=context.collection_name,
        signatures={
            descriptor.key: context.query.signatures[descriptor.key]
            for descriptor in descriptors.values()
        },
        clauses=clauses,
        limit=depth,
        ranking_config_hash=context.plan.ranking_config_hash,
    )
    neighbors = context.bus.call(indexing.RETRIEVE, request, timeout=stage.timeout_seconds)
    candidates = [Candidate(image_id) for image_id in neighbors.ids]
    distances = {
        name: neighbors.distances[descriptor.key] for name, descriptor in descriptors.items()
    }
    distance_scales = {
        name: descriptor.embedding.distance_scale
        for name, descriptor in descriptors.items()
        if descriptor.embedding
    }
    fuse_distances(candidates, stage.weights, distances, distance_scales)
    within_keep = [
        candidate
        for candidate, rank in zip(candidates, neighbors.ranks, strict=True)
        if rank < stage.keep
    ]
    head = sort_by_distance(within_keep)[: stage.keep]
    return concatenate_rankings(head, sort_by_distance(exclude_candidates(candidates, head)))


def _retrieve_among(
    context: SearchContext, stage: ResolvedStage, candidates: list[Candidate]
) -> list[Candidate]:
    """Score `candidates` by the vector index."""
    id_filter = match_any("id", (candidate.id for candidate in candidates))
    retrieved = retrieve_candidates(
        context, replace(stage, keep=stage.input_count), [id_filter], stage.input_count
    )
    earlier_distances = {candidate.id: candidate.distances for candidate in candidates}
    for candidate in retrieved:
        candidate.distances = earlier_distances[candidate.id] | candidate.distances
    return retrieved


def _update_boxes(candidates: Sequence[Candidate], scores: Scores) -> None:
    """Copy the boxes in `scores` to `candidates`. An unreliable box replaces no earlier one."""
    distances = next(iter(scores.distances.values()))
    max_distance = scores.max_reliable_distance
    for candidate, box, distance in zip(candidates, scores.boxes, distances, strict=False):
        is_reliable = max_distance is None or (distance or 0) <= max_distance
        if box and (is_reliable or not candidate.box):
            candidate.box = box


def _rerank_candidates(
    context: SearchContext, stage: ResolvedStage, candidates: list[Candidate]
) -> list[Candidate]:
    """Score `candidates` by the weighted mean of the stage's measures."""
    # Copied, because a candidate that the stage does not keep retains its earlier distance.
    reranked = [
        Candidate(candidate.id, candidate.distance, candidate.distances, candidate.box)
        for candidate in candidates
    ]
    distances: dict[str, list[float | None]] = {}
    for scores in score_measures(context, stage, candidates):
        for measure_name, values in scores.distances.items():
            distances[measure_name] = values + [None] * (len(candidates) - len(values))
        _update_boxes(reranked, scores)
    distance_scales = {
        name: descriptor.distance_scale for name, descriptor in context.plan.descriptors.items()
    }
    fuse_distances(reranked, stage.weights, distances, distance_scales)
    if stage.weights.keys() <= _SPARSE_MEASURE_NAMES:
        return sorted(reranked, key=attrgetter("distance"))  # ties keep their earlier order
    return sort_by_distance(reranked)


_REFINERS: dict[str, Refiner] = {"retrieve": _retrieve_among, "rerank": _rerank_candidates}


def refine_ranking(
    context: SearchContext, stage: ResolvedStage, ranking: list[Candidate]
) -> list[Candidate]:
    """Run a stage after the first on the first `stage.input_count` candidates of `ranking`.

    The result has the best `stage.keep` of them, then all others in their earlier order.
    """
    refine = _REFINERS[stage.operation]
    head = refine(context, stage, ranking[: stage.input_count])[: stage.keep]
    return concatenate_rankings(head, exclude_candidates(ranking, head))
