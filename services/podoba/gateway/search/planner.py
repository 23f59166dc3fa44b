"""Selection and validation of search plans, and their resolution against a collection."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

from podoba.gateway.search.presets import PRESET_PLANS, SKETCH_PLAN_NAMES
from podoba_core.contracts import limits
from podoba_core.contracts.api.methods import Method
from podoba_core.contracts.api.plans import (
    CHOSEN_REGIONS,
    KEYPOINTS,
    PREVIOUS,
    STAR_MODEL,
    WINDOWS,
    Plan,
    Stage,
)
from podoba_core.contracts.api.search import RankingOptions, Search
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.rpc.descriptors import MATCH_IMAGES
from podoba_core.pipeline.active_descriptors import get_active_descriptors, resolve_descriptor
from podoba_core.vision import registry
from podoba_core.vision.browse.overview import MAP_METHOD_SUMMARIES
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.feedback.methods import FEEDBACK_METHODS
from podoba_core.vision.labels.learners import LEARNERS
from podoba_core.vision.qualities import QUALITIES
from podoba_core.vision.segment.descriptors import REGIONS
from podoba_core.vision.segment.segmenters import SEGMENTERS

# A saved plan of this name overrides the preset that a search would use by default.
DEFAULT_PLAN_NAME = "default"
OPERATION_SUMMARIES = {
    "retrieve": "Nearest neighbours from Qdrant, under the search's filter",
    "rerank": "Score the previous stage's candidates again",
}
# Re-rank measures that are not descriptors. Each also locates the query in a candidate.
MATCHER_SUMMARIES = {
    KEYPOINTS: "Re-rank by keypoints that match in geometry",
    STAR_MODEL: "Re-rank by keypoints that vote for one centre, which forgives bending",
    WINDOWS: "Re-rank by the best window in a scan over place and scale",
    CHOSEN_REGIONS: "Re-rank by a fuzzy AND, OR and NOT of the query's regions, as Blobworld does",
}
GROUPING_SUMMARIES = {
    "verified": "Duplicates confirmed by their geometry and their pixels",
    "gist": "Pimenov's near-duplicate clustering: `gist` alone, with nothing confirmed",
}
# The number of candidates that a generated plan with one re-rank stage keeps.
SINGLE_RERANK_DEPTH = limits.MAX_RERANK_CANDIDATES // 2


@dataclass(frozen=True)
class ResolvedStage:
    """A stage, with the values that depend on the stages before it.

    Attributes
    ----------
    weights
        The weight of each measure, by name.
    descriptor_weights
        The descriptors in `weights` or, if it has none, those of the last stage that has any.
        Graph re-rankers build their graph from them.
    input_count
        The number of candidates that a stage after the first scores.
    keep
        The number of candidates that it passes on, at most `input_count`.
    timeout_seconds
        The timeout of each bus call, or None for the bus's default.
    is_optional
        Whether the stage is skipped when a service is unavailable or times out.
    """

    operation: Literal["retrieve", "rerank"]
    weights: dict[str, float]
    descriptor_weights: dict[str, float]
    input_count: int
    keep: int
    timeout_seconds: float | None
    is_optional: bool


@dataclass(frozen=True)
class ResolvedPlan:
    """A plan that one collection can run.

    Attributes
    ----------
    spec
        The plan as the user or the preset defines it.
    descriptors
        The active version of each descriptor, by name, fixed for the whole search.
    ranking_config_hash
        Identifies the collection settings that were used. Retrieval fails if they have changed.
    """

    name: str
    spec: Plan
    stages: list[ResolvedStage]
    descriptors: dict[str, Descriptor]
    ranking_config_hash: str


def collect_measure_names(plan: Plan) -> set[str]:
    """Return the names of all measures that the stages of `plan` weight."""
    return {name for stage in plan.stages for name in stage.using}


def list_descriptor_names(plan: Plan) -> list[str]:
    """Return the sorted names of the descriptors that `plan` needs."""
    names = collect_measure_names(plan)
    if plan.by_kind:
        names.add(QUALITIES.name)
    if CHOSEN_REGIONS in names:
        names.add(REGIONS.name)
    return sorted(names - {PREVIOUS, *MATCHER_SUMMARIES, *registry.GRAPH_RANKERS})


def validate_plan(plan: Plan) -> None:
    """Raise `Invalid` if `plan` has an unknown measure, or retrieves by one that has no index."""
    for name in list_descriptor_names(plan):
        resolve_descriptor(name)
    indexed_names = {
        name
        for name, descriptor in registry.get_current_descriptors().items()
        if descriptor.embedding
    }
    for number, stage in enumerate(plan.stages, start=1):
        if stage.op == "retrieve" and (unindexed_names := stage.using.keys() - indexed_names):
            raise Invalid(
                f"stage {number} cannot retrieve by {min(unindexed_names)!r}: it only re-ranks"
            )


def is_preset_only(name: str) -> bool:
    """Return whether `name` is the name of a preset plan and not also of a descriptor."""
    return name in PRESET_PLANS and name not in registry.get_current_descriptors()


def build_descriptor_plan(measure_name: str) -> Plan:
    """Return a plan that ranks by one measure.

    An image matcher or a graph re-ranker is preceded by the retrieval of the `fast` plan.
    """
    weights: dict[str, float] = {measure_name: 1}
    if measure_name in MATCH_IMAGES or measure_name in registry.GRAPH_RANKERS:
        return Plan(stages=[PRESET_PLANS["fast"].stages[0], Stage(op="rerank", using=weights)])
    if is_preset_only(measure_name):
        raise Invalid(f"{measure_name!r} is a plan, and not a descriptor")
    descriptor = resolve_descriptor(measure_name)
    if descriptor.signature_is_vector:
        return Plan(stages=[Stage(op="retrieve", using=weights, keep=1)])
    if descriptor.embedding:
        retrieval_name = measure_name
    else:
        retrieval_name = descriptor.retrieved_by or descriptor.stored_name
    return Plan(
        stages=[
            Stage(op="retrieve", using={retrieval_name: 1}, keep=SINGLE_RERANK_DEPTH),
            Stage(op="rerank", using=weights, keep=SINGLE_RERANK_DEPTH),
        ]
    )


def get_named_plans(collection: Collection | None) -> dict[str, Plan]:
    """Return the preset plans and the collection's saved plans, by name."""
    return PRESET_PLANS | (collection.plans if collection else {})


