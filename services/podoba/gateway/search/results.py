"""Conversion of a ranker's candidates into the hits of a `SearchResult`."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import batched, islice
from typing import Any

from podoba.gateway.search.explanation import compute_measure_contributions
from podoba.gateway.search.ranking import Candidate, Ranker, collect_warnings
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts import limits
from podoba_core.contracts.api.search import Hit, ResultOptions, SearchResult, StageReport
from podoba_core.contracts.documents.records import Record
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.filters import Clause
from podoba_core.vision.resize import convert_box_to_pixels

# A grouped search first ranks this many candidates for each requested hit.
GROUPED_CANDIDATES_PER_HIT = 8
# If the candidates yield too few hits, the search is repeated this many times deeper.
DEPTH_GROWTH_FACTOR = 4
SCORE_DECIMALS = 6

type CandidateWithRecord = tuple[Candidate, Record]


def build_group_key_function(field: str) -> Callable[[Record], Any]:
    """Return the function that gives a record's group, or list of groups, for `group_by`."""
    if field == "folder":
        return lambda record: os.path.dirname(record.source)
    if field in ("label", "labels"):
        return lambda record: record.labels
    if field.startswith("metadata."):
        return lambda record: record.metadata.get(field.removeprefix("metadata."))
    raise Invalid(f"cannot group by {field!r}; choose from metadata.KEY, folder or label")


def _select_first_per_group(
    matches: Iterable[CandidateWithRecord], get_group_key: Callable[[Record], Any]
) -> Iterator[CandidateWithRecord]:
    """Yield the first match of each group. An image without the field is a group of its own."""
    seen_groups: set[Any] = set()
    for candidate, record in matches:
        group_key = get_group_key(record)
        groups = set(group_key if isinstance(group_key, list) else [group_key]) - {None, ""}
        if groups.isdisjoint(seen_groups):
            seen_groups |= groups
            yield candidate, record


def _build_hit(candidate: Candidate, record: Record, stages: list[StageReport] | None) -> Hit:
    """Return the hit for `candidate`, with an explanation unless `stages` is None."""
    distances = contributions = None
    if stages is not None:
        distances = candidate.distances
        contributions = compute_measure_contributions(stages, distances)
    return Hit(
        id=record.id,
        source=record.source,
        score=round(1 / (1 + candidate.distance), SCORE_DECIMALS),
        weak=candidate.is_weak,
        box=convert_box_to_pixels(candidate.box, record.size) if candidate.box else None,
        labels=record.labels,
        predicted=[prediction.label for prediction in record.predictions],
        metadata=record.metadata,
        distances=distances,
        shares=contributions,
    )


def build_search_result(
    image_reader: StoredImageReader,
    collection_name: str,
    query_description: str,
    ranker: Ranker,
    options: ResultOptions,
    record_clauses: list[Clause],
    group_by: str | None,
) -> SearchResult:
    """Run `ranker` at increasing depths until it yields `options.limit` hits or is exhausted.

    Parameters
    ----------
    record_clauses
        A filter on the candidates' current records. A session needs it, because the images in
        its stored ranking may have changed.
    group_by
        If set, only the best hit for each value of this field is returned.
    """
    get_group_key = build_group_key_function(group_by) if group_by else None

    def load_records(ranking: list[Candidate], batch_size: int) -> Iterator[CandidateWithRecord]:
        for batch in batched(ranking, min(batch_size, limits.MAX_FILTER_VALUES)):
            image_ids = [candidate.id for candidate in batch]
            records = image_reader.fetch_records(collection_name, image_ids, *record_clauses)
            for candidate in batch:
                if candidate.id in records:
                    yield candidate, records[candidate.id]

    depth = options.limit * GROUPED_CANDIDATES_PER_HIT if get_group_key else options.limit
    while True:
        ranking = ranker.rank_candidates(min(depth, limits.MAX_RESULTS))
        matches = load_records(ranking, depth)
        if get_group_key:
            matches = _select_first_per_group(matches, get_group_key)
        best_matches = list(islice(matches, options.limit))
        is_exhausted = len(ranking) < depth or depth >= limits.MAX_RESULTS
        if len(best_matches) == options.limit or is_exhausted:
            break
        depth = DEPTH_GROWTH_FACTOR * len(ranking)

    stages = ranker.stage_reports if options.explain else None
    return SearchResult(
        query=query_description,
        plan=ranker.plan_name,
        hits=[_build_hit(candidate, record, stages) for candidate, record in best_matches],
        warnings=collect_warnings(ranker),
        stages=stages,
    )
