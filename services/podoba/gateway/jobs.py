"""Handlers that start and cancel evaluations, assessments and tunings."""

from podoba.gateway.caller import Caller
from podoba.gateway.collections import reject_reserved_plan_name
from podoba.gateway.computations import ComputationRunner
from podoba.gateway.handlers import EndpointHandler, bind_endpoint, bind_endpoint_with_caller
from podoba.gateway.ingestion.service import IngestionService
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.api.tuning import Tune
from podoba_core.contracts.endpoints import evaluation_endpoints
from podoba_core.contracts.errors import Conflict
from podoba_core.contracts.rpc import computations, indexing
from podoba_core.runtime.bus import Bus


class JobService:
    """Validates requests for the `ComputationRunner`."""

    def __init__(self, bus: Bus, ingestion: IngestionService, runner: ComputationRunner) -> None:
        self._bus = bus
        self._ingestion = ingestion
        self._runner = runner

    def build_handlers(self) -> list[EndpointHandler]:
        """Return the handlers of this service's endpoints."""
        return [
            bind_endpoint(evaluation_endpoints.evaluate, self._runner.submit_job),
            bind_endpoint(evaluation_endpoints.assess, self._runner.submit_job),
            bind_endpoint(evaluation_endpoints.tune, self.start_tuning),
            bind_endpoint_with_caller(evaluation_endpoints.cancel_job, self.cancel_job),
        ]

    def start_tuning(self, collection_name: str, request: Tune) -> Job:
        """Validate the plan's name, and submit the tuning as a job."""
        reject_reserved_plan_name(request.name)
        return self._runner.submit_job(collection_name, request)

    def cancel_job(self, caller: Caller, collection_name: str, job_id: str) -> None:
        """Cancel a computation. A tuning needs the scope that starts one."""
        job = self._ingestion.get_job(collection_name, job_id)
        if job.kind is None:
            raise Conflict(f"the job {job_id!r} is an import, which cannot be cancelled")
        if job.kind == "tune":
            caller.require_scope(evaluation_endpoints.tune.scope, collection_name)
        self._bus.call(computations.CANCEL, indexing.JobId(id=job_id))