def list_required_descriptors(name: str, collection: Collection | None) -> list[str]:
    """Return the descriptors that `--with NAME` adds, for the name of a descriptor or a plan.

    Of the plans that an adaptive plan can select, only those that need no model are included.
    """
    plans = get_named_plans(collection)
    if name in registry.get_current_descriptors() or name not in plans:
        return list_descriptor_names(build_descriptor_plan(name))
    required_names = []
    for plan_name in SKETCH_PLAN_NAMES if name == "sketch" else [name]:
        required_names += list_descriptor_names(plans[plan_name])
    for plan_name in chain.from_iterable(plans[name].by_kind.values()):
        descriptor_names = list_descriptor_names(plans[plan_name]) if plan_name in plans else []
        if not any(descriptor.model for descriptor in map(resolve_descriptor, descriptor_names)):
            required_names += descriptor_names
    return required_names


def filter_usable_plans(plan_names: Iterable[str], collection: Collection) -> list[str]:
    """Return the `plan_names` that exist, are not adaptive, and need only active descriptors."""
    plans = get_named_plans(collection)

    def is_usable(plan: Plan) -> bool:
        if plan.by_kind:
            return False
        required = {resolve_descriptor(name).stored_name for name in list_descriptor_names(plan)}
        return required <= collection.active.keys()

    return [name for name in plan_names if name in plans and is_usable(plans[name])]


def _list_default_plans(options: RankingOptions) -> tuple[str, ...]:
    """Return the plans for a search that specifies none, in order of preference."""
    match options:
        case Search() if options.box:
            return "box", "windows"
        case Search() if options.regions:
            return (CHOSEN_REGIONS,)
        case Search() if options.arrangement:
            return ("arrangement",)
        case Search() if options.color:
            return ("palette",)
    return DEFAULT_PLAN_NAME, "standard", "classic", "fast"


