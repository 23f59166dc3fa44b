"""The retry policy of index updates that the vector store rejects.

After a batch is rejected, its updates are attempted one at a time, so that a bad point does not
hold back the others. An update that is rejected `MAX_ATTEMPTS` times fails.
"""

import time
from collections.abc import Collection

import sqlalchemy as sa

from podoba.indexing.catalog.collections import get_collection
from podoba.indexing.catalog.dialects import fetch_rows, fetch_values
from podoba.indexing.catalog.images import load_images, match_keys
from podoba.indexing.catalog.job_items import add_failures
from podoba.indexing.catalog.schema import tasks
from podoba.indexing.tasks import queue
from podoba.indexing.tasks.kinds import INDEX_UPDATE
from podoba_core.contracts.api.jobs import Failure

# The delay before the next attempt grows by this much with each rejection after the first.
RETRY_DELAY_SECONDS = 10


def select_batch(connection: sa.Connection, collection_key: int, limit: int) -> list[int]:
    """Return the image keys of up to `limit` due updates, or of one that was rejected before."""
    query = (
        sa.select(tasks.c.image_key, tasks.c.attempt_count)
        .where(queue.match_kinds(collection_key, INDEX_UPDATE), tasks.c.available_at <= time.time())
        .order_by(tasks.c.priority)
        .limit(limit)
    )
    attempt_counts: dict[int, int] = dict(map(tuple, fetch_rows(connection, query)))
    return [key for key, count in attempt_counts.items() if not count] or [*attempt_counts][:1]


def record_rejection(
    collection_name: str, image_keys: Collection[int], error: str, connection: sa.Connection
) -> None:
    """Count an attempt for each update. After the last one, the image's jobs report `error`."""
    get_collection(connection, collection_name, "shared")
    is_rejected = queue.match_images(image_keys, INDEX_UPDATE) & queue.IS_OPEN
    select_keys = sa.select(tasks.c.image_key).where(is_rejected)
    connection.execute(select_keys.order_by(tasks.c.image_key).with_for_update())
    queue.update_tasks(
        connection,
        is_rejected,
        attempt_count=tasks.c.attempt_count + 1,
        available_at=sa.literal(time.time()) + tasks.c.attempt_count * RETRY_DELAY_SECONDS,
        error=error,
    )
    is_exhausted = tasks.c.attempt_count >= queue.MAX_ATTEMPTS
    if failed_keys := fetch_values(connection, select_keys.where(is_exhausted)):
        queue.update_tasks(connection, is_rejected, is_exhausted, available_at=None)
        failures = {
            row.key: Failure(id=row.record.id, source=row.record.source, error=error)
            for row in load_images(connection, match_keys(failed_keys))
        }
        add_failures(connection, failures)
