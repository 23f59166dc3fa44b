"""Supervision of Redis and the workers, which `podoba up` runs as child processes."""

import logging
import os
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import SecretStr

from podoba_core.contracts.errors import Unavailable
from podoba_core.contracts.rpc.operation import LANES, SERVICES
from podoba_core.runtime.settings import Settings
from podoba_core.runtime.subprocesses import build_child_command

log = logging.getLogger(__name__)

STOP_TIMEOUT_SECONDS = 15
MIN_CHILD_STOP_TIMEOUT_SECONDS = 1
POLL_INTERVAL_SECONDS = 0.5
# Each of these has its own process in each lane. The other services share one.
_DEDICATED_SERVICES = ("indexing", "extraction")


@dataclass
class _Child:
    """A child process, and the function that starts it again."""

    name: str
    start_process: Callable[[], subprocess.Popen[bytes]]
    process: subprocess.Popen[bytes]


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Supervisor:
    """Starts the child processes, and restarts each one that exits.

    Attributes
    ----------
    settings
        The given settings, with the URL of the private Redis if they had no broker.
    """

    def __init__(self, settings: Settings) -> None:
        settings.require_shared_catalog()
        self._children: list[_Child] = []
        self._stop_event = threading.Event()
        self._monitor_thread = threading.Thread(target=self._restart_exited_children, daemon=True)
        self._redis_config: str | None = None
        if settings.broker_url is None:
            if not shutil.which("redis-server"):
                raise Unavailable("install redis-server, or set PODOBA_BROKER_URL to a Redis")
            port, password = _find_free_port(), secrets.token_hex(16)
            self._redis_config = (
                f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\nlogfile /dev/null\n'
            )
            broker_url = SecretStr(f"redis://:{password}@127.0.0.1:{port}/0")
            settings = settings.model_copy(update={"broker_url": broker_url})
        self.settings = settings

    def _start_child(self, child_name: str, command: list[str], stdin_text: str = "") -> None:
        assert self.settings.broker_url
        environment = os.environ | {
            "PODOBA_BROKER_URL": self.settings.broker_url.get_secret_value(),
            "PODOBA_LIBRARY": str(self.settings.library),
            "PODOBA_METRICS_PORT": "",  # this process exports the children's metrics
        }

        def start_process() -> subprocess.Popen[bytes]:
            # A separate process group keeps Ctrl-C from stopping Redis before the workers.
            process = subprocess.Popen(
                build_child_command(*command),
                env=environment,
                stdin=subprocess.PIPE,
                process_group=0,
            )
            assert process.stdin
            with process.stdin:
                process.stdin.write(stdin_text.encode())
            return process

        self._children.append(_Child(child_name, start_process, start_process()))

    def start(self) -> None:
        """Start Redis if it is needed, and then the workers. This does not wait for them."""
        if self._redis_config:  # on standard input, to keep the password out of `ps`
            self._start_child("redis", ["redis-server", "-"], self._redis_config)
        other_services = [service for service in SERVICES if service not in _DEDICATED_SERVICES]
        service_groups = [*_DEDICATED_SERVICES, ",".join(other_services)]
        workers = [(services, lane) for services in service_groups for lane in LANES]
        if not self.settings.qdrant_url:  # one process opens Qdrant Edge, and serves both lanes
            workers.remove(("indexing", "bulk"))
        for services, lane in workers:
            arguments = ["worker", "--services", services, "--lane", lane]
            self._start_child(f"{services} {lane}", [sys.executable, "-m", "podoba", *arguments])
        self._monitor_thread.start()

    def _restart_exited_children(self) -> None:
        while not self._stop_event.wait(POLL_INTERVAL_SECONDS):
            for child in self._children:
                if (status := child.process.poll()) is not None:
                    log.warning("%s ended with status %s; starting it again", child.name, status)
                    child.process = child.start_process()

    def close(self) -> None:
        """Terminate the children, and kill those that have not exited by the timeout."""
        deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
        self._stop_event.set()
        if self._monitor_thread.is_alive():
            self._monitor_thread.join()
        for child in reversed(self._children):  # each one before those that it depends on
            child.process.terminate()
            try:
                child.process.wait(max(MIN_CHILD_STOP_TIMEOUT_SECONDS, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                child.process.kill()
                child.process.wait()
