"""Temporary limiting of BLAS to one thread, without changing the host program's setting for good.

Podoba's matrix products are small, and the pool's threads spin after each one, which doubles the
time of a search.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController


class SingleThreadedBlas:
    """A thread-safe factory of contexts. BLAS uses one thread while any of them is active."""

    def __init__(self) -> None:
        self._pools = ThreadpoolController().select(user_api="blas")
        self._lock = threading.Lock()
        self._active_count = 0
        self._exit_stack = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._active_count:
                self._exit_stack.enter_context(self._pools.limit(limits=1))
            self._active_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._active_count -= 1
                if not self._active_count:
                    self._exit_stack.close()
