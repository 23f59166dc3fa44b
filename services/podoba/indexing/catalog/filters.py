"""Translation of filter clauses to SQL conditions on `images`."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from podoba.indexing.catalog import terms
from podoba.indexing.catalog.dialects import is_in, select_intervals
from podoba.indexing.catalog.schema import image_terms, images
from podoba_core.contracts.filters import Clause

type Condition = sa.ColumnElement[bool]

# Testing a longer list of ranges on every row is slower than looking each up in an index.
MAX_INLINE_RANGES = 8
# The collection size for which `build_conditions` chooses between an index and a scan.
ASSUMED_IMAGE_COUNT = 1_000_000

_TEXT_COLUMNS = {"id": "image_id", "state": "state", "sha256": "sha256"}
_COLUMNS = _TEXT_COLUMNS | {field: field for field in (*terms.NUMBER_FIELDS, "missing_since")}
_INDEXED_COLUMNS = {"state", "sha256", "bytes", "timestamp"}
_OPERATORS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_other_images = images.alias("other_images")


def _match_range(column: sa.ColumnElement[Any], bounds: dict[str, float]) -> Condition:
    return sa.and_(*(_OPERATORS[name](column, float(bound)) for name, bound in bounds.items()))


def _merge_intervals(ranges: Sequence[dict[str, float]]) -> list[tuple[float, float]]:
    """Return the union of half-open `ranges`, such as a list of dates gives, as disjoint pairs."""
    merged: list[tuple[float, float]] = []
    for lower, upper in sorted((float(bounds["gte"]), float(bounds["lt"])) for bounds in ranges):
        if merged and lower <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(upper, merged[-1][1])
        else:
            merged.append((lower, upper))
    return merged


def _match_column(column: sa.ColumnElement[Any], clause: Clause) -> Condition:
    values, ranges = terms.split_clause(clause)
    if not (values or ranges):
        return column.is_(None)
    if isinstance(column.type, sa.Integer):
        numbers = (float(value) for value in values if value != "")
        values = [int(number) for number in numbers if number.is_integer() and abs(number) < 2**63]
    elif isinstance(column.type, sa.Float):
        values = [float(value) for value in values]
    alternatives = [_match_range(column, bounds) for bounds in ranges]
    if len(values) == 1:
        alternatives.append(column == values[0])
    elif values:
        alternatives.append(is_in(column, values))
    return sa.or_(sa.false(), *alternatives)


def _match_terms(clause: Clause, value_column: sa.ColumnElement[str]) -> Condition:
    """Return the condition on `image_terms`. For a clause without values, any term matches."""
    values, ranges = terms.split_clause(clause)
    fields = [terms.encode_text(field) for field in (clause.key, *clause.alternative_keys)]
    alternatives = [_match_range(image_terms.c.number, bounds) for bounds in ranges]
    if values:
        alternatives.append(is_in(value_column, terms.encode_clause_values(clause.key, values)))
    in_fields = sa.or_(*(image_terms.c.field == field for field in fields))
    return sa.and_(in_fields, sa.or_(*alternatives)) if alternatives else in_fields


def _is_emptiness_test(clause: Clause) -> bool:
    return not (clause.values or clause.ranges)


def select_matching_keys(
    connection: sa.Connection, collection_key: int, clause: Clause
) -> sa.Select[int]:
    """Return an indexed query for the image keys that match `clause`, ignoring `negated`.

    A key can occur more than once in the result.
    """
    if clause.key not in _COLUMNS:
        return sa.select(image_terms.c.image_key).where(
            image_terms.c.collection_key == collection_key,
            _match_terms(clause, image_terms.c.value),
        )
    column = _other_images.c[_COLUMNS[clause.key]]
    keys = sa.select(_other_images.c.image_key)
    keys = keys.where(_other_images.c.collection_key == collection_key)
    if len(ranges := terms.split_clause(clause)[1]) > MAX_INLINE_RANGES:
        intervals = select_intervals(connection, _merge_intervals(ranges))
        return keys.join(intervals, (column >= intervals.c.lower) & (column < intervals.c.upper))
    return keys.where(_match_column(column, clause))


def _build_row_condition(
    connection: sa.Connection, collection_key: int, clause: Clause
) -> Condition:
    """Return a condition for `clause` that costs one lookup for each row that it is tested on."""
    if clause.key not in _COLUMNS:
        # The concatenation keeps SQLite from searching the index once for each listed value.
        has_term = sa.exists().where(
            image_terms.c.image_key == images.c.image_key,
            _match_terms(clause, image_terms.c.value.concat("")),
        )
        return has_term if clause.negated == _is_emptiness_test(clause) else ~has_term
    if len(terms.split_clause(clause)[1]) > MAX_INLINE_RANGES:
        # The addition keeps SQLite from using this condition to find the rows.
        keys = select_matching_keys(connection, collection_key, clause)
        condition: Condition = (images.c.image_key + 0).in_(keys)
    else:
        condition = _match_column(images.c[_COLUMNS[clause.key]], clause)
    return sa.not_(sa.func.coalesce(condition, sa.false())) if clause.negated else condition


def _can_use_index(clause: Clause) -> bool:
    if clause.key in _COLUMNS:
        is_common = clause.key == "state" and "ready" in clause.values
        return clause.key in _INDEXED_COLUMNS and not (clause.negated or is_common)
    return clause.negated == _is_emptiness_test(clause)


def _has_fewer_rows(connection: sa.Connection, query: sa.Select[int], row_count: int) -> bool:
    limited = query.limit(row_count).subquery()
    return connection.execute(sa.select(sa.func.count()).select_from(limited)).scalar() != row_count


def build_row_conditions(
    connection: sa.Connection, collection_key: int, clauses: Sequence[Clause]
) -> list[Condition]:
    """Return conditions for a query that finds its few rows by other means, such as their keys."""
    return [_build_row_condition(connection, collection_key, clause) for clause in clauses]


def build_conditions(
    connection: sa.Connection,
    collection_key: int,
    clauses: Sequence[Clause],
    page_size: int | None = None,
) -> list[Condition]:
    """Return the conditions that select the collection's images that match all `clauses`.

    SQLite cannot estimate how many images match a clause, so the clause that finds the rows is
    chosen here. For an ordered page of `page_size` rows, an index lookup costs the number of
    matches, and a scan in order costs `page_size` times the ratio of images to matches.
    """
    conditions = [images.c.collection_key == collection_key]
    remaining = list(clauses)
    if not any(clause.key == "id" and not clause.negated for clause in clauses):
        candidates = {
            index: select_matching_keys(connection, collection_key, clause)
            for index, clause in enumerate(clauses)
            if _can_use_index(clause)
        }
        max_match_count = math.isqrt((page_size or 1000) * ASSUMED_IMAGE_COUNT)
        selective = (
            index
            for index, keys in candidates.items()
            if (page_size is None and len(candidates) == 1)
            or _has_fewer_rows(connection, keys, max_match_count)
        )
        fallback = next(iter(candidates), None) if page_size is None else None
        if (index := next(selective, fallback)) is not None:
            conditions.append(images.c.image_key.in_(candidates[index]))
            del remaining[index]
    return [*conditions, *build_row_conditions(connection, collection_key, remaining)]
