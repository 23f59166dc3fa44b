"""Validation errors that name the field and the value as the user wrote them."""

import json
import re
import reprlib
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

MAX_INSPECTED_ERRORS = 50
MAX_REPORTED_ERRORS = 5
MAX_VALUE_CHARACTERS = 60

# Pydantic inserts such a label into `loc` for each member of a union.
_UNION_LABEL = re.compile(r"(function-\w+|list|dict|union)\[.*|constrained-\w+")
_SECRET_FIELD = "secret"
_NO_INPUT = object()
_MESSAGES = {
    "missing": "is required",
    "extra_forbidden": "unknown field",
    "model_type": "must be an object",
    "model_attributes_type": "must be an object",
    "dict_type": "must be an object",
}


class _ValueFormatter(reprlib.Repr):
    """A size-limited `repr` that spells None and booleans as JSON does."""

    def repr1(self, x: Any, level: int) -> str:
        if x is None or isinstance(x, bool):
            return json.dumps(x)
        if isinstance(x, dict):  # the base class sorts every key first
            x = dict(islice(x.items(), self.maxdict + 1))
        return super().repr1(x, level)


def format_value(value: Any) -> str:
    """Return a representation of `value` whose length and cost do not grow with its size."""
    return _ValueFormatter(maxlevel=2, maxlist=4, maxstring=MAX_VALUE_CHARACTERS).repr(value)


class _FieldError(NamedTuple):
    """A validation error at `path`.

    `is_union_mismatch` means that the value merely has the wrong type for one member of a union.
    """

    path: tuple[str | int, ...]
    message: str
    is_union_mismatch: bool


def _resolve_path(error: Mapping[str, Any], data: Any) -> tuple[tuple[str | int, ...], Any]:
    """Return the parts of the error's `loc` that exist in `data`, and the value at that path."""
    location = error["loc"]
    if data is _NO_INPUT:
        return tuple(part for part in location if not _UNION_LABEL.fullmatch(str(part))), data
    path = []
    for part in location:
        if isinstance(data, list | tuple):
            exists = isinstance(part, int) and part < len(data)
        else:
            exists = isinstance(data, Mapping) and part in data
        if exists:
            path.append(part)
            data = data[part]
        elif part == "[key]" and path:
            data = path.pop()
    if error["type"] == "missing":
        path += location[-1:]
    return tuple(path), data


def _format_path(path: Iterable[str | int]) -> str:
    """Format a path such as ("stages", 0, "op") as `stages[0].op`."""
    parts = (
        f"[{part}]" if isinstance(part, int) else f".{part[:MAX_VALUE_CHARACTERS]}" for part in path
    )
    return "".join(parts).removeprefix(".")


def _convert_error(error: Mapping[str, Any], data: Any) -> _FieldError:
    """Reword one Pydantic error, quoting the offending value unless it is a secret."""
    path, value = _resolve_path(error, data)
    error_type = error["type"]
    message = _MESSAGES.get(error_type) or error["msg"].removeprefix("Value error, ")
    if error_type == "value_error":  # Podoba's validators quote the relevant part of a container
        shows_value = isinstance(value, str | int | float) and str(value)[:20] not in message
    else:
        message = re.sub(r"^\w+ should", "must", message).replace(" after validation", "")
        shows_value = error_type not in ("missing", "extra_forbidden", "json_invalid")
    if shows_value and value is not _NO_INPUT and _SECRET_FIELD not in path:
        message += f" (got {format_value(value)})"
    ends_in_label = tuple(error["loc"][-1:]) != path[-1:]
    return _FieldError(path, message, error_type.endswith("_type") and ends_in_label)


def format_validation_errors(problems: Iterable[Mapping[str, Any]], data: Any = _NO_INPUT) -> str:
    """Format Pydantic's errors as one line. Values are quoted only from the input `data`."""
    errors = [_convert_error(error, data) for error in islice(problems, MAX_INSPECTED_ERRORS)]
    # Each member of a union reports an error; the member that got deepest is the intended one.
    parent_paths = {error.path[:length] for error in errors for length in range(len(error.path))}
    errors = [error for error in errors if error.path not in parent_paths]
    matched_paths = {error.path for error in errors if not error.is_union_mismatch}
    messages: dict[tuple[str | int, ...], str] = {}
    for error in errors:
        if not (error.is_union_mismatch and error.path in matched_paths):
            messages.setdefault(error.path, error.message)
    return "; ".join(
        f"{_format_path(path)}: {message}" if path else message
        for path, message in islice(messages.items(), MAX_REPORTED_ERRORS)
    )
