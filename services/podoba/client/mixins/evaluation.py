"""The methods of the Python API that evaluate methods on the collection's own images."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from podoba.client.arguments import PlanLike, parse_plan_argument
from podoba.client.image_inputs import PathLike, to_absolute_path
from podoba.client.jobs import ProgressCallback, retry_while_busy, wait_for_job
from podoba.client.mixins.images import ImagesMixin
from podoba.client.mixins.labels import LabelerOptions, parse_labeler_options
from podoba.client.tables.judgments import JudgmentFiles
from podoba_core.contracts.api.computations import parse_result
from podoba_core.contracts.api.duplicates import GroupingMethod
from podoba_core.contracts.api.evaluation import (
    Assess,
    Assessment,
    AssessmentTask,
    Evaluate,
    Evaluation,
    Grades,
    MergeRule,
)
from podoba_core.contracts.api.jobs import Failure, Job
from podoba_core.contracts.base import Message
from podoba_core.contracts.endpoints import evaluation_endpoints
from podoba_core.contracts.endpoints.base import Endpoint
from podoba_core.contracts.errors import PodobaError


class EvaluationMixin(ImagesMixin):
    """Evaluation of methods against labels or judgments."""

    def _run_computation[Request: Message, Result: Message](
        self,
        endpoint: Endpoint[[str, Request], Job],
        request: Request,
        result_type: type[Result],
        progress: ProgressCallback | None,
    ) -> Result:
        """Start a job, and return its result. If the caller is interrupted, it is cancelled."""
        job = retry_while_busy(self.connection, endpoint, self.name, request)
        try:
            job = wait_for_job(self.connection, job, progress)
        except PodobaError:
            raise
        except BaseException:
            with suppress(PodobaError):
                self.connection.call(evaluation_endpoints.cancel_job, self.name, job.id)
            raise
        return parse_result(job, result_type)

    def evaluate(
        self,
        *,
        plan: PlanLike | None = None,
        using: str | None = None,
        k: int | Sequence[int] = (10, 20),
        judgements: PathLike | Sequence[PathLike | Grades] = (),
        merge: MergeRule = "vote",
        strong: bool = False,
        progress: ProgressCallback | None = None,
    ) -> Evaluation:
        """Evaluate a plan or a descriptor on this collection.

        The ground truth is the labels, or `judgements`: files, or for each assessor a dict
        `{query id: {image id: 0, 1 or 2}}`.
        """
        sources = [judgements] if isinstance(judgements, str | os.PathLike | dict) else judgements
        grades = [source for source in sources if isinstance(source, dict)]
        paths = [Path(to_absolute_path(path)) for path in sources if not isinstance(path, dict)]
        failures: list[Failure] = []
        if paths:
            file_grades, failures = JudgmentFiles(paths).resolve_grades(self.images())
            grades += file_grades
        request = Evaluate.parse(
            {
                "plan": parse_plan_argument(plan),
                "using": using,
                "k": [k] if isinstance(k, int) else k,
                "judgements": grades,
                "merge": merge,
                "strong": strong,
            }
        )
        result = self._run_computation(evaluation_endpoints.evaluate, request, Evaluation, progress)
        return result.model_copy(update={"left_out": [*failures, *result.left_out]})

    def report(
        self, file: PathLike, evaluations: Evaluation | Sequence[Evaluation], title: str = ""
    ) -> None:
        """Write evaluations of this collection, side by side, to a new HTML file."""
        from podoba.evaluation.report import write_report

        if isinstance(evaluations, Evaluation):
            evaluations = [evaluations]
        write_report(Path(to_absolute_path(file)), title or self.name, evaluations, self.thumbnail)

    def assess(
        self,
        task: AssessmentTask,
        *,
        grouping: GroupingMethod = "verified",
        k: int | Sequence[int] = (10, 20),
        progress: ProgressCallback | None = None,
        **options: Unpack[LabelerOptions],
    ) -> Assessment:
        """Evaluate duplicates, predictions, text search or concepts against the labels."""
        request = Assess.parse(
            {
                "task": task,
                "method": grouping,
                "labeller": parse_labeler_options(options),
                "k": [k] if isinstance(k, int) else k,
            }
        )
        if task == "copies" and grouping == "verified":
            self._run_analysis("copies", progress)
        return self._run_computation(evaluation_endpoints.assess, request, Assessment, progress)

    def assess_feedback(
        self,
        *,
        plan: PlanLike | None = None,
        method: str | None = None,
        rounds: int = 2,
        shown: int = 20,
        wanted: Mapping[str, Sequence[str]] | None = None,
        progress: ProgressCallback | None = None,
    ) -> Assessment:
        """Simulate a user who judges `shown` hits a round, and seeks one of the query's labels.

        `wanted` gives, by query id, the labels to seek in turn.
        """
        options = {"feedback": method, "rounds": rounds, "shown": shown, "wanted": wanted}
        request = Assess.parse({"task": "feedback", "plan": parse_plan_argument(plan), **options})
        return self._run_computation(evaluation_endpoints.assess, request, Assessment, progress)
