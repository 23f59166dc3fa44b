"""The entry point of a search: it selects the ranker for a request and returns its hits."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from podoba.gateway.handlers import EndpointHandler, bind_endpoint
from podoba.gateway.query_image import QueryImage
from podoba.gateway.search.concept_ranker import ConceptRanker
from podoba.gateway.search.feedback_ranker import (
    FeedbackRanker,
    derive_feedback_weights,
    resolve_feedback_method,
    resolve_feedback_weights,
)
from podoba.gateway.search.filter_validation import get_filter_warnings
from podoba.gateway.search.ranker_factory import PlanRankerFactory
from podoba.gateway.search.ranking import FilterableRanker, Ranker, collect_warnings
from podoba.gateway.search.request_validation import validate_search
from podoba.gateway.search.results import build_group_key_function, build_search_result
from podoba.gateway.search.sketch_ranker import build_sketch_ranker
from podoba.gateway.search.template_ranker import build_template_ranker
from podoba.gateway.search.text_ranker import TextRanker
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts import limits
from podoba_core.contracts.api.search import RankingOptions, ResultOptions, Search, SearchResult
from podoba_core.contracts.api.uploads import QueryFiles, Upload
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.documents.sessions import InitialHit, InitialQuery, UploadedExample
from podoba_core.contracts.endpoints import search_endpoints
from podoba_core.contracts.errors import Conflict, Invalid, NotExtracted, NotFound
from podoba_core.contracts.filters import QUALITY_FIELDS, Clause, build_clauses, match_value
from podoba_core.contracts.limits import ImageLimits
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.pipeline.active_descriptors import get_active_descriptors
from podoba_core.pipeline.query_extraction import extract_signatures
from podoba_core.pipeline.signatures import fetch_signatures
from podoba_core.runtime.bus import Bus
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.qualities import QUALITIES

# The minimum number of hits that relevance feedback keeps from the ranking without judgments.
INITIAL_RANKING_DEPTH = 300


def _build_search_clauses(collection: Collection, request: Search) -> list[Clause]:
    """Return the validated clauses of `request.where`, plus one that excludes `request.id`."""
    if request.where.keys() & QUALITY_FIELDS.keys():
        get_active_descriptors(collection, [QUALITIES.name])  # raises if it is not extracted
    clauses = list(collection.validate_clauses(build_clauses(request.where)))
    if request.id:
        clauses.append(~match_value("id", request.id))
    return clauses


def _describe_query(request: Search, image: QueryImage | None) -> str:
    """Return the value of `SearchResult.query`."""
    if image:
        return image.name
    if request.non_upload_queries:
        return request.non_upload_queries[0]
    return request.text or "the marked images"


class SearchService:
    """Run searches of every kind, with or without relevance judgments."""

    def __init__(
        self, bus: Bus, image_reader: StoredImageReader, image_limits: ImageLimits
    ) -> None:
        self._bus = bus
        self._image_reader = image_reader
        self._image_limits = image_limits
        self._ranker_factory = PlanRankerFactory(bus, image_reader)
        self._cached_collections: dict[str, Collection] = {}

    def build_handlers(self) -> list[EndpointHandler]:
        return [
            bind_endpoint(
                search_endpoints.search_by_id_or_words,
                partial(self.search_images, files=QueryFiles()),
            ),
            bind_endpoint(search_endpoints.search_by_upload, self.search_images),
        ]

    def fetch_collection(self, collection_name: str) -> Collection:
        """Return the collection's current settings, and cache them for later searches."""
        self._cached_collections.pop(collection_name, None)
        request = CollectionRequest(collection=collection_name)
        collection = self._bus.call(indexing.GET_COLLECTION, request)
        self._cached_collections[collection_name] = collection
        return collection

    def search_images(
        self, collection_name: str, request: Search, files: QueryFiles
    ) -> SearchResult:
        """Return the hits for `request`. With judgments, this is one round of feedback."""
        if request.like or request.unlike or request.ask or files.like or files.unlike:
            ranker = self.build_feedback_ranker(collection_name, request, files)
            return self.build_feedback_result(ranker, request)
        validate_search(request, files)
        resolve_feedback_method(request.feedback)
        image = self._decode_query_image(files)
        # Cached settings save a bus call, but only a plan's retrieval detects that they are stale.
        can_use_cache = not (request.text or request.concept)
        if can_use_cache and (cached := self._cached_collections.get(collection_name)):
            with suppress(Conflict, Invalid, NotExtracted, NotFound):
                return self._run_search(cached, request, image)
        return self._call_with_current_settings(
            collection_name, lambda collection: self._run_search(collection, request, image)
        )

    def build_feedback_ranker(
        self, collection_name: str, request: Search, files: QueryFiles
    ) -> FeedbackRanker:
        """Run the query without its judgments, and return a ranker that applies them."""
        validate_search(request, files)
        resolve_feedback_method(request.feedback)
        if request.group_by:
            build_group_key_function(request.group_by)  # raises for an unknown field
        self._image_reader.require_extracted(collection_name, [*request.like, *request.unlike])
        image = self._decode_query_image(files)

        def build_ranker(collection: Collection) -> FeedbackRanker:
            initial_query = self._build_initial_query(collection, request, image, files)
            return FeedbackRanker(
                self._bus, collection, initial_query, request.like, request.unlike
            )

        return self._call_with_current_settings(collection_name, build_ranker)

    def build_feedback_result(self, ranker: FeedbackRanker, options: ResultOptions) -> SearchResult:
        """Run `ranker`, and return those of its hits that still match the initial filter."""
        return build_search_result(
            self._image_reader,
            ranker.collection.name,
            ranker.initial_query.query,
            replace(ranker, selects_informative=options.ask, explain=options.explain),
            options,
            [match_value("state", "ready"), *ranker.clauses],
            ranker.initial_query.group_by,
        )

    def _decode_query_image(self, files: QueryFiles) -> QueryImage | None:
        return QueryImage(files.query, self._image_limits) if files.query else None

    def _call_with_current_settings[Result](
        self, collection_name: str, function: Callable[[Collection], Result]
    ) -> Result:
        """Call `function` with the collection's settings, and retry once if they changed."""
        with suppress(Conflict):
            return function(self.fetch_collection(collection_name))
        return function(self.fetch_collection(collection_name))

    def _run_search(
        self, collection: Collection, request: Search, image: QueryImage | None
    ) -> SearchResult:
        clauses = _build_search_clauses(collection, request)
        result = build_search_result(
            self._image_reader,
            collection.name,
            _describe_query(request, image),
            self._build_ranker(collection, request, image, clauses),
            request,
            record_clauses=[],
            group_by=request.group_by,
        )
        filter_warnings = get_filter_warnings(self._bus, collection.name, request.where)
        return result.model_copy(update={"warnings": [*result.warnings, *filter_warnings]})

    def _build_ranker(
        self,
        collection: Collection,
        request: Search,
        image: QueryImage | None,
        clauses: list[Clause],
        known_signatures: dict[str, bytes] | None = None,
    ) -> Ranker:
        """Return the ranker for the request's visual query, its text, or both."""
        visual_ranker = self._build_visual_ranker(
            collection, request, image, clauses, known_signatures
        )
        if visual_ranker and not request.text:
            return visual_ranker
        return TextRanker(self._bus, collection, str(request.text), clauses, visual_ranker)

    def _build_visual_ranker(
        self,
        collection: Collection,
        request: Search,
        image: QueryImage | None,
        clauses: list[Clause],
        known_signatures: dict[str, bytes] | None,
    ) -> FilterableRanker | None:
        """Return the ranker for the request's query other than `text`, if it has one."""
        bus, factory = self._bus, self._ranker_factory
        if request.concept:
            return ConceptRanker(bus, collection, request.concept, clauses)
        if request.template:
            return build_template_ranker(bus, factory, collection, request.template, clauses)
        if image and request.sketch:
            return build_sketch_ranker(bus, factory, collection, request, image, clauses)
        if not (image or request.non_upload_queries):
            return None
        ranker = factory.build_ranker(collection, request, image, clauses, known_signatures)
        if query_error := ranker.query_error:
            raise Invalid(f"{_describe_query(request, image)} {query_error}")
        return ranker

    def _load_whole_image_signatures(
        self,
        collection_name: str,
        request: Search,
        image: QueryImage | None,
        descriptors: Iterable[Descriptor],
    ) -> dict[str, bytes]:
        """Return the query's signatures by key, or none if the query is not a whole image."""
        if request.box or request.regions or request.sketch:
            return {}
        if image:
            return extract_signatures(self._bus, image.decoded_image, descriptors)
        if not request.id:
            return {}
        descriptor_keys = [descriptor.key for descriptor in descriptors]
        signatures = fetch_signatures(self._bus, collection_name, [request.id], descriptor_keys)
        return signatures.get(request.id, {})

    def _extract_example(
        self, upload: Upload, descriptors: Iterable[Descriptor], is_relevant: bool
    ) -> UploadedExample:
        image = QueryImage(upload, self._image_limits).decoded_image
        signatures = extract_signatures(self._bus, image, descriptors)
        return UploadedExample(signatures=signatures, relevant=is_relevant)

    def _build_initial_query(
        self, collection: Collection, request: Search, image: QueryImage | None, files: QueryFiles
    ) -> InitialQuery:
        """Run the query without its judgments, and collect what feedback needs from it."""
        clauses = _build_search_clauses(collection, request)
        has_visual_query = bool(image or request.non_upload_queries)
        if request.text and not has_visual_query:
            weights = resolve_feedback_weights({}, collection)
        else:
            options = RankingOptions(plan=request.plan, using=request.using)
            weights = derive_feedback_weights(options, collection)
        signatures = self._load_whole_image_signatures(collection.name, request, image, weights)
        plan_name, ranking, warnings = "feedback", [], []
        if has_visual_query or request.text:
            ranker = self._build_ranker(collection, request, image, clauses, signatures)
            depth = max(INITIAL_RANKING_DEPTH, min(request.limit, limits.MAX_RERANK_CANDIDATES))
            ranking = ranker.rank_candidates(depth)[:depth]
            plan_name, warnings = ranker.plan_name, collect_warnings(ranker)
        return InitialQuery(
            query=_describe_query(request, image),
            plan=plan_name,
            using={descriptor.key: weight for descriptor, weight in weights.items()},
            signatures=signatures,
            id=request.id,
            initial_ranking=[
                InitialHit(candidate.id, candidate.distance, candidate.box, candidate.is_weak)
                for candidate in ranking
            ],
            examples=[
                self._extract_example(upload, weights, is_relevant)
                for uploads, is_relevant in ((files.like, True), (files.unlike, False))
                for upload in uploads
            ],
            method=resolve_feedback_method(request.feedback),
            where=request.where,
            group_by=request.group_by,
            warnings=[*warnings, *get_filter_warnings(self._bus, collection.name, request.where)],
        )
