"""Relevance feedback sessions: searches whose judgments are stored between requests."""

import secrets
import time
from functools import partial

from podoba.gateway.handlers import EndpointHandler, bind_endpoint
from podoba.gateway.search.feedback_ranker import FeedbackRanker
from podoba.gateway.search.service import SearchService
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts.api.search import Judgments, ResultOptions, Search
from podoba_core.contracts.api.sessions import Session, SessionInfo, Step
from podoba_core.contracts.api.uploads import QueryFiles
from podoba_core.contracts.documents.sessions import FeedbackRound, SessionRecord
from podoba_core.contracts.endpoints import feedback_endpoints
from podoba_core.contracts.rpc import feedback_storage
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.runtime.bus import Bus

SESSION_ID_BYTES = 10
ROUND_TOKEN_BYTES = 8


def _build_round(judgments: Judgments) -> FeedbackRound | None:
    """Return a round with a new idempotency token, or None if `judgments` is empty."""
    if not (judgments.like or judgments.unlike):
        return None
    token = secrets.token_hex(ROUND_TOKEN_BYTES)
    return FeedbackRound(like=judgments.like, unlike=judgments.unlike, token=token)


class SessionService:
    """Create, update and list feedback sessions, which the indexing service stores."""

    def __init__(
        self, bus: Bus, image_reader: StoredImageReader, search_service: SearchService
    ) -> None:
        self._bus = bus
        self._image_reader = image_reader
        self._search_service = search_service

    def build_handlers(self) -> list[EndpointHandler]:
        return [
            bind_endpoint(
                feedback_endpoints.start_session, partial(self.start_session, files=QueryFiles())
            ),
            bind_endpoint(feedback_endpoints.start_session_by_upload, self.start_session),
            bind_endpoint(feedback_endpoints.list_sessions, self.list_recent_sessions),
            bind_endpoint(feedback_endpoints.show_session, self.get_session),
            bind_endpoint(feedback_endpoints.mark_or_undo, self.apply_step),
            bind_endpoint(feedback_endpoints.end_session, self.end_session),
        ]

    def start_session(self, collection_name: str, request: Search, files: QueryFiles) -> Session:
        """Run a search and, if it succeeds, store it as a new session."""
        ranker = self._search_service.build_feedback_ranker(collection_name, request, files)
        first_round = _build_round(request)
        record = SessionRecord(
            id=secrets.token_hex(SESSION_ID_BYTES),
            collection=collection_name,
            initial_query=ranker.initial_query,
            rounds=[first_round] if first_round else [],
            used=time.time(),
        )
        session = self._build_session(record, ranker, request)
        self._bus.call(feedback_storage.CREATE_SESSION, record)
        return session

    def apply_step(self, collection_name: str, session_id: str, step: Step) -> Session:
        """Store the undo and the judgments in `step`, if any, and return the session's hits."""
        request = feedback_storage.ChangeSessionRequest.parse(
            {
                "collection": collection_name,
                "id": session_id,
                "undo": step.undo,
                "round": _build_round(step),
            }
        )
        self._image_reader.require_extracted(collection_name, [*step.like, *step.unlike])
        record = self._bus.call(feedback_storage.CHANGE_SESSION, request)
        return self._build_session(record, self._build_ranker(record), step)

    def build_session_ranker(
        self, collection_name: str, session_id: str, extra_judgments: Judgments
    ) -> FeedbackRanker:
        """Return the session's ranker, with `extra_judgments` as a round that is not stored."""
        request = feedback_storage.ChangeSessionRequest(collection=collection_name, id=session_id)
        record = self._bus.call(feedback_storage.CHANGE_SESSION, request)
        if extra_round := _build_round(extra_judgments):
            record = record.model_copy(update={"rounds": [*record.rounds, extra_round]})
        return self._build_ranker(record)

    def get_session(self, collection_name: str, session_id: str, options: ResultOptions) -> Session:
        return self.apply_step(collection_name, session_id, Step(**dict(options)))

    def end_session(self, collection_name: str, session_id: str) -> None:
        request = feedback_storage.SessionRequest.parse(
            {"collection": collection_name, "id": session_id}
        )
        self._bus.call(feedback_storage.END_SESSION, request)

    def list_recent_sessions(self, collection_name: str) -> list[SessionInfo]:
        """Return the most recently used sessions. Raises `NotFound` for an unknown collection."""
        collection = self._search_service.fetch_collection(collection_name)
        request = CollectionRequest(collection=collection.name)
        response = self._bus.call(feedback_storage.LIST_SESSIONS, request)
        return [record.to_info() for record in response.sessions]

    def _build_ranker(self, record: SessionRecord) -> FeedbackRanker:
        return FeedbackRanker(
            self._bus,
            self._search_service.fetch_collection(record.collection),
            record.initial_query,
            relevant_ids=record.list_judged_ids(is_relevant=True),
            irrelevant_ids=record.list_judged_ids(is_relevant=False),
        )

    def _build_session(
        self, record: SessionRecord, ranker: FeedbackRanker, options: ResultOptions
    ) -> Session:
        """Run `ranker`, and return its hits together with the session's state."""
        result = self._search_service.build_feedback_result(ranker, options)
        return Session(**(dict(result) | dict(record.to_info())))
