"""Clauses: the predicates on stored fields that the catalog and the vector index evaluate."""

from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Clause:
    """A predicate on a stored field. A list of clauses is their conjunction.

    It is true if the field `key`, or any of `alternative_keys`, has one of `values` or lies in
    one of `ranges`. With neither values nor ranges, it is true if the field is empty. A range
    maps "gt", "gte", "lt" or "lte" to a bound. `~clause` is the negation.
    """

    key: str
    values: tuple[str | int, ...] = ()
    ranges: tuple[dict[str, float], ...] = ()
    negated: bool = False
    alternative_keys: tuple[str, ...] = ()

    def __invert__(self) -> Clause:
        return replace(self, negated=not self.negated)


def match_any(key: str, values: Iterable[str | int], *alternative_keys: str) -> Clause:
    """Return a clause that is true if `key` or an alternative key has any of `values`."""
    # Empty `values` must match nothing, instead of becoming the test for an empty field.
    return Clause(key, tuple(values) or ("",), alternative_keys=alternative_keys)


def match_value(key: str, value: str) -> Clause:
    """Return a clause that is true if the field `key` has `value`."""
    return Clause(key, (value,))


def match_range(key: str, **bounds: float) -> Clause:
    """Return a clause that is true if the field `key` is within `bounds`, such as `gte=1`."""
    return Clause(key, ranges=(bounds,))


def build_metadata_path(key: str) -> str:
    """Return the `Clause.key` of a metadata key."""
    return f'metadata."{key}"'
