"""Typed declarations of remote operations, and the names of the services and lanes."""

from dataclasses import dataclass
from typing import Literal

from podoba_core.contracts.base import CollectionName, EmptyMessage, Message

# Each service has one queue for interactive requests and one for background work.
Lane = Literal["query", "bulk"]
LANES: tuple[Lane, ...] = ("query", "bulk")
# The services that extract signatures, in the order in which an image passes through them.
SIGNATURE_SERVICES = ("extraction", "segmentation", "shape")
# The services whose bulk workers claim tasks from the indexing service.
TASK_SERVICES = ("extraction", "segmentation", "shape", "annotation", "feedback")
SERVICES = ("indexing", *TASK_SERVICES)


@dataclass(frozen=True)
class Operation[Request: Message, Response: Message]:
    """An operation of a service, with its request and response types.

    `action` is part of the name on the wire and is a metric label, so it must stay stable.
    """

    service: str
    action: str
    request: type[Request]
    response: type[Response]
    # A worker's child process that runs the operation for longer than this is killed.
    time_limit_seconds: float | None = None

    @property
    def name(self) -> str:
        """The name that routes a message to its handler."""
        return f"{self.service}.{self.action}"


# By service, the wake-up message that makes one of its bulk workers claim a batch of tasks.
WORK = {
    service: Operation(service, "work", EmptyMessage, EmptyMessage, time_limit_seconds=600)
    for service in TASK_SERVICES
}


class CollectionRequest(Message):
    """A request that concerns one collection."""

    collection: CollectionName
