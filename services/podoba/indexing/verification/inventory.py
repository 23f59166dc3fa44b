"""Queries for the collections, indexes and generations that the catalog refers to."""

import re
from collections.abc import Iterable

import sqlalchemy as sa

from podoba.indexing.catalog import collections, schema
from podoba.indexing.catalog.collections import IS_ACTIVE
from podoba.indexing.catalog.dialects import fetch_rows, fetch_values, is_in
from podoba.indexing.storage import Storage
from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.rpc import verification

_collections = schema.collections.c


def filter_index_names(names: Iterable[str]) -> list[str]:
    """Return those of `names` that have the form NAME.HEX, which format 3 did not use."""
    return [name for name in names if re.fullmatch(r"[a-z0-9_-]+\.[0-9a-f]{8}", name)]


def find_next_collection(
    storage: Storage, request: verification.FindCollectionRequest
) -> verification.NextCollection:
    """Return the first active collection whose name sorts after `request.after`."""
    query = sa.select(_collections.collection_key, _collections.name).where(
        IS_ACTIVE, _collections.name > request.after
    )
    if request.names is not None:
        query = query.where(is_in(_collections.name, request.names))
    with storage.database.read() as connection:
        if (row := connection.execute(query.order_by(_collections.name).limit(1)).first()) is None:
            return verification.NextCollection()
        collection_key, name = row
        counts = collections.count_images_by_state(connection, [collection_key])[collection_key]
    return verification.NextCollection(name=name, image_count=counts.total() - counts["staged"])


def find_unreferenced_generations(
    storage: Storage, request: verification.GenerationsRequest
) -> verification.UnreferencedGenerations:
    """Return the generations that neither an image nor a task of any collection names."""
    generations = set(request.generations)
    with storage.database.read_snapshot() as connection:
        # A restore writes blobs before their rows, but its collection is not active yet.
        collections.get_collection(connection, request.collection)
        for column in (schema.images.c.generation, schema.tasks.c.argument):
            query = sa.select(column).where(is_in(column, generations))
            generations -= set(fetch_values(connection, query))
    return verification.UnreferencedGenerations(generations=sorted(generations))


def get_inventory(storage: Storage) -> verification.Inventory:
    """Return the collections' names, and the indexes that no collection refers to.

    An index that this process created recently is no orphan, since its row may not be committed.
    """
    store = storage.index.store
    stored_names = store.list_indexes()
    with storage.database.read() as connection:
        index_names = dict(
            fetch_rows(connection, sa.select(_collections.name, _collections.index_name))
        )
    unreferenced = set(filter_index_names(stored_names)) - set(index_names.values())
    return verification.Inventory(
        collection_names=sorted(index_names),
        orphan_indexes=sorted(
            name for name in unreferenced if not storage.index.is_newly_created(name)
        ),
        unmigrated_names=[name for name in stored_names if "." not in name],
        is_store_shared=store.is_shared,
    )


def delete_orphan_index(storage: Storage, request: verification.IndexName) -> EmptyMessage:
    """Delete an index if it is still an orphan."""
    if request.name in get_inventory(storage).orphan_indexes:
        storage.index.store.drop_index(request.name)
    return EmptyMessage()