def _select_plan(options: RankingOptions, collection: Collection) -> tuple[str, Plan]:
    """Return the name and the definition of the plan that `options` specifies or defaults to."""
    if options.using is not None:
        return options.using, build_descriptor_plan(options.using)
    if isinstance(options.plan, Plan):
        return "custom", options.plan
    plans, default_names = get_named_plans(collection), _list_default_plans(options)
    plan_name = options.plan or DEFAULT_PLAN_NAME
    if plan_name == DEFAULT_PLAN_NAME and not (plan_name in plans and plan_name in default_names):
        usable_names = filter_usable_plans(default_names, collection)
        plan_name = usable_names[0] if usable_names else default_names[-1]
    if plan_name not in plans:
        raise Invalid(
            f"unknown plan {plan_name!r}; choose from {', '.join(plans)}, or give a JSON file"
        )
    return plan_name, plans[plan_name]


def _resolve_stages(plan: Plan, descriptor_names: Container[str]) -> list[ResolvedStage]:
    stages = []
    input_count, descriptor_weights = plan.stages[0].keep, plan.stages[0].using
    for index, stage in enumerate(plan.stages):
        descriptor_weights = {
            name: weight for name, weight in stage.using.items() if name in descriptor_names
        } or descriptor_weights
        stages.append(
            ResolvedStage(
                operation=stage.op,
                weights=stage.using,
                descriptor_weights=descriptor_weights,
                input_count=input_count,
                keep=min(input_count, stage.keep),
                timeout_seconds=stage.deadline_ms / 1000 if index > 0 else None,
                is_optional=index > 0 and stage.optional,
            )
        )
        input_count = stages[-1].keep
    return stages


def _suggest_with_argument(options: RankingOptions, plan_name: str) -> str | None:
    """Return the argument of `--with` that adds all of the plan's descriptors, if one does."""
    if isinstance(options, Search) and options.sketch and plan_name in SKETCH_PLAN_NAMES:
        return "sketch"
    return plan_name if plan_name in PRESET_PLANS or plan_name == options.using else None


def resolve_plan(options: RankingOptions, collection: Collection) -> ResolvedPlan:
    """Select the plan for `options`, and bind it to the collection's descriptor versions.

    Raises `Invalid` for a bad plan, and `NotExtracted` if the collection lacks a descriptor.
    """
    plan_name, plan = _select_plan(options, collection)
    validate_plan(plan)
    descriptors = get_active_descriptors(
        collection, list_descriptor_names(plan), _suggest_with_argument(options, plan_name)
    )
    stages = _resolve_stages(plan, descriptors)
    return ResolvedPlan(plan_name, plan, stages, descriptors, collection.ranking_config_hash)


def _build_descriptor_method(descriptor: Descriptor) -> Method:
    details: dict[str, Any] = {
        "family": descriptor.family,
        "version": descriptor.version,
        "values": descriptor.size,
        "stored_as": descriptor.stored_name,
        "indexed": descriptor.embedding is not None,
        "invariant_to": list(descriptor.invariant_to),
        "profiles": [
            profile
            for profile, descriptor_names in registry.PROFILES.items()
            if descriptor.stored_name in descriptor_names
        ],
    }
    if descriptor.model:
        details |= {"model": descriptor.model.repository, "revision": descriptor.model.revision}
    return Method(
        name=descriptor.name, kind="descriptor", summary=descriptor.summary, details=details
    )


def _collect_summaries(methods: Mapping[str, Any]) -> dict[str, str]:
    return {name: method.summary for name, method in methods.items()}


def list_methods(collection: Collection | None) -> list[Method]:
    """Return every descriptor, algorithm and plan that a user can select by name."""
    graph_ranker_summaries = _collect_summaries(registry.GRAPH_RANKERS)
    summaries_by_kind = {
        "stage": OPERATION_SUMMARIES | MATCHER_SUMMARIES | graph_ranker_summaries,
        "segmenter": _collect_summaries(SEGMENTERS),
        "labeller": _collect_summaries(LEARNERS),
        "grouping": GROUPING_SUMMARIES,
        "feedback": _collect_summaries(FEEDBACK_METHODS),
        "map": MAP_METHOD_SUMMARIES,
    }
    methods = list(map(_build_descriptor_method, registry.get_current_descriptors().values()))
    for kind, summaries in summaries_by_kind.items():
        methods += [
            Method(name=name, kind=kind, summary=summary) for name, summary in summaries.items()
        ]
    for name, plan in get_named_plans(collection).items():
        details = plan.model_dump(exclude={"summary"}, exclude_unset=True)
        methods.append(Method(name=name, kind="plan", summary=plan.summary, details=details))
    return methods
