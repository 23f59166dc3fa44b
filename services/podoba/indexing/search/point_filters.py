"""Translation of filter clauses to conditions for the vector index.

A clause on fields that have payload indexes goes to the index as it is. The catalog evaluates
any other, and the index gets the keys that match.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from podoba.indexing.catalog import terms
from podoba.indexing.catalog.dialects import fetch_values
from podoba.indexing.catalog.filters import (
    MAX_INLINE_RANGES,
    build_conditions,
    select_matching_keys,
)
from podoba.indexing.catalog.schema import images
from podoba.indexing.vector_store.base import PointCondition
from podoba.indexing.vector_store.points import get_payload_field, hash_term
from podoba.indexing.vector_store.policy import TERMS_FIELD
from podoba_core.contracts.filters import Clause

# Up to this many excluded ids, asking for more neighbors is cheaper than a filter.
MAX_UNFILTERED_EXCLUSIONS = 64
_CATALOG_ONLY_FIELDS = {"id", "sha256", "state"}


class PointFilter(NamedTuple):
    """The conditions that the vector index evaluates for a list of clauses."""

    conditions: list[PointCondition]
    # How many points may pass `conditions` although the clauses exclude them.
    surplus_count: int = 0


def _translate_clause(clause: Clause, indexed_fields: Collection[str]) -> PointCondition | None:
    """Return the index's condition for `clause`, or None if it has no payload index for it."""
    if clause.key in _CATALOG_ONLY_FIELDS:
        return None
    values, ranges = terms.split_clause(clause)
    if clause.key in terms.NUMBER_FIELDS:
        values, ranges = [], list(clause.ranges)
    field = get_payload_field(terms.encode_text(clause.key))
    if (
        not (values or ranges)
        or (values and TERMS_FIELD not in indexed_fields)
        or (ranges and (field not in indexed_fields or len(ranges) > MAX_INLINE_RANGES))
    ):
        return None
    term_hashes = [
        hash_term(terms.encode_text(name), value)
        for name in (clause.key, *clause.alternative_keys)
        for value in terms.encode_clause_values(clause.key, values)
    ]
    return PointCondition(
        terms=term_hashes, ranges=[(field, bounds) for bounds in ranges], negated=clause.negated
    )


def build_point_filter(
    connection: sa.Connection,
    collection_key: int,
    clauses: Sequence[Clause],
    get_indexed_fields: Callable[[], Collection[str]],
) -> PointFilter:
    """Translate `clauses`, querying the catalog for those that the index cannot evaluate."""
    conditions, catalog_clauses, surplus_count = [], [], 0
    for clause in clauses:
        if clause.key == "state":  # the index holds the ready images, and only those
            if ("ready" in clause.values) == clause.negated:
                return PointFilter([PointCondition(keys=[])])
        elif (
            clause.key == "id"
            and clause.negated
            and len(clause.values) <= MAX_UNFILTERED_EXCLUSIONS
        ):
            surplus_count += len(clause.values)
        elif condition := _translate_clause(clause, get_indexed_fields()):
            conditions.append(condition)
        else:
            catalog_clauses.append(clause)
    if any(not (clause.negated and (clause.values or clause.ranges)) for clause in catalog_clauses):
        matching = build_conditions(connection, collection_key, catalog_clauses)
        keys = fetch_values(connection, sa.select(images.c.image_key).where(*matching))
        conditions.append(PointCondition(keys=keys))
    elif catalog_clauses:  # only exclusions, which usually match far fewer images than they leave
        excluded = {
            key
            for clause in catalog_clauses
            for key in fetch_values(
                connection, select_matching_keys(connection, collection_key, clause)
            )
        }
        conditions.append(PointCondition(keys=excluded, negated=True))
    return PointFilter(conditions, surplus_count)
