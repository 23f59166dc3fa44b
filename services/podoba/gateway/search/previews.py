"""JPEG previews for display, at a higher resolution than a thumbnail."""

from contextlib import suppress

from podoba.gateway.query_image import QueryImage
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts.api.images import Preview
from podoba_core.contracts.errors import Unavailable
from podoba_core.contracts.rpc import extraction
from podoba_core.media.codec import WORKING_SIDE_PIXELS, encode_jpeg
from podoba_core.runtime.bus import Bus

STORED_PREVIEW_SIDE_PIXELS = 1600
QUERY_PREVIEW_SIDE_PIXELS = 800
PREVIEW_TIMEOUT_SECONDS = 10


def get_stored_preview(
    bus: Bus, image_reader: StoredImageReader, collection_name: str, image_id: str
) -> bytes:
    """Return a JPEG rendered from the original, or the thumbnail if that is not possible."""
    record = image_reader.fetch_record(collection_name, image_id)
    if record.extracted_keys and max(record.size) > WORKING_SIDE_PIXELS:
        request = extraction.RenderPreviewRequest(
            record=record, max_side=STORED_PREVIEW_SIDE_PIXELS
        )
        with suppress(Unavailable):
            response = bus.call(extraction.RENDER_PREVIEW, request, timeout=PREVIEW_TIMEOUT_SECONDS)
            if response.jpeg:
                return response.jpeg
    return image_reader.read_thumbnail(collection_name, record)


def build_query_preview(image: QueryImage) -> Preview:
    """Return a JPEG of an uploaded image, with the original's width and height."""
    width, height = image.file_properties.size
    jpeg = encode_jpeg(image.decode_at_max_side(QUERY_PREVIEW_SIDE_PIXELS).rgb)
    return Preview(width=width, height=height, jpeg=jpeg)
