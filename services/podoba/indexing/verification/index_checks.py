"""Checks of a collection's vector index against the catalog, and its rebuild."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from podoba.indexing.catalog import collections
from podoba.indexing.catalog.collections import CollectionRow
from podoba.indexing.catalog.dialects import fetch_rows, fetch_values
from podoba.indexing.catalog.images import IS_READY, match_keys
from podoba.indexing.catalog.schema import images, tasks
from podoba.indexing.maintenance import REPLAY_TIMEOUT_SECONDS
from podoba.indexing.storage import Storage
from podoba.indexing.tasks import queue
from podoba.indexing.tasks.kinds import INDEX_UPDATE
from podoba.indexing.vector_store.base import DIVERGED_VERSION, IndexDamaged
from podoba.indexing.vector_store.edge import EdgeStore
from podoba_core.contracts.api.jobs import JobProgress
from podoba_core.contracts.api.verification import IntegrityProblem, ProblemKind, VerificationPage
from podoba_core.contracts.errors import Unavailable
from podoba_core.contracts.rpc.tasks import get_arrival_priority
from podoba_core.contracts.rpc.verification import CheckRequest

POINT_PAGE_SIZE = 2000


class _ImageState(NamedTuple):
    image_id: str | None = None
    index_version: int = 0
    is_ready: bool = False


@contextmanager
def _convert_read_errors(storage: Storage, index_name: str) -> Iterator[None]:
    """Raise `IndexDamaged` if Edge fails to read its files. A server's errors can be transient."""
    try:
        yield
    except IndexDamaged:
        raise
    except Unavailable as error:
        if not (isinstance(storage.index.store, EdgeStore) and error.__cause__):
            raise
        cause = f"the points of {index_name} are unreadable: {error.__cause__}"
        raise IndexDamaged(index_name, cause) from error


def _list_point_keys(storage: Storage, index_name: str, cursor: str | None) -> Collection[int]:
    """Read the page of points that begins at `cursor`."""
    first_key = min(int(cursor or "0", 16), 2**63 - 1)
    with _convert_read_errors(storage, index_name):
        return storage.index.store.list_versions(index_name, first_key, POINT_PAGE_SIZE)


def _build_next_cursor(point_keys: Collection[int]) -> str | None:
    return f"{max(point_keys) + 1:032x}" if len(point_keys) == POINT_PAGE_SIZE else None


def check_index(storage: Storage, request: CheckRequest) -> VerificationPage:
    """Report an index that cannot serve, reading one page of its points a call.

    A repair begins here, and `continue_rebuild` ends it.
    """
    collection = storage.get_collection(request.collection)
    build_problem = partial(IntegrityProblem, collection=collection.name)
    try:
        if request.cursor is None:
            storage.index.store.check_integrity(collection.index_name)
        point_keys = _list_point_keys(storage, collection.index_name, request.cursor)
    except IndexDamaged as error:
        if storage.get_collection(collection.name).index_name != collection.index_name:
            return check_index(storage, request)  # another process has replaced it
        if request.repair:
            storage.index.start_rebuild(collection)
        return VerificationPage(problems=[build_problem(kind="damaged_index", detail=error.cause)])
    if collection.is_index_complete:
        return VerificationPage(images=len(point_keys), cursor=_build_next_cursor(point_keys))
    if request.repair:
        has_failed = queue.match_kinds(collection.key, INDEX_UPDATE) & queue.HAS_FAILED
        storage.database.write(
            lambda connection: queue.update_tasks(connection, has_failed, **queue.UNCLAIMED)
        )
    detail = "a rebuild of the vector index has not finished"
    return VerificationPage(problems=[build_problem(kind="incomplete_index", detail=detail)])


def _raise_update_error(storage: Storage, collection: CollectionRow) -> None:
    """Raise the error that a failed index update has left on its task, if there is one."""
    query = sa.select(tasks.c.error).where(
        queue.match_kinds(collection.key, INDEX_UPDATE), tasks.c.error.is_not(None)
    )
    with storage.database.read() as connection:
        if error := connection.scalar(query.limit(1)):
            raise Unavailable(error)


def continue_rebuild(storage: Storage, request: CheckRequest) -> VerificationPage:
    """Fill the index for a short time. The page has a cursor until the index is complete."""
    collection = storage.get_collection(request.collection)
    has_more = storage.index.replay_updates(collection, REPLAY_TIMEOUT_SECONDS)
    if (collection := storage.get_collection(collection.name)).is_index_complete:
        return VerificationPage()
    if not has_more:
        _raise_update_error(storage, collection)
    with storage.database.read() as connection:
        total = collections.count_ready_images(connection, collection.key)
    completed = min(total, storage.index.store.estimate_point_count(collection.index_name))
    progress = JobProgress(stage="rebuilding the index", completed=completed, total=total)
    return VerificationPage(progress=progress, cursor="running")


