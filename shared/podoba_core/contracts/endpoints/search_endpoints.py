"""Endpoints that search, compare and segment."""

from podoba_core.contracts.api.images import Preview
from podoba_core.contracts.api.regions import Segment, Segmentation
from podoba_core.contracts.api.search import Compare, Comparison, Search, SearchResult
from podoba_core.contracts.api.uploads import QueryFiles, Upload
from podoba_core.contracts.base import ImageId
from podoba_core.contracts.endpoints import forms
from podoba_core.contracts.endpoints.base import CollectionParam, EndpointGroup

group = EndpointGroup("search")


@group.declare("POST", "search", "read", omits_none=True, request_class="search")
def search_by_id_or_words(collection: CollectionParam, body: Search, /) -> SearchResult:
    """Find the images that are most similar to a stored one, that match a description, or both."""


@group.declare(
    "POST", "search/upload", "read", omits_none=True, form=forms.SEARCH_FORM, request_class="search"
)
def search_by_upload(
    collection: CollectionParam, request: Search, files: QueryFiles, /
) -> SearchResult:
    """Find the images that are most similar to the file, which is not stored."""


@group.declare("POST", "/v1/compare", "read", form=forms.COMPARE_FORM, request_class="compute")
def compare(a: Upload, b: Upload, options: Compare, /) -> Comparison:
    """Compare two files by each descriptor, and as duplicates."""


@group.declare("POST", "/v1/preview", "read", form=forms.FILE_FORM, request_class="compute")
def preview_upload(upload: Upload, /) -> Preview:
    """Convert the file to an upright JPEG, which every browser can display."""


@group.declare("POST", "/v1/segment", "read", form=forms.SEGMENT_FORM, request_class="compute")
def segment_upload(upload: Upload, options: Segment, /) -> Segmentation:
    """Segment the file into regions."""


@group.declare("GET", "regions/{id:path}", "read", request_class="compute")
def segment_stored(collection: CollectionParam, id: ImageId, options: Segment, /) -> Segmentation:
    """Segment a stored image into regions."""
