"""Conversion of errors to RFC 9457 problem responses."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from podoba.gateway.redaction import redact_error
from podoba_core.contracts.base import Message
from podoba_core.contracts.errors import Busy, Invalid, PodobaError
from podoba_core.contracts.validation_errors import format_validation_errors

PROBLEM_MEDIA_TYPE = "application/problem+json"
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": f"{Busy.retry_after_seconds:.0f}"},
    503: {"Retry-After": "2"},
}


class Problem(Message):
    """The body of an error response."""

    type: str
    title: str
    status: int
    detail: str
    code: str


def _build_response(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None
) -> JSONResponse:
    problem = Problem(
        type=f"urn:podoba:problem:{code}",
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail.encode(errors="backslashreplace").decode(),
        code=code,
    )
    return JSONResponse(problem.model_dump(), status, headers, PROBLEM_MEDIA_TYPE)


def _describe_parameter_errors(error: RequestValidationError) -> str:
    """Return a message that names each invalid parameter and its value.

    FastAPI locates an error by the request's section, such as "query", and then by the name.
    """
    problems = [{**problem, "loc": problem["loc"][1:2]} for problem in error.errors()]
    values = {
        name: problem["input"]
        for problem in reversed(problems)
        for name in problem["loc"]
        if problem["type"] != "missing"
    }
    for problem in problems:
        if isinstance(problem["input"], UploadFile):
            problem |= {"type": "value_error", "msg": "must be text, not a file"}
        elif "UploadFile" in problem["msg"]:
            problem |= {"msg": "must be a file, not text"}
    return format_validation_errors(problems, values)


def build_problem_response(error: Exception) -> JSONResponse:
    """Return the response for `error`. An unexpected exception's text is not included."""
    if isinstance(error, RequestValidationError):
        error = Invalid(_describe_parameter_errors(error))
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "-")
        detail = "no such route; see /openapi.json" if error.status_code == 404 else error.detail
        return _build_response(error.status_code, code, detail, error.headers)
    if isinstance(error, ClientDisconnect):
        error = Invalid("the connection closed before the end of the body")
    if not isinstance(error, PodobaError):
        error = PodobaError("the gateway failed; its log has the cause")
    return _build_response(
        error.status, error.code, str(error), _HEADERS_BY_STATUS.get(error.status)
    )


def register_exception_handlers(app: FastAPI) -> None:
    """Make `app` respond to each exception with a problem, redacted for the caller."""

    async def handle_error(request: Request, error: Exception) -> JSONResponse:
        return build_problem_response(
            redact_error(error) if isinstance(error, PodobaError) else error
        )

    for error_type in (
        PodobaError,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
        Exception,
    ):
        app.add_exception_handler(error_type, handle_error)
