"""Conversion between an endpoint's parameters and the inputs that FastAPI parses."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from inspect import Parameter, signature
from typing import Annotated, Any, get_args, get_origin

from fastapi import File, Form, Path, Query, UploadFile
from starlette.datastructures import UploadFile as ReceivedFile

from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.endpoints.base import Endpoint, ParameterInfo

MAX_FILENAME_CHARACTERS = 1024
MAX_WAIT_SECONDS = 300

_FILE_TYPES: dict[Any, Any] = {
    Upload: UploadFile,
    Upload | None: UploadFile | None,
    list[Upload]: list[UploadFile],
    list[Upload] | None: list[UploadFile] | None,
}


def _convert_parameter(parameter: Parameter, marker: Callable[..., Any]) -> Parameter:
    """Return `parameter` annotated with `marker`, which is FastAPI's `Path`, `Query` or `Form`."""
    value_type, *metadata = (
        get_args(parameter.annotation)
        if get_origin(parameter.annotation) is Annotated
        else [parameter.annotation]
    )
    info = next((item for item in metadata if isinstance(item, ParameterInfo)), ParameterInfo())
    constraints = [item for item in metadata if item is not info]
    if value_type in _FILE_TYPES:
        value_type, marker = _FILE_TYPES[value_type], File
    field = marker(description=info.description, examples=list(info.examples) or None)
    annotation = Annotated[value_type, *constraints, field]  # type: ignore[valid-type]
    return parameter.replace(kind=Parameter.KEYWORD_ONLY, annotation=annotation)


def _build_wait_parameter(endpoint: Endpoint[..., Any]) -> Parameter:
    if endpoint.result_type:
        description = "Respond with the job, after at most this many seconds."
        value_type: Any = float | None
        default = None
    else:
        description, value_type, default = "Seconds to wait for the job to end.", float, 0
    annotation = Annotated[value_type, Query(ge=0, le=MAX_WAIT_SECONDS, description=description)]
    return Parameter("wait", Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def build_route_parameters(endpoint: Endpoint[..., Any]) -> Iterator[Parameter]:
    """Yield the parameters that make FastAPI parse and document the endpoint's inputs."""
    for name, location in endpoint.parameter_locations.items():
        parameter = endpoint.signature.parameters[name]
        if location == "body":
            yield parameter.replace(kind=Parameter.KEYWORD_ONLY)
        elif location in ("path", "query"):
            yield _convert_parameter(parameter, Path if location == "path" else Query)
    if endpoint.form:
        for parameter in signature(endpoint.form.decode).parameters.values():
            yield _convert_parameter(parameter, Form)
    if endpoint.waits_for_job:
        yield _build_wait_parameter(endpoint)


def _convert_files(value: Any) -> Any:
    """Return a form field's value with each received file replaced by an `Upload`."""
    if isinstance(value, list):
        return [_convert_files(item) for item in value]
    if isinstance(value, ReceivedFile):
        filename = (value.filename or "upload")[:MAX_FILENAME_CHARACTERS]
        return Upload(filename, lambda: nullcontext(value.file))
    return value


def collect_arguments(endpoint: Endpoint[..., Any], inputs: Mapping[str, Any]) -> list[Any]:
    """Return the endpoint's arguments in order, from the inputs that FastAPI has parsed."""
    locations = endpoint.parameter_locations
    arguments = [inputs[name] for name, location in locations.items() if location != "form"]
    if endpoint.form:  # a declaration lists the path's parameters before the form's
        form_fields = {
            name: _convert_files(value)
            for name, value in inputs.items()
            if locations.get(name) != "path" and name != "wait"
        }
        arguments += endpoint.form.decode(**form_fields)
    return arguments
