"""Detection of sustained overload, as opposed to a burst or a few parallel clients."""

import time
from collections.abc import Callable

OVERLOAD_SCORE = 8
MAX_SCORE = 16
# A rejection adds 1 to the score, so it grows while over one request in five is rejected.
COMPLETION_CREDIT = 0.25
RECOVERY_SECONDS = 3


class OverloadDetector:
    """Reports overload from when rejections accumulate until they become rare or stop."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._score = 0.0
        self._is_overloaded = False
        self._expires_at = 0.0

    @property
    def is_overloaded(self) -> bool:
        """Whether requests keep arriving faster than they complete."""
        return self._is_overloaded and self._clock() < self._expires_at

    def record_rejection(self) -> None:
        """Count a request that did not fit in the queue."""
        if self._clock() >= self._expires_at:
            self._score, self._is_overloaded = 0, False
        self._expires_at = self._clock() + RECOVERY_SECONDS
        self._score = min(MAX_SCORE, self._score + 1)
        self._is_overloaded |= self._score >= OVERLOAD_SCORE

    def record_completion(self) -> None:
        """Count a request that has run."""
        self._score = max(0, self._score - COMPLETION_CREDIT)
        self._is_overloaded &= self._score > 0
