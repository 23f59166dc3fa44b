"""The retry of failed tasks, with a new set of attempts."""

import time

import sqlalchemy as sa

from podoba.indexing.catalog.collections import CollectionRow
from podoba.indexing.catalog.dialects import fetch_values
from podoba.indexing.catalog.filters import build_row_conditions
from podoba.indexing.catalog.images import match_keys
from podoba.indexing.catalog.schema import images, tasks
from podoba.indexing.image_writer import ImageWriter
from podoba.indexing.tasks import kinds, queue
from podoba_core.contracts.filters import Clause
from podoba_core.contracts.rpc.tasks import BACKFILL_PRIORITY, get_arrival_priority

RETRY_BATCH_SIZE = 1000


def retry_failed_tasks(
    connection: sa.Connection, collection: CollectionRow, clauses: list[Clause], job_id: str
) -> None:
    """Retry the images that match `clauses`. The job counts those whose state was failed."""
    conditions = build_row_conditions(connection, collection.key, clauses)
    matches = sa.exists().where(images.c.image_key == tasks.c.image_key, *conditions)
    has_kind = queue.match_kinds(collection.key, *kinds.ANALYSES, kinds.INDEX_UPDATE)
    queue.update_tasks(connection, has_kind, queue.HAS_FAILED, matches, **queue.UNCLAIMED)

    failed_extractions = sa.select(tasks.c.image_key).where(
        queue.match_kinds(collection.key, *kinds.EXTRACTION_STAGES), queue.HAS_FAILED, matches
    )
    while keys := fetch_values(connection, failed_extractions.limit(RETRY_BATCH_SIZE)):
        writer = ImageWriter(connection, collection)
        rows = writer.lock_images(match_keys(keys))
        queue.delete_tasks(
            connection, queue.match_images(keys, *kinds.EXTRACTION_STAGES), queue.HAS_FAILED
        )
        for row in rows:
            writer.update(row, error=None)
            if row.record.state == "failed":
                writer.update(row, state="pending", accepted_at=time.time())
                writer.enqueue(row, kinds.EXTRACTION, get_arrival_priority())
                writer.add_to_job(row, job_id)
            elif row.is_searchable:
                writer.enqueue(row, kinds.EXTRACTION, BACKFILL_PRIORITY)
        writer.flush()
