"""The process of `podoba worker`: one Celery worker, or the scheduler."""

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache

from podoba.gateway.http.metrics_collector import build_metrics_registry
from podoba.launcher.wiring import (
    GatewayNode,
    create_celery_bus,
    create_service_handlers,
    open_indexing_service,
)
from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.errors import Invalid, PodobaError, Unavailable
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.extraction import PREPARE_MODELS, PrepareModelsRequest
from podoba_core.contracts.rpc.operation import LANES, SERVICES, Lane
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.celery_bus import build_queue_name
from podoba_core.runtime.celery_worker import Worker
from podoba_core.runtime.metrics import create_process_registry
from podoba_core.runtime.monitor import start_monitor_server
from podoba_core.runtime.settings import Settings

SCHEDULER_SERVICE_NAME = "scheduler"
BULK_NICENESS = 10


def _run_scheduler(settings: Settings) -> int:
    create_celery_bus(settings).close()  # raises `Invalid` if no broker is set
    node = GatewayNode(settings)
    try:
        metrics_registry = build_metrics_registry(node.gateway.bus)
        start_monitor_server(settings, metrics_registry, node.gateway.check_index_health)
        node.start_scheduler()
        threading.Event().wait()  # until a signal
    finally:
        node.close()
    return 0


def _validate_services(
    settings: Settings, services: Sequence[str], process_count: int | None
) -> None:
    """Raise `Invalid` unless one worker can run `services` with these settings."""
    if unknown_services := set(services) - set(SERVICES):
        raise Invalid(
            f"cannot run {min(unknown_services)!r}; "
            f"choose from {', '.join(SERVICES)}, or {SCHEDULER_SERVICE_NAME} alone"
        )
    if "indexing" not in services:
        return
    if settings.qdrant_url is None and (len(set(services)) > 1 or (process_count or 1) > 1):
        raise Invalid(
            "without PODOBA_QDRANT_URL only one process can open the index, "
            "so indexing needs one worker process of its own"
        )
    settings.require_shared_catalog()


def run_worker(
    settings: Settings, services: Sequence[str], lane: Lane, process_count: int | None
) -> int:
    """Serve the queues of `services` in `lane` until the process is stopped. Return its status.

    `process_count` defaults to PODOBA_THREADS for bulk extraction, and otherwise to 1.
    """
    if list(services) == [SCHEDULER_SERVICE_NAME]:
        return _run_scheduler(settings)
    _validate_services(settings, services, process_count)
    runs_indexing, runs_extraction = "indexing" in services, "extraction" in services
    bus = create_celery_bus(settings)
    # The one process that opens Qdrant Edge must serve both lanes.
    served_lanes = LANES if runs_indexing and settings.qdrant_url is None else [lane]
    queue_names = [
        build_queue_name(service, served_lane)
        for served_lane in served_lanes
        for service in services
    ]

    @cache
    def load_models() -> None:
        """Load the models before the first query, which would time out during a download."""
        collections = bus.call(indexing.LIST_COLLECTIONS, EmptyMessage()).collections
        descriptor_keys = {key for collection in collections for key in collection.enabled}
        request = PrepareModelsRequest(keys=sorted(descriptor_keys), load=True)
        bus.run_handler(PREPARE_MODELS, request)

    def check_health() -> None:
        if runs_indexing:
            health = bus.run_handler(indexing.CHECK_HEALTH, EmptyMessage())
            if health.index_error:
                raise Unavailable(health.index_error)
        if runs_extraction and lane == "query":
            load_models()

    resources = ExitStack()  # held until the process ends

    def start_services() -> None:
        blobs = BlobStore(settings)
        if runs_indexing:
            indexing_service = resources.enter_context(open_indexing_service(settings, blobs))
            bus.register_handlers(indexing_service.build_handlers())
        for service in set(services) - {"indexing"}:
            bus.register_handlers(create_service_handlers(service, settings, bus, blobs))
        if lane == "bulk" and not runs_indexing:
            os.nice(BULK_NICENESS)  # searches on the same machine have priority
        with suppress(PodobaError):  # the watchdog retries, and reports the error
            check_health()

    # Bulk extraction always runs in child processes, which Celery replaces if an image kills one.
    is_bulk_extraction = runs_extraction and lane == "bulk"
    process_count = process_count or (settings.threads if is_bulk_extraction else 1)
    pool_size = process_count if is_bulk_extraction or process_count > 1 else None
    worker = Worker(bus, queue_names, pool_size, start_services, check_health)
    start_monitor_server(settings, create_process_registry(), worker.watchdog.check_ready)
    if runs_indexing and process_count > 1:  # migrate now, while the worker is not ready
        with open_indexing_service(settings, BlobStore(settings)):
            pass
    return worker.run()
