"""Search by a stored template's centroids."""

from dataclasses import dataclass, replace

from podoba.gateway.search import planner
from podoba.gateway.search.plan_ranker import PlanRanker
from podoba.gateway.search.query import Query
from podoba.gateway.search.ranker_factory import PlanRankerFactory
from podoba.gateway.search.ranking import Candidate
from podoba_core.contracts.api.plans import Plan, Stage
from podoba_core.contracts.api.search import RankingOptions
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.filters import Clause
from podoba_core.contracts.rpc import feedback_storage
from podoba_core.pipeline.templates import pack_template_centroids
from podoba_core.runtime.bus import Bus


@dataclass
class TemplateRanker(PlanRanker):
    """A plan ranker that marks candidates beyond the template's threshold as weak."""

    max_match_distance: float | None

    def rank_candidates(self, depth: int) -> list[Candidate]:
        ranking = super().rank_candidates(depth)
        if self.max_match_distance is not None:
            for candidate in ranking:
                candidate.is_weak = candidate.distance > self.max_match_distance
        return ranking


def build_template_ranker(
    bus: Bus,
    ranker_factory: PlanRankerFactory,
    collection: Collection,
    template_name: str,
    clauses: list[Clause],
) -> TemplateRanker:
    """Return a ranker that retrieves by the template's indexed centroids and re-ranks by all."""
    request = feedback_storage.TemplatesRequest(collection=collection.name, name=template_name)
    template = bus.call(feedback_storage.GET_TEMPLATES, request).templates[template_name]
    centroids = pack_template_centroids(template, collection)
    retrieval_weights = {
        descriptor.name: template.weights[descriptor.name]
        for descriptor in centroids
        if descriptor.embedding
    }
    keep = planner.SINGLE_RERANK_DEPTH
    stages = [
        Stage(op="retrieve", using=retrieval_weights, keep=keep),
        Stage(op="rerank", using=template.weights, keep=keep, optional=False),
    ]
    plan = planner.resolve_plan(RankingOptions(plan=Plan(stages=stages)), collection)
    query = Query({descriptor.key: centroid for descriptor, centroid in centroids.items()})
    context = ranker_factory.build_context(collection, replace(plan, name="template"), query)
    return TemplateRanker(context, clauses, template.threshold)
