"""The copy of one format 3 collection into a hidden collection, and its verification."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial

import sqlalchemy as sa

from podoba.indexing import transfer
from podoba.indexing.catalog import collections, schema, templates
from podoba.indexing.catalog.collections import CollectionRow
from podoba.indexing.catalog.dialects import fetch_values, is_in
from podoba.indexing.catalog.images import load_images, match_ids
from podoba.indexing.catalog.signatures import load_signatures
from podoba.indexing.image_writer import ImageWriter
from podoba.indexing.migrations.format3.conversion import Converter
from podoba.indexing.migrations.format3.source import MigrationError, PageReader, Source
from podoba.indexing.migrations.format3.system_documents import SystemDocuments
from podoba.indexing.storage import Storage
from podoba.indexing.tasks import kinds, queue
from podoba_core.contracts.errors import Conflict
from podoba_core.contracts.rpc.indexing import ExportBatch

log = logging.getLogger(__name__)

PROGRESS_INTERVAL_SECONDS = 10


class CopyMismatch(MigrationError):
    """The copy differs from the old data."""


def _lock_migrating(connection: sa.Connection, collection_name: str) -> CollectionRow:
    collection = collections.find_collection(connection, collection_name, "exclusive")
    if collection is None or collection.state != "migrating":
        raise Conflict(
            f"another process has ended the migration of the collection {collection_name!r}"
        )
    return collection


def _select_missing(
    connection: sa.Connection, collection_key: int, batch: ExportBatch
) -> ExportBatch:
    """Return the part of `batch` whose ids the catalog lacks."""
    missing = {}
    for part, id_column, ids in (
        ("images", schema.images.c.image_id, [image.record.id for image in batch.images]),
        ("jobs", schema.jobs.c.job_id, [record.job.id for record in batch.jobs]),
        ("deliveries", schema.deliveries.c.delivery_id, [item.id for item in batch.deliveries]),
        ("sessions", schema.sessions.c.session_id, [record.id for record in batch.sessions]),
    ):
        conditions = id_column.table.c.collection_key == collection_key, is_in(id_column, ids)
        stored_ids = set(fetch_values(connection, sa.select(id_column).where(*conditions)))
        items = zip(ids, getattr(batch, part), strict=True)
        missing[part] = [item for item_id, item in items if item_id not in stored_ids]
    return batch.model_copy(update=missing)


def _write_missing(batch: ExportBatch, writer: ImageWriter) -> None:
    transfer.write_batch(writer, _select_missing(writer.connection, writer.collection.key, batch))


def _verify_batch(connection: sa.Connection, collection: CollectionRow, batch: ExportBatch) -> None:
    missing = _select_missing(connection, collection.key, batch)
    for part in ("images", "jobs", "deliveries", "sessions"):
        if getattr(missing, part):
            raise CopyMismatch(f"the copy lacks some {part}")
    for name, template in batch.templates.items():
        if templates.load_templates(connection, collection.key, name) != {name: template}:
            raise CopyMismatch(f"the copy of the template {name!r} differs")
    condition = match_ids(collection.key, (image.record.id for image in batch.images))
    records = {row.record.id: row.record for row in load_images(connection, condition)}
    signatures = load_signatures(
        connection, schema.images.c.image_id, condition, collection.settings.enabled
    )
    for image in batch.images:
        image_id = image.record.id
        if (records[image_id], signatures[image_id]) != (image.record, image.signatures):
            raise CopyMismatch(f"the copy of the image {image_id!r} differs")


class CollectionCopy:
    """Copies old data into `collection`, a row in the state "migrating"."""

    def __init__(
        self,
        storage: Storage,
        collection: CollectionRow,
        converter: Converter,
        documents: SystemDocuments,
        read_pages: PageReader,
    ) -> None:
        self._storage = storage
        self._collection = collection
        self._converter = converter
        self._documents = documents
        self._read_pages = read_pages

    def _read_batches(self, activity: str) -> Iterator[ExportBatch]:
        """Yield the converted old data. Jobs come before images, which add to their counts."""
        collection_name, image_count, reported_at = self._collection.name, 0, time.monotonic()
        yield from map(self._converter.convert_batch, self._documents.read_batches(collection_name))
        for page in self._read_pages():
            yield self._converter.convert_batch({"images": page})
            image_count += len(page)
            if time.monotonic() - reported_at > PROGRESS_INTERVAL_SECONDS:
                log.warning(
                    "migrating %r: %s images %s", collection_name, f"{image_count:,}", activity
                )
                reported_at = time.monotonic()

    def write(self, source: Source) -> None:
        """Write the batches that an earlier attempt has not written, and fill the index."""
        for batch in self._read_batches("copied"):
            source.check_free_space()
            write_missing = partial(_write_missing, batch)
            self._storage.write_images(batch.collection, write_missing, _lock_migrating)
        self._storage.index.replay_updates(self._collection, math.inf)

    def verify(self) -> None:
        """Read the old data again, and compare it with the catalog and the vector index."""
        collection, expected_counts = self._collection, Counter[str]()
        for batch in self._read_batches("verified"):
            with self._storage.database.read() as connection:
                _verify_batch(connection, collection, batch)
            expected_counts.update(image.record.state for image in batch.images)
        with self._storage.database.read() as connection:
            counts = collections.count_images_by_state(connection, [collection.key])[collection.key]
            is_update = queue.match_kinds(collection.key, kinds.INDEX_UPDATE)
            update = connection.execute(schema.tasks.select().where(is_update).limit(1)).first()
        if counts != expected_counts:
            raise CopyMismatch(f"the copy has {dict(counts)} images, not {dict(expected_counts)}")
        if update:
            raise CopyMismatch(f"the vector index is incomplete: {update.error}")
        point_count = self._storage.index.store.count_points(collection.index_name)
        if point_count != counts["ready"]:
            raise CopyMismatch(
                f"the vector index has {point_count:,} of {counts['ready']:,} points"
            )
