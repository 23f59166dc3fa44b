"""Handlers that read, change, delete and browse stored images."""

from functools import partial

from podoba.gateway.handlers import EndpointHandler, bind_endpoint
from podoba.gateway.ingestion.deletion import delete_images
from podoba.gateway.query_image import QueryImage
from podoba.gateway.search import previews
from podoba.gateway.search.filter_validation import get_filter_warnings
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts.api.browsing import Browse, Overview
from podoba_core.contracts.api.images import (
    Count,
    ImageChange,
    ImageChanges,
    ImageEdit,
    ImageInfo,
    ImagePage,
    Listing,
    Preview,
    Selection,
)
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.endpoints import feedback_endpoints, image_endpoints, search_endpoints
from podoba_core.contracts.errors import NotFound
from podoba_core.contracts.filters import build_clauses, match_any
from podoba_core.contracts.limits import ImageLimits
from podoba_core.contracts.rpc import feedback, indexing
from podoba_core.runtime.bus import Bus

OVERVIEW_TIMEOUT_SECONDS = 120


class ImageService:
    """Serves the records, thumbnails and previews of images."""

    def __init__(
        self, bus: Bus, image_reader: StoredImageReader, image_limits: ImageLimits
    ) -> None:
        self._bus = bus
        self._image_reader = image_reader
        self._image_limits = image_limits

    def build_handlers(self) -> list[EndpointHandler]:
        """Return the handlers of this service's endpoints."""
        get_preview = partial(previews.get_stored_preview, self._bus, self._image_reader)
        return [
            bind_endpoint(image_endpoints.list_images, self.list_images_by_conditions),
            bind_endpoint(image_endpoints.list_images_by_long_filter, self.list_images),
            bind_endpoint(image_endpoints.get_image, self.get_image),
            bind_endpoint(image_endpoints.get_thumbnail, self.get_thumbnail),
            bind_endpoint(image_endpoints.get_preview, get_preview),
            bind_endpoint(search_endpoints.preview_upload, self.preview_upload),
            bind_endpoint(image_endpoints.change_image, self.change_image),
            bind_endpoint(image_endpoints.change_images, self.change_images),
            bind_endpoint(image_endpoints.delete_image, self.delete_image),
            bind_endpoint(image_endpoints.delete_images, self.delete_images),
            bind_endpoint(feedback_endpoints.browse, self.build_overview),
        ]

    def list_images(self, collection_name: str, listing: Listing) -> ImagePage:
        """Return one page. Missing files are listed only if the filter names a state."""
        clauses = build_clauses(listing.where)
        if "state" not in listing.where:
            clauses.append(~match_any("state", ["missing"]))
        request = indexing.FindRequest(
            collection=collection_name, clauses=clauses, limit=listing.limit, cursor=listing.cursor
        )
        page = self._bus.call(indexing.FIND_RECORDS, request)
        warnings = (
            [] if listing.cursor else get_filter_warnings(self._bus, collection_name, listing.where)
        )
        images = [record.to_info() for record in page.records]
        return ImagePage(images=images, cursor=page.cursor, warnings=warnings)

    def list_images_by_conditions(
        self,
        collection_name: str,
        where: list[str] | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> ImagePage:
        """Return one page for the query parameters of `GET /images`."""
        listing = Listing.parse({"where": where, "limit": limit, "cursor": cursor})
        return self.list_images(collection_name, listing)

    def get_image(self, collection_name: str, image_id: str) -> ImageInfo:
        """Return an image's properties, labels and metadata."""
        return self._image_reader.fetch_record(collection_name, image_id).to_info()

    def get_thumbnail(self, collection_name: str, image_id: str) -> bytes:
        """Return an image's thumbnail as a JPEG."""
        record = self._image_reader.fetch_record(collection_name, image_id)
        return self._image_reader.read_thumbnail(collection_name, record)

    def preview_upload(self, upload: Upload) -> Preview:
        """Return the upload as an upright JPEG."""
        return previews.build_query_preview(QueryImage(upload, self._image_limits))

    def change_images(self, collection_name: str, changes: ImageChanges) -> list[ImageInfo]:
        """Change labels and metadata, and return the changed images."""
        request = indexing.ChangeImagesRequest(collection=collection_name, **dict(changes))
        records = self._bus.call(indexing.CHANGE_IMAGES, request).records
        return [record.to_info() for record in records]

    def change_image(self, collection_name: str, image_id: str, edit: ImageEdit) -> ImageInfo:
        """Change one image's labels and metadata, and return it."""
        change = ImageChange(id=image_id, **dict(edit))
        self.change_images(collection_name, ImageChanges(changes=[change]))
        return self.get_image(collection_name, image_id)

    def delete_images(self, collection_name: str, selection: Selection) -> Count:
        """Delete the selected images, and return their number."""
        return Count(count=delete_images(self._bus, collection_name, selection))

    def delete_image(self, collection_name: str, image_id: str) -> None:
        """Delete one image, or raise `NotFound`."""
        if not delete_images(self._bus, collection_name, Selection(ids=[image_id])):
            raise NotFound(f"there is no image {image_id!r} in the collection {collection_name!r}")

    def build_overview(self, collection_name: str, options: Browse) -> Overview:
        """Return clusters, outliers and a map of a sample of the images."""
        request = feedback.OverviewRequest(collection=collection_name, browse=options)
        overview = self._bus.call(
            feedback.BUILD_OVERVIEW, request, "bulk", OVERVIEW_TIMEOUT_SECONDS
        )
        warnings = get_filter_warnings(self._bus, collection_name, options.where)
        return overview.model_copy(update={"warnings": warnings})
