"""Models for relevance feedback sessions."""

from datetime import datetime
from typing import Annotated

from pydantic import Field, StringConstraints

from podoba_core.contracts.api.search import Judgments, ResultOptions, SearchResult
from podoba_core.contracts.base import Message

SessionId = Annotated[str, StringConstraints(min_length=1, max_length=64)]


class Step(Judgments, ResultOptions):
    """A request that advances a session.

    With `like` or `unlike` it adds a round. With neither of them nor `undo`, it only returns the
    current hits.
    """

    undo: bool = Field(False, description="Undo the last round first.")


class SessionInfo(Message):
    """The state of a feedback session."""

    session: str = Field(description="The session's id.")
    query: str
    rounds: int = Field(description="The number of feedback rounds so far.")
    like: list[str] = Field(description="The ids of the images judged relevant.")
    unlike: list[str] = Field(description="The ids of the images judged irrelevant.")
    used: datetime = Field(description="When the session was last used.")


class Session(SessionInfo, SearchResult):
    """A feedback session with its current hits, which exclude the judged images."""
