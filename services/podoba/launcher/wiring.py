"""Assembly of the services, either in one process or over Celery."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from podoba.annotation import service as annotation
from podoba.evaluation.measurement.computation import run_computation
from podoba.extraction import service as extraction
from podoba.feedback import service as feedback
from podoba.gateway.service import Gateway
from podoba.launcher.library_lock import LibraryLock
from podoba.scheduler.service import PeriodicTask, Scheduler, dispatch_unclaimed_work
from podoba.scheduler.webhook_sender import WebhookSender
from podoba.segmentation import service as segmentation
from podoba.shape import service as shape
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.rpc.operation import TASK_SERVICES
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus, Handler
from podoba_core.runtime.local_bus import LocalBus
from podoba_core.runtime.settings import Settings

if TYPE_CHECKING:
    from podoba.indexing.service import IndexingService
    from podoba_core.runtime.celery_bus import CeleryBus

# The delay lets a resumed import count what an interrupted one left.
RECONCILER_DELAY_SECONDS = 1


def create_celery_bus(settings: Settings) -> CeleryBus:
    """Return a bus over PODOBA_BROKER_URL, or raise `Invalid` if that is not set."""
    from podoba_core.runtime.celery_bus import CeleryBus

    if settings.broker_url is None:
        raise Invalid("set PODOBA_BROKER_URL, such as redis://localhost:6379/0")
    return CeleryBus(settings.broker_url.get_secret_value(), settings.query_timeout)


@contextmanager
def open_indexing_service(settings: Settings, blobs: BlobStore) -> Iterator[IndexingService]:
    """Yield the indexing service, and close its stores afterwards.

    It is imported late, since SQLAlchemy takes a third of a second and no other service needs it.
    """
    from podoba.indexing.service import IndexingService
    from podoba.indexing.storage_factory import open_storage

    with open_storage(settings, blobs) as storage:
        yield IndexingService(settings, storage)


def create_service_handlers(
    service: str, settings: Settings, bus: Bus, blobs: BlobStore
) -> list[Handler]:
    """Return the handlers of any service except indexing, which has stores to open and close."""
    factories: dict[str, Callable[[], list[Handler]]] = {
        "extraction": partial(extraction.build_handlers, settings, bus, blobs),
        "segmentation": partial(segmentation.build_handlers, settings, bus, blobs),
        "shape": partial(shape.build_handlers, settings, bus, blobs),
        "annotation": partial(annotation.build_handlers, settings, bus, blobs),
        "feedback": partial(feedback.build_handlers, settings, bus, blobs),
    }
    return factories[service]()


class GatewayNode:
    """A gateway and its bus. Without a broker, all other services run in this process too."""

    def __init__(self, settings: Settings) -> None:
        with ExitStack() as resources:
            blobs = BlobStore(settings)
            bus: Bus
            if settings.broker_url:
                bus = create_celery_bus(settings)
            else:
                indexing = resources.enter_context(open_indexing_service(settings, blobs))
                if settings.database_url is None:  # no other process can hold a lease in SQLite
                    indexing.maintenance.release_leases()
                bus = LocalBus(settings.threads)
                bus.register_handlers(indexing.build_handlers())
                for service in TASK_SERVICES:
                    bus.register_handlers(create_service_handlers(service, settings, bus, blobs))
            resources.callback(bus.close)
            self.gateway = Gateway(settings, bus, blobs, run_computation)
            resources.callback(self.gateway.computation_runner.close)
            self._resources = resources.pop_all()
        self._reconciler_latch = threading.Lock()  # acquired once, and never released

    def _start_task(
        self, task_name: str, step: Callable[[], bool | None], initial_delay_seconds: float = 0
    ) -> None:
        task = PeriodicTask(task_name, step, initial_delay_seconds=initial_delay_seconds)
        self._resources.callback(task.close)

    def _start_reconciler(self) -> bool:
        """Start the tasks that resume unclaimed work. Return False if they already run."""
        if not self._reconciler_latch.acquire(blocking=False):
            return False
        dispatch_work = partial(dispatch_unclaimed_work, self.gateway.bus)
        claim_jobs = self.gateway.computation_runner.claim_jobs
        self._start_task("reconciler", dispatch_work, RECONCILER_DELAY_SECONDS)
        self._start_task("jobs", claim_jobs, RECONCILER_DELAY_SECONDS)
        return True

    def start_background_work(self) -> None:
        """Start the reconciler, and webhook delivery, in a process that has no scheduler.

        This is not done on opening, so that a one-off search does not share the CPU with them.
        """
        settings = self.gateway.settings
        if self._start_reconciler() and settings.webhook_hosts and not settings.broker_url:
            webhook_sender = WebhookSender(settings, self.gateway.bus)
            self._resources.callback(webhook_sender.flush_outbox)
            self._start_task("webhooks", webhook_sender.send_due_deliveries)

    def start_scheduler(self) -> None:
        """Start the scheduler and the reconciler."""
        settings = self.gateway.settings
        is_standalone = not (settings.broker_url or settings.database_url)
        self._resources.callback(Scheduler(self.gateway, is_standalone).close)
        self._start_reconciler()

    def close(self) -> None:
        """Stop the background tasks, and then close the bus and the stores."""
        self._resources.close()


@contextmanager
def open_gateway_node(
    settings: Settings, library_lock: LibraryLock | None
) -> Iterator[GatewayNode]:
    """Run a gateway. With an acquired `library_lock`, it also serves this machine's processes.

    The lock is released on exit.
    """
    with ExitStack() as resources:
        if library_lock:
            resources.callback(library_lock.release)
        node = GatewayNode(settings)
        resources.callback(node.close)
        if library_lock:
            library_lock.start_server(node.gateway, node.start_background_work)
            resources.callback(library_lock.stop_server)
        yield node
