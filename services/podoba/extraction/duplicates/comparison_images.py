"""Loading of stored and uploaded images for duplicate verification and keypoint re-ranking."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import BinaryIO

from podoba.extraction.originals import read_original_if_unchanged
from podoba_core.contracts.api.images import FileProperties
from podoba_core.contracts.documents.inspection import Inspection
from podoba_core.contracts.documents.records import Record, build_keypoints_key, build_thumbnail_key
from podoba_core.contracts.errors import NotFound, Unavailable
from podoba_core.contracts.rpc.extraction import ComparisonInput
from podoba_core.media.codec import decode_image, decode_rgb
from podoba_core.media.inspection import inspect_file
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.settings import Settings
from podoba_core.vision.arrays import Array
from podoba_core.vision.duplicates.verification import HIGH_RESOLUTION_SIDE_PIXELS, ImageView
from podoba_core.vision.local import keypoints

MAX_CACHED_VIEWS = 128


class IncompleteInputError(Exception):
    """The comparison needs data that an incomplete `ComparisonInput` omits."""


@dataclass(frozen=True)
class ComparisonImage:
    """An image to compare. `load_inspection` returns None if the original is unavailable."""

    properties: FileProperties
    view: ImageView
    load_inspection: Callable[[], Inspection | None]

    @property
    def sha256(self) -> str:
        """The hash of the file's content."""
        return str(self.properties.sha256)


def build_comparison_image(comparison_input: ComparisonInput) -> ComparisonImage:
    """Wrap an uploaded image. Its loaders raise `IncompleteInputError` for data not sent."""

    def require_complete_input() -> None:
        if not comparison_input.is_complete:
            raise IncompleteInputError

    def load_high_resolution() -> Array | None:
        require_complete_input()
        content = comparison_input.high_resolution
        return decode_rgb(content) if content else None

    def load_inspection() -> Inspection | None:
        require_complete_input()
        return comparison_input.inspection

    rgb = decode_rgb(comparison_input.thumbnail)
    view = ImageView(rgb, partial(keypoints.detect_keypoints, rgb), load_high_resolution)
    return ComparisonImage(comparison_input.properties, view, load_inspection)


class ComparisonImageLoader:
    """Loads stored images, and caches the most recently used views.

    Keypoints are detected on first use, so they do not slow down indexing.
    """

    def __init__(self, settings: Settings, blobs: BlobStore) -> None:
        self._settings = settings
        self._blobs = blobs
        self._cached_views: OrderedDict[str, ImageView] = OrderedDict()
        self._lock = threading.Lock()

    def _load_thumbnail(self, collection_name: str, record: Record) -> Array:
        return decode_rgb(self._blobs.get(build_thumbnail_key(collection_name, record.generation)))

    def load_keypoints(
        self, collection_name: str, record: Record, rgb: Array | None = None
    ) -> keypoints.Keypoints:
        """Return the stored keypoints of `record`, or detect and store them.

        `rgb` is the record's thumbnail, if the caller has already decoded it.
        """
        blob_key = build_keypoints_key(collection_name, record.generation)
        version_prefix = bytes([keypoints.KEYPOINTS_VERSION])
        with suppress(NotFound):
            if (content := self._blobs.get(blob_key)).startswith(version_prefix):
                return keypoints.Keypoints.unpack(content.removeprefix(version_prefix))
        if rgb is None:
            rgb = self._load_thumbnail(collection_name, record)
        detected_keypoints = keypoints.detect_keypoints(rgb)
        with suppress(Unavailable):
            self._blobs.put(blob_key, version_prefix + detected_keypoints.pack())
        return detected_keypoints

    def _create_view(self, collection_name: str, record: Record) -> ImageView:
        def decode_high_resolution(stream: BinaryIO) -> Array:
            limits = self._settings.image_limits
            return decode_image(stream, limits, HIGH_RESOLUTION_SIDE_PIXELS).image.rgb

        def load_high_resolution() -> Array | None:
            return read_original_if_unchanged(
                record, self._blobs, self._settings, decode_high_resolution
            )

        rgb = self._load_thumbnail(collection_name, record)
        load_keypoints = partial(self.load_keypoints, collection_name, record, rgb)
        return ImageView(rgb, load_keypoints, load_high_resolution)

    def _load_view(self, collection_name: str, record: Record) -> ImageView:
        """Return the view of `record` from the LRU cache, creating it if necessary."""
        cache_key = record.generation + record.location
        with self._lock:
            view = self._cached_views.pop(cache_key, None)
        if view is None:
            view = self._create_view(collection_name, record)
        with self._lock:
            self._cached_views[cache_key] = view
            if len(self._cached_views) > MAX_CACHED_VIEWS:
                self._cached_views.popitem(last=False)
        return view

    def load_inspection(self, record: Record) -> Inspection | None:
        """Return the stored inspection, or inspect the original. None if that is unavailable."""
        inspect_stream = partial(inspect_file, limits=self._settings.image_limits)
        return record.inspection or read_original_if_unchanged(
            record, self._blobs, self._settings, inspect_stream
        )

    def load_image(self, collection_name: str, record: Record) -> ComparisonImage:
        """Load the image of `record`. Raises `NotFound` if it was just deleted or replaced."""
        load_inspection = cache(partial(self.load_inspection, record))
        return ComparisonImage(record, self._load_view(collection_name, record), load_inspection)
