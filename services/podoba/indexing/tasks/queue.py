"""The statements on the `tasks` table."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from podoba.indexing.catalog.collections import IS_ACTIVE, CollectionRow, list_collections
from podoba.indexing.catalog.dialects import build_upsert, fetch_rows, fetch_values, is_in
from podoba.indexing.catalog.filters import Condition
from podoba.indexing.catalog.schema import collections, images, tasks
from podoba.indexing.tasks.kinds import EXTRACTION_STAGES, INDEX_UPDATE, TaskKind
from podoba_core.contracts.rpc.tasks import BACKFILL_PRIORITY, ClaimRequest

# One attempt in a batch, and three alone.
MAX_ATTEMPTS = 4

IS_OPEN = tasks.c.available_at.is_not(None)
HAS_FAILED = tasks.c.available_at.is_(None)
# The values of a task that has had no attempt.
UNCLAIMED = {"available_at": 0, "lease_owner": None, "attempt_count": 0, "error": None}


class ClaimedTasks(NamedTuple):
    """The tasks of one lease, in the order of priority."""

    image_keys: list[int]
    attempt_count: int


def match_kinds(collection_key: int, *kinds: TaskKind) -> Condition:
    """Return the condition for a collection's tasks of `kinds`."""
    has_kind = tasks.c.kind.in_([kind.name for kind in kinds])
    return has_kind & (tasks.c.collection_key == collection_key)


def match_images(image_keys: Iterable[int], *kinds: TaskKind) -> Condition:
    """Return the condition for the images' tasks of `kinds`."""
    return is_in(tasks.c.image_key, image_keys) & tasks.c.kind.in_([kind.name for kind in kinds])


def match_backfills(collection_key: int) -> Condition:
    """Return the condition for the open extraction tasks of images that are searchable."""
    is_backfill = tasks.c.priority == BACKFILL_PRIORITY
    return match_kinds(collection_key, *EXTRACTION_STAGES) & is_backfill & IS_OPEN


def has_tasks(connection: sa.Connection, *conditions: Condition) -> bool:
    """Return whether any task matches `conditions`."""
    query = sa.select(tasks.c.task_key).where(*conditions).limit(1)
    return connection.scalar(query) is not None


def count_tasks(connection: sa.Connection, *conditions: Condition) -> int:
    """Return the number of tasks that match `conditions`."""
    query = sa.select(sa.func.count()).select_from(tasks).where(*conditions)
    return connection.execute(query).scalar_one()


def count_open_tasks(
    connection: sa.Connection, collection_keys: Iterable[int], kinds: Iterable[TaskKind]
) -> dict[int, Counter[str]]:
    """Return the number of open tasks by collection key and kind."""
    groups = tasks.c.collection_key, tasks.c.kind
    query = sa.select(*groups, sa.func.count()).group_by(*groups)
    query = query.where(
        tasks.c.kind.in_([kind.name for kind in kinds]),
        is_in(tasks.c.collection_key, collection_keys),
        IS_OPEN,
    )
    counts = defaultdict[int, Counter[str]](Counter)
    for collection_key, kind, task_count in fetch_rows(connection, query):
        counts[collection_key][kind] = task_count
    return counts


def _build_insert(connection: sa.Connection, kind: TaskKind) -> Any:
    """Return an INSERT that keeps a task of the same kind and subject."""
    upsert = build_upsert(connection, tasks)
    if kind != INDEX_UPDATE:
        return upsert.on_conflict_do_nothing()
    # The update waits for a process that is applying the task, which then deletes it. So the
    # task is inserted again, and no change is left out of the index.
    subject = [tasks.c.image_key, tasks.c.kind]
    new_attempts = {"attempt_count": 0, "available_at": 0}
    return upsert.on_conflict_do_update(index_elements=subject, set_=new_attempts)


def enqueue_for_images(
    connection: sa.Connection, kind: TaskKind, collection_key: int, priorities: Mapping[int, int]
) -> None:
    """Add a task for each image key in `priorities`."""
    shared = {"kind": kind.name, "collection_key": collection_key, **UNCLAIMED}
    rows = [
        shared | {"image_key": image_key, "priority": priority}
        for image_key, priority in sorted(priorities.items())
    ]
    if rows:
        connection.execute(_build_insert(connection, kind), rows)


def enqueue_for_matching(
    connection: sa.Connection,
    kind: TaskKind,
    collection_key: int,
    priority: int,
    *conditions: Condition,
) -> None:
    """Add a task for each row of `images` that matches `conditions`."""
    values: dict[str, sa.ColumnElement[Any]] = {
        "kind": sa.literal(kind.name),
        "collection_key": sa.literal(collection_key),
        "image_key": images.c.image_key,
        "priority": sa.literal(priority, sa.BigInteger),
        "available_at": sa.literal(0),
        "attempt_count": sa.literal(0),
    }
    subjects = sa.select(*values.values()).where(*conditions)
    connection.execute(_build_insert(connection, kind).from_select([*values], subjects))


