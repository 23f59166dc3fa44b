"""A per-process HTTP server for /metrics, /healthz and /readyz."""

import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from podoba_core.contracts.errors import PodobaError, Unavailable
from podoba_core.runtime.settings import Settings


def start_monitor_server(
    settings: Settings, registry: CollectorRegistry, check_ready: Callable[[], None]
) -> None:
    """Serve the endpoints in a daemon thread, if `settings.metrics_port` is set.

    /readyz responds with 503 if `check_ready` raises a `PodobaError`.
    """

    class MonitorHandler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, body = 200, b"ok\n"
            try:
                if self.path == "/metrics":
                    body = generate_latest(registry)
                elif self.path == "/readyz":
                    check_ready()
                elif self.path != "/healthz":
                    status, body = 404, b"not found\n"
            except PodobaError as error:
                status, body = 503, f"{error}\n".encode()
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Disable the access log."""

    if settings.metrics_port is None:
        return
    try:
        server = ThreadingHTTPServer((settings.metrics_host, settings.metrics_port), MonitorHandler)
    except OSError as error:
        raise Unavailable(f"cannot listen on PODOBA_METRICS_PORT: {error.strerror}") from error
    threading.Thread(target=server.serve_forever, name="monitor", daemon=True).start()
