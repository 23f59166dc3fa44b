"""Search by text, optionally combined with a visual query."""

import time
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from podoba.gateway.search.fusion import DISTANCE_DECIMALS, sort_by_distance
from podoba.gateway.search.ranking import (
    Candidate,
    FilterableRanker,
    list_skipped_stages,
    record_stage,
)
from podoba_core.contracts.api.search import StageReport
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.errors import NotExtracted
from podoba_core.contracts.filters import Clause, match_any
from podoba_core.contracts.rpc import extraction, indexing
from podoba_core.media.words import STEM_MATCH_SIMILARITY
from podoba_core.pipeline.active_descriptors import get_active_descriptors
from podoba_core.runtime.bus import Bus
from podoba_core.vision.learned import siglip2

KEYWORD_MEASURE_NAME = "words"
EMBEDDING_MEASURE_NAME = "text"
MIN_CANDIDATE_POOL_SIZE = 200
# The fraction by which the embedding distance is reduced if a name or caption has all the words.
KEYWORD_MATCH_DISCOUNT = 0.75
MODEL_LOAD_TIMEOUT_SECONDS = 120


@dataclass
class TextRanker:
    """Rank images by `text`.

    The sources are keyword matches in names and captions, SigLIP 2 if the collection has it, and
    `visual_ranker` if there is one. Each adds its best images to a pool, and then each scores the
    whole pool.
    """

    bus: Bus
    collection: Collection
    text: str
    clauses: list[Clause]
    visual_ranker: FilterableRanker | None = None
    stage_reports: list[StageReport] = field(default_factory=list, init=False)
    warnings: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if self.visual_ranker:
            self.warnings += self.visual_ranker.warnings

    @property
    def plan_name(self) -> str:
        return self.visual_ranker.plan_name if self.visual_ranker else "text"

    @cached_property
    def _text_signatures(self) -> dict[str, bytes]:
        """The text's embedding by descriptor key, or none if the collection lacks SigLIP 2."""
        try:
            (descriptor,) = get_active_descriptors(self.collection, [siglip2.SIGLIP2.name]).values()
        except NotExtracted as error:
            self.warnings.append(f"only names, captions and keywords were searched, as {error}")
            return {}
        request = extraction.EmbedTextRequest(texts=[self.text])
        response = self.bus.call(extraction.EMBED_TEXT, request, timeout=MODEL_LOAD_TIMEOUT_SECONDS)
        return {descriptor.key: response.signatures[0]}

    def _retrieve_cosines(self, clauses: list[Clause], limit: int) -> dict[str, float]:
        """Return the cosine similarity of the `limit` images nearest to the text, by id."""
        if not (self._text_signatures and limit):
            return {}
        request = indexing.RetrieveRequest(
            collection=self.collection.name,
            signatures=self._text_signatures,
            clauses=clauses,
            limit=limit,
            ranking_config_hash=self.collection.ranking_config_hash,
        )
        neighbors = self.bus.call(indexing.RETRIEVE, request)
        (distances,) = neighbors.distances.values()
        return {
            image_id: 1 - (distance or 0)
            for image_id, distance in zip(neighbors.ids, distances, strict=True)
        }

    def _match_keywords(self, pool_ids: set[str], limit: int) -> dict[str, float]:
        """Return the keyword coverage, from 0 to 1, of the best `limit` matches and `pool_ids`."""
        request = indexing.MatchWordsRequest(
            collection=self.collection.name,
            text=self.text,
            clauses=self.clauses,
            limit=limit,
            ids=sorted(pool_ids),
        )
        return self.bus.call(indexing.MATCH_WORDS, request).coverage

    def _add_text_distances(
        self, candidates: list[Candidate], cosines: dict[str, float], coverages: dict[str, float]
    ) -> None:
        """Set each candidate's distance to its text distance, averaged with any visual one."""
        candidate_cosines = np.array([cosines.get(candidate.id, 0) for candidate in candidates])
        embedding_distances = siglip2.compute_text_distances(candidate_cosines)
        for candidate, cosine, embedding_distance in zip(
            candidates, candidate_cosines.tolist(), embedding_distances.tolist(), strict=True
        ):
            coverage = coverages.get(candidate.id, 0)
            distance = candidate.distances[KEYWORD_MEASURE_NAME] = 1 - coverage
            if self._text_signatures:
                candidate.distances[EMBEDDING_MEASURE_NAME] = embedding_distance
                distance = embedding_distance * (1 - KEYWORD_MATCH_DISCOUNT * coverage**2)
            if self.visual_ranker:
                distance = (distance + candidate.distance) / 2
            candidate.distance = round(distance, DISTANCE_DECIMALS)
            candidate.is_weak = (
                cosine < siglip2.WEAK_MATCH_COSINE and coverage < STEM_MATCH_SIMILARITY
            )

    def rank_candidates(self, depth: int) -> list[Candidate]:
        """Return the whole pool, nearest first."""
        start_time = time.perf_counter()
        depth = max(depth, MIN_CANDIDATE_POOL_SIZE)
        cosines = self._retrieve_cosines(self.clauses, depth)
        visual_ranking = self.visual_ranker.rank_candidates(depth) if self.visual_ranker else []
        pool_ids = {*cosines, *(candidate.id for candidate in visual_ranking)}
        coverages = self._match_keywords(pool_ids, depth)
        pool_ids |= coverages.keys()

        unscored_ids = pool_ids - cosines.keys()
        cosines |= self._retrieve_cosines([match_any("id", unscored_ids)], len(unscored_ids))
        if self.visual_ranker:
            self.warnings += list_skipped_stages(self.visual_ranker.stage_reports)
            pool_ranker = self.visual_ranker.with_clauses([match_any("id", pool_ids)])
            candidates = pool_ranker.rank_candidates(len(pool_ids) + 1)
            visual_reports = pool_ranker.stage_reports
        else:
            candidates, visual_reports = [Candidate(image_id) for image_id in pool_ids], []
        self._add_text_distances(candidates, cosines, coverages)

        weights = {KEYWORD_MEASURE_NAME: 1.0}
        if self._text_signatures:
            weights[EMBEDDING_MEASURE_NAME] = 1.0
        report = record_stage("retrieve", weights, start_time, len(pool_ids), len(candidates))
        self.stage_reports = [*visual_reports, report]
        return sort_by_distance(candidates)
