"""The fields that filters can test, and the translation of conditions on them to clauses."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args

from podoba_core.contracts.base import normalize_unicode
from podoba_core.contracts.filters.clauses import (
    Clause,
    build_metadata_path,
    match_any,
    match_range,
)
from podoba_core.contracts.filters.values import (
    STORED_BOOLEANS,
    Scalar,
    parse_date_interval,
    parse_literal,
    parse_number,
)
from podoba_core.contracts.validation_errors import format_value

# A `missing` image's file was not found by a scan. Its record is hidden until the file returns.
State = Literal["pending", "ready", "failed", "missing"]
Operator = Literal["eq", "ne", "gt", "gte", "lt", "lte"]
# By field, a list of tests. A test maps operators to a scalar or a list of scalars.
ParsedFilter = dict[str, list[dict[Operator, Any]]]

_WINDOWS_PATH_PATTERN = re.compile(r"[A-Za-z]:[\\/]|\\\\")

# These three tables map a filter's field names to the stored fields.
TEXT_FIELDS = {
    "id": "id",
    "source": "source",
    "folder": "folders",
    "label": "labels",
    "labels": "labels",
    "predicted": "predicted_labels",
    "any_label": "labels",
    "template": "templates",
    "keyword": "keywords",
    "keywords": "keywords",
    "format": "format",
    "sha256": "sha256",
    "state": "state",
}
QUALITY_FIELDS = {name: name for name in ("brightness", "colorfulness", "sharpness", "texture")}
NUMBER_FIELDS = {
    "width": "width",
    "height": "height",
    "bytes": "bytes",
    "size": "bytes",
} | QUALITY_FIELDS

_ALTERNATIVE_KEYS = {
    "predicted": ["template_labels"],
    "any_label": ["predicted_labels", "template_labels"],
}
_FORMAT_ALIASES = {"jpg": "jpeg", "tif": "tiff", "heic": "heif"}
# From this magnitude on, a float cannot represent every integer.
_MIN_INEXACT_INTEGER = 2**53


class Condition(NamedTuple):
    """One validated comparison. With several `values`, a match with any of them counts."""

    field: str
    operator: Operator
    values: list[Scalar]

    @property
    def metadata_key(self) -> str | None:
        """The metadata key that is tested, or None for a built-in field."""
        return self.field.removeprefix("metadata.") if self.field.startswith("metadata.") else None

    @property
    def is_range(self) -> bool:
        """Whether the operator compares by order instead of by equality."""
        return self.operator not in ("eq", "ne")

    def build_clause(self) -> Clause:
        """Return the equivalent clause. Raise `ValueError` if a value is invalid for the field."""
        clause = _build_positive_clause(self)
        return ~clause if self.operator == "ne" else clause


def iterate_conditions(where: ParsedFilter) -> Iterator[Condition]:
    """Yield one condition for each operator of each test in `where`."""
    for field, tests in where.items():
        for test in tests:
            for operator, value in test.items():
                yield Condition(field, operator, value if isinstance(value, list) else [value])


def build_clauses(where: ParsedFilter) -> list[Clause]:
    """Translate a validated filter to clauses, all of which must be true."""
    return [condition.build_clause() for condition in iterate_conditions(where)]


def _build_positive_clause(condition: Condition) -> Clause:
    """Return the clause for `condition`, treating "ne" as "eq"."""
    field, operator, values = condition
    if condition.is_range and len(values) != 1:
        raise ValueError(f"{field}: '{operator}' takes one value; got {len(values)}")
    if field == "date":
        ranges = tuple(_build_date_range(operator, value) for value in values)
        return Clause("timestamp", ranges=ranges)
    if field in NUMBER_FIELDS:
        numbers = (_require_number(field, value) for value in values)
        ranges = tuple(_build_number_range(operator, number) for number in numbers)
        return Clause(NUMBER_FIELDS[field], ranges=ranges)
    if field in TEXT_FIELDS:
        if condition.is_range:
            raise ValueError(f"{field} is text: compare it with = or !=")
        stored_field = TEXT_FIELDS[field]
        texts = (_normalize_text(stored_field, value) for value in values)
        return match_any(stored_field, texts, *_ALTERNATIVE_KEYS.get(field, []))
    metadata_key = field.removeprefix("metadata.")
    if condition.is_range:
        bound = _require_number(field, values[0])
        return match_range(build_metadata_path(metadata_key), **{operator: bound})
    return _match_metadata(metadata_key, values)


def _require_number(field: str, value: Scalar) -> float:
    number = parse_number(value)
    if number is None:
        raise ValueError(f"{field} needs a number, not {str(value)[:40]!r}")
    if field in QUALITY_FIELDS and not 0 <= number <= 1:
        raise ValueError(f"{field} runs from 0 to 1; got {format_value(value)}")
    return number


def _build_date_range(operator: Operator, value: Scalar) -> dict[str, float]:
    """Compare with the whole interval that `value` names: `date>2023` starts in 2024."""
    start, end = parse_date_interval(value)
    bounds = {"gt": {"gte": end}, "gte": {"gte": start}, "lt": {"lt": start}, "lte": {"lt": end}}
    return bounds.get(operator, {"gte": start, "lt": end})


def _build_number_range(operator: Operator, number: float) -> dict[str, float]:
    return {"gte": number, "lte": number} if operator in ("eq", "ne") else {operator: number}


def _match_metadata(metadata_key: str, values: list[Scalar]) -> Clause:
    """Return a clause that is true if the metadata value equals any of `values`.

    Text that spells a number or a boolean also matches that type, since a shell passes only text.
    """
    exact_values: list[str | int] = []
    ranges = []
    for value in values:
        if isinstance(value, str):
            exact_values.append(value)
            if (literal := parse_literal(value)) is None:
                continue
            if isinstance(literal, bool):  # a boolean that is stored as text matches too
                exact_values += sorted({value.lower(), value.title(), value.upper()} - {value})
            value = literal
        if isinstance(value, bool):
            exact_values.append(STORED_BOOLEANS[value])
        elif isinstance(value, int) and abs(value) >= _MIN_INEXACT_INTEGER:
            exact_values.append(value)
        else:
            ranges.append(_build_number_range("eq", float(value)))
    return Clause(build_metadata_path(metadata_key), tuple(exact_values), tuple(ranges))


def normalize_directory(directory: str) -> str:
    """Return `directory` as the field `folders` stores it. A Windows path gets forward slashes."""
    if _WINDOWS_PATH_PATTERN.match(directory):
        directory = directory.replace("\\", "/")
    return normalize_unicode(directory).rstrip("/") or "/"


def _normalize_text(stored_field: str, value: Scalar) -> str:
    """Return `value` in the form in which `stored_field` stores it."""
    text = str(value)
    if stored_field == "folders":
        if not text:  # it would become "/", which matches every file
            raise ValueError("folder must not be empty")
        return normalize_directory(text)
    if stored_field == "state" and text not in get_args(State):
        raise ValueError(f"state is one of {', '.join(get_args(State))}, not {format_value(text)}")
    if stored_field == "format":
        return _FORMAT_ALIASES.get(text.lower(), text.lower())
    if stored_field in ("labels", "predicted_labels", "keywords"):
        return normalize_unicode(text)
    return text
