"""The slots and the bounded queue of one class of requests."""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from podoba.gateway.admission.limits import FixedLimit
from podoba.gateway.admission.overload_detector import OverloadDetector
from podoba_core.contracts.errors import Busy
from podoba_core.runtime import metrics

MAX_SUSPENDED_REQUESTS = 256


class SlotRequest:
    """One request's claim to a slot. `decision` becomes True with the slot, False on rejection."""

    def __init__(self) -> None:
        self.decision = Future[bool]()


class ConcurrencyLimiter:
    """Grants at most `limit.value` slots, first in, first out. No method blocks.

    It is thread-safe, because a library's owner serves HTTP from two event loops.

    Parameters
    ----------
    min_queue_size
        The number of requests that may wait. The queue also holds two for each slot.
    overload_detector
        While it reports overload, only the newest requests wait, one for every four slots. A
        long queue absorbs a burst, but under sustained overload it only adds latency.
    """

    def __init__(
        self,
        request_class: str,
        limit: FixedLimit,
        min_queue_size: int,
        overload_detector: OverloadDetector | None = None,
    ) -> None:
        self._request_class = request_class
        self._limit = limit
        self._min_queue_size = min_queue_size
        self._overload_detector = overload_detector
        self._lock = threading.Lock()
        self._running: set[SlotRequest] = set()
        self._queue = deque[SlotRequest]()
        self._suspended: set[SlotRequest] = set()
        self._resuming = deque[SlotRequest]()
        self._rejection_counter = metrics.REQUESTS_REJECTED.labels(request_class)
        self._export_gauges()

    def _export_gauges(self) -> None:
        for gauge, value in (
            (metrics.REQUESTS_IN_FLIGHT, len(self._running)),
            (metrics.REQUESTS_QUEUED, len(self._queue) + len(self._suspended)),
            (metrics.CONCURRENCY_LIMIT, self._limit.value),
        ):
            gauge.labels(self._request_class).set(value)

    def _grant_free_slots(self) -> None:
        while len(self._running) < self._limit.value and (queue := self._resuming or self._queue):
            request = queue.popleft()
            self._suspended.discard(request)
            self._running.add(request)
            request.decision.set_result(True)

    def _reject_request(self, request: SlotRequest) -> None:
        self._queue.remove(request)
        self._rejection_counter.inc()
        request.decision.set_result(False)

    def _trim_queue(self) -> None:
        detector = self._overload_detector
        is_overloaded = detector and detector.is_overloaded
        if is_overloaded:
            queue_size = self._limit.value // 4
        else:
            queue_size = max(self._min_queue_size, 2 * self._limit.value)
        while len(self._queue) > queue_size:
            self._reject_request(self._queue[0 if is_overloaded else -1])
            if detector:
                detector.record_rejection()

    @contextmanager
    def _update_state(self) -> Iterator[None]:
        """Hold the lock for a change, and then decide the requests that it affects."""
        with self._lock:
            yield
            self._grant_free_slots()
            self._trim_queue()
            self._export_gauges()

    def request_slot(self) -> SlotRequest:
        """Return a new request, which must be passed to `release_slot` in any outcome."""
        request = SlotRequest()
        with self._update_state():
            self._queue.append(request)
        return request

    def reject_if_queued(self, request: SlotRequest) -> None:
        """Reject `request` unless it has been decided."""
        with self._update_state():
            if request in self._queue:
                self._reject_request(request)

    def suspend_request(self, request: SlotRequest) -> None:
        """Free the slot of an admitted request that cannot use it yet, until `resume_request`."""
        with self._update_state():
            if request in self._running and len(self._suspended) < MAX_SUSPENDED_REQUESTS:
                self._running.remove(request)
                self._suspended.add(request)
                request.decision = Future()

    def resume_request(self, request: SlotRequest) -> None:
        """Give `request`, if it is suspended, the next free slot. It is never rejected."""
        with self._update_state():
            if request in self._suspended:
                self._resuming.append(request)

    def record_sample(self, latency: float, delay: float) -> None:
        """Take the latency and the queueing delay of a request that still has its slot."""
        with self._lock:
            self._limit.add_sample(latency, delay, len(self._running) >= self._limit.value)
            if self._overload_detector:
                self._overload_detector.record_completion()

    def release_slot(self, request: SlotRequest) -> None:
        """Remove `request` in any state. A second call has no effect."""
        with self._update_state():
            self._running.discard(request)
            self._suspended.discard(request)
            for queue in (self._queue, self._resuming):
                with suppress(ValueError):
                    queue.remove(request)

    def build_rejection_error(self) -> Busy:
        """Return the error for a rejected request."""
        return Busy(
            f"the gateway is overloaded with {self._request_class} requests: it runs "
            f"{self._limit.value} concurrently, and cannot queue this one"
        )
