"""An HTTP request's use of its slot: from before the body is read until its handler returns."""

import asyncio
import math
from collections.abc import Callable
from typing import Self

from anyio import CapacityLimiter, to_thread

from podoba.gateway.admission.limiter import ConcurrencyLimiter
from podoba_core.runtime.queueing_delay import measure_queueing_delay

QUEUE_TIMEOUT_SECONDS = 30
# A request whose body takes longer to arrive frees its slot until the body is complete.
BODY_GRACE_SECONDS = 0.1


class RequestSlot:
    """An asynchronous context manager that waits for a slot of `limiter`, or raises `Busy`."""

    def __init__(self, limiter: ConcurrencyLimiter) -> None:
        self._limiter = limiter

    async def _wait_for_decision(self, timeout_seconds: float | None) -> None:
        if not (decision := self._request.decision).done():
            # Unlike `await`, `wait` does not cancel the future, which only the limiter may set.
            await asyncio.wait([asyncio.wrap_future(decision)], timeout=timeout_seconds)

    async def __aenter__(self) -> Self:
        self._request = self._limiter.request_slot()
        try:
            await self._wait_for_decision(QUEUE_TIMEOUT_SECONDS)
            if not self._request.decision.done():
                self._limiter.reject_if_queued(self._request)
            if not self._request.decision.result():
                raise self._limiter.build_rejection_error()
        except BaseException:
            self._limiter.release_slot(self._request)
            raise
        self._suspension_timer = asyncio.get_running_loop().call_later(
            BODY_GRACE_SECONDS, self._limiter.suspend_request, self._request
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        self._suspension_timer.cancel()
        self._limiter.release_slot(self._request)

    async def run_handler[Result](self, handler: Callable[[], Result]) -> Result:
        """Run `handler` in a thread, and release the slot, so that a long poll holds none."""

        def run_and_release() -> Result:
            try:
                with measure_queueing_delay(self._limiter.record_sample):
                    return handler()
            finally:
                self._limiter.release_slot(self._request)

        self._suspension_timer.cancel()
        if not self._request.decision.done():
            self._limiter.resume_request(self._request)
            await self._wait_for_decision(None)
        # The slots bound the threads. AnyIO's default limiter is shared by all request classes.
        return await to_thread.run_sync(run_and_release, limiter=CapacityLimiter(math.inf))
