"""Tasks that delete the blobs that no row refers to.

A blob is written before its row and deleted after it. In both gaps a task names its generation,
so a crash leaves no permanent orphan.
"""

import logging
import time
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from podoba.indexing.catalog.collections import CollectionRow
from podoba.indexing.catalog.dialects import fetch_rows, is_in
from podoba.indexing.catalog.schema import tasks
from podoba.indexing.tasks import queue
from podoba.indexing.tasks.kinds import BLOB_DELETION, ORPHAN_DELETION
from podoba_core.contracts.documents.records import list_blob_keys
from podoba_core.contracts.errors import Unavailable
from podoba_core.runtime.blobs import BlobStore

log = logging.getLogger(__name__)

# How long a process may take from reserving a blob to committing its row.
ORPHAN_TIMEOUT_SECONDS = 900
MAX_CLOCK_SKEW_SECONDS = 60
RETRY_DELAY_SECONDS = 30
DELETION_BATCH_SIZE = 1000


def reserve_generations(
    connection: sa.Connection, collection_key: int, generations: Iterable[str]
) -> None:
    """Schedule the deletion of blobs that are about to be written."""
    available_at = time.time() + ORPHAN_TIMEOUT_SECONDS
    queue.enqueue_for_arguments(
        connection, ORPHAN_DELETION, collection_key, generations, available_at
    )


def confirm_generations(
    connection: sa.Connection, collection_key: int, generations: Collection[str]
) -> None:
    """Cancel what `reserve_generations` scheduled, or raise if the deletion may have begun."""
    if not generations:
        return
    statement = tasks.delete().where(
        is_in(tasks.c.argument, generations),
        queue.match_kinds(collection_key, ORPHAN_DELETION),
        tasks.c.available_at > time.time() + MAX_CLOCK_SKEW_SECONDS,
    )
    if connection.execute(statement).rowcount != len(generations):
        raise Unavailable("the upload timed out or its collection was dropped; send it again")


def enqueue_deletions(
    connection: sa.Connection,
    collection_key: int,
    generations: Collection[str],
    repeat_later: bool = False,
) -> None:
    """Queue the deletion of the generations' blobs.

    With `repeat_later`, also delete the blobs that a running worker may still write for them.
    """
    queue.enqueue_for_arguments(connection, BLOB_DELETION, collection_key, generations)
    if repeat_later:
        reserve_generations(connection, collection_key, generations)


def delete_due_blobs(
    connection: sa.Connection, blobs: BlobStore, collection: CollectionRow
) -> bool:
    """Run one batch of the due deletions, under row locks. Return whether more may be due."""
    is_due = queue.match_kinds(collection.key, BLOB_DELETION, ORPHAN_DELETION) & (
        tasks.c.available_at <= time.time()
    )
    query = sa.select(tasks.c.task_key, tasks.c.argument).where(is_due).limit(DELETION_BATCH_SIZE)
    generations = dict(fetch_rows(connection, query.with_for_update(skip_locked=True)))
    try:
        blobs.delete(list_blob_keys(collection.name, generations.values()))
    except Unavailable as error:
        log.warning("blobs of %s will be deleted later: %s", collection.name, error)
        retry_at = time.time() + RETRY_DELAY_SECONDS
        queue.update_tasks(connection, is_due, available_at=retry_at)
        return False
    queue.delete_tasks(connection, is_in(tasks.c.task_key, generations))
    return len(generations) == DELETION_BATCH_SIZE
