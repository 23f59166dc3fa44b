"""The `job_items` table, which links each unfinished job to its images, and the job counters."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import sqlalchemy as sa

from podoba.indexing.catalog.dialects import build_upsert, fetch_rows, is_in
from podoba.indexing.catalog.schema import job_failures, job_items, jobs
from podoba_core.contracts.api.jobs import Failure
from podoba_core.contracts.documents.records import Record


class ItemOutcome(NamedTuple):
    """The result of a pending image. `moved_to` is the key that a staged row was promoted to."""

    result: Literal["added", "unchanged", "deleted"] | Failure
    moved_to: int | None = None


def get_item_outcome(record: Record) -> ItemOutcome:
    """Return the outcome for a record whose state is ready or failed."""
    if record.state == "failed":
        return ItemOutcome(Failure(id=record.id, source=record.source, error=str(record.error)))
    return ItemOutcome("added")


def _add_to_counters(connection: sa.Connection, job_id: str, counts: Mapping[str, int]) -> None:
    totals = {name: jobs.c[name] + difference for name, difference in counts.items()}
    connection.execute(jobs.update().where(jobs.c.job_id == job_id).values(totals))


def add_items(connection: sa.Connection, items: Collection[tuple[int, str]]) -> None:
    """Make jobs wait for images. An item is a pair of an image key and a job id."""
    if not items:
        return
    # An image that the job has counted already stays counted.
    statement = build_upsert(connection, job_items).on_conflict_do_nothing()
    rows = [{"image_key": key, "job_id": job_id, "is_pending": True} for key, job_id in items]
    inserted = Counter(connection.scalars(statement.returning(job_items.c.job_id), rows))
    for job_id, item_count in sorted(inserted.items()):
        _add_to_counters(connection, job_id, {"pending_count": item_count})


def finish_items(connection: sa.Connection, outcomes: Mapping[int, ItemOutcome]) -> None:
    """Count each outcome, given by image key, in every job that waits for the image."""
    if not outcomes:
        return
    is_waiting = is_in(job_items.c.image_key, outcomes) & job_items.c.is_pending
    query = sa.select(job_items.c.image_key, job_items.c.job_id).where(is_waiting)
    counts_by_job = defaultdict[str, Counter[str]](Counter)
    failures, moved_items = [], []
    for image_key, job_id in fetch_rows(connection, query):
        result, moved_to = outcomes[image_key]
        counts_by_job[job_id]["pending_count"] -= 1
        if isinstance(result, Failure):
            failures.append({"job_id": job_id, "document": result.model_dump_json()})
        elif result != "deleted":
            counts_by_job[job_id][f"{result}_count"] += 1
        if moved_to:
            moved_items.append({"image_key": moved_to, "job_id": job_id, "is_pending": False})
    if not counts_by_job:
        return
    connection.execute(job_items.update().where(is_waiting).values(is_pending=False))
    for job_id, counts in sorted(counts_by_job.items()):
        _add_to_counters(connection, job_id, counts)
    if failures:
        connection.execute(job_failures.insert(), failures)
    if moved_items:
        statement = build_upsert(connection, job_items).on_conflict_do_nothing()
        connection.execute(statement, moved_items)


def add_failures(connection: sa.Connection, failures: Mapping[int, Failure]) -> None:
    """Add each failure, given by image key, to every unfinished job that has the image."""
    query = sa.select(job_items.c.image_key, job_items.c.job_id).where(
        is_in(job_items.c.image_key, failures)
    )
    rows = [
        {"job_id": job_id, "document": failures[image_key].model_dump_json()}
        for image_key, job_id in fetch_rows(connection, query)
    ]
    if rows:
        connection.execute(job_failures.insert(), rows)
