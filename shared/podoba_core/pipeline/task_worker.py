"""The handler of the wake-up message, which has a service's bulk worker process one batch."""

from collections.abc import Callable, Mapping
from importlib import import_module

from podoba_core.contracts.analyses import ANALYSES, AnalysisName
from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.rpc.operation import WORK
from podoba_core.pipeline.analysis_worker import Analyzer, run_analysis_batch
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus, Handler, bind_handler
from podoba_core.runtime.settings import Settings


def bind_task_handler(
    service: str,
    settings: Settings,
    bus: Bus,
    blobs: BlobStore,
    extract_batch: Callable[[], bool] | None = None,
    supplied_analyzers: Mapping[AnalysisName, Analyzer] | None = None,
) -> Handler:
    """Return the handler that processes a batch of the service's extraction or of an analysis.

    Parameters
    ----------
    extract_batch
        Processes a batch of extraction tasks, and returns whether there was one. Analyses run
        only when there was none.
    supplied_analyzers
        The analyzers of the service's analyses that have no `analyzer_module`.
    """
    analyzers = dict(supplied_analyzers or {})
    analysis_names = [name for name, spec in ANALYSES.items() if spec.service == service]
    for name in analysis_names:
        if module_name := ANALYSES[name].analyzer_module:
            analyzers[name] = import_module(module_name).create_analyzer(settings, bus, blobs)

    def process_batch(_: EmptyMessage) -> EmptyMessage:
        if not (extract_batch and extract_batch()):
            for name in analysis_names:
                if run_analysis_batch(bus, name, settings.lease_seconds, analyzers[name]):
                    break
        return EmptyMessage()

    return bind_handler(WORK[service], process_batch)
