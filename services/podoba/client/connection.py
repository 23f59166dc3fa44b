"""The interface through which the Python API calls a gateway's endpoints."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol

from podoba_core.contracts.endpoints.base import Endpoint


class Transport(Protocol):
    """Calls endpoints: a `Gateway` in this process, or an `HttpTransport`."""

    def call[**Arguments, Response](
        self,
        endpoint: Endpoint[Arguments, Response],
        /,
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Response:
        """Call one endpoint, and return its response."""


class Connection(ABC):
    """Provides a transport, and may replace it when its gateway exits."""

    @abstractmethod
    def run_action[Result](
        self, action: Callable[[Transport], Result], needs_background_work: bool = False
    ) -> Result:
        """Return `action(transport)`. If the transport is replaced, `action` is run again.

        `needs_background_work` says that the caller is going to wait for a job.
        """

    @abstractmethod
    def close(self) -> None:
        """Release the transport, and the library if this process owns it."""

    def call[**Arguments, Response](
        self,
        endpoint: Endpoint[Arguments, Response],
        /,
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Response:
        """Call one endpoint, and return its response."""
        return self.run_action(
            lambda transport: transport.call(endpoint, *arguments, **keywords),
            endpoint.waits_for_job,
        )
