"""The route class that rejects every input that its endpoint would ignore."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import cached_property
from itertools import islice
from types import UnionType
from typing import Any, get_args, get_origin

from fastapi import Request, Response, params
from fastapi.concurrency import run_in_threadpool
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.types import Message as AsgiMessage
from starlette.types import Receive

from podoba.gateway.http.request_policy import RequestPolicy
from podoba_core.contracts import limits
from podoba_core.contracts.base import Message, parse_json
from podoba_core.contracts.errors import Invalid, TooLarge, Unavailable
from podoba_core.contracts.validation_errors import MAX_REPORTED_ERRORS, format_value

_MULTIPART = "multipart/form-data"
_FORM_TYPES = (_MULTIPART, "application/x-www-form-urlencoded")


def _iterate_dependants(dependant: Dependant) -> Iterator[Dependant]:
    yield dependant
    for child in dependant.dependencies:
        yield from _iterate_dependants(child)


def _is_list(annotation: Any) -> bool:
    members = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    return any(get_origin(member) is list for member in members)


def _get_annotations(parameters: Iterable[Any]) -> dict[str, Any]:
    """Map each input's name to its type. A parameter that is a model stands for its fields."""
    annotations: dict[str, Any] = {}
    for parameter in parameters:
        annotation = parameter.field_info.annotation
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            annotations |= {
                name: field.annotation for name, field in annotation.model_fields.items()
            }
        else:
            annotations[parameter.alias] = annotation
    return annotations


def _reject_unknown_names(kind: str, names: Iterable[str], expected: Mapping[str, Any]) -> None:
    unknown_names = (name for name in names if name not in expected)
    if listing := ", ".join(map(format_value, islice(unknown_names, MAX_REPORTED_ERRORS))):
        raise Invalid(f"unknown {kind} {listing}; this route takes {', '.join(expected) or 'none'}")


def _validate_names(
    kind: str, inputs: ImmutableMultiDict[str, Any], expected: Mapping[str, Any]
) -> None:
    """Raise `Invalid` for an unknown input, and for a repeated one that takes one value."""
    _reject_unknown_names(kind, inputs, expected)
    for name, count in Counter(name for name, _ in inputs.multi_items()).items():
        if count > 1 and not _is_list(expected[name]):
            raise Invalid(f"the {kind} {name!r} takes one value; got {count}")


def _get_media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _is_json(request: Request) -> bool:
    main_type, _, subtype = _get_media_type(request).partition("/")
    return main_type == "application" and subtype.rpartition("+")[2] == "json"


def _parse_message(message_type: type[Message], body: bytes) -> Message:
    data = parse_json("the body", body)
    if not isinstance(data, dict):
        raise Invalid(f"the body must be a JSON object; got {format_value(data)}")
    if message_type.model_config.get("extra") == "forbid":
        _reject_unknown_names("JSON key", data, message_type.model_fields)
    return message_type.parse(data)


def _reject_body(body: bytes) -> None:
    """Raise `Invalid` unless the body is `{}` or `null`, which many clients send with a POST."""
    data: Any = body.decode(errors="replace")
    with suppress(Invalid):
        data = parse_json("the body", body)
    if data not in ({}, None):
        raise Invalid(f"this route takes no body; got {format_value(data)}")


def _limit_body(request: Request, max_bytes: int) -> Receive:
    """Return a `receive` function that raises `TooLarge` once the body exceeds `max_bytes`."""
    received_bytes = 0

    def check_size(byte_count: int) -> None:
        if byte_count > max_bytes:
            raise TooLarge(f"the request's body is over the limit of {max_bytes:,} bytes")

    async def receive() -> AsgiMessage:
        nonlocal received_bytes
        message = await request.receive()
        received_bytes += len(message.get("body", b""))
        check_size(received_bytes)
        return message

    check_size(int(request.headers.get("content-length", 0)))
    return receive


class _ParsedRequest(Request):
    """Gives FastAPI a validated message, so that it does no validation on the event loop."""

    message: Message

    async def json(self) -> Message:
        return self.message


class StrictRoute(APIRoute):
    """Enforces the route's `RequestPolicy`, then checks the inputs against its signature."""

    @cached_property
    def _dependants(self) -> list[Dependant]:
        return list(_iterate_dependants(self.dependant))

    @cached_property
    def _policy(self) -> RequestPolicy | None:
        """The route's policy, or None if it needs no API key."""
        dependencies = (dependant.call for dependant in self._dependants)
        return next((call for call in dependencies if isinstance(call, RequestPolicy)), None)

    @cached_property
    def _query_annotations(self) -> dict[str, Any]:
        return _get_annotations(field for node in self._dependants for field in node.query_params)

    @cached_property
    def _form_annotations(self) -> dict[str, Any]:
        return _get_annotations(field for node in self._dependants for field in node.body_params)

    @asynccontextmanager
    async def _open_form(self, request: Request) -> AsyncIterator[None]:
        """Parse and validate the form, which FastAPI then reuses, and close its files on exit."""
        if _get_media_type(request) not in _FORM_TYPES:
            raise Invalid(f"send the body with `Content-Type: {_MULTIPART}`")
        try:
            form = await request.form(
                max_fields=limits.MAX_FORM_FIELDS, max_part_size=limits.MAX_JSON_BODY_BYTES
            )
        except HTTPException as error:
            raise Invalid(f"the form cannot be parsed: {error.detail}") from None
        except ValueError as error:
            raise Invalid(f"the form cannot be parsed: {error}") from None
        except OSError as error:
            raise Unavailable(f"the gateway cannot buffer the body: {error.strerror}") from error
        try:
            _validate_names("form field", form, self._form_annotations)
            yield
        finally:
            await form.close()

    async def _validate_body(self, request: _ParsedRequest) -> None:
        """Validate a body that is not a form, and parse it if it is JSON."""
        if self.body_field:
            body = await request.body()
            if not _is_json(request):
                raise Invalid("send the body with `Content-Type: application/json`")
            message_type: Any = self.body_field.field_info.annotation
            request.message = await run_in_threadpool(_parse_message, message_type, body)
        elif "requestBody" in (self.openapi_extra or {}):  # the endpoint streams the raw body
            if _get_media_type(request) == _MULTIPART:
                raise Invalid(f"send the file's bytes as the body; got {_MULTIPART}")
        elif body := await request.body():
            await run_in_threadpool(_reject_body, body)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Return FastAPI's handler, wrapped in the checks."""
        run_endpoint = super().get_route_handler()

        async def handle_request(raw_request: Request) -> Response:
            policy = self._policy
            max_bytes = (
                policy.get_max_body_bytes(raw_request) if policy else limits.MAX_JSON_BODY_BYTES
            )
            request = _ParsedRequest(raw_request.scope, _limit_body(raw_request, max_bytes))
            if policy:
                policy.authorize_request(request)
            _validate_names("query parameter", request.query_params, self._query_annotations)
            async with policy.admit_request(request) if policy else nullcontext():
                if self.body_field and isinstance(self.body_field.field_info, params.Form):
                    async with self._open_form(request):
                        return await run_endpoint(request)
                await self._validate_body(request)
                return await run_endpoint(request)

        return handle_request
