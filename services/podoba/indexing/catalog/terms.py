"""Terms: the (field, value) pairs by which filters and word searches find an image.

Both the catalog and the vector index store them, so a filter means the same in each.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from podoba_core.contracts.api.duplicates import Level
from podoba_core.contracts.base import normalize_unicode
from podoba_core.contracts.documents.records import Record
from podoba_core.contracts.filters import (
    QUALITY_FIELDS,
    STORED_BOOLEANS,
    Clause,
    build_metadata_path,
    to_timestamp,
)
from podoba_core.media import words

NUMBER_FIELDS = ("width", "height", "bytes", "timestamp", *QUALITY_FIELDS)
METADATA_PREFIX = "metadata."
# The prefix of a metadata value's term, by its type.
TYPE_PREFIXES = {"text": "t:", "number": "n:", "boolean": "b:"}
MAX_TERM_LENGTH = 200
MAX_DIRECTORY_DEPTH = 64
_BOOLEANS = {text: value for value, text in STORED_BOOLEANS.items()}


class Term(NamedTuple):
    """One value of one of an image's fields."""

    field: str
    value: str
    number: float | None = None  # for a metadata number, which can be filtered by range


def encode_text(text: str) -> str:
    """Return `text`, or a longer unique substitute if a database could not index it."""
    if len(text) <= MAX_TERM_LENGTH and "\0" not in text:
        return text
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
    return text[:MAX_TERM_LENGTH].replace("\0", " ").ljust(MAX_TERM_LENGTH) + digest


def _encode_metadata_value(value: str | float | bool) -> str:
    if isinstance(value, str):
        return encode_text(TYPE_PREFIXES["text"] + value)
    if isinstance(value, bool):
        return f"{TYPE_PREFIXES['boolean']}{value}"
    return f"{TYPE_PREFIXES['number']}{int(value) if value.is_integer() else value}"


def _build_terms(field: str, values: Iterable[str]) -> Iterator[Term]:
    return (Term(field, encode_text(value)) for value in values)


def list_directories(source: str) -> list[str]:
    """Return every directory above `source`, so that a filter on one is an equality."""
    parts = normalize_unicode(source).split("/")[:-1][:MAX_DIRECTORY_DEPTH]
    return ["/".join(parts[: depth + 1]) or "/" for depth in range(len(parts))]


def build_filter_terms(record: Record) -> set[Term]:
    """Return the terms that users' filters can name."""
    from_templates = [] if record.corrected else record.template_predictions
    values_by_field = {
        "source": [record.source],
        "folders": list_directories(record.source),
        "format": [record.format] if record.format else [],
        "labels": record.labels,
        "keywords": record.keywords,
        "predicted_labels": [prediction.label for prediction in record.predicted],
        "templates": record.templates,
        "template_labels": [prediction.label for prediction in from_templates],
    }
    terms = {term for item in values_by_field.items() for term in _build_terms(*item)}
    for key, values in record.metadata.items():
        field = encode_text(build_metadata_path(key))
        for value in values if isinstance(values, list) else [values]:
            if value is not None:
                number = None if isinstance(value, str | bool) else float(value)
                terms.add(Term(field, _encode_metadata_value(value), number))
    return terms


def format_link(level: Level, sha256: str) -> str:
    """Return the value of the "linked" term of an image that is linked to `sha256`."""
    return f"{level}:{sha256}"


def get_link_levels(record: Record) -> set[str]:
    """Return the levels at which the image is linked to a duplicate."""
    return {link.level for link in record.links} | ({"exact"} if record.has_twin else set())


def build_catalog_terms(record: Record) -> set[Term]:
    """Return the filter terms, and those for word searches and duplicate groups."""
    links = (
        format_link(link.level, link.get_other_hash(record.sha256 or "")) for link in record.links
    )
    word_keys = (key for word in list_words(record) for key in word.index_terms)
    return {
        *build_filter_terms(record),
        *_build_terms("words", word_keys),
        *_build_terms("linked", links),
        *_build_terms("link_levels", get_link_levels(record)),
    }


def list_words(record: Record) -> set[words.Word]:
    """Return the words of the record's source, caption, keywords and metadata."""
    return words.extract_image_words(
        record.source, record.caption, record.keywords, record.metadata
    )


def get_numbers(record: Record) -> dict[str, float | None]:
    """Return the values of `NUMBER_FIELDS`."""
    timestamp = to_timestamp(record.date) if record.date else None
    return {
        field: timestamp if field == "timestamp" else getattr(record, field)
        for field in NUMBER_FIELDS
    }


def split_clause(clause: Clause) -> tuple[list[str | float], list[dict[str, float]]]:
    """Return the values that `clause` tests for equality, and its other ranges."""
    values: list[str | float] = list(clause.values)
    ranges = []
    for bounds in clause.ranges:
        if "gte" in bounds and bounds["gte"] == bounds.get("lte"):
            values.append(bounds["gte"])
        else:
            ranges.append(bounds)
    return values, ranges


def encode_clause_values(field: str, values: Iterable[str | float]) -> list[str]:
    """Return the term values that equal a clause's `values` in `field`."""
    if not field.startswith(METADATA_PREFIX):
        return [encode_text(str(value)) for value in values]
    return [_encode_metadata_value(_BOOLEANS.get(str(value), value)) for value in values]
