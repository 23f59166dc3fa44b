"""The stored form of a feedback session."""

from datetime import UTC, datetime
from typing import NamedTuple

from pydantic import Field

from podoba_core.contracts.api.search import Judgments
from podoba_core.contracts.api.sessions import SessionInfo
from podoba_core.contracts.base import AliasedMessage, CollectionName, ImageBytes, Message
from podoba_core.contracts.filters import Where


class UploadedExample(Message):
    """A judged image that is not in the collection, with its packed signatures by key."""

    signatures: dict[str, ImageBytes]
    relevant: bool


class InitialHit(NamedTuple):
    """A hit in the ranking before any feedback. `box` and `weak` are passed on to the result."""

    id: str
    distance: float
    box: tuple[float, float, float, float] | None
    weak: bool | None


class InitialQuery(AliasedMessage):
    """The query that started a session, in a form that is the same for every kind of query."""

    query: str
    plan: str
    # The weights of the descriptors to learn from, by key.
    using: dict[str, float]
    # The query's packed signatures, if it is a whole image.
    signatures: dict[str, ImageBytes]
    # The query's id, if it is a stored image.
    id: str | None
    initial_ranking: list[InitialHit] = Field(alias="first")
    examples: list[UploadedExample]
    # The name of the feedback method.
    method: str
    where: Where
    group_by: str | None
    warnings: list[str]


class FeedbackRound(Judgments):
    """The judgments of one round."""

    # An idempotency token, so that adding or undoing the round is safe to retry.
    token: str


class SessionRecord(AliasedMessage):
    """A feedback session as the catalog stores it."""

    id: str
    collection: CollectionName
    initial_query: InitialQuery = Field(alias="origin")
    rounds: list[FeedbackRound]
    # The Unix time of the last use.
    used: float

    def list_judged_ids(self, is_relevant: bool) -> list[str]:
        """Return the ids of the images whose latest judgment equals `is_relevant`."""
        latest_judgments: dict[str, bool] = {}
        for feedback_round in self.rounds:
            latest_judgments |= dict.fromkeys(feedback_round.like, True) | dict.fromkeys(
                feedback_round.unlike, False
            )
        return [
            image_id for image_id, judgment in latest_judgments.items() if judgment == is_relevant
        ]

    def to_info(self) -> SessionInfo:
        """Return the public view of the session."""
        return SessionInfo(
            session=self.id,
            query=self.initial_query.query,
            rounds=len(self.rounds),
            like=self.list_judged_ids(True),
            unlike=self.list_judged_ids(False),
            used=datetime.fromtimestamp(round(self.used), UTC),
        )