def _read_states(
    storage: Storage, collection_name: str, image_keys: Collection[int]
) -> tuple[CollectionRow, dict[int, _ImageState]]:
    """Return the collection, and the state of each of `image_keys` that has no pending update."""
    with storage.database.read_snapshot() as connection:
        collection = collections.get_collection(connection, collection_name)
        query = sa.select(
            *images.c["image_key", "collection_key", "image_id", "index_version", "state"]
        ).where(match_keys(image_keys))
        states = dict.fromkeys(image_keys, _ImageState()) | {
            key: _ImageState(image_id, version, state == "ready")
            for key, collection_key, image_id, version, state in fetch_rows(connection, query)
            if collection_key == collection.key
        }
        updates = sa.select(tasks.c.image_key).where(
            queue.match_images(image_keys, INDEX_UPDATE), queue.IS_OPEN
        )
        for image_key in fetch_values(connection, updates):
            del states[image_key]
    return collection, states


def _describe_mismatch(
    image_key: int, state: _ImageState, version: int | None
) -> tuple[ProblemKind, str] | None:
    """Return the problem with an image's point, if any. `version` is None without a point."""
    if version is None:
        return ("missing_point", "the vector index lacks the image") if state.is_ready else None
    if not state.is_ready:
        return "surplus_point", f"the point {image_key} belongs to no searchable image"
    if version == DIVERGED_VERSION:
        return "stale_point", "the replicas of the vector index disagree on the point"
    if version != state.index_version:
        return "stale_point", f"the point has version {version}; expected {state.index_version}"
    return None


def _rewrite_points(storage: Storage, collection: CollectionRow, image_keys: list[int]) -> None:
    def enqueue_updates(connection: sa.Connection) -> None:
        collections.get_collection(connection, collection.name, "shared")
        conditions = match_keys(image_keys), images.c.collection_key == collection.key, IS_READY
        queue.enqueue_for_matching(
            connection, INDEX_UPDATE, collection.key, get_arrival_priority(), *conditions
        )

    # A server keeps a point whose version is higher, as after a restore of an older catalog.
    storage.index.store.write_points(collection.index_name, [], image_keys)
    storage.database.write(enqueue_updates)
    if not storage.index.apply_updates(collection, image_keys):
        _raise_update_error(storage, collection)


def check_points(
    storage: Storage, request: CheckRequest, image_keys: Collection[int]
) -> list[IntegrityProblem]:
    """Compare the points of `image_keys` with the catalog, unless the whole index is unusable.

    The catalog is read before and after the index. Every change to a point raises its image's
    version and leaves a task, so an image that is the same in both reads was not being written.
    """
    collection, states = _read_states(storage, request.collection, image_keys)
    if not collection.is_index_complete:
        return []
    try:
        with _convert_read_errors(storage, collection.index_name):
            versions = storage.index.store.get_versions(collection.index_name, [*states])
    except IndexDamaged:  # `check_index` reports it
        return []
    mismatches = {
        key: mismatch
        for key, state in states.items()
        if (mismatch := _describe_mismatch(key, state, versions.get(key)))
    }
    if not mismatches:
        return []
    latest, latest_states = _read_states(storage, collection.name, mismatches)
    problems = {
        key: IntegrityProblem(
            kind=kind, collection=collection.name, id=states[key].image_id, detail=detail
        )
        for key, (kind, detail) in mismatches.items()
        if latest_states.get(key) == states[key] and latest.index_name == collection.index_name
    }
    if not (problems and request.repair):
        return [*problems.values()]
    _rewrite_points(storage, latest, [*problems])
    return [problem.mark_repaired() for problem in problems.values()]


def check_surplus_points(storage: Storage, request: CheckRequest) -> VerificationPage:
    """Check one page of the index for the points whose images are not in the collection."""
    collection = storage.get_collection(request.collection)
    point_keys: Collection[int] = ()
    with suppress(IndexDamaged):  # `check_index` reports it
        point_keys = _list_point_keys(storage, collection.index_name, request.cursor)
    _, states = _read_states(storage, collection.name, point_keys)
    unknown_keys = [key for key, state in states.items() if state.image_id is None]
    return VerificationPage(
        problems=check_points(storage, request, unknown_keys),
        images=len(point_keys),
        cursor=_build_next_cursor(point_keys),
    )
