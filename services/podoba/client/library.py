"""`Library`, the Python API without a server."""

import atexit
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from podoba.client.collection import Collection
from podoba.client.connection import Connection, Transport
from podoba.launcher.library_lock import LibraryLock, read_owner_address
from podoba_core.contracts.errors import Unauthorized, Unavailable, Unreachable
from podoba_core.runtime.migration_lock import wait_for_migration
from podoba_core.runtime.settings import Settings

if TYPE_CHECKING:
    from podoba.launcher.wiring import GatewayNode

RECONNECT_TIMEOUT_SECONDS = 30
RECONNECT_INTERVAL_SECONDS = 0.05


class LibraryConnection(Connection):
    """Opens the library if no process owns it, and otherwise calls its owner over loopback.

    When that owner exits, this process takes the library over.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.node: GatewayNode | None = None  # set if the gateway runs in this process
        self._transport: Transport | None = None
        self._resources = ExitStack()
        self._lock = threading.RLock()
        self._is_closed = False
        atexit.register(self.close)

    def _start_gateway(self, library_lock: LibraryLock | None) -> Transport:
        # Imported late: a process that only calls the owner does not need the services.
        from podoba.launcher.wiring import open_gateway_node

        self.node = self._resources.enter_context(open_gateway_node(self.settings, library_lock))
        return self.node.gateway

    def _open_transport(self) -> Transport:
        if self.settings.broker_url:
            return self._start_gateway(None)
        if (library_lock := LibraryLock(self.settings.library)).try_acquire():
            return self._start_gateway(library_lock)
        if address := read_owner_address(self.settings.library):
            from podoba.client.http_transport import HttpTransport

            return self._resources.enter_context(HttpTransport(*address, trust_env=False))
        raise Unreachable(f"the process that holds {self.settings.library} does not answer")

    def _get_transport(self) -> Transport:
        with self._lock:
            if self._is_closed:
                raise Unavailable("the library is closed")
            if self._transport is None:
                self._transport = self._open_transport()
            return self._transport

    def run_action[Result](
        self, action: Callable[[Transport], Result], needs_background_work: bool = False
    ) -> Result:
        """Run `action`, and repeat it over a new transport while no owner responds."""
        deadline = None
        while True:
            try:
                transport = self._get_transport()
                if needs_background_work and self.node:
                    self.node.start_background_work()
                return action(transport)
            except Unreachable, Unauthorized:  # the owner is starting, or has just exited
                if wait_for_migration(self.settings.library):
                    deadline = None
                deadline = deadline or time.monotonic() + RECONNECT_TIMEOUT_SECONDS
                if time.monotonic() > deadline:
                    raise
                with self._lock:
                    self._transport = self.node.gateway if self.node else None
                time.sleep(RECONNECT_INTERVAL_SECONDS)

    def close(self) -> None:
        """Stop this process's gateway, if it has one, and release the library."""
        with self._lock:
            self._is_closed = True
            self._resources.close()
        atexit.unregister(self.close)


class Library(Collection):
    """A collection in the library at `path`.

    `path` defaults to PODOBA_LIBRARY, and then to the user's data directory. Each other keyword is
    a setting, named as its PODOBA_* variable in lower case and without the prefix.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        collection: str = "default",
        **settings: Any,
    ) -> None:
        connection = LibraryConnection(Settings.load(library=path or None, **settings))
        super().__init__(connection, collection)
