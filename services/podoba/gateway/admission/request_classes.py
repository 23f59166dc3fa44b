"""The limit and the queue size of each class of requests."""

from podoba.gateway.admission.limiter import ConcurrencyLimiter
from podoba.gateway.admission.limits import MIN_QUERY_LIMIT, AdaptiveLimit, FixedLimit
from podoba.gateway.admission.overload_detector import OverloadDetector
from podoba_core.contracts.endpoints.base import RequestClass
from podoba_core.runtime.settings import Settings


def _create_query_limit(settings: Settings) -> FixedLimit:
    if settings.max_concurrent_queries:
        return FixedLimit(settings.max_concurrent_queries)
    if settings.broker_url:
        return AdaptiveLimit()
    # All services run on this process's cores, and a model uses several threads for each query.
    return FixedLimit(max(MIN_QUERY_LIMIT, settings.threads // 2))


def create_limiters(settings: Settings) -> dict[RequestClass, ConcurrencyLimiter]:
    """Return a limiter for each class, so that no class can starve another."""
    return {
        "search": ConcurrencyLimiter(
            "search", _create_query_limit(settings), 16, OverloadDetector()
        ),
        "compute": ConcurrencyLimiter("compute", _create_query_limit(settings), 64),
        "upload": ConcurrencyLimiter("upload", FixedLimit(8), 64),
        "write": ConcurrencyLimiter("write", FixedLimit(8), 256),
        "read": ConcurrencyLimiter("read", FixedLimit(16), 1024),
    }
