"""Helpers that open format 3 data, and compare files and catalogs around its migration."""

import hashlib
from collections import Counter

import sqlalchemy as sa

from podoba.indexing import storage_factory
from podoba.indexing.catalog import schema
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.settings import Settings


def open_storage(library, store=None, **settings):
    settings = Settings(library=library, **settings)
    return storage_factory.open_storage(settings, BlobStore(settings), store)


def hash_files(directory):
    """Return each file's size and a hash of its start, which avoids reading sparse files' holes.

    SQLite's -shm files are skipped, since a reader creates them.
    """
    digests = {}
    for path in directory.rglob("*"):
        if path.is_file() and path.stat().st_size and not path.name.endswith("-shm"):
            with path.open("rb") as stream:
                digests[path] = path.stat().st_size, hashlib.sha256(stream.read(2**18)).digest()
    return digests


def dump_catalog(library):
    """Return the catalog's contents without generated keys, and check the indexes against it."""
    with open_storage(library) as storage, storage.database.read() as connection:
        images, collections = schema.images, schema.collections
        queries = [
            sa.select(collections.c["name", "state", "document"]),
            sa.select(images.c.document),
            sa.select(images.c.image_id, schema.signatures.c.signature).join(schema.signatures),
            sa.select(schema.jobs.c["document", "pending_count", "added_count"]),
            sa.select(schema.templates.c.document),
            # Failed tasks are omitted, since their priority is the time of the migration.
            sa.select(schema.tasks.c["kind", "priority"]).where(
                schema.tasks.c.available_at.is_not(None)
            ),
            sa.select(schema.collection_migrations),
        ]
        rows = connection.execute(sa.select(collections.c["name", "index_name"])).all()
        assert storage.index.store.list_indexes() == sorted(index_name for _, index_name in rows)
        point_counts = {name: storage.index.store.count_points(index) for name, index in rows}
        return point_counts, [Counter(map(tuple, connection.execute(query))) for query in queries]
