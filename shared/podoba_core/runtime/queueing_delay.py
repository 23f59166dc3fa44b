"""Measurement of how long a request waits for a worker or for a CPU core."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_service_durations: ContextVar[list[float]] = ContextVar("service_durations")


def record_service_time(seconds: float) -> None:
    """Record that another process worked on the current request for `seconds`."""
    _service_durations.get([]).append(seconds)


@contextmanager
def measure_queueing_delay(on_sample: Callable[[float, float], None]) -> Iterator[None]:
    """Call `on_sample` with the block's latency and its queueing delay, both in seconds.

    The delay is the time in which neither this thread nor a worker was working on the request.
    """
    service_durations: list[float] = []
    token = _service_durations.set(service_durations)
    start_time, start_cpu_time = time.perf_counter(), time.thread_time()
    try:
        yield
    finally:
        _service_durations.reset(token)
        latency = time.perf_counter() - start_time
        on_sample(latency, latency - (time.thread_time() - start_cpu_time) - sum(service_durations))
