"""Gauges that are read from the queues and the index at each scrape."""

from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from podoba_core.contracts.analyses import ANALYSES
from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.errors import PodobaError, Unavailable
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.operation import LANES, SERVICES
from podoba_core.runtime.bus import Bus
from podoba_core.runtime.metrics import create_process_registry

SCRAPE_TIMEOUT_SECONDS = 4


class _StateCollector(Collector):
    """Reads the broker's, the catalog's and the vector index's state."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def _collect_queue_gauges(self) -> Iterator[GaugeMetricFamily]:
        for suffix, description, get_value in (
            ("depth", "Messages in the queue", self._bus.get_queue_depth),
            ("age_seconds", "Age of the oldest message in the queue", self._bus.get_queue_age),
            ("served", "Whether a worker consumes the queue", self._bus.has_worker),
        ):
            gauge = GaugeMetricFamily(
                f"podoba_queue_{suffix}", description, labels=["service", "lane"]
            )
            for service in SERVICES:
                for lane in LANES:
                    gauge.add_metric([service, lane], get_value(service, lane))
            yield gauge

    def _collect_catalog_gauges(self) -> Iterator[GaugeMetricFamily]:
        statistics = self._bus.call(
            indexing.GET_STATISTICS, EmptyMessage(), timeout=SCRAPE_TIMEOUT_SECONDS
        )
        statuses = statistics.collections

        image_gauge = GaugeMetricFamily(
            "podoba_images", "Images in the index", labels=["collection", "state"]
        )
        for status in statuses:
            image_gauge.add_metric([status.name, "ready"], status.images)
            image_gauge.add_metric([status.name, "failed"], status.failed)
            image_gauge.add_metric([status.name, "missing"], status.missing)
        yield image_gauge

        pending_count = sum(status.pending for status in statuses)
        yield GaugeMetricFamily("podoba_backlog_images", "Images pending extraction", pending_count)

        stage_gauge = GaugeMetricFamily(
            "podoba_stage_backlog",
            "Pending images that wait for a later service",
            labels=["service"],
        )
        for service, image_count in statistics.stages.items():
            stage_gauge.add_metric([service], image_count)
        yield stage_gauge

        analysis_gauge = GaugeMetricFamily(
            "podoba_chore_backlog", "Images pending an analysis", labels=["chore"]
        )
        for analysis_name in ANALYSES:
            image_count = sum(status.chores.get(analysis_name, 0) for status in statuses)
            analysis_gauge.add_metric([analysis_name], image_count)
        yield analysis_gauge

        yield GaugeMetricFamily(
            "podoba_outbox_events", "Webhook events pending delivery", statistics.deliveries
        )
        yield GaugeMetricFamily(
            "podoba_pending_index_updates",
            "Changes in the catalog that the vector index does not have yet",
            statistics.index_updates,
        )

    def _check_index(self) -> Iterable[GaugeMetricFamily]:
        """Raise `Unavailable` unless the vector index responds. It has no gauges of its own."""
        health = self._bus.call(
            indexing.CHECK_HEALTH, EmptyMessage(), timeout=SCRAPE_TIMEOUT_SECONDS
        )
        if health.index_error:
            raise Unavailable(health.index_error)
        return ()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield the gauges of each dependency that responds, and which ones did."""
        up_gauge = GaugeMetricFamily(
            "podoba_dependency_up", "Whether the dependency responded", labels=["dependency"]
        )
        for dependency, collect_gauges in (
            ("broker", self._collect_queue_gauges),
            ("catalog", self._collect_catalog_gauges),
            ("index", self._check_index),
        ):
            try:
                yield from collect_gauges()
                up_gauge.add_metric([dependency], 1)
            except PodobaError:
                up_gauge.add_metric([dependency], 0)
        yield up_gauge


def build_metrics_registry(bus: Bus) -> CollectorRegistry:
    """Return a registry with this process's metrics and the deployment's gauges."""
    registry = create_process_registry()
    registry.register(_StateCollector(bus))
    return registry
