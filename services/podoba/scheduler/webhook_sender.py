"""Delivery of the outbox's events, signed according to the Standard Webhooks specification."""

import base64
import hmac
import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING

from podoba_core.contracts.api.events import Webhook, decode_signing_key
from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.documents.deliveries import Delivery
from podoba_core.contracts.errors import PodobaError
from podoba_core.contracts.rpc import indexing
from podoba_core.runtime import metrics
from podoba_core.runtime.bus import Bus
from podoba_core.runtime.hosts import parse_allowed_url
from podoba_core.runtime.settings import Settings

if TYPE_CHECKING:
    import httpx

log = logging.getLogger(__name__)

MAX_CONCURRENT_DELIVERIES = 8
RESPONSE_TIMEOUT_SECONDS = 10
MAX_RETRY_DELAY_SECONDS = 60
MAX_BACKOFF_EXPONENT = 10
MAX_DELIVERY_AGE_SECONDS = 3 * 24 * 3600
# How long a URL is skipped after the first event of a batch failed.
FAILED_URL_DELAY_SECONDS = 1
# A smaller response is read to its end, so that its connection can be reused.
MAX_DRAINED_RESPONSE_BYTES = 2**16


def _build_signed_request(delivery: Delivery, secret: str) -> tuple[bytes, dict[str, str]]:
    """Return the body and the headers of the delivery's request."""
    event = {
        "type": delivery.type,
        "timestamp": datetime.fromtimestamp(delivery.created, UTC).isoformat(),
        "collection": delivery.collection,
        "data": delivery.data,
    }
    body, timestamp = json.dumps(event).encode(), int(time.time())
    signed_content = f"{delivery.id}.{timestamp}.".encode() + body
    signature = hmac.digest(decode_signing_key(secret), signed_content, "sha256")
    return body, {
        "Content-Type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


def _schedule_retry(delivery: Delivery, now: float) -> Delivery:
    """Return the delivery with one more attempt, due after an exponential backoff."""
    delay_seconds = min(2 ** min(delivery.attempts, MAX_BACKOFF_EXPONENT), MAX_RETRY_DELAY_SECONDS)
    return delivery.model_copy(
        update={"attempts": delivery.attempts + 1, "due": now + delay_seconds}
    )


class WebhookSender:
    """Posts the due deliveries, and reports their outcomes to the indexing service."""

    def __init__(self, settings: Settings, bus: Bus) -> None:
        self._settings = settings
        self._bus = bus
        self._retry_times_by_url: dict[str, float] = {}  # on the monotonic clock

    @cached_property
    def _http_client(self) -> httpx.Client:
        import httpx

        return httpx.Client(timeout=RESPONSE_TIMEOUT_SECONDS, headers={"User-Agent": "podoba"})

    def _post_delivery(self, webhook: Webhook, delivery: Delivery) -> str | None:
        """Send one event. Return None on success, and otherwise the cause of the failure."""
        import httpx

        body, headers = _build_signed_request(delivery, webhook.secret or "")
        try:
            url = parse_allowed_url(
                webhook.url, self._settings.webhook_hosts, "PODOBA_WEBHOOK_HOSTS"
            )
            with self._http_client.stream("POST", url, content=body, headers=headers) as response:
                content_length = response.headers.get("content-length")
                if content_length and int(content_length) < MAX_DRAINED_RESPONSE_BYTES:
                    response.read()
                return None if response.is_success else f"status {response.status_code}"
        except PodobaError as error:
            return str(error)
        except httpx.HTTPError as error:
            return type(error).__name__  # its message could contain a token from the URL

    def _post_batch(self, batch: indexing.WebhookBatch) -> list[tuple[Delivery, str | None]]:
        """Return each attempted delivery with the cause of its failure, if any.

        The others are sent only if the first succeeds, so that a receiver's outage costs
        only one timeout.
        """
        first_delivery, *other_deliveries = batch.deliveries
        if error_message := self._post_delivery(batch.webhook, first_delivery):
            retry_at = time.monotonic() + FAILED_URL_DELAY_SECONDS
            self._retry_times_by_url[batch.webhook.url] = retry_at
            return [(first_delivery, error_message)]
        with ThreadPoolExecutor(MAX_CONCURRENT_DELIVERIES) as pool:
            error_messages = pool.map(partial(self._post_delivery, batch.webhook), other_deliveries)
            return [(first_delivery, None), *zip(other_deliveries, error_messages, strict=True)]

    def _send_batch(self, batch: indexing.WebhookBatch) -> bool:
        """Post and acknowledge one webhook's deliveries. Return whether any left the outbox."""
        attempts = self._post_batch(batch)
        finished_ids, retries, now = [], [], time.time()
        for delivery, error_message in attempts:
            if not error_message:
                outcome = "delivered"
            elif now - delivery.created > MAX_DELIVERY_AGE_SECONDS:
                outcome = "abandoned"
            else:
                outcome = "failed"
            metrics.DELIVERIES.labels(outcome).inc()
            if error_message:
                webhook_path = f"{delivery.collection}/{delivery.webhook}"
                log.warning("webhook %s %s: %s", webhook_path, outcome, error_message)
            if outcome == "failed":
                retries.append(_schedule_retry(delivery, now))
            else:
                finished_ids.append(delivery.id)
        request = indexing.AcknowledgeDeliveriesRequest(finished_ids=finished_ids, retries=retries)
        self._bus.call(indexing.ACKNOWLEDGE_DELIVERIES, request, "bulk")
        return bool(finished_ids)

    def send_due_deliveries(self) -> bool:
        """Send one batch to each webhook. Return whether the next call should follow at once."""
        response = self._bus.call(indexing.LIST_DUE_DELIVERIES, EmptyMessage(), "bulk")
        now = time.monotonic()
        batches = [
            batch
            for batch in response.batches
            if self._retry_times_by_url.get(batch.webhook.url, 0) <= now
        ]
        with ThreadPoolExecutor(MAX_CONCURRENT_DELIVERIES) as pool:
            results = list(pool.map(self._send_batch, batches))
        return any(results)

    def flush_outbox(self) -> None:
        """Send the due deliveries before a short-lived process exits. Failed ones stay stored."""
        with suppress(PodobaError):
            while self.send_due_deliveries():
                pass
