"""Creation and deletion of collections, and of their descriptors' data."""

from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from podoba.indexing import refresh
from podoba.indexing.catalog import collections
from podoba.indexing.catalog.collections import CollectionRow, CollectionState
from podoba.indexing.catalog.dialects import fetch_values, is_in
from podoba.indexing.catalog.images import match_keys, select_page
from podoba.indexing.catalog.schema import collections as collections_table
from podoba.indexing.catalog.schema import images, signatures
from podoba.indexing.storage import Storage
from podoba_core.contracts.documents.records import BLOB_KINDS, Collection
from podoba_core.contracts.errors import Conflict, NotFound
from podoba_core.contracts.rpc import indexing
from podoba_core.vision import registry

DELETION_BATCH_SIZE = 2000


def find_or_finish_drop(storage: Storage, collection_name: str) -> CollectionRow | None:
    """Return the collection in any state, or None. An interrupted drop is finished first."""
    with storage.database.read() as connection:
        collection = collections.find_collection(connection, collection_name)
    if collection and collection.state == "dropping":
        while continue_drop(storage, collection_name):
            pass
        return None
    return collection


def create_collection(storage: Storage, settings: Collection, state: CollectionState) -> bool:
    """Create a collection and its index. Return False if the name exists already."""
    index_name = storage.index.create_index(settings.name, settings.enabled)

    def transaction(connection: sa.Connection) -> bool:
        if collections.find_collection(connection, settings.name):
            return False
        collections.insert_collection(
            connection, CollectionRow(0, state, index_name, True, settings)
        )
        return True

    if not (is_created := storage.database.write(transaction)):
        storage.index.store.drop_index(index_name)
    return is_created


def _add_descriptors(request: indexing.EnableDescriptorsRequest, connection: sa.Connection) -> None:
    collection = collections.get_collection(connection, request.collection, "exclusive")
    settings = collection.settings
    # A gateway that is not upgraded yet must not bring an old version back.
    enabled = [registry.get_descriptor_by_key(key) for key in settings.enabled]
    new_keys = [
        new.key
        for new in map(registry.get_descriptor_by_key, request.keys)
        if not any(old.name == new.name and old.version >= new.version for old in enabled)
    ]
    if new_keys:
        all_keys = sorted({*settings.enabled, *new_keys})
        collection = collections.update_settings(connection, collection, enabled=all_keys)
        refresh.enqueue_backfill(connection, collection, new_keys)
        refresh.activate_descriptors(connection, collection)


def enable_descriptors(storage: Storage, request: indexing.EnableDescriptorsRequest) -> Collection:
    """Create the collection if it does not exist, and add descriptors to it."""
    collection_name = request.collection
    existing = find_or_finish_drop(storage, collection_name)
    if existing and existing.state == "restoring":
        raise Conflict(
            f"the collection {collection_name!r} is half restored; restore it again, or drop it"
        )
    active = {registry.get_descriptor_by_key(key).name: key for key in sorted(request.keys)}
    settings = Collection(name=collection_name, enabled=sorted(active.values()), active=active)
    if existing or not create_collection(storage, settings, "active"):
        storage.database.write(partial(_add_descriptors, request))
        storage.advance_collection(collection_name)
    return storage.get_collection(collection_name).settings


def continue_drop(storage: Storage, collection_name: str) -> bool:
    """Delete one more part of a collection that is being dropped. Return whether any is left."""

    def transaction(connection: sa.Connection) -> bool:
        collection = collections.find_collection(connection, collection_name, "exclusive")
        if collection is None or collection.state != "dropping":
            return False
        query = sa.select(images.c.image_key).where(images.c.collection_key == collection.key)
        if keys := fetch_values(connection, query.limit(DELETION_BATCH_SIZE)):
            connection.execute(images.delete().where(match_keys(keys)))
            return True
        # The row lock keeps a new collection of this name from losing its blobs here.
        for kind in BLOB_KINDS:
            if storage.blobs.delete_page(f"{kind}/{collection_name}/"):
                return True
        storage.index.store.drop_index(collection.index_name)
        is_dropped = collections_table.c.collection_key == collection.key
        connection.execute(collections_table.delete().where(is_dropped))
        return False

    return storage.database.write(transaction)


def drop_collection(storage: Storage, collection_name: str) -> None:
    """Hide the collection in one step, and then delete it. The reconciler resumes after a crash."""

    def mark_dropping(connection: sa.Connection) -> None:
        if (
            collection := collections.find_collection(connection, collection_name, "exclusive")
        ) is None:
            raise NotFound(f"there is no collection {collection_name!r}")
        collections.save_collection(connection, replace(collection, state="dropping"))

    storage.database.write(mark_dropping)
    find_or_finish_drop(storage, collection_name)


def delete_retired_descriptors(storage: Storage, collection: CollectionRow) -> None:
    """Delete the signatures and vectors of retired descriptor versions.

    This runs periodically, well after the last search that used those versions.
    """
    if not (retired := collection.settings.retired):
        return

    def delete_page(cursor: str | None, connection: sa.Connection) -> str | None:
        conditions = [images.c.collection_key == collection.key]
        page, cursor = select_page(
            connection, [images.c.image_key], conditions, DELETION_BATCH_SIZE, cursor
        )
        connection.execute(
            signatures.delete().where(
                is_in(signatures.c.image_key, (image_key for (image_key,) in page)),
                is_in(signatures.c.descriptor_key, retired),
            )
        )
        return cursor

    def clear_retired_keys(connection: sa.Connection) -> None:
        current = collections.get_collection(connection, collection.name, "exclusive")
        remaining = sorted(set(current.settings.retired) - set(retired))
        collections.update_settings(connection, current, retired=remaining)

    for descriptor_key in retired:
        storage.index.store.remove_vector(collection.index_name, descriptor_key)
    cursor = None
    while cursor := storage.database.write(partial(delete_page, cursor)):
        pass
    storage.database.write(clear_retired_keys)
