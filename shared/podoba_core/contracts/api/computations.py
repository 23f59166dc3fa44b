"""Helpers for computations: evaluations, assessments and tunings that a gateway runs as jobs."""

from podoba_core.contracts.api.evaluation import Assess, Evaluate
from podoba_core.contracts.api.jobs import ComputationKind, Job
from podoba_core.contracts.api.tuning import Tune
from podoba_core.contracts.base import Message
from podoba_core.contracts.errors import build_error

type ComputationRequest = Evaluate | Assess | Tune


REQUEST_TYPES: dict[ComputationKind, type[ComputationRequest]] = {
    "evaluate": Evaluate,
    "assess": Assess,
    "tune": Tune,
}


def get_computation_kind(request: ComputationRequest) -> ComputationKind:
    """Return the `Job.kind` of the job that runs `request`."""
    return next(kind for kind, model in REQUEST_TYPES.items() if isinstance(request, model))


def parse_result[Result: Message](job: Job, result_type: type[Result]) -> Result:
    """Return the result of a finished computation, or raise its error."""
    if job.error:
        raise build_error(job.error.code, job.error.detail)
    return result_type.parse_response(job.result)
