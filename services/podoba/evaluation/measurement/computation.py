"""Dispatch of a stored evaluation, assessment or tuning to the code that measures it."""

from functools import partial

from podoba.evaluation.measurement import assessment
from podoba.evaluation.measurement.dataset import EvaluationDataset
from podoba.evaluation.measurement.retrieval import evaluate_plan
from podoba.evaluation.measurement.simulation import assess_feedback
from podoba.evaluation.measurement.tuning import tune_plan
from podoba.gateway.progress import ProgressCallback
from podoba.gateway.service import Gateway
from podoba_core.contracts.api.computations import ComputationRequest
from podoba_core.contracts.api.duplicates import Grouping
from podoba_core.contracts.api.evaluation import Evaluate
from podoba_core.contracts.api.tuning import Tune
from podoba_core.contracts.base import Message


def run_computation(
    gateway: Gateway, collection_name: str, request: ComputationRequest, report: ProgressCallback
) -> Message:
    """Compute and return the result of `request`. A tuning also saves its plan."""
    bus, image_reader = gateway.bus, gateway.image_reader
    load_dataset = partial(EvaluationDataset, bus, image_reader, gateway.search, collection_name)
    if isinstance(request, Evaluate):
        return evaluate_plan(load_dataset(), request, report)
    if isinstance(request, Tune):
        result = tune_plan(load_dataset(), request, report)
        if request.name:
            report("saving the plan", 0, None)  # raises if the job was cancelled
            gateway.collections.set_plan(collection_name, request.name, result.plan)
        return result
    match request.task:
        case "copies":
            grouping = Grouping(method=request.method)
            pages = gateway.duplicates.iterate_group_pages(collection_name, grouping)
            return assessment.assess_duplicates(bus, collection_name, request, pages, report)
        case "labels":
            labeler = request.labeller
            return assessment.assess_labels(bus, image_reader, collection_name, labeler, report)
        case "concepts":
            return assessment.assess_concepts(bus, collection_name, report)
        case "feedback":
            return assess_feedback(load_dataset(), request, report)
        case "words":
            return assessment.assess_text_search(bus, collection_name, request, report)
