"""The `collections` table, and each collection's counts of images."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import sqlalchemy as sa

from podoba.indexing.catalog.dialects import acquire_named_lock, build_upsert, fetch_rows, is_in
from podoba.indexing.catalog.schema import collection_migrations, collections, image_counts
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.errors import NotFound, Unavailable

type CollectionState = Literal["active", "restoring", "migrating", "dropping"]
# A write to images takes the shared lock, and a change of settings the exclusive one. So every
# image is written either before a change of settings, which then sees it, or after, and sees that.
type LockMode = Literal["shared", "exclusive"] | None

IS_ACTIVE = collections.c.state == "active"
_SELECT = sa.select(
    collections.c.collection_key,
    collections.c.state,
    collections.c.index_name,
    collections.c.is_index_complete,
    collections.c.document,
)
_SELECT_BY_NAME = _SELECT.where(collections.c.name == sa.bindparam("name"))


@dataclass(frozen=True)
class CollectionRow:
    """A row of `collections`, with its document parsed as `settings`."""

    key: int
    state: CollectionState
    index_name: str
    is_index_complete: bool
    settings: Collection

    @property
    def name(self) -> str:
        return self.settings.name


@lru_cache(maxsize=4096)
def _parse_settings(document: str) -> Collection:
    return Collection.model_validate_json(document)


def _build_row(
    key: int, state: CollectionState, index_name: str, is_index_complete: bool, document: str
) -> CollectionRow:
    return CollectionRow(key, state, index_name, bool(is_index_complete), _parse_settings(document))


def find_collection(
    connection: sa.Connection, name: str, lock: LockMode = None
) -> CollectionRow | None:
    """Return the collection in any state, or None."""
    query = _SELECT_BY_NAME
    if lock:
        acquire_named_lock(connection, name, is_shared=lock == "shared")
        query = query.with_for_update(read=lock == "shared")
    row = connection.execute(query, {"name": name}).first()
    return _build_row(*row) if row else None


def get_collection(connection: sa.Connection, name: str, lock: LockMode = None) -> CollectionRow:
    """Return an active collection, or raise `NotFound`; `Unavailable` during its migration.

    The message lists no other collections, since an API key can be limited to one.
    """
    collection = find_collection(connection, name, lock)
    if collection and collection.state == "migrating":
        error = connection.scalar(sa.select(collection_migrations.c.error).filter_by(name=name))
        raise Unavailable(error or f"the collection {name!r} is being migrated")
    if collection is None or collection.state != "active":
        raise NotFound(f"there is no collection {name!r}")
    return collection


def list_collections(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool]
) -> list[CollectionRow]:
    """Return the collections that match `conditions`, sorted by name."""
    rows = fetch_rows(connection, _SELECT.where(*conditions))
    return sorted((_build_row(*row) for row in rows), key=lambda collection: collection.name)


def generate_index_name(collection_name: str) -> str:
    """Return a name that no earlier index of the collection has had."""
    return f"{collection_name}.{secrets.token_hex(4)}"


def _build_values(collection: CollectionRow) -> dict[str, Any]:
    return {
        "name": collection.name,
        "state": collection.state,
        "index_name": collection.index_name,
        "is_index_complete": collection.is_index_complete,
        "has_watches": bool(collection.settings.watches),
        "is_backfilling": bool(collection.settings.backfilling_keys),
        "document": collection.settings.model_dump_json(exclude_unset=True),
    }


def insert_collection(connection: sa.Connection, collection: CollectionRow) -> CollectionRow:
    """Insert `collection`, whose `key` is ignored, and return it with its generated key."""
    statement = collections.insert().returning(collections.c.collection_key)
    key = connection.execute(statement, _build_values(collection)).scalar_one()
    return replace(collection, key=key)


def save_collection(connection: sa.Connection, collection: CollectionRow) -> CollectionRow:
    """Store a collection that was read under the exclusive lock."""
    statement = collections.update().where(collections.c.collection_key == collection.key)
    connection.execute(statement, _build_values(collection))
    return collection


def update_settings(
    connection: sa.Connection, collection: CollectionRow, **changes: Any
) -> CollectionRow:
    """Change settings of a collection that was read under the exclusive lock."""
    settings = collection.settings.model_copy(update=changes)
    return save_collection(connection, replace(collection, settings=settings))


def count_images_by_state(
    connection: sa.Connection, collection_keys: list[int]
) -> dict[int, Counter[str]]:
    """Return, by collection key, the number of images in each state and of those "staged"."""
    counts = defaultdict[int, Counter[str]](Counter)
    query = image_counts.select().where(is_in(image_counts.c.collection_key, collection_keys))
    for collection_key, state, image_count in fetch_rows(connection, query):
        counts[collection_key][state] = image_count
    return counts


def count_ready_images(connection: sa.Connection, collection_key: int) -> int:
    """Return the stored count of the collection's searchable images."""
    return count_images_by_state(connection, [collection_key])[collection_key]["ready"]


def add_image_counts(
    connection: sa.Connection, collection_key: int, differences: Mapping[str, int]
) -> None:
    """Add `differences`, given by image state, to the collection's stored counts."""
    rows = [
        {"collection_key": collection_key, "state": state, "image_count": difference}
        for state, difference in sorted(differences.items())
        if difference
    ]
    if rows:
        upsert = build_upsert(connection, image_counts)
        total = {"image_count": image_counts.c.image_count + upsert.excluded.image_count}
        connection.execute(
            upsert.on_conflict_do_update(index_elements=image_counts.primary_key, set_=total), rows
        )
