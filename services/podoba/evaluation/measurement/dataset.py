"""A collection's labeled images, used as both the queries and the candidates of an evaluation."""

import io
import statistics
import time
from collections.abc import Iterable, Sequence
from functools import partial

from podoba.gateway.search.feedback_ranker import FeedbackRanker
from podoba.gateway.search.ranker_factory import PlanRankerFactory
from podoba.gateway.search.service import SearchService
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts import limits
from podoba_core.contracts.api.search import RankingOptions, Search
from podoba_core.contracts.api.uploads import QueryFiles, Upload
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.errors import Invalid, TooLarge
from podoba_core.contracts.filters import Clause, match_any, match_value
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.runtime.bus import Bus

METRIC_DECIMALS = 4


def fetch_collection(bus: Bus, collection_name: str) -> Collection:
    """Return the collection's current settings."""
    return bus.call(indexing.GET_COLLECTION, CollectionRequest(collection=collection_name))


def fetch_given_labels(
    bus: Bus, collection_name: str, *clauses: Clause
) -> dict[str, frozenset[str]]:
    """Return the labels, without predictions, of the searchable images that match `clauses`."""
    request = indexing.FindFilesRequest(
        collection=collection_name,
        clauses=[match_value("state", "ready"), *clauses],
        limit=limits.MAX_RESULTS,
    )
    page = bus.call(indexing.FIND_FILES, request)
    if page.cursor:
        raise TooLarge(f"an evaluation takes at most {limits.MAX_RESULTS:,} images")
    return {file.id: frozenset(file.labels) for file in page.files}


class EvaluationDataset:
    """A snapshot of a collection's settings and labels, on which searches can be run and timed.

    `labels_by_id` has every searchable image, sorted by id.
    """

    def __init__(
        self,
        bus: Bus,
        image_reader: StoredImageReader,
        search_service: SearchService,
        collection_name: str,
    ) -> None:
        self.bus = bus
        self.collection = fetch_collection(bus, collection_name)
        self.labels_by_id = dict(sorted(fetch_given_labels(bus, collection_name).items()))
        self._image_reader = image_reader
        self._search_service = search_service
        self._ranker_factory = PlanRankerFactory(bus, image_reader)

    def fetch_sources(self, image_ids: list[str]) -> dict[str, str]:
        """Return each image's source by id. The source of a deleted image is its id."""
        records = self._image_reader.fetch_records(self.collection.name, image_ids)
        return {
            image_id: records[image_id].source if image_id in records else image_id
            for image_id in image_ids
        }

    def rank_images(
        self, options: RankingOptions, query_id: str, candidate_ids: Sequence[str] | None = None
    ) -> list[str]:
        """Return the ids of all other images, or of `candidate_ids`, nearest to `query_id` first.

        The result is empty if the plan cannot describe the query.
        """
        clauses = [~match_value("id", query_id)]
        if candidate_ids and len(candidate_ids) < len(self.labels_by_id):
            clauses.append(match_any("id", candidate_ids))
        search = Search(id=query_id, plan=options.plan, using=options.using)
        ranker = self._ranker_factory.build_ranker(self.collection, search, None, clauses)
        if ranker.query_error:
            return []
        depth = len(candidate_ids or self.labels_by_id)
        # A skipped stage would invalidate the measurement.
        ranking = ranker.with_mandatory_stages().rank_candidates(depth)
        return [candidate.id for candidate in ranking]

    def build_feedback_ranker(self, search: Search) -> FeedbackRanker:
        """Run `search`, and return a ranker that judgments can be added to."""
        return self._search_service.build_feedback_ranker(
            self.collection.name, search, QueryFiles()
        )

    def measure_search_milliseconds(
        self, options: RankingOptions, query_ids: Iterable[str]
    ) -> float:
        """Return the median latency of a complete search that uploads each query's thumbnail."""
        collection_name = self.collection.name
        search = Search(plan=options.plan, using=options.using)
        latencies = []
        for query_id in query_ids:
            record = self._image_reader.fetch_record(collection_name, query_id)
            thumbnail = self._image_reader.read_thumbnail(collection_name, record)
            files = QueryFiles(Upload(query_id, partial(io.BytesIO, thumbnail)))
            start_time = time.perf_counter()
            try:
                self._search_service.search_images(collection_name, search, files)
            except Invalid:  # the plan cannot describe this query
                continue
            latencies.append(1000 * (time.perf_counter() - start_time))
        # The first search may have loaded a model, so it counts only if it is the only one.
        return round(statistics.median(latencies[1:] or latencies or [0]), 1)
