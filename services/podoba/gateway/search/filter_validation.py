"""Detection of filter conditions that are valid, but do not fit the collection's images.

Such a condition is usually a typo. It matches no image or, with `!=`, every image.
"""

from collections.abc import Iterator, Sequence

from podoba_core.contracts.filters import (
    TEXT_FIELDS,
    Clause,
    Condition,
    Scalar,
    Where,
    get_comparable_types,
    iterate_conditions,
)
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.filter_validation import (
    COUNT_IMAGES,
    GET_METADATA_TYPES,
    MetadataTypesRequest,
)
from podoba_core.contracts.validation_errors import format_value
from podoba_core.runtime.bus import Bus

# Up to this many excluded values in a filter are looked up one by one; more, once per condition.
MAX_VALUE_LOOKUPS = 64
# The parser validates `state`, and the collection's settings validate `template`.
_FREE_TEXT_FIELDS = TEXT_FIELDS.keys() - {"state", "template"}
# A list of these need only match as a whole: it may hold deleted ids, or two spellings of a path.
_IDENTIFIER_FIELDS = {"id", "sha256", "source", "folder"}


def count_images(bus: Bus, collection_name: str, clauses: Sequence[Clause] = ()) -> int:
    """Return the number of images that match all `clauses`."""
    request = indexing.FindRequest(collection=collection_name, clauses=clauses)
    return bus.call(COUNT_IMAGES, request).count


class FilterValidator:
    """Check the conditions in `where` against the values that a collection stores."""

    def __init__(self, bus: Bus, collection_name: str, where: Where) -> None:
        self._bus = bus
        self._collection_name = collection_name
        self._conditions = list(iterate_conditions(where))
        metadata_keys = {
            condition.metadata_key for condition in self._conditions if condition.metadata_key
        }
        request = MetadataTypesRequest(collection=collection_name, keys=sorted(metadata_keys))
        self._stored_types = bus.call(GET_METADATA_TYPES, request).types if metadata_keys else {}

    def _has_match(self, *clauses: Clause) -> bool:
        return count_images(self._bus, self._collection_name, clauses) > 0

    def _find_metadata_error(self, condition: Condition, metadata_key: str) -> str | None:
        stored_types = self._stored_types[metadata_key]
        if not stored_types:
            return f"no image has the metadata key {metadata_key!r}"
        for value in condition.values:
            value_types = ["number"] if condition.is_range else get_comparable_types(value)
            if not any(value_type in stored_types for value_type in value_types):
                return (
                    f"{condition.field} is compared with the {value_types[-1]} "
                    f"{format_value(value)}, but its type is {' or '.join(stored_types)}"
                )
        return None

    def find_metadata_errors(self) -> list[str]:
        """Describe each metadata key that no image has, or never has with the compared type."""
        errors = [
            error
            for condition in self._conditions
            if (metadata_key := condition.metadata_key)
            and (error := self._find_metadata_error(condition, metadata_key))
        ]
        return list(dict.fromkeys(errors)) if errors and self._has_match() else []

    def _get_text_values(self, condition: Condition) -> list[Scalar]:
        """Return the values that can only match stored text, and so can be misspelled."""
        if (metadata_key := condition.metadata_key) is None:
            return condition.values if condition.field in _FREE_TEXT_FIELDS else []
        stored_types = set(self._stored_types[metadata_key])
        return [
            value
            for value in condition.values
            if stored_types.intersection(get_comparable_types(value)) == {"text"}
        ]

    def _iterate_ineffective_exclusions(self) -> Iterator[str]:
        exclusions = [
            (condition, self._get_text_values(condition))
            for condition in self._conditions
            if condition.operator == "ne"
        ]
        value_count = sum(len(values) for _, values in exclusions)
        for condition, values in exclusions:
            if not values:
                continue
            field = condition.field
            if value_count <= MAX_VALUE_LOOKUPS and field not in _IDENTIFIER_FIELDS:
                value_groups = [[value] for value in values]
            else:
                value_groups = [condition.values]
            for group in value_groups:
                if not self._has_match(Condition(field, "eq", group).build_clause()):
                    formatted = format_value(group[0] if len(group) == 1 else group)
                    yield f"no image has the {field} {formatted}, so `!=` excludes nothing by it"

    def find_ineffective_exclusions(self) -> list[str]:
        """Describe each `!=` on a text value that no image has."""
        errors = list(dict.fromkeys(self._iterate_ineffective_exclusions()))
        return errors if errors and self._has_match() else []


def get_filter_warnings(bus: Bus, collection_name: str, where: Where) -> list[str]:
    """Return a warning for each condition in `where` that is probably a typo."""
    if not where:
        return []
    validator = FilterValidator(bus, collection_name, where)
    return validator.find_metadata_errors() + validator.find_ineffective_exclusions()