def enqueue_for_arguments(
    connection: sa.Connection,
    kind: TaskKind,
    collection_key: int,
    arguments: Iterable[str],
    available_at: float = 0,
) -> None:
    """Add a task for each argument, which can be claimed from `available_at` on."""
    shared = {"kind": kind.name, "collection_key": collection_key, "priority": 0, **UNCLAIMED}
    rows = [
        shared | {"argument": argument, "available_at": available_at}
        for argument in sorted(set(arguments))
    ]
    if rows:
        connection.execute(_build_insert(connection, kind), rows)


def update_tasks(connection: sa.Connection, *conditions: Condition, **values: Any) -> None:
    """Set the column `values` of the tasks that match `conditions`."""
    connection.execute(tasks.update().where(*conditions).values(values))


def delete_tasks(connection: sa.Connection, *conditions: Condition) -> None:
    """Delete the tasks that match `conditions`."""
    connection.execute(tasks.delete().where(*conditions))


def has_available_task(*kinds: TaskKind) -> Condition:
    """Return the condition on `collections` that one has a task that can be claimed now."""
    return sa.exists().where(
        tasks.c.kind.in_([kind.name for kind in kinds]),
        tasks.c.collection_key == collections.c.collection_key,
        tasks.c.available_at <= time.time(),
    )


def list_collections_with_tasks(connection: sa.Connection, kind: TaskKind) -> list[CollectionRow]:
    """Return the active collections that have a claimable task of `kind`."""
    return list_collections(connection, IS_ACTIVE, has_available_task(kind))


def claim_tasks(
    connection: sa.Connection,
    kind: TaskKind,
    collection_key: int,
    request: ClaimRequest,
    lease_seconds: float,
) -> ClaimedTasks | None:
    """Lease up to `request.limit` tasks in one statement, and count an attempt for each.

    A task whose earlier attempt never ended is claimed alone, so that the others of its batch are
    not charged an attempt for a crash that it causes. A task is left to a worker that still runs
    its last attempt, so that only a dead or hung worker leads to a quarantine.
    """
    now = time.time()
    is_running = is_in(sa.func.coalesce(tasks.c.lease_owner, ""), request.lease_states.running)
    candidates = (
        sa.select(tasks.c.task_key, tasks.c.attempt_count)
        .where(match_kinds(collection_key, kind), tasks.c.available_at <= now)
        .where(sa.or_(tasks.c.attempt_count < MAX_ATTEMPTS, ~is_running))
        .order_by(tasks.c.priority)
        .limit(request.limit)
        .with_for_update(skip_locked=True)
        .cte("candidates")
    )
    earlier = candidates.alias("earlier")
    first_retried_key = sa.select(sa.func.min(earlier.c.task_key)).where(
        earlier.c.attempt_count > 0
    )
    chosen = sa.select(candidates.c.task_key).where(
        candidates.c.task_key
        == sa.func.coalesce(first_retried_key.scalar_subquery(), candidates.c.task_key)
    )
    statement = (
        tasks.update()
        .where(tasks.c.task_key.in_(chosen))
        .values(
            lease_owner=request.lease_owner,
            available_at=now + lease_seconds,
            attempt_count=tasks.c.attempt_count + 1,
        )
        .returning(tasks.c.priority, tasks.c.image_key, tasks.c.attempt_count)
    )
    if not (rows := sorted(map(tuple, connection.execute(statement)))):
        return None
    return ClaimedTasks([row[1] for row in rows], rows[0][2])


def list_leased_images(connection: sa.Connection, lease_owner: str) -> list[int]:
    """Return the keys of the images whose tasks are leased to `lease_owner`."""
    query = sa.select(tasks.c.image_key).where(tasks.c.lease_owner == lease_owner)
    return fetch_values(connection, query)


def renew_lease(connection: sa.Connection, lease_owner: str, seconds: float) -> None:
    """Make the lease of `lease_owner` expire `seconds` from now."""
    update_tasks(connection, tasks.c.lease_owner == lease_owner, available_at=time.time() + seconds)


def postpone_tasks(
    connection: sa.Connection, condition: Condition, seconds: float, **values: Any
) -> None:
    """Release leased tasks for `seconds` after a transient error. The attempt is not counted."""
    update_tasks(
        connection,
        condition,
        available_at=time.time() + seconds,
        lease_owner=None,
        attempt_count=tasks.c.attempt_count - 1,
        **values,
    )


def fail_tasks(connection: sa.Connection, condition: Condition) -> None:
    """Keep the tasks from being claimed until a user retries them."""
    update_tasks(connection, condition, available_at=None, lease_owner=None, error=None)
