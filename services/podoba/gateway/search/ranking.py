"""The interface that every kind of search implements, and the candidates that it returns."""

import time
from dataclasses import dataclass, field
from typing import Protocol

from podoba_core.contracts.api.search import StageReport
from podoba_core.contracts.base import Box
from podoba_core.contracts.filters import Clause
from podoba_core.runtime import metrics


@dataclass(slots=True)
class Candidate:
    """A ranked image whose record is not loaded yet.

    Attributes
    ----------
    distance
        The fused distance that the ranking is sorted by.
    distances
        The uncalibrated distance by each measure that scored the image.
    box
        Where the query matches in the image, if a measure located it.
    is_weak
        Whether the image probably does not match. None if the search has no threshold.
    """

    id: str
    distance: float = 0
    distances: dict[str, float] = field(default_factory=dict)
    box: Box | None = None
    is_weak: bool | None = None


class Ranker(Protocol):
    """A query of any kind, bound to a collection and ready to run."""

    @property
    def plan_name(self) -> str:
        """The value of `SearchResult.plan`."""

    @property
    def warnings(self) -> list[str]:
        """The warnings for the user, complete once `rank_candidates` has returned."""

    @property
    def stage_reports(self) -> list[StageReport]:
        """The stages that the last call of `rank_candidates` ran."""

    def rank_candidates(self, depth: int) -> list[Candidate]:
        """Return at least `depth` candidates if that many exist, nearest first."""


class FilterableRanker(Ranker, Protocol):
    """A ranker whose filter can be replaced, so that it can be combined with a text query."""

    def with_clauses(self, clauses: list[Clause]) -> FilterableRanker:
        """Return a copy that ranks the images that match `clauses`."""


def list_skipped_stages(stage_reports: list[StageReport]) -> list[str]:
    """Return a warning for each stage that was skipped."""
    return [
        f"stage {number} ({report.op}) was skipped: {report.skipped}"
        for number, report in enumerate(stage_reports, start=1)
        if report.skipped
    ]


def collect_warnings(ranker: Ranker) -> list[str]:
    """Return the distinct warnings of a ranker that has run, starting with its skipped stages."""
    return list(dict.fromkeys([*list_skipped_stages(ranker.stage_reports), *ranker.warnings]))


def record_stage(
    operation: str,
    weights: dict[str, float],
    start_time: float,
    candidate_count: int,
    keep: int,
    skip_reason: str | None = None,
) -> StageReport:
    """Record the duration of a stage in the metrics, and return the stage's report.

    `start_time` is the value of `time.perf_counter()` when the stage began.
    """
    elapsed_seconds = time.perf_counter() - start_time
    # Labeling by one measure bounds the number of series, whatever plans users send.
    main_measure = max(weights, key=weights.__getitem__, default="")
    metrics.STAGE_SECONDS.labels(operation, main_measure).observe(elapsed_seconds)
    return StageReport(
        op=operation,
        using=weights,
        candidates=candidate_count,
        kept=min(keep, candidate_count),
        milliseconds=round(elapsed_seconds * 1000, 2),
        skipped=skip_reason,
    )
