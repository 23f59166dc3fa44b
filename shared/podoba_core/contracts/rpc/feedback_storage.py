"""Operations of the indexing service that store sessions, templates and concepts."""

from podoba_core.contracts.api.sessions import SessionId
from podoba_core.contracts.api.templates import Template
from podoba_core.contracts.base import EmptyMessage, Message, Name
from podoba_core.contracts.documents.sessions import FeedbackRound, SessionRecord
from podoba_core.contracts.rpc.operation import CollectionRequest, Operation


class SessionRequest(CollectionRequest):
    """A request that concerns one session."""

    id: SessionId


class ChangeSessionRequest(SessionRequest):
    """A request to undo the last round, to add a round, both, or only to read the session."""

    undo: bool = False
    round: FeedbackRound | None = None


class SessionRecords(Message):
    """The sessions of a collection."""

    sessions: list[SessionRecord]


class TemplatesRequest(CollectionRequest):
    """A request for the template `name`, or for all templates if it is None."""

    name: Name | None = None


class Templates(Message):
    """Templates, by name."""

    templates: dict[str, Template]


class SetTemplateRequest(CollectionRequest):
    """A request to store a template, or to delete it if `template` is None."""

    name: Name
    template: Template | None


class SetConceptsRequest(CollectionRequest):
    """A request to set concept definitions by name. None deletes a concept."""

    changes: dict[str, str | None]


CREATE_SESSION = Operation("indexing", "open_session", SessionRecord, EmptyMessage)
CHANGE_SESSION = Operation("indexing", "session", ChangeSessionRequest, SessionRecord)
LIST_SESSIONS = Operation("indexing", "sessions", CollectionRequest, SessionRecords)
END_SESSION = Operation("indexing", "end_session", SessionRequest, EmptyMessage)
GET_TEMPLATES = Operation("indexing", "templates", TemplatesRequest, Templates)
SET_TEMPLATE = Operation("indexing", "set_template", SetTemplateRequest, EmptyMessage)
SET_CONCEPTS = Operation("indexing", "set_concepts", SetConceptsRequest, EmptyMessage)
