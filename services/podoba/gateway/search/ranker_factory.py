"""Construction of a `PlanRanker` from a search request."""

from collections.abc import Callable

from podoba.gateway.query_image import QueryImage
from podoba.gateway.search import planner
from podoba.gateway.search.plan_ranker import PlanRanker
from podoba.gateway.search.planner import ResolvedPlan
from podoba.gateway.search.query import Query, SearchContext
from podoba.gateway.search.query_builders import QueryBuilder
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts.api.plans import CHOSEN_REGIONS, Plan
from podoba_core.contracts.api.search import Search
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.filters import Clause
from podoba_core.runtime.bus import Bus
from podoba_core.vision.qualities import QUALITIES, classify_image_kind


def _select_ranker_by_image_kind(
    collection: Collection, plan: Plan, build_with_options: Callable[..., PlanRanker]
) -> PlanRanker | None:
    """Return a ranker for the first plan in `plan.by_kind` that retrieves any image.

    `build_with_options` builds a ranker for the same query with another `plan` and `using`.
    """
    query = build_with_options(plan=None, using=QUALITIES.name).context.query
    qualities = QUALITIES.unpack([query.signatures[QUALITIES.key]])[0]
    is_graphic, is_textured = classify_image_kind(qualities)
    if is_graphic:
        plan_names = plan.by_kind.get("graphic", [])
    else:
        plan_names = plan.by_kind.get("texture" if is_textured else "photo", [])
    for plan_name in planner.filter_usable_plans(plan_names, collection):
        ranker = build_with_options(plan=plan_name, using=None)
        if ranker.has_candidates():
            return ranker
    return None


class PlanRankerFactory:
    """Build plan rankers that share the record of which descriptors are compiled."""

    def __init__(self, bus: Bus, image_reader: StoredImageReader) -> None:
        self._bus = bus
        self._image_reader = image_reader
        self._compiled_descriptor_names: set[str] = set()

    def build_context(
        self, collection: Collection, plan: ResolvedPlan, query: Query
    ) -> SearchContext:
        """Return the context in which `plan` runs `query` on `collection`."""
        return SearchContext(
            self._bus, collection.name, plan, query, self._compiled_descriptor_names
        )

    def build_ranker(
        self,
        collection: Collection,
        request: Search,
        image: QueryImage | None,
        clauses: list[Clause],
        known_signatures: dict[str, bytes] | None = None,
    ) -> PlanRanker:
        """Resolve the request's plan, build its query, and return a ranker for both.

        Parameters
        ----------
        image
            The uploaded query image, if there is one.
        clauses
            The filter that candidates must match.
        known_signatures
            Signatures to use for `image` instead of extracting them, by descriptor key.
        """

        def build_with_options(**ranking_options: str | None) -> PlanRanker:
            modified_request = request.model_copy(update=ranking_options)
            return self.build_ranker(collection, modified_request, image, clauses, known_signatures)

        plan = planner.resolve_plan(request, collection)
        if request.regions is None and CHOSEN_REGIONS in planner.collect_measure_names(plan.spec):
            raise Invalid(f'the plan {plan.name!r} needs regions, such as "1 and 2"')
        is_adaptive = plan.spec.by_kind and not (request.arrangement or request.color)
        if is_adaptive and (
            ranker := _select_ranker_by_image_kind(collection, plan.spec, build_with_options)
        ):
            return ranker
        query_builder = QueryBuilder(self._bus, self._image_reader, collection, plan)
        query = query_builder.build_query(request, image, known_signatures or {})
        return PlanRanker(self.build_context(collection, plan, query), clauses)
