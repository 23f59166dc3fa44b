"""Middleware that gives each request an id, a log line and metrics."""

import logging
import re
import time
import uuid

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from podoba.gateway.http.admission_middleware import is_public_path
from podoba_core.contracts.errors import Busy
from podoba_core.runtime import metrics
from podoba_core.runtime.context import bind_request_id

log = logging.getLogger(__name__)

_LABELED_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}
_REQUEST_ID_PATTERN = re.compile(r"[\w.-]{1,64}", re.ASCII)


def _record_request(scope: Scope, status: int, elapsed_seconds: float, is_logged: bool) -> None:
    # The label is the route's pattern, since ids in paths would make its cardinality unbounded.
    route = getattr(scope.get("route"), "path", "unrouted")
    method = scope["method"] if scope["method"] in _LABELED_METHODS else "other"
    metrics.REQUESTS.labels(method, route, status).inc()
    if status != Busy.status:  # fast rejections would hide the latency of admitted requests
        metrics.REQUEST_SECONDS.labels(method, route).observe(elapsed_seconds)
    if is_logged:
        fields = {"method": method, "route": route, "status": status}
        log.info("request", extra=fields | {"ms": round(elapsed_seconds * 1000, 1)})


class ObservabilityMiddleware:
    """Counts and logs requests. Probes, scrapes and the page's files are not logged."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request_id = Headers(scope=scope).get("x-request-id", "")
        if not _REQUEST_ID_PATTERN.fullmatch(request_id):
            request_id = uuid.uuid4().hex
        is_logged = not (is_public_path(scope["path"]) or scope["path"] == "/metrics")
        status, started_at = 500, time.perf_counter()

        async def send_with_request_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)["X-Request-Id"] = request_id
            await send(message)

        with bind_request_id(request_id if is_logged else ""):
            try:
                return await self._app(scope, receive, send_with_request_id)
            except Exception:
                log.exception("the request failed")
                raise
            finally:
                _record_request(scope, status, time.perf_counter() - started_at, is_logged)
