"""The ranker that runs the stages of a plan in sequence."""

import logging
import time
from dataclasses import dataclass, field, replace
from typing import Self

from podoba.gateway.redaction import redact_cause
from podoba.gateway.search.planner import ResolvedStage
from podoba.gateway.search.query import SearchContext
from podoba.gateway.search.ranking import Candidate, record_stage
from podoba.gateway.search.stages import refine_ranking, retrieve_candidates
from podoba_core.contracts.api.search import StageReport
from podoba_core.contracts.errors import Unavailable
from podoba_core.contracts.filters import Clause
from podoba_core.runtime import metrics

log = logging.getLogger(__name__)


@dataclass
class PlanRanker:
    """Rank the images that match `clauses` by the plan and the query in `context`."""

    context: SearchContext
    clauses: list[Clause]
    stage_reports: list[StageReport] = field(default_factory=list, init=False)
    warnings: list[str] = field(default_factory=list, init=False)

    @property
    def plan_name(self) -> str:
        return self.context.plan.name

    @property
    def query_error(self) -> str | None:
        """The `empty_reason` of a descriptor that cannot describe the query, if there is one."""
        for descriptor in self.context.plan.descriptors.values():
            if descriptor.is_empty(self.context.query.signatures[descriptor.key]):
                return descriptor.empty_reason
        return None

    def with_clauses(self, clauses: list[Clause]) -> Self:
        """Return a copy that ranks the images that match `clauses`."""
        return replace(self, clauses=clauses)

    def with_mandatory_stages(self) -> Self:
        """Return a copy that ignores the plan's deadlines and never skips a stage."""
        plan = self.context.plan
        stages = [replace(stage, timeout_seconds=None, is_optional=False) for stage in plan.stages]
        return replace(self, context=replace(self.context, plan=replace(plan, stages=stages)))

    def has_candidates(self) -> bool:
        """Return whether the query is usable and the first stage retrieves any image."""
        if self.query_error:
            return False
        return bool(retrieve_candidates(self.context, self.context.plan.stages[0], self.clauses, 1))

    def rank_candidates(self, depth: int) -> list[Candidate]:
        """Return at least `depth` candidates if that many exist, nearest first.

        A greater `depth` only appends to the ranking.
        """
        first_stage, *later_stages = self.context.plan.stages
        self.stage_reports = []
        ranking = self._run_first_stage(first_stage, depth)
        for stage in later_stages:
            ranking = self._run_later_stage(stage, ranking)
        self.warnings = [] if ranking else self._explain_empty_ranking()
        return ranking

    def _run_first_stage(self, stage: ResolvedStage, depth: int) -> list[Candidate]:
        start_time = time.perf_counter()
        ranking = retrieve_candidates(self.context, stage, self.clauses, max(depth, stage.keep))
        self._record_stage(stage, start_time, len(ranking))
        return ranking

    def _run_later_stage(self, stage: ResolvedStage, ranking: list[Candidate]) -> list[Candidate]:
        """Return the refined ranking, or `ranking` itself if an optional stage is unavailable."""
        start_time, skip_reason = time.perf_counter(), None
        try:
            if ranking:
                ranking = refine_ranking(self.context, stage, ranking)
        except Unavailable as error:
            if not stage.is_optional:
                raise
            skip_reason = redact_cause(str(error))
            metrics.STAGES_SKIPPED.inc()
            log.warning("a %s stage was skipped: %s", stage.operation, error)
        self._record_stage(stage, start_time, min(stage.input_count, len(ranking)), skip_reason)
        return ranking

    def _record_stage(
        self,
        stage: ResolvedStage,
        start_time: float,
        candidate_count: int,
        skip_reason: str | None = None,
    ) -> None:
        report = record_stage(
            stage.operation, stage.weights, start_time, candidate_count, stage.keep, skip_reason
        )
        self.stage_reports.append(report)

    def _explain_empty_ranking(self) -> list[str]:
        descriptors = self.context.plan.descriptors.values()
        reasons = dict.fromkeys(descriptor.empty_reason for descriptor in descriptors)
        return [f"each image that was searched {reason}" for reason in reasons if reason]
