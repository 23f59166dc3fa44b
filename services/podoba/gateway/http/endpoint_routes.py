"""Generation of a FastAPI route from each endpoint's declaration."""

import math
from collections.abc import Callable
from inspect import Parameter, Signature, cleandoc
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from podoba.gateway.http.caching import build_etag_response
from podoba.gateway.http.endpoint_parameters import build_route_parameters, collect_arguments
from podoba.gateway.http.job_progress import wait_for_job
from podoba.gateway.http.request_policy import RequestPolicy
from podoba.gateway.http.strict_route import StrictRoute
from podoba.gateway.service import Gateway
from podoba_core.contracts.api.computations import parse_result
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.endpoints.base import Endpoint
from podoba_core.contracts.endpoints.registry import ENDPOINTS
from podoba_core.contracts.errors import Unavailable

# A raw body that is larger is buffered in a temporary file.
MAX_IN_MEMORY_BODY_BYTES = 8_000_000

_BINARY_CONTENT = {"schema": {"type": "string", "format": "binary"}}
_TEXT_CONTENT = {"schema": {"type": "string"}}

type AnyEndpoint = Endpoint[..., Any]


async def _write_body(request: Request, file: IO[bytes]) -> None:
    try:
        async for chunk in request.stream():
            file.write(chunk)
    except OSError as error:
        raise Unavailable(f"the gateway cannot buffer the body: {error.strerror}") from error


def _build_binary_response(
    endpoint: AnyEndpoint, media_type: str, request: Request, content: Any
) -> Response:
    """Return the response for `content`, which is bytes or an iterator of bytes."""
    if isinstance(content, bytes):
        return build_etag_response(request, content, media_type)
    headers = {}
    if endpoint.download_name:
        headers["Content-Disposition"] = f'attachment; filename="{endpoint.download_name}"'
    return StreamingResponse(content, media_type=media_type, headers=headers)


async def _build_job_response(
    endpoint: AnyEndpoint, gateway: Gateway, job: Job, wait_seconds: float | None
) -> Any:
    """Wait for the job. `wait_seconds` is None if the response is the finished job's result."""
    job = await wait_for_job(gateway, job, math.inf if wait_seconds is None else wait_seconds)
    if endpoint.result_type is None:
        return job
    if wait_seconds is None:
        return parse_result(job, endpoint.result_type)
    return JSONResponse(job.model_dump(mode="json"), 202)


def _build_route_function(endpoint: AnyEndpoint) -> Callable[..., Any]:
    """Return a function whose signature tells FastAPI the endpoint's inputs."""

    async def handle_request(request: Request, gateway: Gateway, **inputs: Any) -> Any:
        def run_handler() -> Any:
            arguments = collect_arguments(endpoint, inputs)
            return gateway.dispatch(request.state.caller, endpoint, *arguments)

        if "stream" in endpoint.parameter_locations:
            with SpooledTemporaryFile(MAX_IN_MEMORY_BODY_BYTES) as inputs["stream"]:
                await _write_body(request, inputs["stream"])
                result = await request.state.slot.run_handler(run_handler)
        else:
            result = await request.state.slot.run_handler(run_handler)
        if endpoint.waits_for_job:
            return await _build_job_response(endpoint, gateway, result, inputs["wait"])
        if endpoint.media_type:
            return _build_binary_response(endpoint, endpoint.media_type, request, result)
        return result

    policy = RequestPolicy(
        endpoint.scope,
        endpoint.requires_all_collections,
        endpoint.body_limit,
        endpoint.request_class,
    )
    gateway_type = Annotated[Gateway, Depends(policy)]
    parameters = [
        Parameter("request", Parameter.KEYWORD_ONLY, annotation=Request),
        Parameter("gateway", Parameter.KEYWORD_ONLY, annotation=gateway_type),
        *build_route_parameters(endpoint),
    ]
    handle_request.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return handle_request


def _build_response_options(endpoint: AnyEndpoint) -> dict[str, Any]:
    """Return the arguments of `add_api_route` that describe the endpoint's response."""
    response_type = endpoint.signature.return_annotation
    if response_type is None:
        return {"status_code": 204, "response_model": None}
    if media_type := endpoint.media_type:
        content = _TEXT_CONTENT if media_type.startswith("text/") else _BINARY_CONTENT
        responses: dict[int, Any] = {200: {"content": {media_type: content}}}
        if response_type is bytes:
            responses[304] = {"description": "The version in `If-None-Match` is current."}
        return {"response_class": Response, "response_model": None, "responses": responses}
    if endpoint.result_type:
        job_response = {"model": Job, "description": "With `wait`"}
        return {"response_model": endpoint.result_type, "responses": {202: job_response}}
    return {
        "status_code": endpoint.status_code,
        "response_model": response_type,
        "response_model_exclude_none": endpoint.omits_none,
    }


def build_endpoint_router() -> APIRouter:
    """Return a router with a route for each declared endpoint."""
    router = APIRouter(route_class=StrictRoute)
    raw_body = {"requestBody": {"content": {"application/octet-stream": _BINARY_CONTENT}}}
    for endpoint in ENDPOINTS:
        router.add_api_route(
            endpoint.path,
            _build_route_function(endpoint),
            methods=[endpoint.method],
            name=endpoint.name,
            tags=[endpoint.tag],
            description=cleandoc(endpoint.declaration.__doc__ or ""),
            openapi_extra=raw_body if "stream" in endpoint.parameter_locations else None,
            **_build_response_options(endpoint),
        )
    return router
