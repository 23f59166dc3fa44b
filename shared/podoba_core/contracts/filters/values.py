"""The scalar values of filters and metadata, and the parsing of numbers and dates in them."""

import json
import math
import os
import re
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, StrictBool, StrictFloat, StrictInt, StrictStr

from podoba_core.contracts import limits

MetadataType = Literal["text", "number", "boolean"]

METADATA_KEY = re.compile(r'[^"\\]{1,128}')
# Booleans are stored as these strings, since Qdrant Edge's filters treat True as the number 1.
STORED_BOOLEANS = {True: "\0true", False: "\0false"}

_LITERAL = re.compile(r"true|false|-?(0|[1-9]\d{0,17})(\.\d+)?", re.ASCII | re.IGNORECASE)
_UNIT_MULTIPLIERS = {None: 1, "k": 10**3, "m": 10**6, "g": 10**9}


def convert_to_scalar(value: Any) -> Any:
    """Return `value` as a str, bool, int or float. Raise `ValueError` if it cannot be stored.

    NumPy scalars, dates and paths are converted.
    """
    if getattr(value, "shape", None) == ():  # a NumPy scalar
        value = value.item()
    if isinstance(value, date | os.PathLike):
        value = value.isoformat() if isinstance(value, date) else os.fspath(value)
    if isinstance(value, str):
        if value in STORED_BOOLEANS.values() or len(value) > limits.MAX_METADATA_BYTES:
            raise ValueError(f"text is at most {limits.MAX_METADATA_BYTES} characters, without NUL")
        value.encode()  # raises for an unpaired surrogate
    elif not (isinstance(value, int | float) and abs(value) < 2**63):
        raise ValueError("a value is text, true or false, or a number below 2^63")
    return value


Scalar = Annotated[
    StrictBool | StrictInt | StrictFloat | StrictStr, BeforeValidator(convert_to_scalar)
]


def to_timestamp(moment: datetime) -> float:
    """Return the Unix time of `moment` read as UTC, ignoring any time zone.

    Cameras record no time zone, so dates are compared by their local time.
    """
    return moment.replace(tzinfo=UTC).timestamp()


def parse_date_interval(value: Scalar) -> tuple[float, float]:
    """Return the timestamps [start, end) of the year, month, day or second that `value` names."""
    text = str(value).strip()
    try:
        if match := re.fullmatch(r"(\d{4})(?:-(\d\d?))?", text):
            year, month = int(match[1]), int(match[2] or 1)
            start = datetime(year, month, 1)
            last_month = month if match[2] else 12
            end = datetime(year + last_month // 12, last_month % 12 + 1, 1)
            return to_timestamp(start), to_timestamp(end)
        start = datetime.fromisoformat(text)
        duration = timedelta(days=1) if len(text) <= len("YYYY-MM-DD") else timedelta(seconds=1)
        return to_timestamp(start), to_timestamp(start) + duration.total_seconds()
    except ValueError:
        raise ValueError(
            f"{text[:40]!r} is not a date such as 2024, 2024-05, 2024-05-31 or 2024-05-31T18:30"
        ) from None


def parse_number(value: Scalar) -> float | None:
    """Return the finite number that `value` spells, or None. The units kB, MB and GB apply."""
    match = re.fullmatch(r"([-+]?[\d.]+(?:e[-+]?\d+)?)\s*(?:([kmg])b)?", str(value).lower())
    if not match:
        return None
    try:
        number = float(match[1]) * _UNIT_MULTIPLIERS[match[2]]
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def parse_literal(text: str) -> bool | int | float | None:
    """Return the number, or the boolean in any letter case, that `text` spells, or None."""
    return json.loads(text.lower()) if _LITERAL.fullmatch(text) else None


def get_metadata_type(value: Scalar) -> MetadataType:
    """Return the type under which `value` is stored as metadata."""
    if isinstance(value, str):
        return "text"
    return "boolean" if isinstance(value, bool) else "number"


def get_comparable_types(value: Scalar) -> list[MetadataType]:
    """Return the types of stored metadata that `value` can equal, the most specific last."""
    if isinstance(value, str) and (literal := parse_literal(value)) is not None:
        return ["text", get_metadata_type(literal)]
    return [get_metadata_type(value)]
