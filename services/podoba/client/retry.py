"""Repetition of a call that the gateway rejected with `Busy`, and that therefore had no effect."""

import random
import time
from collections.abc import Callable

from podoba_core.contracts.errors import Busy

MAX_BACKOFF_FACTOR = 4


def call_with_retries[Result](action: Callable[[], Result], timeout_seconds: float) -> Result:
    """Return `action()`, or raise its `Busy` if a retry would start after `timeout_seconds`.

    Each delay is at least the error's `retry_after_seconds`. Its random part grows with each
    attempt, so that clients that were rejected together do not return together.
    """
    deadline, max_factor = time.monotonic() + timeout_seconds, 1.5
    while True:
        try:
            return action()
        except Busy as error:
            delay = error.retry_after_seconds * random.uniform(1, max_factor)
            if time.monotonic() + delay > deadline:
                raise
        time.sleep(delay)
        max_factor = min(MAX_BACKOFF_FACTOR, max_factor + 0.5)
