"""Endpoints that evaluate methods on a collection, and tune a plan. Each runs as a job."""

from podoba_core.contracts.api.evaluation import Assess, Assessment, Evaluate, Evaluation
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.api.tuning import Tune, Tuning
from podoba_core.contracts.endpoints.base import CollectionParam, EndpointGroup

group = EndpointGroup("evaluation")


@group.declare("POST", "evaluate", "write", waits_for_job=True, result_type=Evaluation)
def evaluate(collection: CollectionParam, body: Evaluate, /) -> Job:
    """Evaluate a plan against the labels or against judgments. It runs a search for each query."""


@group.declare("POST", "assess", "write", waits_for_job=True, result_type=Assessment)
def assess(collection: CollectionParam, body: Assess, /) -> Job:
    """Evaluate duplicates, predictions or text search, with the labels as ground truth."""


@group.declare("POST", "tune", "admin", waits_for_job=True, result_type=Tuning)
def tune(collection: CollectionParam, body: Tune, /) -> Job:
    """Select descriptors and learn their weights from the labels. It can take minutes."""


@group.declare("DELETE", "jobs/{job}", "write")
def cancel_job(collection: CollectionParam, job: str, /) -> None:
    """Cancel an evaluation, an assessment or a tuning. It needs the scope that starts one."""
