"""Middleware that adapts the requests of Amazon SNS, which cannot set headers, to the API."""

import base64
import re
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from podoba_core.contracts.endpoints.base import PATH_PLACEHOLDER
from podoba_core.contracts.endpoints.event_endpoints import take_bucket_events

_PATH_PATTERN = re.compile(PATH_PLACEHOLDER.sub("[^/]+", take_bucket_events.path))


def _is_notification(scope: Scope) -> bool:
    """Return whether the request is a bucket notification that no browser has sent.

    A browser sends `Origin` with each POST. It must get no Basic challenge, because it would store
    the credentials and add them to the requests of other sites' pages.
    """
    return (
        scope["type"] == "http"
        and scope["method"] == take_bucket_events.method
        and _PATH_PATTERN.fullmatch(scope["path"]) is not None
        and "origin" not in Headers(scope=scope)
    )


class SnsMiddleware:
    """On `bucket-events`, accepts an API key as a Basic password, and JSON as `text/plain`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _is_notification(scope):
            return await self._app(scope, receive, send)
        headers = MutableHeaders(scope=scope)
        if headers.get("content-type", "").partition(";")[0].strip().lower() == "text/plain":
            headers["content-type"] = "application/json"
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):  # malformed credentials then get 401
                password = base64.b64decode(credentials).partition(b":")[2]
                headers["authorization"] = f"Bearer {password.decode('latin-1')}"

        async def send_with_challenge(message: Message) -> None:
            # SNS sends its credentials only after this challenge.
            if message["type"] == "http.response.start" and message["status"] == 401:
                MutableHeaders(scope=message)["WWW-Authenticate"] = 'Basic realm="podoba"'
            await send(message)

        return await self._app(scope, receive, send_with_challenge)
