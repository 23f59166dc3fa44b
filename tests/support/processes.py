"""Helpers that run Podoba and other programs as subprocesses, and wait for them."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil

PODOBA_COMMAND = [sys.executable, "-m", "podoba"]


_WORKER_ID = os.environ.get("PYTEST_XDIST_WORKER", f"gw{os.getpid() % 20}")
# Below the ephemeral range, in which an outgoing connection could take a restarting server's port.
_PORTS = itertools.count(20_000 + int(_WORKER_ID.removeprefix("gw")) * 500)


def find_free_port():
    """Return an unused loopback port from this pytest worker's range."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def wait_until(condition, timeout=60, ignored_errors=()):
    """Poll `condition` until its result is true, and return it. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        with suppress(*ignored_errors):
            if result := condition():
                return result
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.1)


def build_environment(**settings):
    """Return `os.environ` with `settings` added. A lowercase name gets the prefix PODOBA_."""
    names = {name: name if name.isupper() else f"PODOBA_{name.upper()}" for name in settings}
    return os.environ | {names[name]: str(value) for name, value in settings.items()}


def run_cli(*arguments, expected_status=0, **settings):
    """Run the podoba command, assert its exit status and no traceback, and return the result."""
    command = [*PODOBA_COMMAND, *map(str, arguments)]
    env = build_environment(**settings)
    result = subprocess.run(
        command, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert result.returncode == expected_status, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def run_cli_json(*arguments, **settings):
    """Run the podoba command with --json, and return the parsed lines of its output."""
    return [
        json.loads(line) for line in run_cli(*arguments, "--json", **settings).stdout.splitlines()
    ]


class Process:
    """A restartable subprocess in its own process group, with its output in `log_path`."""

    def __init__(self, command, log_path, env=None, **popen_options):
        self.popen_options = popen_options
        self.command, self.log_path, self.env = [str(part) for part in command], log_path, env
        self.start()

    def start(self):
        with open(self.log_path, "a") as log:
            self.popen = subprocess.Popen(
                self.command,
                env=self.env,
                stdout=log,
                stderr=log,
                process_group=0,
                **self.popen_options,
            )

    def list_children(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def kill(self):
        """Send SIGKILL to the process and its children."""
        if self.popen.returncode is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()

    def stop(self):
        """Send SIGTERM, and return the exit status. Send SIGKILL after a timeout."""
        self.popen.terminate()
        try:
            return self.popen.wait(30)
        finally:
            self.kill()


class PodobaServer(Process):
    """`podoba serve` or `podoba up`, with its library and log in `directory`.

    The constructor waits for /readyz, or only for /healthz if `ready` is false.
    """

    def __init__(
        self,
        command,
        directory,
        *arguments,
        ready=True,
        program=PODOBA_COMMAND,
        port=None,
        **settings,
    ):
        port = port or find_free_port()
        self.url, self.library_directory = f"http://127.0.0.1:{port}", directory / "library"
        env = build_environment(**{"library": self.library_directory} | settings)
        super().__init__(
            [*program, command, "--port", port, *arguments], directory / f"{port}.log", env
        )
        self.wait_for_endpoint("readyz" if ready else "healthz")

    def wait_for_endpoint(self, path):
        def is_responding():
            assert self.popen.poll() is None, self.log_path.read_text()
            return httpx.get(f"{self.url}/{path}", timeout=30).is_success

        wait_until(is_responding, ignored_errors=[httpx.TransportError])
