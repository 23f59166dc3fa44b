"""Authentication and rate limiting, which run before a request is routed."""

from collections.abc import Sequence

from limits import RateLimitItemPerSecond
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from podoba.gateway.caller import Caller
from podoba.gateway.http.access import ACCESS_PATH, authenticate_caller
from podoba.gateway.http.page_routes import is_page_path
from podoba.gateway.http.problems import build_problem_response
from podoba.gateway.redaction import is_caller_restricted
from podoba_core.contracts.errors import Busy, PodobaError, Unauthorized
from podoba_core.runtime.settings import ApiKey

_PUBLIC_PATHS = {"/healthz", "/readyz", "/openapi.json"}


def is_public_path(path: str) -> bool:
    """Return whether `path` is served without an API key."""
    return path in _PUBLIC_PATHS or is_page_path(path)


class AdmissionMiddleware:
    """Sets `request.state.caller`, or responds with 401, 403 or 429."""

    def __init__(
        self, app: ASGIApp, keys: Sequence[ApiKey], roots: list[str] | None, rate_limit: int
    ) -> None:
        self._app = app
        self._keys = keys
        self._roots = roots
        self._rate = RateLimitItemPerSecond(rate_limit)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def _admit_caller(self, path: str, headers: Headers) -> Caller | None:
        """Return the caller, or None for an invalid key on the route that reports that."""
        try:
            caller = authenticate_caller(headers, self._keys, self._roots)
        except Unauthorized:
            if path == ACCESS_PATH:
                return None
            raise
        if not self._limiter.hit(self._rate, str(caller.key_index)):
            raise Busy(f"over {self._rate.amount} requests a second (PODOBA_RATE_LIMIT)")
        return caller

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_nosniff(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Content-Type-Options"] = "nosniff"
            await send(message)

        caller = None
        if not is_public_path(scope["path"]):
            try:
                caller = self._admit_caller(scope["path"], Headers(scope=scope))
            except PodobaError as error:
                return await build_problem_response(error)(scope, receive, send_with_nosniff)
            scope.setdefault("state", {})["caller"] = caller
        is_caller_restricted.set(bool(caller.collections if caller else self._keys))
        return await self._app(scope, receive, send_with_nosniff)
