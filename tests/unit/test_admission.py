"""The concurrency limiter, the overload detector and the adaptive limit, on a simulated clock."""

import heapq
import random
import statistics
from itertools import count

import pytest

from podoba.gateway.admission import limiter as limiter_module
from podoba.gateway.admission.limiter import ConcurrencyLimiter
from podoba.gateway.admission.limits import (
    MIN_QUERY_LIMIT,
    MIN_WINDOW_SAMPLE_COUNT,
    AdaptiveLimit,
    FixedLimit,
)
from podoba.gateway.admission.overload_detector import RECOVERY_SECONDS, OverloadDetector
from podoba.gateway.admission.request_classes import create_limiters
from podoba_core.runtime.queueing_delay import measure_queueing_delay, record_service_time
from podoba_core.runtime.settings import Settings

MEAN_SERVICE_SECONDS = 0.1
MAX_SERVICE_SECONDS = 1.5 * MEAN_SERVICE_SECONDS


class Simulation:
    """Gateways with adaptive limits, in front of workers that share one queue."""

    def __init__(self, worker_count, gateway_count=1):
        self.now, self.rng = 0, random.Random(1)
        self.capacity = worker_count / MEAN_SERVICE_SECONDS
        self.limits = [AdaptiveLimit() for _ in range(gateway_count)]
        self.limiters = [
            ConcurrencyLimiter("simulated", limit, 16, OverloadDetector(lambda: self.now))
            for limit in self.limits
        ]
        self.latencies, self.rejection_count = [], 0
        self.set_worker_count(worker_count)
        self._events, self._event_numbers = [], count()

    def set_worker_count(self, worker_count):
        self._worker_free_times = [self.now] * worker_count

    def schedule(self, delay, action):
        heapq.heappush(self._events, (self.now + delay, next(self._event_numbers), action))

    def send_request(self, on_response=lambda is_admitted: None):
        limiter, sent_at = self.rng.choice(self.limiters), self.now
        request = limiter.request_slot()

        def handle_decision():
            if not request.decision.result():
                self.rejection_count += 1
                on_response(False)
                return
            service_seconds = self.rng.uniform(0.5, 1.5) * MEAN_SERVICE_SECONDS
            delay = max(0, heapq.heappop(self._worker_free_times) - self.now)
            heapq.heappush(self._worker_free_times, self.now + delay + service_seconds)

            def complete_request():
                limiter.record_sample(delay + service_seconds, delay)
                limiter.release_slot(request)
                self.latencies.append(self.now - sent_at)
                on_response(True)

            self.schedule(delay + service_seconds, complete_request)

        request.decision.add_done_callback(lambda _: self.schedule(0, handle_decision))

    def start_client(self):
        """Start a client that sends requests in sequence, and waits 2 s after a rejection."""
        self.send_request(lambda is_ok: self.schedule(0 if is_ok else 2, self.start_client))

    def run_for(self, seconds, rate=0):
        """Reset the results, and run with `rate` additional requests a second."""
        self.latencies, self.rejection_count, end_time = [], 0, self.now + seconds
        for _ in range(int(rate * seconds)):
            self.schedule(self.rng.uniform(0, seconds), self.send_request)
        while self._events and self._events[0][0] <= end_time:
            self.now, _, action = heapq.heappop(self._events)
            action()
        self.now = end_time


def get_decisions(requests):
    return [request.decision.result() if request.decision.done() else None for request in requests]


@pytest.mark.parametrize(("worker_count", "gateway_count"), [(2, 1), (8, 3), (40, 1), (40, 4)])
def test_triple_load_keeps_throughput_and_bounds_latency(worker_count, gateway_count):
    simulation = Simulation(worker_count, gateway_count)
    simulation.run_for(6, 3 * simulation.capacity)
    simulation.run_for(6, 3 * simulation.capacity)
    assert len(simulation.latencies) > 0.85 * 6 * simulation.capacity
    assert statistics.quantiles(simulation.latencies, n=20)[-1] < 2 * MAX_SERVICE_SECONDS


