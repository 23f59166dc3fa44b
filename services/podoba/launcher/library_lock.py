"""The lock that makes one process a library's owner, and the owner's private HTTP server.

Other processes on this machine call the owner over a loopback port.
"""

import json
import os
import secrets
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from podoba_core.contracts.errors import LibraryHeld, Unavailable
from podoba_core.runtime.migration_lock import wait_for_migration

if TYPE_CHECKING:
    import uvicorn

    from podoba.gateway.service import Gateway

OWNER_ADDRESS_FILENAME = "owner.json"
LOCK_FILENAME = "owner.lock"
ACQUIRE_TIMEOUT_SECONDS = 5
ACQUIRE_POLL_INTERVAL_SECONDS = 0.1


def read_owner_address(library_directory: Path) -> tuple[str, str] | None:
    """Return the owner's URL and API key, or None if no owner has published them."""
    with suppress(FileNotFoundError, ValueError):
        address = json.loads((library_directory / OWNER_ADDRESS_FILENAME).read_bytes())
        return f"http://127.0.0.1:{address['port']}", address["key"]
    return None


def _write_owner_address(path: Path, port: int, api_key: str) -> None:
    """Write the address to a file that only this user can read."""
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        json.dump({"port": port, "key": api_key}, stream)


class LibraryLock:
    """An exclusive file lock on a library, whose owner serves the other processes."""

    def __init__(self, library_directory: Path) -> None:
        self._library_directory = library_directory
        self._address_path = library_directory / OWNER_ADDRESS_FILENAME
        self._file_lock = filelock.FileLock(library_directory / LOCK_FILENAME, thread_local=False)
        self._stop_server: Callable[[], None] = lambda: None
        self._server: uvicorn.Server | None = None
        self._is_stopping = False

    def try_acquire(self) -> bool:
        """Create the library's directory, and return whether the lock could be taken at once."""
        try:
            self._library_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file_lock.acquire(blocking=False)
            self._address_path.unlink(missing_ok=True)
        except filelock.Timeout:
            return False
        except OSError as error:
            raise Unavailable(
                f"cannot open the library {self._library_directory}: {error.strerror}"
            ) from error
        return True

    def acquire(self) -> None:
        """Take the lock once a short command or a migration has ended, or raise `LibraryHeld`."""
        deadline = time.monotonic() + ACQUIRE_TIMEOUT_SECONDS
        while not self.try_acquire():
            if wait_for_migration(self._library_directory):
                deadline = time.monotonic() + ACQUIRE_TIMEOUT_SECONDS
            if time.monotonic() > deadline:
                raise LibraryHeld(f"another process holds the library {self._library_directory}")
            time.sleep(ACQUIRE_POLL_INTERVAL_SECONDS)

    def start_server(self, gateway: Gateway, on_first_client: Callable[[], None]) -> None:
        """Listen on a loopback port, and publish its address.

        The HTTP server starts only when a client connects, since its imports take half a second
        and most owners never have a client.
        """
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stop_sender, stop_receiver = socket.socketpair()  # closing the sender ends the `select`
        api_key = secrets.token_urlsafe()
        _write_owner_address(self._address_path, listener.getsockname()[1], api_key)

        def serve_on_first_connection() -> None:
            with listener, stop_receiver:
                readable_sockets, _, _ = select.select([listener, stop_receiver], [], [])
                if stop_receiver not in readable_sockets:
                    on_first_client()
                    self._run_server(gateway, listener, api_key)

        thread = threading.Thread(target=serve_on_first_connection, name="clients", daemon=True)
        thread.start()

        def stop_server() -> None:
            self._address_path.unlink(missing_ok=True)
            self._is_stopping = True
            if self._server:
                self._server.should_exit = True
            stop_sender.close()
            thread.join()

        self._stop_server = stop_server

    def _run_server(self, gateway: Gateway, listener: socket.socket, api_key: str) -> None:
        from podoba.gateway.http.app import create_app
        from podoba.launcher.http_server import create_http_server
        from podoba_core.runtime.settings import ApiKey

        keys = [ApiKey.model_validate({"secret": api_key})]
        self._server = create_http_server(create_app(gateway, keys, roots=None))
        if not self._is_stopping:
            self._server.run([listener])

    def stop_server(self) -> None:
        """Finish the requests in progress, and accept no more."""
        self._stop_server()

    def release(self) -> None:
        """Release the file lock."""
        self._file_lock.release()
