"""Concurrency limits: a fixed one, and one that follows the workers' capacity."""

import math

MIN_QUERY_LIMIT = 2
MAX_QUERY_LIMIT = 256
MIN_WINDOW_SAMPLE_COUNT = 8
# The limit grows below the first fraction of latency that is queueing delay, and shrinks above the
# second.
LOW_DELAY_FRACTION = 0.2
HIGH_DELAY_FRACTION = 0.35
DECREASE_FACTOR = 0.8


class FixedLimit:
    """A limit of `value` concurrent requests."""

    def __init__(self, value: int) -> None:
        self.value = value

    def add_sample(self, latency: float, delay: float, is_saturated: bool) -> None:
        """Take a finished request's latency and queueing delay, in seconds.

        `is_saturated` says whether all slots were in use when it finished.
        """


class AdaptiveLimit(FixedLimit):
    """A limit that grows until requests begin to wait for workers or for the gateway's CPU.

    The signal is a fraction of latency, so it needs no baseline, and holds for any mix of cheap and
    expensive requests, and for any number of gateways that share the workers.
    """

    def __init__(self) -> None:
        super().__init__(MIN_QUERY_LIMIT)
        self._samples: list[tuple[float, float, bool]] = []

    def add_sample(self, latency: float, delay: float, is_saturated: bool) -> None:
        self._samples.append((latency, delay, is_saturated))
        if len(self._samples) < max(MIN_WINDOW_SAMPLE_COUNT, self.value):
            return
        total_latency, total_delay, saturated_count = map(sum, zip(*self._samples, strict=True))
        is_limiting = saturated_count >= len(self._samples) / 2
        self._samples.clear()
        if total_delay > HIGH_DELAY_FRACTION * total_latency:
            self.value = max(MIN_QUERY_LIMIT, int(self.value * DECREASE_FACTOR))
        elif is_limiting and total_delay < LOW_DELAY_FRACTION * total_latency:
            self.value = min(MAX_QUERY_LIMIT, self.value + math.isqrt(self.value))
