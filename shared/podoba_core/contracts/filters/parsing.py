"""Parsing and validation of a user's filter, given as text conditions, JSON or Python data."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Annotated, Any, NamedTuple, get_args

from pydantic import PlainValidator

from podoba_core.contracts import limits
from podoba_core.contracts.base import parse_json
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.filters.conditions import (
    NUMBER_FIELDS,
    TEXT_FIELDS,
    Operator,
    ParsedFilter,
    build_clauses,
)
from podoba_core.contracts.filters.values import METADATA_KEY, convert_to_scalar
from podoba_core.contracts.validation_errors import format_value

_OPERATORS_BY_SYMBOL = {
    "=": "eq",
    "==": "eq",
    "!=": "ne",
    ">": "gt",
    ">=": "gte",
    "<": "lt",
    "<=": "lte",
}
_CONDITION = re.compile(r"([^=!<>]+)(==?|!=|>=?|<=?)(.+)", re.DOTALL)


def _parse_text_condition(text: str) -> tuple[str, dict[str, Any]]:
    """Parse a condition such as `width>=800` into its field and its `{operator: operand}`.

    A quoted value is literal. In an unquoted one, `|` separates alternatives.
    """
    match = _CONDITION.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text[:60]!r} is not a condition such as width>=800 or label=cat")
    field, operator, value = match[1].strip(), _OPERATORS_BY_SYMBOL[match[2]], match[3].strip()
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        return field, {operator: value[1:-1]}
    if re.search(r"\s(and|or|&&)\s+[\w.]+\s*[=!<>]|,\s*[\w.]+\s*[=!<>]", value, re.IGNORECASE):
        raise ValueError(f"{text[:60]!r} has several conditions: give each one on its own")
    return field, {operator: value.split("|")}


_FIELD_NAMES = ("date", *NUMBER_FIELDS, *TEXT_FIELDS)


class _RawTest(NamedTuple):
    """A field's operators and values before validation. `text` is the condition, if it was text."""

    field: Any
    operands: Mapping[Any, Any]
    text: str | None = None


def _require_condition_count(condition_count: int) -> None:
    if condition_count > limits.MAX_FILTER_CONDITIONS:
        raise ValueError(f"a filter has at most {limits.MAX_FILTER_CONDITIONS} conditions")


def _iterate_raw_tests(part: Any) -> Iterator[_RawTest]:
    """Yield the tests in one part of a filter: a text condition, a JSON string or a mapping."""
    if isinstance(part, str):
        if not part.lstrip().startswith("{"):
            if len(part) > limits.MAX_METADATA_BYTES:
                raise ValueError(f"a condition has at most {limits.MAX_METADATA_BYTES} characters")
            yield _RawTest(*_parse_text_condition(part), part)
            return
        try:
            part = parse_json(format_value(part), part)
        except Invalid as error:
            raise ValueError(str(error)) from None
    if not isinstance(part, Mapping):
        raise ValueError(
            "a filter is an object, a condition such as label=cat, or a list of them; "
            f"got {format_value(part)}"
        )
    for field, test in part.items():
        is_test_list = isinstance(test, list) and test and isinstance(test[0], Mapping)
        for item in test if is_test_list else [test]:
            if is_test_list and not isinstance(item, Mapping):
                raise ValueError(f"{format_value(field)} has a list of both objects and values")
            yield _RawTest(field, item if isinstance(item, Mapping) else {"eq": item})


def _collect_raw_tests(data: Any) -> list[_RawTest]:
    """Return a filter's tests, enforcing the size limits before any field or value is validated."""
    if data is None:
        return []
    parts = data if isinstance(data, list | tuple) else [data]
    _require_condition_count(len(parts))
    if sum(len(part) for part in parts if isinstance(part, str)) > limits.MAX_JSON_BODY_BYTES:
        raise ValueError(f"a filter has at most {limits.MAX_JSON_BODY_BYTES:,} characters")
    raw_tests, condition_count = [], 0
    for part in parts:
        for raw_test in _iterate_raw_tests(part):
            condition_count += len(raw_test.operands) or 1
            _require_condition_count(condition_count)
            raw_tests.append(raw_test)
    return raw_tests


def _validate_field(field: Any) -> None:
    is_metadata = isinstance(field, str) and field.startswith("metadata.")
    if field in _FIELD_NAMES or (is_metadata and METADATA_KEY.fullmatch(field, len("metadata."))):
        return
    hint = f"choose from {', '.join(_FIELD_NAMES)} or metadata.KEY"
    if str(field).lower().lstrip("$") in ("and", "or", "not"):
        hint = 'all conditions must hold; write alternatives as {"label": ["cat", "dog"]}'
    raise ValueError(f"unknown field {format_value(field)}; {hint}")


def _validate_scalar(field: str, value: Any) -> Any:
    try:
        return convert_to_scalar(value)
    except ValueError as error:
        raise ValueError(f"{field}: {error}; got {format_value(value)}") from None


def _validate_operand(field: str, operand: Any) -> Any:
    """Return `operand` as a scalar, or as a list of scalars if it is an iterable."""
    is_scalar = isinstance(operand, str | bytes | Mapping) or getattr(operand, "shape", None) == ()
    if is_scalar or not isinstance(operand, Iterable):
        return _validate_scalar(field, operand)
    values = list(islice(operand, limits.MAX_FILTER_VALUES + 1))
    if not 1 <= len(values) <= limits.MAX_FILTER_VALUES:
        raise ValueError(
            f"{field}: a list has at least 1 item and at most {limits.MAX_FILTER_VALUES:,}; "
            f"got {format_value(values)}"
        )
    return [_validate_scalar(field, value) for value in values]


def _validate_test(field: Any, operands: Mapping[Any, Any]) -> dict[Operator, Any]:
    _validate_field(field)
    if not operands:
        raise ValueError(f"{field}: an object of operators has at least 1 item; got {{}}")
    for operator in operands:
        if operator not in get_args(Operator):
            raise ValueError(
                f"{field}: unknown operator {format_value(operator)}; "
                f"choose from {', '.join(map(repr, get_args(Operator)))}"
            )
    test = {operator: _validate_operand(field, operand) for operator, operand in operands.items()}
    build_clauses({field: [test]})  # raises if a value is invalid for the field
    return test


def _parse_filter(data: Any) -> ParsedFilter:
    """Validate a filter in any accepted form, and return it in the canonical form."""
    where: ParsedFilter = {}
    for field, operands, text in _collect_raw_tests(data):
        try:
            test = _validate_test(field, operands)
        except ValueError as error:
            raise ValueError(f"{format_value(text)}: {error}" if text else str(error)) from None
        where.setdefault(field, []).append(test)
    return where


# The type of a model field that holds a filter.
Where = Annotated[
    ParsedFilter,
    PlainValidator(
        _parse_filter, json_schema_input_type=dict[str, Any] | str | list[str | dict[str, Any]]
    ),
]
