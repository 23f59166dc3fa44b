"""The claim of tasks, the renewal of their lease, and the commit of their results."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from podoba_core.contracts.base import EmptyMessage, Message
from podoba_core.contracts.errors import PodobaError, Unavailable
from podoba_core.contracts.rpc import tasks
from podoba_core.contracts.rpc.operation import Operation
from podoba_core.runtime.bus import Bus

# After this long, a worker commits the results that it has and releases the rest of its batch.
MAX_BATCH_SECONDS = 5
RETRY_DELAY_SECONDS = 3
COMMIT_TIMEOUT_SECONDS = 20
COMMIT_RETRY_SECONDS = 0.5


@contextmanager
def _claim_batch(bus: Bus, claim: tasks.ClaimRequest) -> Iterator[tasks.Batch]:
    """Yield the claimed batch. `Unavailable` abandons its lease, which then costs no attempt."""
    try:
        yield bus.call(tasks.CLAIM, claim, "bulk")
    except Unavailable:  # a claim that timed out may have been granted too
        bus.lease_registry.mark_abandoned(claim.lease_owner)
        raise


@contextmanager
def lease_batch(
    bus: Bus,
    claim: tasks.ClaimRequest,
    wake_up: Operation[EmptyMessage, EmptyMessage],
    lease_seconds: float,
) -> Iterator[tasks.Batch]:
    """Claim a batch, which may be empty, and renew its lease in the background.

    At the time limit of `wake_up` the worker counts as hung: the lease is no longer renewed or
    reported as running. That message is sent before and after the block, so that other workers
    claim any remaining tasks.
    """
    lease_owner, finished = uuid.uuid4().hex, threading.Event()
    renewal_deadline = time.monotonic() + (wake_up.time_limit_seconds or 0)
    lease_fields = {"lease_owner": lease_owner, "lease_states": bus.lease_registry.get_states()}
    registration = ExitStack()

    def renew_lease() -> None:
        while not finished.wait(lease_seconds / 3):
            if time.monotonic() >= renewal_deadline:
                registration.close()
                return
            with suppress(PodobaError):
                bus.call(tasks.RENEW, tasks.RenewRequest(lease_owner=lease_owner), "bulk")

    registration.enter_context(bus.lease_registry.mark_running(lease_owner))
    with registration, _claim_batch(bus, claim.model_copy(update=lease_fields)) as batch:
        if batch.collection is None:
            yield batch
            return
        threading.Thread(target=renew_lease, daemon=True).start()
        try:
            bus.wake_workers(wake_up)
            yield batch
        finally:
            finished.set()
    bus.wake_workers(wake_up)


def commit_results[Request: Message, Response: Message](
    bus: Bus, operation: Operation[Request, Response], request: Request
) -> None:
    """Call `operation`, retrying on `Unavailable` for up to `COMMIT_TIMEOUT_SECONDS`.

    A short outage of the indexing service then loses no results.
    """
    deadline = time.monotonic() + COMMIT_TIMEOUT_SECONDS
    while True:
        try:
            bus.call(operation, request, "bulk")
            return
        except Unavailable:
            if time.monotonic() > deadline or bus.closing.wait(COMMIT_RETRY_SECONDS):
                raise
