"""Periodic tasks. Any process may reconcile; the other tasks need the leader lease."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress

from podoba.gateway.service import Gateway
from podoba.scheduler.webhook_sender import WebhookSender
from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.errors import PodobaError
from podoba_core.contracts.rpc import extraction, indexing
from podoba_core.contracts.rpc.operation import WORK
from podoba_core.runtime.bus import Bus

log = logging.getLogger(__name__)

CLEANUP_INTERVAL_SECONDS = 3600
FIRST_CLEANUP_DELAY_SECONDS = 60
WARNING_INTERVAL_SECONDS = 30
MAX_LEASE_RENEWAL_INTERVAL_SECONDS = 2
LEASE_REQUEST_TIMEOUT_SECONDS = 5


class PeriodicTask:
    """Calls `step` repeatedly in a new thread, and logs its errors.

    The next call follows at once if `step` returns True, and otherwise after `interval_seconds`.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[], bool | None],
        interval_seconds: float = 1,
        initial_delay_seconds: float = 0,
    ) -> None:
        self._step = step
        self._interval_seconds = interval_seconds
        self._initial_delay_seconds = initial_delay_seconds
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name=name, daemon=True)
        self._thread.start()

    def _run_loop(self) -> None:
        next_warning_at = 0.0
        self._stop_event.wait(self._initial_delay_seconds)
        while not self._stop_event.is_set():
            try:
                if self._step():
                    continue
            except PodobaError as error:
                if time.monotonic() > next_warning_at:
                    next_warning_at = time.monotonic() + WARNING_INTERVAL_SECONDS
                    log.warning("%s: %s", self._thread.name, error)
            except Exception:
                log.exception("%s failed", self._thread.name)
            self._stop_event.wait(self._interval_seconds)

    def close(self) -> None:
        """Stop the task, and wait for its current step to end."""
        self._stop_event.set()
        self._thread.join()


def dispatch_unclaimed_work(bus: Bus) -> bool:
    """Queue the work that no worker holds: after a crash, a loss of Redis's data, or a backoff.

    Return whether the next call should follow at once.
    """
    unclaimed_work = bus.call(indexing.RECONCILE, EmptyMessage(), "bulk")
    for job_id in unclaimed_work.scans:
        bus.send(extraction.SCAN, indexing.JobId(id=job_id))
    for service in unclaimed_work.services:
        bus.wake_workers(WORK[service])
    return unclaimed_work.has_more


class Scheduler:
    """Runs the watchers, the stream consumer and the webhook sender while it is the leader.

    With `is_standalone`, no other process shares the catalog, so it leads without a lease.
    """

    def __init__(self, gateway: Gateway, is_standalone: bool) -> None:
        self._gateway = gateway
        self._is_standalone = is_standalone
        self._lease_owner = uuid.uuid4().hex
        self._leader_tasks: ExitStack | None = None  # None unless this process is the leader
        self._last_renewal_at = 0.0
        self._next_cleanup_at = time.monotonic() + FIRST_CLEANUP_DELAY_SECONDS
        self._stream_consumer = None
        if gateway.settings.stream:
            from podoba.scheduler.stream_consumer import StreamConsumer

            self._stream_consumer = StreamConsumer(gateway)
        interval = min(MAX_LEASE_RENEWAL_INTERVAL_SECONDS, gateway.settings.lease_seconds / 4)
        self._election_task = PeriodicTask("scheduler", self._update_leadership, interval)

    def _acquire_leader_lease(self, lease_seconds: float) -> bool:
        """Acquire or renew the lease, and return whether it was granted. 0 seconds releases it."""
        request = indexing.LeaderLeaseRequest(lease_owner=self._lease_owner, seconds=lease_seconds)
        response = self._gateway.bus.call(
            indexing.ACQUIRE_LEADER_LEASE, request, "bulk", LEASE_REQUEST_TIMEOUT_SECONDS
        )
        return response.granted

    def _update_leadership(self) -> None:
        """Renew the lease, start or stop the leader's tasks, and send the cleanup when due."""
        lease_seconds = self._gateway.settings.lease_seconds
        try:
            is_leader = self._is_standalone or self._acquire_leader_lease(lease_seconds)
        except PodobaError:
            # The tasks must stop before the lease expires and another process acquires it.
            if time.monotonic() - self._last_renewal_at > lease_seconds / 2:
                self._stop_leader_tasks()
            raise
        self._last_renewal_at = time.monotonic()
        if not is_leader:
            self._stop_leader_tasks()
        elif self._leader_tasks is None:
            self._start_leader_tasks()
        elif time.monotonic() > self._next_cleanup_at:
            self._next_cleanup_at = time.monotonic() + CLEANUP_INTERVAL_SECONDS
            self._gateway.bus.send(indexing.DELETE_EXPIRED, EmptyMessage())

    def _start_leader_tasks(self) -> None:
        from podoba.scheduler.watchers import WatcherManager

        log.info("this process is the scheduler")
        self._leader_tasks = ExitStack()
        watcher_manager = WatcherManager(self._gateway)
        self._leader_tasks.callback(watcher_manager.close)
        webhook_sender = WebhookSender(self._gateway.settings, self._gateway.bus)
        steps: dict[str, Callable[[], bool | None]] = {
            "watches": watcher_manager.sync_watchers,
            "webhooks": webhook_sender.send_due_deliveries,
        }
        if self._stream_consumer:
            steps["stream"] = self._stream_consumer.consume_batch
        for task_name, step in steps.items():
            self._leader_tasks.callback(PeriodicTask(task_name, step).close)

    def _stop_leader_tasks(self) -> None:
        if self._leader_tasks:
            self._leader_tasks.close()
            self._leader_tasks = None

    def close(self) -> None:
        """Stop all tasks, and release the lease so that another process takes over at once."""
        self._election_task.close()
        was_leader = self._leader_tasks is not None
        self._stop_leader_tasks()
        if was_leader and not self._is_standalone:
            with suppress(PodobaError):
                self._acquire_leader_lease(0)
