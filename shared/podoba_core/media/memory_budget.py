"""A per-process limit on the memory that concurrent image decoding uses."""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from podoba_core.contracts.errors import Busy
from podoba_core.contracts.limits import DEFAULT_DECODE_BYTES, ImageLimits

_MIN_TRIMMED_BYTES = 64_000_000
# glibc keeps freed memory in each thread's arena. Without trimming, the peaks of threads that
# decode one after another would accumulate.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


class _CannotGrowError(Exception):
    """Aborts an operation whose reservation cannot grow to `size` bytes without waiting."""

    def __init__(self, size: int) -> None:
        self.size = size


class MemoryBudget:
    """A semaphore that counts bytes. Each `run_within_budget` sets `capacity` from its limits."""

    def __init__(self) -> None:
        self.capacity = DEFAULT_DECODE_BYTES
        self.reset()

    def reset(self) -> None:
        """Discard all reservations."""
        self._condition = threading.Condition()
        # Granted and waiting reservations, in request order.
        self._sizes_by_token: dict[object, int] = {}
        self._waiting_tokens: set[object] = set()

    @property
    def waiting_count(self) -> int:
        """The number of reservations that are waiting for memory."""
        return len(self._waiting_tokens)

    def _can_grant(self, token: object, size: int) -> bool:
        """Return whether the reservation `token` can have `size` bytes now.

        It may overtake the oldest waiting reservation only if that cannot delay it.
        """
        granted_sizes = {
            other_token: other_size
            for other_token, other_size in self._sizes_by_token.items()
            if other_token is not token and other_token not in self._waiting_tokens
        }
        if sum(granted_sizes.values()) + size > max(self.capacity, size):
            return False
        tokens = list(self._sizes_by_token)
        for index, earlier_token in enumerate(tokens[: tokens.index(token)]):
            if earlier_token in self._waiting_tokens:
                overtaking_bytes = sum(
                    granted_sizes.get(later_token, 0) for later_token in tokens[index:]
                )
                waiting_bytes = self._sizes_by_token[earlier_token]
                return overtaking_bytes + size + waiting_bytes <= self.capacity
        return True

    @contextmanager
    def reserve(self, size: int, timeout: float | None = None) -> Iterator[Callable[[int], bool]]:
        """Reserve `size` bytes, or raise `Busy` after `timeout` seconds.

        A reservation larger than `capacity` is granted when no other holds memory. The context
        yields `try_grow(new_size)`, which returns whether it could grow without waiting.
        """
        token = object()

        def try_grow(new_size: int) -> bool:
            with self._condition:
                if new_size > self._sizes_by_token[token] and self._can_grant(token, new_size):
                    self._sizes_by_token[token] = new_size
                return new_size <= self._sizes_by_token[token]

        try:
            with self._condition:
                self._sizes_by_token[token] = size
                self._waiting_tokens.add(token)
                if not self._condition.wait_for(lambda: self._can_grant(token, size), timeout):
                    raise Busy(
                        "other images hold the decoding memory (PODOBA_MAX_DECODE_BYTES), and did "
                        "not release it within the timeout (PODOBA_QUERY_TIMEOUT)"
                    )
                self._waiting_tokens.remove(token)
                self._condition.notify_all()
            try:
                yield try_grow
            finally:
                if _malloc_trim and self._sizes_by_token[token] >= _MIN_TRIMMED_BYTES:
                    _malloc_trim(ctypes.c_size_t(0))
        finally:
            with self._condition:
                self._sizes_by_token.pop(token, None)
                self._waiting_tokens.discard(token)
                self._condition.notify_all()

    def run_within_budget[Result](
        self, limits: ImageLimits, operation: Callable[[RequireBytes], Result]
    ) -> Result:
        """Call `operation(require_bytes)`, which declares its total size before each allocation.

        If that size is not free, the operation is aborted, and called again once it is. No thread
        waits while it holds memory, so there is no deadlock. Raises `TooLarge` or `Busy`.
        """
        self.capacity = limits.max_decode_bytes

        def require_bytes(size: int) -> None:
            limits.check_decode_bytes(size)
            if not try_grow(size):
                raise _CannotGrowError(size)

        reserved_bytes, timeout = 0, limits.wait_timeout
        while True:
            start_time = time.monotonic()
            with self.reserve(reserved_bytes, timeout) as try_grow:
                if timeout is not None:
                    timeout = max(0, timeout - (time.monotonic() - start_time))
                try:
                    return operation(require_bytes)
                except _CannotGrowError as error:
                    reserved_bytes = error.size


type RequireBytes = Callable[[int], None]

DECODE_BUDGET = MemoryBudget()
if hasattr(os, "register_at_fork"):  # the threads that hold reservations do not survive a fork
    os.register_at_fork(after_in_child=DECODE_BUDGET.reset)
