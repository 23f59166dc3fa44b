"""The handler for one feedback round: retrieve new candidates by the judgments, and rank them."""

import math

import numpy as np

from podoba.feedback.training_set import fetch_judgments
from podoba_core.contracts import limits
from podoba_core.contracts.rpc import feedback, indexing
from podoba_core.pipeline.signatures import fetch_features
from podoba_core.runtime.bus import Bus
from podoba_core.vision.feedback.methods import (
    FEEDBACK_METHODS,
    Features,
    FeedbackMethod,
    Judgments,
    select_informative_rows,
)

MAX_INITIAL_RANKING_CANDIDATES = 100
MAX_QUESTIONS = 100


def _retrieve_candidate_ids(
    bus: Bus, request: feedback.RankRequest, method: FeedbackMethod, judgments: Judgments
) -> list[str]:
    """Return the top unjudged ids of the initial ranking, then the neighbors of the probes."""
    spec = request.training_set
    probes = method.build_probes(judgments)
    # Scale the probes up until the largest one alone retrieves `request.depth` images.
    max_neighbor_count = max((probe.neighbor_count for probe in probes), default=1)
    scale = max(1, request.depth / max_neighbor_count)
    gather_request = indexing.GatherRequest(
        collection=spec.collection,
        clauses=request.clauses,
        probes=[
            indexing.Probe(
                key=probe.descriptor.key,
                signature=probe.descriptor.pack(probe.signature),
                limit=math.ceil(probe.neighbor_count * scale),
            )
            for probe in probes
        ],
    )
    judged_ids = {*spec.like, *spec.unlike}
    initial_ids = [image_id for image_id in request.initial_distances if image_id not in judged_ids]
    if probes:
        initial_ids = initial_ids[:MAX_INITIAL_RANKING_CANDIDATES]
    neighbor_ids = bus.call(indexing.GATHER, gather_request).ids
    return list(dict.fromkeys([*initial_ids, *neighbor_ids]))


def _compute_descriptor_distances(
    judgments: Judgments, candidates: Features
) -> dict[str, list[float]]:
    """Return, by descriptor name, each candidate's distance to the nearest relevant image."""
    if not judgments.is_relevant.any():
        return {}
    distances_by_name = {}
    for descriptor, signatures in candidates.items():
        relevant_signatures = judgments.features[descriptor][judgments.is_relevant]
        distances = descriptor.compute_distances(relevant_signatures, signatures)
        distances_by_name[descriptor.name] = distances.min(0).tolist()
    return distances_by_name


def rank_by_feedback(bus: Bus, request: feedback.RankRequest) -> feedback.RankResponse:
    """Rank candidates by relevance or, with `request.ask`, by informativeness.

    Only the first `MAX_RERANK_CANDIDATES` are scored. If all of those are returned, the others
    follow in retrieval order.
    """
    method = FEEDBACK_METHODS[request.method]
    judgments = fetch_judgments(bus, request.training_set)
    candidate_ids = _retrieve_candidate_ids(bus, request, method, judgments)
    scored_ids, features = fetch_features(
        bus,
        "query",
        request.training_set.collection,
        sorted(candidate_ids[: limits.MAX_RERANK_CANDIDATES]),
        judgments.weights,
    )
    if not scored_ids:
        return feedback.RankResponse(ids=[], distances=[], weights={}, pool_size=0)

    initial_distances = np.array(
        [request.initial_distances.get(image_id, np.nan) for image_id in scored_ids]
    )
    ranking = method.rank_candidates(judgments, features, initial_distances)
    distances = ranking.distances.astype(float).round(5)
    if request.ask:
        order = select_informative_rows(ranking, features, min(request.depth, MAX_QUESTIONS))
    else:
        order = np.argsort(distances, kind="stable")
    # Return extra rows, since some images may be deleted before the hits are built.
    rows = order[: request.depth + len(order) // 4]
    includes_unscored = not request.ask and len(rows) == len(scored_ids)
    unscored_ids = candidate_ids[limits.MAX_RERANK_CANDIDATES :] if includes_unscored else []

    descriptor_distances = {}
    if request.explain:
        result_features = {descriptor: values[rows] for descriptor, values in features.items()}
        descriptor_distances = _compute_descriptor_distances(judgments, result_features)
    unscored_distance = distances.max() + 1e-5
    return feedback.RankResponse(
        ids=[scored_ids[row] for row in rows] + unscored_ids,
        distances=distances[rows].tolist() + [unscored_distance] * len(unscored_ids),
        weights={name: round(weight, 3) for name, weight in ranking.weights.items()},
        pool_size=len(candidate_ids),
        descriptor_distances=descriptor_distances,
    )
