"""The state of leases as their workers report it, outside the catalog.

Under overload a live worker's calls to the indexing service time out, so its lease expires just as
a dead worker's does. The registry tells the two apart without a call to that service.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from podoba_core.contracts.rpc.tasks import LeaseStates

MAX_ABANDONED_LEASES = 1000


class LeaseRegistry(Protocol):
    """Records which leases have a live worker, and which were abandoned after a timeout."""

    def mark_running(self, lease_owner: str) -> AbstractContextManager[None]:
        """Report the lease as running until the context exits or this process dies."""

    def mark_abandoned(self, lease_owner: str) -> None:
        """Report that the lease's worker could not reach the indexing service."""

    def get_states(self) -> LeaseStates:
        """Return the running leases and the most recently abandoned ones."""


class LocalLeaseRegistry:
    """The registry of the workers in one process."""

    def __init__(self) -> None:
        self._running: set[str] = set()
        self._abandoned = deque[str](maxlen=MAX_ABANDONED_LEASES)

    @contextmanager
    def mark_running(self, lease_owner: str) -> Iterator[None]:
        self._running.add(lease_owner)
        try:
            yield
        finally:
            self._running.remove(lease_owner)

    def mark_abandoned(self, lease_owner: str) -> None:
        self._abandoned.append(lease_owner)

    def get_states(self) -> LeaseStates:
        return LeaseStates(running=list(self._running), abandoned=list(self._abandoned))
