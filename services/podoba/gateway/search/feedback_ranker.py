"""Search with relevance feedback."""

import time
from dataclasses import dataclass, field

from podoba.gateway.search import planner
from podoba.gateway.search.ranking import Candidate, record_stage
from podoba_core.contracts.api.search import RankingOptions, StageReport
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.documents.sessions import InitialQuery
from podoba_core.contracts.errors import Conflict, Invalid
from podoba_core.contracts.filters import Clause, build_clauses, match_any
from podoba_core.contracts.rpc import feedback
from podoba_core.pipeline.active_descriptors import get_active_descriptors
from podoba_core.runtime.bus import Bus
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.feedback.methods import (
    DEFAULT_FEEDBACK_METHOD,
    FEEDBACK_METHODS,
    select_feedback_descriptors,
)


def resolve_feedback_method(method_name: str | None) -> str:
    """Return `method_name`, or the default for None. Raises `Invalid` if it is unknown."""
    if method_name is not None and method_name not in FEEDBACK_METHODS:
        raise Invalid(
            f"unknown feedback method {method_name!r}; choose from {', '.join(FEEDBACK_METHODS)}"
        )
    return method_name or DEFAULT_FEEDBACK_METHOD


def derive_feedback_weights(
    options: RankingOptions, collection: Collection
) -> dict[Descriptor, float]:
    """Return the weighted descriptors that feedback on a plan trains on.

    They follow from the plan's last stage that has descriptors. An adaptive plan is replaced by
    the collection's default plan.
    """
    plan = planner.resolve_plan(options, collection)
    if plan.spec.by_kind:
        plan = planner.resolve_plan(RankingOptions(), collection)
    return resolve_feedback_weights(plan.stages[-1].descriptor_weights, collection)


def resolve_feedback_weights(
    weights: dict[str, float], collection: Collection
) -> dict[Descriptor, float]:
    """Return the weighted descriptors that feedback trains on, for a ranking by `weights`.

    Empty `weights` select the descriptors for a search by text.
    """
    selected_weights = select_feedback_descriptors(weights, collection.active)
    descriptors = get_active_descriptors(collection, selected_weights)
    return {descriptor: selected_weights[name] for name, descriptor in descriptors.items()}


@dataclass
class FeedbackRanker:
    """Rank images by a model that the feedback service trains on relevance judgments.

    Attributes
    ----------
    selects_informative
        Whether to return the images whose judgments would improve the model most, instead of
        the nearest.
    explain
        Whether to return each descriptor's distances.
    """

    bus: Bus
    collection: Collection
    initial_query: InitialQuery
    relevant_ids: list[str]
    irrelevant_ids: list[str]
    selects_informative: bool = False
    explain: bool = False
    stage_reports: list[StageReport] = field(default_factory=list, init=False)

    @property
    def warnings(self) -> list[str]:
        return self.initial_query.warnings

    @property
    def plan_name(self) -> str:
        return self.initial_query.plan

    @property
    def clauses(self) -> list[Clause]:
        """The initial filter, plus a clause that excludes the query and the judged images."""
        excluded_ids = [*self.relevant_ids, *self.irrelevant_ids]
        if self.initial_query.id:
            excluded_ids.append(self.initial_query.id)
        return [*build_clauses(self.initial_query.where), ~match_any("id", excluded_ids)]

    @property
    def training_set(self) -> feedback.TrainingSetSpec:
        """The query and its judgments. Raises `Conflict` if a descriptor's version has changed."""
        if stale_keys := self.initial_query.using.keys() - set(self.collection.active.values()):
            raise Conflict(
                f"the session's descriptor {min(stale_keys)} has a new version; start a new session"
            )
        return feedback.TrainingSetSpec(
            collection=self.collection.name,
            using=self.initial_query.using,
            query=self.initial_query.signatures,
            examples=self.initial_query.examples,
            like=self.relevant_ids,
            unlike=self.irrelevant_ids,
        )

    def rank_candidates(self, depth: int) -> list[Candidate]:
        """Return the trained model's ranking, or the initial one if there are no judgments."""
        start_time = time.perf_counter()
        initial_ranking, method_name = self.initial_query.initial_ranking, self.initial_query.method
        has_judgments = self.relevant_ids or self.irrelevant_ids or self.initial_query.examples
        if not (has_judgments or self.selects_informative):
            return [
                Candidate(hit.id, hit.distance, box=hit.box, is_weak=hit.weak)
                for hit in initial_ranking
            ]
        request = feedback.RankRequest(
            training_set=self.training_set,
            method=method_name,
            initial_distances={hit.id: hit.distance for hit in initial_ranking},
            clauses=self.clauses,
            depth=depth,
            ask=self.selects_informative,
            explain=self.explain,
        )
        response = self.bus.call(feedback.RANK, request)
        ranking = list(map(Candidate, response.ids, response.distances, strict=True))
        for descriptor_name, distances in response.descriptor_distances.items():
            for candidate, distance in zip(ranking, distances, strict=False):
                candidate.distances[descriptor_name] = distance
        self.stage_reports = [
            record_stage(method_name, response.weights, start_time, response.pool_size, depth)
        ]
        return ranking
