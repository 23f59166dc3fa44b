"""The message bus interface, through which services call each other."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from podoba_core.contracts.base import EmptyMessage, Message
from podoba_core.contracts.errors import PodobaError, Unavailable
from podoba_core.contracts.rpc.operation import Lane, Operation
from podoba_core.runtime import metrics
from podoba_core.runtime.context import bind_request_id
from podoba_core.runtime.lease_registry import LeaseRegistry, LocalLeaseRegistry

QUEUED_WAKE_UP_COUNT = 2
_ALLOCATOR_WARM_UP_BYTES = 24_000_000


@dataclass(frozen=True)
class Handler:
    """An operation, and the function that implements it."""

    operation: Operation[Any, Any]
    function: Callable[[Any], Message]


def bind_handler[Request: Message, Response: Message](
    operation: Operation[Request, Response], function: Callable[[Request], Response]
) -> Handler:
    """Create a `Handler`, so that the type checker verifies `function` against `operation`."""
    return Handler(operation, function)


def build_timeout_error(operation: Operation[Any, Any], timeout: float) -> Unavailable:
    """Return the error for a call that got no response within `timeout` seconds."""
    return Unavailable(f"{operation.name} timed out after {timeout:g} s")


class Bus(ABC):
    """A transport for requests to services, and the registry of this process's handlers."""

    def __init__(self) -> None:
        # Once glibc has freed a block this large, it keeps memory for the next image or message
        # instead of returning it to the system each time. That saves a sixth of `fast` indexing.
        bytes(_ALLOCATOR_WARM_UP_BYTES)
        self.handlers: dict[str, Handler] = {}
        # Set on shutdown. Long-running handlers poll it and stop early.
        self.closing = threading.Event()
        self.lease_registry: LeaseRegistry = LocalLeaseRegistry()

    def register_handlers(self, handlers: Iterable[Handler]) -> None:
        """Make this process serve `handlers`."""
        self.handlers |= {handler.operation.name: handler for handler in handlers}

    def run_handler[Request: Message, Response: Message](
        self, operation: Operation[Request, Response], request: Request
    ) -> Response:
        """Run a handler that is registered in this process, and record its metrics."""
        start_time, outcome = time.perf_counter(), PodobaError.code
        try:
            response: Any = self.handlers[operation.name].function(request)
            outcome = "ok"
            return cast(Response, response)
        except PodobaError as error:
            outcome = error.code
            raise
        finally:
            duration = time.perf_counter() - start_time
            metrics.TASKS.labels(operation.service, operation.action, outcome).inc()
            metrics.TASK_SECONDS.labels(operation.service, operation.action).observe(duration)

    @abstractmethod
    def call[Request: Message, Response: Message](
        self,
        operation: Operation[Request, Response],
        request: Request,
        lane: Lane = "query",
        timeout: float | None = None,
    ) -> Response:
        """Send a request and wait for the response.

        `timeout` is in seconds; None selects the implementation's default. Raises the handler's
        error, or `Unavailable` if there is no response.
        """

    @abstractmethod
    def send[Request: Message](
        self, operation: Operation[Request, EmptyMessage], request: Request
    ) -> None:
        """Queue a bulk message without waiting for it to be handled.

        The message may be lost or delivered twice; the reconciler compensates for either.
        """

    @abstractmethod
    def get_queue_depth(self, service: str, lane: Lane) -> int:
        """Return the number of messages in the queue."""

    @abstractmethod
    def get_queue_age(self, service: str, lane: Lane) -> float:
        """Return the seconds that the oldest message has waited, or 0 for an empty queue."""

    @abstractmethod
    def has_worker(self, service: str, lane: Lane) -> bool:
        """Return whether any worker consumes the queue."""

    @abstractmethod
    def close(self) -> None:
        """Release the bus's threads and connections."""

    def wake_workers(self, operation: Operation[EmptyMessage, EmptyMessage]) -> None:
        """Fill the service's bulk queue with wake-up messages, so that idle workers claim tasks."""
        # A wake-up message is for any pending task, so it carries no request id. Failing to send
        # one is harmless, since the reconciler sends them too.
        with bind_request_id(""), suppress(Unavailable):
            for _ in range(QUEUED_WAKE_UP_COUNT - self.get_queue_depth(operation.service, "bulk")):
                self.send(operation, EmptyMessage())
