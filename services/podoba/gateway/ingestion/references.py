"""Conversion of references (URLs, S3 objects and paths) to ingest items."""

import uuid

from podoba_core.contracts.api.events import References
from podoba_core.contracts.documents.records import generate_image_id
from podoba_core.contracts.rpc import extraction, indexing
from podoba_core.contracts.rpc.tasks import get_arrival_priority
from podoba_core.media.paths import (
    decode_file_uri,
    format_path,
    is_url,
)
from podoba_core.runtime.blobs import BlobLocations
from podoba_core.runtime.bus import Bus
from podoba_core.runtime.hosts import parse_allowed_url
from podoba_core.runtime.settings import Settings


def _resolve_paths(bus: Bus, paths: list[str], roots: list[str] | None) -> dict[str, str]:
    """Return the location of each path, or raise `OutsideRoots`."""
    if not paths:
        return {}
    request = extraction.ResolvePathsRequest(paths=paths, roots=roots)
    return dict(zip(paths, bus.call(extraction.RESOLVE_PATHS, request).locations, strict=True))


def build_reference_items(
    bus: Bus, settings: Settings, request: References, roots: list[str] | None
) -> list[indexing.IngestItem]:
    """Return an item for each reference. A URL needs an allowed host, and a path a root."""
    paths = [image.location for image in request.images if not is_url(image.location)]
    locations_by_path = _resolve_paths(bus, paths, roots)
    blob_locations = BlobLocations(settings)
    for location in locations_by_path.values():
        blob_locations.reject_location(location)
    items = []
    for image in request.images:
        location = locations_by_path.get(image.location, image.location)
        source = format_path(decode_file_uri(location))
        if is_url(location):
            url = parse_allowed_url(location, settings.fetch_hosts, "PODOBA_FETCH_HOSTS")
            location = str(url)
            # Any key with the read scope sees the source, and a signed URL's query is a secret.
            source = str(url.copy_with(userinfo=b"", query=None, fragment=None))
        items.append(
            indexing.IngestItem(
                id=image.id or generate_image_id(location),
                source=image.source or source,
                location=location,
                generation=uuid.uuid4().hex,
                labels=image.labels,
                metadata=image.metadata,
                priority=get_arrival_priority(),
            )
        )
    return items
