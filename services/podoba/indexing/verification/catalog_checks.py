"""Checks of a collection's counts, and that each image has its signatures, task and point."""

import time
import uuid
from collections import Counter
from functools import partial

import sqlalchemy as sa

from podoba.indexing import jobs
from podoba.indexing.catalog import collections
from podoba.indexing.catalog.collections import CollectionRow
from podoba.indexing.catalog.dialects import fetch_rows, fetch_values, is_in
from podoba.indexing.catalog.images import IS_READY, match_keys, select_page
from podoba.indexing.catalog.schema import images, tasks
from podoba.indexing.catalog.signatures import has_signature
from podoba.indexing.image_writer import ImageWriter
from podoba.indexing.storage import Storage
from podoba.indexing.tasks import kinds, queue
from podoba.indexing.verification.index_checks import check_points
from podoba_core.contracts.api.jobs import Job, Scan
from podoba_core.contracts.api.verification import IntegrityProblem, VerificationPage
from podoba_core.contracts.documents.records import JobRecord
from podoba_core.contracts.rpc.tasks import BACKFILL_PRIORITY, get_arrival_priority
from podoba_core.contracts.rpc.verification import CheckRequest

IMAGE_PAGE_SIZE = 1000


def _compare_counts(
    connection: sa.Connection, collection: CollectionRow
) -> dict[str, tuple[int, int]]:
    """Return the stored and the actual number of images for each state in which they differ."""
    by_state = sa.select(images.c.state, sa.func.count()).group_by(images.c.state)
    query = by_state.where(images.c.collection_key == collection.key)
    actual = Counter(dict(fetch_rows(connection, query)))
    current = images.alias("current_images")
    staged_query = sa.select(sa.func.count()).where(
        images.c.replaces_key.is_not(None),
        sa.exists().where(
            current.c.image_key == images.c.replaces_key,
            current.c.collection_key == collection.key,
        ),
    )
    actual["staged"] = connection.execute(staged_query).scalar_one()
    stored = collections.count_images_by_state(connection, [collection.key])[collection.key]
    return {
        state: (stored[state], actual[state])
        for state in sorted({*stored, *actual})
        if stored[state] != actual[state]
    }


def _correct_counts(collection_name: str, connection: sa.Connection) -> None:
    collection = collections.get_collection(connection, collection_name, "exclusive")
    counts = _compare_counts(connection, collection)
    differences = {state: actual - stored for state, (stored, actual) in counts.items()}
    collections.add_image_counts(connection, collection.key, differences)


def check_counts(storage: Storage, request: CheckRequest) -> VerificationPage:
    """Compare the stored image counts with the rows, and correct them on request."""
    collection_name = request.collection
    with storage.database.read_snapshot() as connection:
        counts = _compare_counts(
            connection, collections.get_collection(connection, collection_name)
        )
    problems = [
        IntegrityProblem(
            kind="wrong_count",
            collection=collection_name,
            detail=f"the stored count of {state} images is {stored:,}; there are {actual:,}",
        )
        for state, (stored, actual) in counts.items()
    ]
    if problems and request.repair:
        storage.database.write(partial(_correct_counts, collection_name))
        problems = [problem.mark_repaired() for problem in problems]
    return VerificationPage(problems=problems)


def _find_stalled_images(
    connection: sa.Connection, collection: CollectionRow, image_keys: list[int]
) -> dict[int, list[str]]:
    """Return, by key, the images that need an extraction for which there is no task.

    The value is the descriptor keys that a ready image lacks, and is empty for a pending one.
    """
    has_task = sa.exists().where(
        tasks.c.image_key == images.c.image_key,
        tasks.c.kind.in_([kind.name for kind in kinds.EXTRACTION_STAGES]),
    )
    query = sa.select(images.c.image_key).where(match_keys(image_keys))
    pending = query.where(images.c.state == "pending", ~has_task.where(queue.IS_OPEN))
    stalled: dict[int, list[str]] = {key: [] for key in fetch_values(connection, pending)}
    for descriptor_key in collection.settings.enabled:
        incomplete = query.where(IS_READY, ~has_signature(descriptor_key), ~has_task)
        for image_key in fetch_values(connection, incomplete):
            stalled.setdefault(image_key, []).append(descriptor_key)
    return stalled


def _queue_extraction(image_keys: list[int], job: Job, writer: ImageWriter) -> None:
    rows = writer.lock_images(match_keys(image_keys))
    stalled = _find_stalled_images(writer.connection, writer.collection, image_keys)
    # As after a scan of no paths, the job also waits for the collection's backfills.
    record = JobRecord(job=job, created=time.time(), scan=Scan(), routine=True)
    jobs.insert_job(writer.connection, writer.collection.key, record)
    for row in (row for row in rows if row.key in stalled):
        if missing_keys := stalled[row.key]:
            remaining_keys = sorted({*row.record.extracted_keys} - {*missing_keys})
            writer.update(row, extracted_keys=remaining_keys)
            writer.enqueue(row, kinds.EXTRACTION, BACKFILL_PRIORITY)
        else:
            writer.cancel_tasks(row)
            writer.enqueue(row, kinds.EXTRACTION, get_arrival_priority())
            writer.add_to_job(row, job.id)


def check_images(storage: Storage, request: CheckRequest) -> VerificationPage:
    """Check one page of the collection's images, with their staged replacements."""
    collection_name, columns = request.collection, images.c["image_key", "image_id"]
    with storage.database.read_snapshot() as connection:
        collection = collections.get_collection(connection, collection_name)
        in_collection = [images.c.collection_key == collection.key]
        rows, cursor = select_page(
            connection, columns, in_collection, IMAGE_PAGE_SIZE, request.cursor
        )
        current_keys = [key for key, _ in rows]
        staged_query = sa.select(*columns).where(is_in(images.c.replaces_key, current_keys))
        image_ids = dict([*rows, *fetch_rows(connection, staged_query)])
        stalled = _find_stalled_images(connection, collection, [*image_ids])
    problems = [
        IntegrityProblem(
            kind="missing_signature" if missing_keys else "missing_task",
            collection=collection_name,
            id=image_ids[image_key],
            detail=f"the image lacks the signatures {', '.join(missing_keys)}"
            if missing_keys
            else "the image is pending, but has no extraction task",
        )
        for image_key, missing_keys in stalled.items()
    ]
    job = None
    if stalled and request.repair:
        job = Job(id=uuid.uuid4().hex, collection=collection_name, state="running")
        storage.write_images(collection_name, partial(_queue_extraction, [*stalled], job))
        problems = [problem.mark_repaired() for problem in problems]
    problems += check_points(storage, request, current_keys)
    return VerificationPage(problems=problems, images=len(rows), job=job, cursor=cursor)
