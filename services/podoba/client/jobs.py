"""Starting jobs and waiting for them."""

import time
from collections.abc import Callable

from podoba.client.connection import Connection
from podoba.client.retry import call_with_retries
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.endpoints import image_endpoints
from podoba_core.contracts.endpoints.base import Endpoint
from podoba_core.contracts.errors import Busy, Unavailable

type ProgressCallback = Callable[[Job], None]

OUTAGE_TIMEOUT_SECONDS = 60
BUSY_TIMEOUT_SECONDS = 600
MIN_POLL_INTERVAL_SECONDS = 0.01
MAX_POLL_INTERVAL_SECONDS = 0.25
# The poll interval grows by this fraction of the time waited.
POLL_INTERVAL_GROWTH = 0.02


def retry_while_busy[**Arguments, Response](
    connection: Connection,
    endpoint: Endpoint[Arguments, Response],
    /,
    *arguments: Arguments.args,
    **keywords: Arguments.kwargs,
) -> Response:
    """Call the endpoint, and repeat the call while the gateway responds with `Busy`."""
    return call_with_retries(
        lambda: connection.call(endpoint, *arguments, **keywords), BUSY_TIMEOUT_SECONDS
    )


def wait_for_job(connection: Connection, job: Job, progress: ProgressCallback | None) -> Job:
    """Poll the job until it is done. It is stored, so a short outage only delays the result."""
    started_at = last_response_at = time.monotonic()
    while job.state != "done":
        if progress:
            progress(job)
        interval = (
            MIN_POLL_INTERVAL_SECONDS + (time.monotonic() - started_at) * POLL_INTERVAL_GROWTH
        )
        time.sleep(min(interval, MAX_POLL_INTERVAL_SECONDS))
        try:
            job = connection.call(image_endpoints.get_job, job.collection, job.id)
            last_response_at = time.monotonic()
        except Unavailable, Busy:
            if time.monotonic() - last_response_at > OUTAGE_TIMEOUT_SECONDS:
                raise
    return job