def test_adaptive_limit_shrinks_when_workers_are_removed():
    simulation = Simulation(20)
    simulation.run_for(6, 400)
    assert simulation.limits[0].value >= 20
    simulation.set_worker_count(2)
    simulation.run_for(20, 100)
    assert simulation.limits[0].value <= 4


def test_adaptive_limit_does_not_grow_while_slots_are_free():
    limit = AdaptiveLimit()
    for _ in range(100):
        limit.add_sample(latency=1, delay=0, is_saturated=False)
    assert limit.value == MIN_QUERY_LIMIT


def test_sixteen_parallel_clients_are_never_rejected():
    simulation = Simulation(1)
    for _ in range(16):
        simulation.start_client()
    simulation.run_for(60)
    assert simulation.rejection_count == 0
    assert len(simulation.latencies) > 500


def test_parallel_clients_are_not_rejected_after_overload_ends():
    simulation = Simulation(2)
    for _ in range(8):
        simulation.start_client()
    simulation.run_for(10, 3 * simulation.capacity)
    assert simulation.rejection_count > 0
    simulation.run_for(20)
    simulation.run_for(20)
    assert simulation.rejection_count == 0


def test_overload_expires_without_traffic():
    simulation = Simulation(2)
    simulation.run_for(5, 3 * simulation.capacity)
    simulation.run_for(RECOVERY_SECONDS)
    for _ in range(16):
        simulation.send_request()
    simulation.run_for(5)
    assert (len(simulation.latencies), simulation.rejection_count) == (16, 0)


def test_limiter_grants_in_order_and_rejects_past_queue_size():
    limiter = ConcurrencyLimiter("test", FixedLimit(1), 3)
    requests = [limiter.request_slot() for _ in range(5)]
    assert get_decisions(requests) == [True, None, None, None, False]
    limiter.release_slot(requests[1])  # canceled while it waits
    limiter.release_slot(requests[0])
    limiter.release_slot(requests[0])
    assert get_decisions(requests[2:4]) == [True, None]


def test_resumed_request_precedes_queue_and_respects_limit():
    limiter = ConcurrencyLimiter("test", FixedLimit(1), 3)
    requests = slow, second, _ = [limiter.request_slot() for _ in range(3)]
    limiter.suspend_request(slow)
    limiter.resume_request(slow)
    assert get_decisions(requests) == [None, True, None]
    limiter.release_slot(second)
    assert get_decisions(requests) == [True, True, None]


def test_request_past_suspension_limit_keeps_its_slot(monkeypatch):
    monkeypatch.setattr(limiter_module, "MAX_SUSPENDED_REQUESTS", 1)
    limiter = ConcurrencyLimiter("test", FixedLimit(1), 3)
    requests = [limiter.request_slot() for _ in range(3)]
    for request in requests[:2]:
        limiter.suspend_request(request)
    assert get_decisions(requests) == [None, True, None]


@pytest.mark.parametrize(
    ("settings", "slot_count"),
    [
        ({"threads": 1}, 2),
        ({"threads": 12}, 6),
        ({"threads": 12, "broker_url": "redis://127.0.0.1"}, 3),
        ({"max_concurrent_queries": 5, "broker_url": "redis://127.0.0.1"}, 5),
    ],
)
def test_search_limit_adapts_only_with_broker_and_no_fixed_limit(settings, slot_count):
    limiter = create_limiters(Settings(**settings))["search"]
    requests = [limiter.request_slot() for _ in range(10)]
    for _ in range(MIN_WINDOW_SAMPLE_COUNT):
        limiter.record_sample(latency=1, delay=0)
    limiter.release_slot(requests.pop())
    assert get_decisions(requests).count(True) == slot_count


def test_queueing_delay_excludes_service_time():
    samples = []
    with measure_queueing_delay(lambda latency, delay: samples.append(latency - delay)):
        record_service_time(100)
        record_service_time(200)
    record_service_time(400)
    assert samples == [pytest.approx(300, abs=10)]
