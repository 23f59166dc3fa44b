"""The implementations of the measures that a re-rank stage can weight."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from podoba.gateway.search.planner import ResolvedStage
from podoba.gateway.search.query import ChosenRegionsQuery, ConceptArrangementQuery, SearchContext
from podoba.gateway.search.ranking import Candidate
from podoba_core.contracts.api.plans import CHOSEN_REGIONS, PREVIOUS
from podoba_core.contracts.rpc.descriptors import (
    MATCH_IMAGES,
    MATCH_REGIONS,
    SCORE,
    MatchImagesRequest,
    ScoreRequest,
    Scores,
)
from podoba_core.contracts.rpc.operation import SIGNATURE_SERVICES
from podoba_core.media.codec import encode_thumbnail
from podoba_core.pipeline.routing import get_service
from podoba_core.vision.registry import GRAPH_RANKERS

# Matching two images takes milliseconds, so only the first candidates are matched.
MAX_IMAGE_MATCH_CANDIDATES = 100
COMPILATION_TIMEOUT_SECONDS = 60

# Computes the named measures of a stage for the candidates, in at most one bus call. A list in
# the result is shorter than the candidates if only the first ones were scored.
type Scorer = Callable[[SearchContext, ResolvedStage, list[str], Sequence[Candidate]], Scores]


def _get_previous_distances(
    context: SearchContext,
    stage: ResolvedStage,
    measure_names: list[str],
    candidates: Sequence[Candidate],
) -> Scores:
    """Return the fused distances of the preceding stage."""
    return Scores(distances={PREVIOUS: [candidate.distance for candidate in candidates]})


def _select_locating_descriptor(context: SearchContext, stage: ResolvedStage) -> str | None:
    """Return the highest-weighted descriptor that can locate a partial query in a candidate."""
    if not context.query.is_partial:
        return None
    descriptors = context.plan.descriptors
    locating_names = [
        name for name in stage.weights if name in descriptors and descriptors[name].locate_matches
    ]
    return max(locating_names, key=stage.weights.__getitem__, default=None)


def _score_signatures(
    service: str,
    context: SearchContext,
    stage: ResolvedStage,
    measure_names: list[str],
    candidates: Sequence[Candidate],
) -> Scores:
    """Compute descriptor distances and run graph re-rankers in `service`."""
    descriptors, query = context.plan.descriptors, context.query
    keys_by_name = {name: descriptors[name].key for name in measure_names if name in descriptors}
    graph_ranker_names = [name for name in measure_names if name in GRAPH_RANKERS]
    graph_weights = stage.descriptor_weights if graph_ranker_names else {}
    request = ScoreRequest(
        collection=context.collection_name,
        ids=[candidate.id for candidate in candidates],
        signatures=query.signatures,
        keys=keys_by_name,
        rankers=graph_ranker_names,
        graph_weights={descriptors[name].key: weight for name, weight in graph_weights.items()},
        arrangement=query.arrangement if isinstance(query, ConceptArrangementQuery) else None,
        locate_by=_select_locating_descriptor(context, stage),
    )
    scores = context.bus.call(SCORE[service], request, timeout=stage.timeout_seconds)
    context.compiled_descriptor_names.update(keys_by_name)
    return scores


def _match_regions(
    context: SearchContext,
    stage: ResolvedStage,
    measure_names: list[str],
    candidates: Sequence[Candidate],
) -> Scores:
    """Evaluate the query's region expression on each candidate."""
    assert isinstance(context.query, ChosenRegionsQuery)  # the factory has required `regions`
    image_ids = [candidate.id for candidate in candidates]
    request = context.query.match_request.model_copy(update={"ids": image_ids})
    return context.bus.call(MATCH_REGIONS, request, timeout=stage.timeout_seconds)


def _match_images(
    context: SearchContext,
    stage: ResolvedStage,
    measure_names: list[str],
    candidates: Sequence[Candidate],
) -> Scores:
    """Match the query's pixels with those of the first `MAX_IMAGE_MATCH_CANDIDATES`."""
    (measure_name,) = measure_names
    image = context.query.image
    assert image is not None  # `QueryBuilder` rejects these measures otherwise
    request = MatchImagesRequest(
        collection=context.collection_name,
        ids=[candidate.id for candidate in candidates[:MAX_IMAGE_MATCH_CANDIDATES]],
        query=image if isinstance(image, str) else encode_thumbnail(image),
    )
    return context.bus.call(MATCH_IMAGES[measure_name], request, timeout=stage.timeout_seconds)


# Descriptors and graph re-rankers are scored together under the name of their service. Any other
# measure has its own entry. Scorers run in this order, and a later one's box is more reliable.
SCORERS: dict[str, Scorer] = {
    PREVIOUS: _get_previous_distances,
    **{service: partial(_score_signatures, service) for service in SIGNATURE_SERVICES},
    CHOSEN_REGIONS: _match_regions,
    **dict.fromkeys(MATCH_IMAGES, _match_images),
}


def _get_scorer_name(context: SearchContext, stage: ResolvedStage, measure_name: str) -> str:
    """Return the key in `SCORERS` of the scorer that computes `measure_name`."""
    descriptors = context.plan.descriptors
    if measure_name in descriptors:
        return get_service(descriptors[measure_name])
    if measure_name in GRAPH_RANKERS:
        graph_weights = stage.descriptor_weights
        return get_service(descriptors[max(graph_weights, key=graph_weights.__getitem__)])
    return measure_name


def _needs_compilation(context: SearchContext, stage: ResolvedStage) -> bool:
    return any(
        name in stage.weights
        and descriptor.is_jit_compiled
        and name not in context.compiled_descriptor_names
        for name, descriptor in context.plan.descriptors.items()
    )


def score_measures(
    context: SearchContext, stage: ResolvedStage, candidates: Sequence[Candidate]
) -> list[Scores]:
    """Compute every measure of `stage`, and return the results in the order of `SCORERS`."""
    if _needs_compilation(context, stage):
        stage = replace(stage, timeout_seconds=COMPILATION_TIMEOUT_SECONDS)
    measures_by_scorer = defaultdict(list)
    for measure_name in stage.weights:
        measures_by_scorer[_get_scorer_name(context, stage, measure_name)].append(measure_name)
    return [
        scorer(context, stage, measures_by_scorer[scorer_name], candidates)
        for scorer_name, scorer in SCORERS.items()
        if scorer_name in measures_by_scorer
    ]
