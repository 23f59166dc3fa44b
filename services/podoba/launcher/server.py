"""The server process of `podoba serve` and `podoba up`."""

import logging
import sys
import time
from contextlib import ExitStack
from itertools import product

from podoba.gateway.caller import LIBRARY_OWNER
from podoba.gateway.http.app import create_app
from podoba.gateway.service import Gateway
from podoba.launcher.http_server import create_http_server, create_listening_socket
from podoba.launcher.library_lock import LibraryLock
from podoba.launcher.supervisor import Supervisor
from podoba.launcher.wiring import open_gateway_node
from podoba.scheduler.watchers import Watcher
from podoba_core.contracts.api.events import Watch
from podoba_core.contracts.errors import Unavailable
from podoba_core.contracts.rpc.operation import LANES, SERVICES
from podoba_core.runtime.metrics import create_process_registry
from podoba_core.runtime.migration_lock import wait_for_migration
from podoba_core.runtime.monitor import start_monitor_server
from podoba_core.runtime.settings import Settings

log = logging.getLogger(__name__)

WORKER_START_TIMEOUT_SECONDS = 60
WORKER_POLL_INTERVAL_SECONDS = 0.2


def _wait_for_workers(gateway: Gateway) -> None:
    """Wait until each queue has a worker and the gateway is ready, or raise `Unavailable`."""
    deadline = time.monotonic() + WORKER_START_TIMEOUT_SECONDS
    while True:
        try:
            for service, lane in product(SERVICES, LANES):
                if not gateway.bus.has_worker(service, lane):
                    raise Unavailable(f"the {lane} worker of the {service} service did not start")
            return gateway.check_readiness()
        except Unavailable:
            if wait_for_migration(gateway.settings.library):
                deadline = time.monotonic() + WORKER_START_TIMEOUT_SECONDS
            if time.monotonic() > deadline:
                raise
            time.sleep(WORKER_POLL_INTERVAL_SECONDS)


def run_server(
    settings: Settings,
    host: str,
    port: int,
    collection_name: str,
    watch: Watch | None,
    with_workers: bool,
    with_scheduler: bool,
) -> None:
    """Serve the HTTP API until the process is stopped.

    Parameters
    ----------
    watch
        Paths that are indexed into `collection_name` and watched while the server runs.
    with_workers
        Whether to run the workers, and Redis unless a broker is set, as child processes.
    with_scheduler
        Whether this process also runs the scheduler.
    """
    with ExitStack() as resources:
        listener = resources.enter_context(create_listening_socket(settings, host, port))
        supervisor = Supervisor(settings) if with_workers else None
        if supervisor:
            resources.callback(supervisor.close)
        library_lock = None
        if with_workers or not settings.broker_url:
            library_lock = LibraryLock(settings.library)
            library_lock.acquire()
        node_settings = supervisor.settings if supervisor else settings
        node = resources.enter_context(open_gateway_node(node_settings, library_lock))
        if supervisor:
            supervisor.start()
            _wait_for_workers(node.gateway)
        if with_scheduler:
            node.start_scheduler()
        if watch:
            stored_watch = node.gateway.collections.prepare_watch(
                LIBRARY_OWNER, collection_name, watch
            )
            resources.callback(Watcher(node.gateway, collection_name, stored_watch).close)
        roots = [*settings.roots, *(watch.paths if watch else [])]
        app = create_app(node.gateway, settings.api_keys, roots)
        # Readiness excludes extraction: without it, a gateway still serves searches by id.
        start_monitor_server(settings, create_process_registry(), node.gateway.check_index_health)
        url_host = f"[{host}]" if ":" in host else host
        url = f"http://{url_host}:{listener.getsockname()[1]}"
        log.info("Podoba serves %s; /openapi.json describes its API", url)
        # A server with keys and no terminal is a deployment, whose output stays JSON Lines.
        if sys.stderr.isatty() or not settings.api_keys:
            print(f"Open {url} in your browser. Ctrl+C stops it.", file=sys.stderr, flush=True)
        create_http_server(app).run([listener])
