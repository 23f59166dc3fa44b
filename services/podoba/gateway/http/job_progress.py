"""Waiting for a job, and streaming its progress, without occupying a thread."""

import asyncio
import json
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import RunVar
from fastapi import APIRouter, Depends, Path, Request
from fastapi.responses import StreamingResponse

from podoba.gateway.http.request_policy import RequestPolicy
from podoba.gateway.http.strict_route import StrictRoute
from podoba.gateway.redaction import redact_error
from podoba.gateway.service import Gateway
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.base import CollectionName
from podoba_core.contracts.endpoints.base import COLLECTION_PATH
from podoba_core.contracts.errors import PodobaError

router = APIRouter(tags=["events"], route_class=StrictRoute)

MIN_POLL_INTERVAL_SECONDS = 0.02
MAX_POLL_INTERVAL_SECONDS = 0.5
MAX_CONCURRENT_POLLS = 4
# A comment keeps proxies from closing an idle stream.
_KEEPALIVE_COMMENT = ":\n\n"

_poll_limiter = RunVar[CapacityLimiter]("poll_limiter")


async def _refresh_job(gateway: Gateway, job: Job) -> Job:
    """Read the job again. Polls have their own threads, so that they delay only each other."""
    if (limiter := _poll_limiter.get(None)) is None:
        _poll_limiter.set(limiter := CapacityLimiter(MAX_CONCURRENT_POLLS))
    return await to_thread.run_sync(
        gateway.ingestion.get_job, job.collection, job.id, limiter=limiter
    )


async def wait_for_job(gateway: Gateway, job: Job, timeout_seconds: float) -> Job:
    """Return the job once it is done, or as it is after `timeout_seconds`."""
    clock = asyncio.get_running_loop().time
    deadline, interval = clock() + timeout_seconds, MIN_POLL_INTERVAL_SECONDS
    while job.state != "done" and clock() < deadline:
        await asyncio.sleep(interval)
        interval = min(interval * 1.5, MAX_POLL_INTERVAL_SECONDS)
        job = await _refresh_job(gateway, job)
    return job


def _format_event(event_type: str, data: str) -> str:
    return f"event: {event_type}\ndata: {data}\n\n"


async def _generate_events(gateway: Gateway, job: Job) -> AsyncIterator[str]:
    sent_job = None
    while job.state != "done":
        if job == sent_job:
            yield _KEEPALIVE_COMMENT
        else:
            yield _format_event("progress", job.model_dump_json())
        sent_job = job
        await asyncio.sleep(MAX_POLL_INTERVAL_SECONDS)
        try:
            job = await _refresh_job(gateway, job)
        except PodobaError as error:
            problem = {"code": error.code, "detail": str(redact_error(error))}
            yield _format_event("error", json.dumps(problem))
            return
    yield _format_event("done", job.model_dump_json())


@router.get(
    COLLECTION_PATH + "/jobs/{job}/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}},
)
async def follow_job(
    request: Request,
    gateway: Annotated[Gateway, Depends(RequestPolicy("read", request_class="read"))],
    collection: Annotated[CollectionName, Path(examples=["default"])],
    job: str,
) -> StreamingResponse:
    """Stream server-sent events that contain the job: `progress` while it runs, then `done`."""
    get_job = partial(gateway.ingestion.get_job, collection, job)
    events = _generate_events(gateway, await request.state.slot.run_handler(get_job))
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(events, headers=headers, media_type="text/event-stream")
