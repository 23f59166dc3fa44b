"""Redaction of server errors for callers whose key is limited to some collections.

The cause of such an error can name the server's paths, its hosts and other collections.
"""

import logging
from contextvars import ContextVar
from http import HTTPStatus

from podoba_core.contracts.api.jobs import Job, JobError
from podoba_core.contracts.errors import PodobaError, build_error

log = logging.getLogger(__name__)

# Set for each HTTP request.
is_caller_restricted: ContextVar[bool] = ContextVar("is_caller_restricted", default=False)


def _redact(cause: str, replacement: str) -> str:
    if not is_caller_restricted.get():
        return cause
    log.warning("a cause was withheld from a restricted key: %s", cause)
    return f"{replacement}; its log has the cause"


def redact_cause(cause: str) -> str:
    """Return the text for an outage's `cause` in a successful response."""
    return _redact(cause, "a part of the server is unavailable")


def redact_error(error: PodobaError) -> PodobaError:
    """Return the error as the caller may see it. Only server errors are redacted."""
    if error.status < HTTPStatus.INTERNAL_SERVER_ERROR:
        return error
    return type(error)(_redact(str(error), "the server cannot complete the request"))


def redact_job(job: Job) -> Job:
    """Return the job with its `waiting` and `error` as the caller may see them."""
    if job.waiting:
        job = job.model_copy(update={"waiting": redact_cause(job.waiting)})
    if job.error:
        error = redact_error(build_error(job.error.code, job.error.detail))
        job = job.model_copy(update={"error": JobError(code=error.code, detail=str(error))})
    return job
