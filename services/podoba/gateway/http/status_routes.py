"""Routes that describe the server itself: access, the OpenAPI document, health and metrics."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from podoba.gateway.http.access import ACCESS_PATH
from podoba.gateway.http.metrics_collector import build_metrics_registry
from podoba.gateway.http.request_policy import PublicGateway, RequestPolicy
from podoba.gateway.http.strict_route import StrictRoute
from podoba.gateway.service import Gateway
from podoba_core.contracts.api.access import Access

router = APIRouter(tags=["library"], route_class=StrictRoute)


@router.get(ACCESS_PATH)
async def get_access(request: Request) -> Access:
    """Get the permissions of the request's key. A missing or invalid key is not an error here."""
    caller = request.state.caller
    return Access(scope=caller and caller.scope, collections=caller.collections if caller else [])


@router.get("/openapi.json", include_in_schema=False)
def get_openapi_schema(request: Request) -> JSONResponse:
    """Get the OpenAPI document."""
    return JSONResponse(request.app.openapi())


@router.get("/healthz", name="alive")
async def check_liveness() -> dict[str, str]:
    """Check that the process responds."""
    return {"status": "alive"}


@router.get("/readyz", name="ready")
def check_readiness(gateway: PublicGateway) -> dict[str, str]:
    """Run a real task on each service that a search needs."""
    gateway.check_readiness()
    return {"status": "ready"}


@router.get("/metrics", name="metrics", response_class=Response)
def export_metrics(
    gateway: Annotated[Gateway, Depends(RequestPolicy("read", requires_all_collections=True))],
) -> Response:
    """Get the metrics in Prometheus's text format."""
    content = generate_latest(build_metrics_registry(gateway.bus))
    return Response(content, media_type=CONTENT_TYPE_PLAIN_0_0_4)
