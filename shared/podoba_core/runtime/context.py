"""The id of the current request, which the bus propagates across services for logging."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

request_id: ContextVar[str] = ContextVar("request_id", default="")


@contextmanager
def bind_request_id(value: str) -> Iterator[None]:
    """Set `request_id` to `value` for the duration of the context."""
    token = request_id.set(value)
    try:
        yield
    finally:
        request_id.reset(token)
