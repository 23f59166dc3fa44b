"""Prometheus metrics. With PROMETHEUS_MULTIPROC_DIR set, forked processes are aggregated."""

import os
from itertools import product

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, multiprocess

from podoba_core.contracts import analyses

_REQUEST_BUCKETS_SECONDS = (
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1,
    2.5,
    5,
    10,
    30,
)
_INDEXING_BUCKETS_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 15, 30, 60, 300, 900, 3600, 14400)

REQUESTS = Counter("podoba_http_requests", "HTTP requests", ["method", "route", "status"])
REQUEST_SECONDS = Histogram(
    "podoba_http_request_seconds",
    "Time to answer",
    ["method", "route"],
    buckets=_REQUEST_BUCKETS_SECONDS,
)
REQUESTS_REJECTED = Counter("podoba_requests_rejected", "Requests refused for overload", ["class"])
REQUESTS_IN_FLIGHT, REQUESTS_QUEUED, CONCURRENCY_LIMIT = (
    Gauge(name, description, ["class"], multiprocess_mode="livesum")
    for name, description in (
        ("podoba_requests_in_flight", "Requests that hold a slot"),
        ("podoba_requests_queued", "Requests that wait for a slot or for their body"),
        ("podoba_concurrency_limit", "The number of slots"),
    )
)
TASKS = Counter("podoba_tasks", "Handlers run", ["service", "action", "outcome"])
TASK_SECONDS = Histogram(
    "podoba_task_seconds",
    "Time in a handler",
    ["service", "action"],
    buckets=_REQUEST_BUCKETS_SECONDS,
)
STAGE_SECONDS = Histogram(
    "podoba_stage_seconds",
    "Time of a plan's stage",
    ["op", "using"],
    buckets=_REQUEST_BUCKETS_SECONDS,
)
STAGES_SKIPPED = Counter("podoba_stages_skipped", "Optional stages that were down or late")
IMAGES = Counter("podoba_images_processed", "Images whose extraction ended", ["outcome"])
SEARCHABLE_SECONDS = Histogram(
    "podoba_accepted_to_searchable_seconds",
    "From accepted to searchable",
    buckets=_INDEXING_BUCKETS_SECONDS,
)
ANALYSES = Counter("podoba_chores", "Images checked for copies, or labelled", ["chore", "outcome"])
DELIVERIES = Counter("podoba_webhook_attempts", "Webhook attempts", ["outcome"])
STREAM_ENTRIES = Counter("podoba_stream_entries", "Entries read from the stream", ["outcome"])
OPTIMIZATIONS = Counter("podoba_optimizations", "Rebuilds of an embedded index", ["outcome"])

# Initialize each series to zero, so that PromQL's `rate` includes its first increment.
for _counter, _outcomes in (
    (IMAGES, ("indexed", "failed", "quarantined")),
    (DELIVERIES, ("delivered", "failed", "abandoned")),
    (STREAM_ENTRIES, ("accepted", "rejected")),
):
    for _outcome in _outcomes:
        _counter.labels(_outcome)
for _series in product(analyses.ANALYSES, ("done", "failed")):
    ANALYSES.labels(*_series)


def create_process_registry() -> CollectorRegistry:
    """Return a registry with this process's metrics and, in multiprocess mode, its forks'."""
    registry = CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(REGISTRY)
    return registry
