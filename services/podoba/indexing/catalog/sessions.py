"""Feedback sessions. They are stored, so that any gateway can continue one."""

import time
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from podoba.indexing.catalog.collections import get_collection
from podoba.indexing.catalog.dialects import build_upsert, fetch_values
from podoba.indexing.catalog.schema import sessions
from podoba_core.contracts import limits
from podoba_core.contracts.documents.sessions import SessionRecord
from podoba_core.contracts.errors import Conflict, NotFound, TooLarge
from podoba_core.contracts.rpc import feedback_storage
from podoba_core.contracts.rpc.operation import CollectionRequest

RETENTION_DAYS = 30
MAX_LISTED_SESSIONS = 100


def _build_values(record: SessionRecord) -> dict[str, Any]:
    return {"used_at": record.used, "document": record.model_dump_json(exclude_unset=True)}


def insert_sessions(
    connection: sa.Connection, collection_key: int, records: Iterable[SessionRecord]
) -> None:
    """Insert sessions, skipping those whose id exists."""
    rows = [
        _build_values(record) | {"collection_key": collection_key, "session_id": record.id}
        for record in records
    ]
    if rows:
        connection.execute(build_upsert(connection, sessions).on_conflict_do_nothing(), rows)


def create_session(connection: sa.Connection, record: SessionRecord) -> None:
    """Store a new session, or raise `TooLarge` if the collection has `MAX_SESSIONS`."""
    collection = get_collection(connection, record.collection, "shared")
    count_query = sa.select(sa.func.count()).where(sessions.c.collection_key == collection.key)
    if connection.execute(count_query).scalar_one() >= limits.MAX_SESSIONS:
        raise TooLarge(f"a collection has at most {limits.MAX_SESSIONS:,} sessions; end some")
    insert_sessions(connection, collection.key, [record])


def _load_session(
    connection: sa.Connection, request: feedback_storage.SessionRequest, lock: bool
) -> tuple[SessionRecord, sa.ColumnElement[bool]]:
    """Return the session, and the condition that selects its row."""
    collection = get_collection(connection, request.collection)
    condition = (sessions.c.collection_key == collection.key) & (
        sessions.c.session_id == request.id
    )
    query = sa.select(sessions.c.document).where(condition)
    document = connection.scalar(query.with_for_update() if lock else query)
    if document is None:
        raise NotFound(
            f"there is no session {request.id!r} in the collection {request.collection!r}; "
            f"one lasts for {RETENTION_DAYS} days after its last round"
        )
    return SessionRecord.model_validate_json(document), condition


def get_session(
    connection: sa.Connection, request: feedback_storage.SessionRequest
) -> SessionRecord:
    """Return a session, or raise `NotFound`."""
    return _load_session(connection, request, lock=False)[0]


def change_session(
    connection: sa.Connection, request: feedback_storage.ChangeSessionRequest
) -> SessionRecord:
    """Remove the last round if `request.undo`, then append `request.round` if it is new."""
    record, condition = _load_session(connection, request, lock=True)
    if request.undo and not record.rounds:
        raise Conflict("the session has no round to undo")
    rounds = record.rounds[:-1] if request.undo else list(record.rounds)
    if request.round and request.round not in rounds:
        rounds.append(request.round)
    judgment_count = sum(len(judgments.like) + len(judgments.unlike) for judgments in rounds)
    if judgment_count > limits.MAX_JUDGMENTS:
        raise TooLarge(f"a session has at most {limits.MAX_JUDGMENTS:,} marks")
    record = record.model_copy(update={"rounds": rounds, "used": time.time()})
    connection.execute(sessions.update().where(condition), _build_values(record))
    return record


def list_sessions(
    connection: sa.Connection, request: CollectionRequest
) -> feedback_storage.SessionRecords:
    """Return the collection's most recently used sessions."""
    query = (
        sa.select(sessions.c.document)
        .where(sessions.c.collection_key == get_collection(connection, request.collection).key)
        .order_by(sessions.c.used_at.desc())
        .limit(MAX_LISTED_SESSIONS)
    )
    records = [*map(SessionRecord.model_validate_json, fetch_values(connection, query))]
    return feedback_storage.SessionRecords(sessions=records)


def delete_session(connection: sa.Connection, request: feedback_storage.SessionRequest) -> None:
    """Delete a session, or raise `NotFound`."""
    connection.execute(sessions.delete().where(_load_session(connection, request, lock=True)[1]))


def delete_expired_sessions(connection: sa.Connection) -> None:
    """Delete the sessions that were last used more than `RETENTION_DAYS` ago."""
    expiry = time.time() - RETENTION_DAYS * 24 * 3600
    connection.execute(sessions.delete().where(sessions.c.used_at < expiry))
