"""Queries that read the `images` table, and the conversion between its rows and records."""

import hashlib
import os
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from podoba.indexing.catalog import terms
from podoba.indexing.catalog.dialects import fetch_rows, is_in, is_in_parameter
from podoba.indexing.catalog.filters import Condition, build_conditions
from podoba.indexing.catalog.schema import images
from podoba_core.contracts.documents.records import Record, hash_file_location
from podoba_core.contracts.filters import Clause, match_value
from podoba_core.media.paths import decode_file_uri, get_directory_label

IS_READY = images.c.state == "ready"
READY_CLAUSE = match_value("state", "ready")
_ID_NAMESPACE = uuid.UUID("7b0c1f0e-5a53-4d1b-9c55-706f646f6261").bytes
_ROW_COLUMNS = images.c["image_key", "replaces_key", "index_version", "document"]
# `match_ids`, with the parameters "collection" and "ids".
HAS_LISTED_ID = (images.c.collection_key == sa.bindparam("collection")) & is_in_parameter(
    images.c.image_id, "ids"
)
_SELECT_BY_IDS = sa.select(images.c.sort_key, *_ROW_COLUMNS).where(HAS_LISTED_ID)


@dataclass(eq=False, slots=True)
class ImageRow:
    """The current version of an image or, with a `replaces_key`, a staged replacement of one."""

    key: int
    replaces_key: int | None
    index_version: int
    record: Record

    @property
    def is_staged(self) -> bool:
        return self.replaces_key is not None

    @property
    def is_searchable(self) -> bool:
        """Whether this is a current version in the state "ready"."""
        return self.record.state == "ready" and not self.is_staged


def compute_sort_key(image_id: str) -> int:
    """Return 63 bits of a hash of the id."""
    return int.from_bytes(hashlib.sha1(_ID_NAMESPACE + image_id.encode()).digest()[:8]) >> 1


def get_example_kind(record: Record) -> str | None:
    """Return the source of the training labels of `record`, or None if it has none."""
    if record.corrected:
        return "corrected"
    if record.labels:
        return "given"
    return "keywords" if record.keywords else None


def _build_rescan_values(record: Record) -> dict[str, Any]:
    if record.state != "ready" or record.device is None:
        return {"place_hash": None, "lacks_directory_label": None}
    location_hash = hash_file_location(
        os.fsencode(decode_file_uri(record.location)),
        record.file_version,
        record.device,
        record.sidecar,
        record.sidecar_version,
        record.twin,
    )
    has_label = record.corrected or get_directory_label(record.source) in record.labels
    return {"place_hash": location_hash, "lacks_directory_label": not has_label}


def build_column_values(row: ImageRow, collection_key: int) -> dict[str, Any]:
    """Return the values of all columns of `images` for `row`, except `image_key`."""
    record = row.record
    return terms.get_numbers(record) | {
        "collection_key": None if row.is_staged else collection_key,
        "replaces_key": row.replaces_key,
        "image_id": record.id,
        "sort_key": compute_sort_key(record.id),
        "generation": record.generation,
        "state": record.state,
        "index_version": row.index_version,
        "sha256": record.sha256,
        "missing_since": record.missing_since,
        "example_kind": get_example_kind(record) if row.is_searchable else None,
        "example_changed_at": record.example_changed_at,
        **_build_rescan_values(record),
        "document": record.model_dump_json(exclude_defaults=True),
    }


def _parse_rows(rows: Iterable[Sequence[Any]]) -> list[ImageRow]:
    return [
        ImageRow(key, replaces_key, index_version, Record.model_validate_json(document))
        for key, replaces_key, index_version, document in rows
    ]


def load_images(
    connection: sa.Connection, *conditions: Condition, lock: bool = False
) -> list[ImageRow]:
    """Return the matching rows in the order of their keys, in which they are also locked."""
    query = sa.select(*_ROW_COLUMNS).where(*conditions)
    if lock:
        query = query.order_by(images.c.image_key).with_for_update(of=images)
    return sorted(_parse_rows(fetch_rows(connection, query)), key=lambda row: row.key)


def match_ids(collection_key: int, image_ids: Iterable[str]) -> Condition:
    """Return the condition for the current versions of `image_ids` in a collection."""
    return (images.c.collection_key == collection_key) & is_in(images.c.image_id, image_ids)


def match_keys(image_keys: Iterable[int]) -> Condition:
    """Return the condition for the rows with `image_keys`, including staged ones."""
    return is_in(images.c.image_key, image_keys)


def format_cursor(sort_key: int, image_key: int) -> str:
    """Return the page cursor for a row. Cursors sort as their rows do."""
    return f"{sort_key:016x}{image_key:016x}"


def select_page(
    connection: sa.Connection,
    columns: Iterable[sa.ColumnElement[Any]],
    conditions: Sequence[Condition],
    limit: int,
    cursor: str | None = None,
) -> tuple[list[Any], str | None]:
    """Return up to `limit` rows in hash order, from `cursor` on, and the next page's cursor."""
    order = images.c.sort_key, images.c.image_key
    query = sa.select(*(column.label(None) for column in order), *columns).where(*conditions)
    if cursor:
        start = (min(int(part, 16), 2**63 - 1) for part in (cursor[:16], cursor[16:]))
        query = query.where(
            sa.tuple_(*order) >= sa.tuple_(*(sa.literal(part, sa.BigInteger) for part in start))
        )
    rows = sorted(fetch_rows(connection, query.order_by(*order).limit(limit + 1)))
    next_cursor = format_cursor(*rows[limit][:2]) if len(rows) > limit else None
    return [row[2:] for row in rows[:limit]], next_cursor


def load_page(
    connection: sa.Connection,
    collection_key: int,
    clauses: Sequence[Clause],
    limit: int,
    cursor: str | None = None,
) -> tuple[list[ImageRow], str | None]:
    """Return a page of the images that match `clauses`, and the next page's cursor."""
    match clauses:
        case [Clause("id", ids, (), False)] if 0 < len(ids) <= limit and cursor is None:
            parameters = {"collection": collection_key, "ids": [*map(str, ids)]}
            ordered_rows = sorted(fetch_rows(connection, _SELECT_BY_IDS, parameters))
            return _parse_rows(row[1:] for row in ordered_rows), None
    conditions = build_conditions(connection, collection_key, clauses, limit)
    rows, next_cursor = select_page(connection, _ROW_COLUMNS, conditions, limit, cursor)
    return _parse_rows(rows), next_cursor


def count_images(connection: sa.Connection, collection_key: int, clauses: Sequence[Clause]) -> int:
    """Return the number of the collection's images that match `clauses`."""
    conditions = build_conditions(connection, collection_key, clauses)
    return connection.execute(sa.select(sa.func.count()).where(*conditions)).scalar_one()
