"""Redis, S3 and HTTP servers on loopback, and a cluster whose processes can be killed."""

import json
import os
import shutil
import socket
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
import redis
from obstore.exceptions import BaseError
from obstore.store import S3Store

from podoba import Client
from tests.support.processes import (
    PodobaServer,
    Process,
    build_environment,
    find_free_port,
    wait_until,
)
from tests.support.qdrant import build_qdrant_settings

REPOSITORY_ROOT = Path(__file__).parents[2]
LANES = ("query", "bulk")
LIGHT_SERVICES = "segmentation,shape,annotation,feedback"
FAULTY_PODOBA_COMMAND = [sys.executable, REPOSITORY_ROOT / "tests/support/faulty_podoba.py"]


def find_program(name):
    """Return the path of a program in .tools/bin or on PATH, or skip the test."""
    path = shutil.which(
        name, path=f"{REPOSITORY_ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}"
    )
    return path or pytest.skip(f"{name} is not installed")


def create_storage_settings(postgres=None):
    """Return the settings for a new database in `postgres`, and for the Qdrant server, if any.

    Without `postgres`, the catalog is SQLite, which only works with Edge.
    """
    if postgres is None:
        return {}
    return {"database_url": postgres.create_database()} | build_qdrant_settings()


class RedisServer(Process):
    """A Redis server without persistence."""

    def __init__(self, directory, password=""):
        self.port = find_free_port()
        self.url = f"redis://:{password}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        address_options = ["--port", self.port, "--bind", "127.0.0.1"]
        options = [*address_options, "--save", "", "--requirepass", password]
        super().__init__([find_program("redis-server"), *options], directory / "redis.log")
        wait_until(self.client.ping, ignored_errors=[redis.ConnectionError])


class S3Server(Process):
    """A SeaweedFS server, which creates a bucket on the administrator's first write to it."""

    def __init__(self, directory):
        self.port = find_free_port()
        credential = {"accessKey": "test", "secretKey": "s3-secret-for-tests"}
        identity = {
            "name": "test",
            "credentials": [credential],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.credentials = {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": credential["secretKey"],
        }
        port_options = [
            f"-{component}.port{suffix}={find_free_port()}"
            for component in ("master", "volume", "filer")
            for suffix in ("", ".grpc")
        ]
        options = (
            "-ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3 -s3.port.iceberg=0 "
            "-master.volumeSizeLimitMB=16 "
            "-master.electionTimeout=1s -volume.max=200 -volume.minFreeSpace=1MiB"
        )
        instance_options = [
            f"-dir={directory}",
            f"-s3.config={directory}/s3.json",
            f"-s3.port={self.port}",
            f"-s3.port.grpc={find_free_port()}",
        ]
        super().__init__(
            [find_program("weed"), "server", *options.split(), *port_options, *instance_options],
            directory / "log",
        )
        wait_until(
            lambda: self.open_bucket("probe").put("probe", b"x"),
            ignored_errors=[BaseError, OSError],
        )

    def create_blob_url(self, name):
        """Create the bucket `name`, and return a PODOBA_BLOB_URL in it."""
        self.open_bucket(name).put("made", b"")
        return f"s3://{name}/blobs"

    def build_settings(self, port=None):
        """Return the AWS variables for this server, or for a proxy of it on `port`."""
        return self.credentials | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}"}

    def open_bucket(self, name):
        config = {key.lower(): value for key, value in self.build_settings().items()}
        return S3Store(
            name,
            config=config,
            client_options={"allow_http": True},
            retry_config={"max_retries": 1},
        )


class TcpProxy:
    """Forwards `port` to `target_port`, and closes connections while `is_disconnected`."""

    def __init__(self, target_port):
        self._target_port, self.is_disconnected = target_port, False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def _forward_data(self, source, sink):
        with suppress(OSError), source:
            while (data := source.recv(65536)) and not self.is_disconnected:
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def _accept_connections(self):
        while True:
            client = self._listener.accept()[0]
            upstream = socket.create_connection(("127.0.0.1", self._target_port))
            for source, sink in ((client, upstream), (upstream, client)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(
                    target=self._forward_data, args=(source, sink), daemon=True
                ).start()


class StubHttpServer:
    """An HTTP server with scripted responses.

    `responses` maps a path to a list of (status, headers, body), which are sent in order; the last
    one repeats. `requests` records the (path, headers, body, status) of each request.
    """

    def __init__(self):
        self.responses, self.requests = {}, []
        stub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                responses = stub.responses.get(self.path.split("?")[0], [(404, {}, b"")])
                status, headers, content = responses.pop(0) if len(responses) > 1 else responses[0]
                stub.requests.append((self.path, dict(self.headers), body, status))
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                with suppress(OSError):
                    self.wfile.write(content)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{server.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=server.serve_forever, daemon=True).start()


class Cluster:
    """Redis, each worker, the scheduler and the gateway, as processes of their own."""

    def __init__(
        self, directory, podoba=FAULTY_PODOBA_COMMAND, with_light_services=True, **settings
    ):
        self.directory, self.podoba_command = directory, podoba
        self.redis = RedisServer(directory)
        self.processes, self.monitoring_urls = {"redis": self.redis}, {}
        self.settings = {
            "broker_url": self.redis.url,
            "library": directory / "library",
            "FAULTS": directory,
        } | settings
        try:
            for lane in LANES if self.settings.get("qdrant_url") else ["query"]:
                self.add_worker(f"indexing-{lane}", "--services", "indexing", "--lane", lane)
            for lane in LANES:
                self.add_worker(f"extraction-{lane}", "--services", "extraction", "--lane", lane)
            if with_light_services:
                for lane in LANES:
                    self.add_worker(f"light-{lane}", "--services", LIGHT_SERVICES, "--lane", lane)
            self.add_worker("scheduler", "--services", "scheduler")
            self.gateway = self.add_gateway("gateway")
            self.wait_until_ready()
        except BaseException:
            self.close()
            raise
        self.client = Client(self.gateway.url)

    def add_worker(self, name, *arguments, **settings):
        """Start `podoba worker` with `arguments`, and register it as `processes[name]`."""
        port = find_free_port()
        self.monitoring_urls[name] = f"http://127.0.0.1:{port}"
        env = build_environment(**self.settings | settings, metrics_port=port)
        self.processes[name] = Process(
            [*self.podoba_command, "worker", *arguments], self.directory / f"{name}.log", env
        )

    def add_gateway(self, name):
        """Start a gateway, register it as `processes[name]`, and return it."""
        self.processes[name] = PodobaServer(
            "serve", self.directory, "--no-scheduler", program=self.podoba_command, **self.settings
        )
        return self.processes[name]

    def is_worker_ready(self, name):
        return httpx.get(f"{self.monitoring_urls[name]}/readyz", timeout=10).is_success

    def wait_until_ready(self):
        wait_until(
            lambda: all(map(self.is_worker_ready, self.monitoring_urls)),
            ignored_errors=[httpx.TransportError],
        )
        self.gateway.wait_for_endpoint("readyz")

    def restart_processes(self):
        """Start every process that has exited, and wait until all are ready."""
        for process in self.processes.values():
            if process.popen.poll() is not None:
                process.start()
        self.wait_until_ready()

    def close(self):
        """Kill all processes. `restart_processes` starts them again."""
        for process in reversed(self.processes.values()):  # Redis last
            process.kill()
