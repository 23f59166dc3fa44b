"""Endpoints for ingestion by reference and by events, and for watches and webhooks."""

from podoba_core.contracts.api.events import (
    AcceptedEvents,
    BucketEvents,
    References,
    Watch,
    Webhook,
)
from podoba_core.contracts.api.images import Retry
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.base import Name
from podoba_core.contracts.endpoints.base import CollectionParam, EndpointGroup

group = EndpointGroup("events")


@group.declare(
    "POST", "references", "write", status_code=202, waits_for_job=True, request_class="upload"
)
def add_by_reference(collection: CollectionParam, body: References, /) -> Job:
    """Index images from allowed hosts, or from buckets and paths under the server's roots."""


@group.declare("POST", "bucket-events", "write")
def take_bucket_events(collection: CollectionParam, body: BucketEvents, /) -> AcceptedEvents:
    """Process a bucket's notification. Events may be repeated, and may arrive in any order."""


@group.declare("POST", "retry", "write", status_code=202, waits_for_job=True)
def retry_failed(collection: CollectionParam, body: Retry, /) -> Job:
    """Extract failed and quarantined images again."""


@group.declare("PUT", "watches/{name}", "admin")
def save_watch(collection: CollectionParam, name: Name, body: Watch, /) -> None:
    """Make the scheduler keep directories or bucket prefixes indexed."""


@group.declare("DELETE", "watches/{name}", "admin")
def delete_watch(collection: CollectionParam, name: Name, /) -> None:
    """Delete a watch. Its images stay in the collection."""


@group.declare("PUT", "webhooks/{name}", "admin")
def save_webhook(collection: CollectionParam, name: Name, body: Webhook, /) -> Webhook | None:
    """Save a webhook. Only this response contains its signing secret."""


@group.declare("DELETE", "webhooks/{name}", "admin")
def delete_webhook(collection: CollectionParam, name: Name, /) -> None:
    """Delete a webhook."""
