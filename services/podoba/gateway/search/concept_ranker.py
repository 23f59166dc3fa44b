"""A collection's ontology, and search by its concepts."""

import time
from dataclasses import dataclass, field, replace
from typing import Self

from podoba.gateway.search.fusion import DISTANCE_DECIMALS, sort_by_distance
from podoba.gateway.search.ranking import Candidate, record_stage
from podoba_core.contracts.api.concepts import Concept, Ontology
from podoba_core.contracts.api.search import StageReport
from podoba_core.contracts.base import Box
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.filters import Clause
from podoba_core.contracts.rpc import annotation
from podoba_core.pipeline.active_descriptors import get_active_descriptors
from podoba_core.runtime.bus import Bus
from podoba_core.vision.ontology.concepts import load_builtin_concepts
from podoba_core.vision.ontology.words import WORDS_BY_ASPECT
from podoba_core.vision.segment.descriptors import REGIONS
from podoba_core.vision.spatial.descriptors import RELATIONS

CONCEPT_MEASURE_NAME = "concept"
# A candidate at a greater distance is a weak hit.
MAX_CONCEPT_MATCH_DISTANCE = 0.5


def build_ontology(collection: Collection) -> Ontology:
    """Return the built-in and the collection's own concepts, and the words that define them."""
    definitions = load_builtin_concepts() | collection.concepts
    concepts = [
        Concept(name=name, definition=definition, own=name in collection.concepts)
        for name, definition in sorted(definitions.items())
    ]
    words_by_aspect = {aspect: list(words) for aspect, words in WORDS_BY_ASPECT.items()}
    return Ontology(concepts=concepts, words=words_by_aspect)


def _build_candidate(image_id: str, distance: float | None, box: Box | None) -> Candidate:
    """Return a candidate that has a box only if it is not weak and the box is not empty."""
    distance = round(1 if distance is None else distance, DISTANCE_DECIMALS)
    is_weak = distance > MAX_CONCEPT_MATCH_DISTANCE
    if is_weak or (box and box[2] <= box[0]):
        box = None
    return Candidate(image_id, distance, {CONCEPT_MEASURE_NAME: distance}, box, is_weak)


@dataclass
class ConceptRanker:
    """Rank images by how well their regions satisfy an `expression` such as "sky and grass"."""

    bus: Bus
    collection: Collection
    expression: str
    clauses: list[Clause]
    stage_reports: list[StageReport] = field(default_factory=list, init=False)
    warnings: list[str] = field(default_factory=list, init=False)

    plan_name = "concept"

    def with_clauses(self, clauses: list[Clause]) -> Self:
        """Return a copy that ranks the images that match `clauses`."""
        return replace(self, clauses=clauses)

    def rank_candidates(self, depth: int) -> list[Candidate]:
        """Return the annotation service's matches, nearest first."""
        start_time = time.perf_counter()
        descriptors = get_active_descriptors(
            self.collection, [REGIONS.name, RELATIONS.name], RELATIONS.name
        )
        request = annotation.MatchConceptRequest(
            collection=self.collection.name,
            text=self.expression,
            custom_concepts=self.collection.concepts,
            regions_key=descriptors[REGIONS.name].key,
            active_keys=self.collection.active,
            clauses=self.clauses,
            depth=depth,
        )
        matches = self.bus.call(annotation.MATCH_CONCEPT, request)
        distances = matches.distances[CONCEPT_MEASURE_NAME]
        candidates = list(map(_build_candidate, matches.ids, distances, matches.boxes, strict=True))
        self.stage_reports = [
            record_stage("retrieve", {CONCEPT_MEASURE_NAME: 1}, start_time, len(candidates), depth)
        ]
        return sort_by_distance(candidates)
