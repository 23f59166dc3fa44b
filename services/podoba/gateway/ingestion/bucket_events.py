"""Conversion of a bucket's notification to ingest items."""

import logging
import uuid

from podoba.gateway.ingestion.notifications import NotificationParser
from podoba_core.contracts.api.events import BucketEvents
from podoba_core.contracts.api.jobs import Failure
from podoba_core.contracts.documents.records import generate_image_id
from podoba_core.contracts.errors import OutsideRoots
from podoba_core.contracts.rpc.indexing import IngestItem
from podoba_core.contracts.rpc.tasks import get_arrival_priority
from podoba_core.media.paths import S3_SCHEME, require_under_roots
from podoba_core.media.walk import classify_object_key
from podoba_core.runtime.blobs import BlobLocations

log = logging.getLogger(__name__)


def build_event_items(
    notification: BucketEvents, roots: list[str] | None, blob_locations: BlobLocations
) -> tuple[list[IngestItem], list[Failure]]:
    """Return an item for each event about an image, and the events that are rejected.

    A key outside `roots` does not fail the request: MinIO would resend it forever, and hold back
    every later event.
    """
    parser = NotificationParser()
    parser.parse_body(notification.model_extra or {})
    items, failures = [], parser.failures
    for event in parser.events:
        location = f"{S3_SCHEME}{event.bucket}/{event.key}"
        if classify_object_key(event.key) != "image" or location in blob_locations:
            continue
        try:
            require_under_roots(location, roots)
        except OutsideRoots as error:
            failures.append(Failure(source=location, error=str(error)))
            continue
        items.append(
            IngestItem(
                id=generate_image_id(location),
                source=location,
                location=location,
                file_version=event.etag,
                generation=uuid.uuid4().hex,
                priority=get_arrival_priority(),
                is_event=True,
                is_removal=event.is_removal,
                sequencer=event.sequencer,
                event_time=event.event_time,
            )
        )
    if failures:  # most senders discard the response
        log.warning("rejected bucket events: %d; the first: %r", len(failures), failures[0].error)
    return items, failures
