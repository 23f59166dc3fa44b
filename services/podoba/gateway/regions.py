"""Handlers that segment a stored or an uploaded image."""

from podoba.gateway.handlers import EndpointHandler, bind_endpoint
from podoba.gateway.query_image import QueryImage
from podoba.gateway.search.service import SearchService
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts.api.regions import Segment, Segmentation
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.endpoints import search_endpoints
from podoba_core.contracts.limits import ImageLimits
from podoba_core.contracts.rpc import segmentation
from podoba_core.media.codec import encode_thumbnail
from podoba_core.runtime.bus import Bus

# Numba may compile a segmenter on its first use.
SEGMENTATION_TIMEOUT_SECONDS = 120


class RegionService:
    """Sends an image's thumbnail to the segmentation service."""

    def __init__(
        self,
        bus: Bus,
        image_reader: StoredImageReader,
        search: SearchService,
        image_limits: ImageLimits,
    ) -> None:
        self._bus = bus
        self._image_reader = image_reader
        self._search = search
        self._image_limits = image_limits

    def build_handlers(self) -> list[EndpointHandler]:
        """Return the handlers of this service's endpoints."""
        return [
            bind_endpoint(search_endpoints.segment_stored, self.segment_stored_image),
            bind_endpoint(search_endpoints.segment_upload, self.segment_upload),
        ]

    def segment_stored_image(
        self, collection_name: str, image_id: str, options: Segment
    ) -> Segmentation:
        """Return a stored image's regions, using the collection's concepts."""
        record = self._image_reader.fetch_record(collection_name, image_id)
        request = segmentation.SegmentThumbnailRequest(
            query=image_id,
            concepts=self._search.fetch_collection(collection_name).concepts,
            thumbnail=self._image_reader.read_thumbnail(collection_name, record),
            original_size=record.size,
            **dict(options),
        )
        return self._bus.call(segmentation.SEGMENT, request, timeout=SEGMENTATION_TIMEOUT_SECONDS)

    def segment_upload(self, upload: Upload, options: Segment) -> Segmentation:
        """Return an uploaded image's regions."""
        image = QueryImage(upload, self._image_limits)
        request = segmentation.SegmentThumbnailRequest(
            query=image.name,
            thumbnail=encode_thumbnail(image.decoded_image),
            original_size=image.file_properties.size,
            **dict(options),
        )
        return self._bus.call(segmentation.SEGMENT, request, timeout=SEGMENTATION_TIMEOUT_SECONDS)
