"""The scope that a route requires, its request class, and the size of the body that it accepts."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, Request, Security
from fastapi.security import HTTPBearer

from podoba.gateway.http.request_slot import RequestSlot
from podoba.gateway.service import Gateway
from podoba_core.contracts import limits
from podoba_core.contracts.api.access import Scope
from podoba_core.contracts.endpoints.base import BodyLimit, RequestClass

# Only describes the key in OpenAPI: `AdmissionMiddleware` has already checked it.
_bearer = HTTPBearer(auto_error=False)


async def get_gateway(request: Request) -> Gateway:
    """Return the application's gateway."""
    gateway: Gateway = request.app.state.gateway
    return gateway


class RequestPolicy:
    """A dependency that provides the gateway. `StrictRoute` enforces it before reading the body."""

    def __init__(
        self,
        scope: Scope,
        requires_all_collections: bool = False,
        body_limit: BodyLimit = "json",
        request_class: RequestClass | None = None,
    ) -> None:
        self._scope = scope
        self._requires_all_collections = requires_all_collections
        self._body_limit = body_limit
        self._request_class = request_class

    def get_max_body_bytes(self, request: Request) -> int:
        """Return the size of the largest body that the route accepts."""
        match self._body_limit:
            case "json":
                return limits.MAX_JSON_BODY_BYTES
            case "upload":
                return int(request.app.state.gateway.settings.max_upload_bytes)
            case "unlimited":
                return sys.maxsize

    def authorize_request(self, request: Request) -> None:
        """Raise `Forbidden` unless the caller's key permits the request."""
        request.state.caller.require_scope(self._scope, request.path_params.get("collection"))
        if self._requires_all_collections:
            request.state.caller.require_all_collections()

    @asynccontextmanager
    async def admit_request(self, request: Request) -> AsyncIterator[None]:
        """Hold a slot as `request.state.slot` if the route has a class, or raise `Busy`."""
        if self._request_class is None:
            yield
            return
        limiter = request.app.state.limiters[self._request_class]
        async with RequestSlot(limiter) as request.state.slot:
            yield

    async def __call__(self, request: Request, _: Annotated[object, Security(_bearer)]) -> Gateway:
        self.authorize_request(request)
        return await get_gateway(request)


PublicGateway = Annotated[Gateway, Depends(get_gateway)]
