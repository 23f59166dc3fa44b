"""The stored form of a webhook event in the outbox."""

from typing import Any

from podoba_core.contracts.api.events import EventType
from podoba_core.contracts.base import Message


class Delivery(Message):
    """One event for one webhook, stored until it is delivered or abandoned."""

    id: str
    collection: str
    # The webhook's name.
    webhook: str
    type: EventType
    data: dict[str, Any]
    # Unix times of the event, and of the next delivery attempt.
    created: float
    due: float
    attempts: int = 0
