"""Decoding of an uploaded image that is used as a query, and is not stored."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.limits import ImageLimits
from podoba_core.contracts.rpc import extraction
from podoba_core.media.codec import (
    WORKING_SIDE_PIXELS,
    decode_image,
    decode_rgb,
    encode_png,
    encode_thumbnail,
)
from podoba_core.media.digest import hash_stream
from podoba_core.media.inspection import inspect_file
from podoba_core.vision.duplicates.verification import (
    HIGH_RESOLUTION_SIDE_PIXELS,
    needs_high_resolution_comparison,
)
from podoba_core.vision.image import Picture


class QueryImage:
    """An upload, decoded at the working resolution.

    Attributes
    ----------
    name
        The upload's name, which also starts the message of a decoding error.
    decoded_image
        The pixels, at most `WORKING_SIDE_PIXELS` on a side.
    file_properties
        The properties of the original file, such as its size and format.
    """

    def __init__(self, upload: Upload, limits: ImageLimits) -> None:
        self.name = upload.name
        self._upload = upload
        self._limits = limits
        with self._open_stream() as stream:
            decoded = decode_image(stream, limits)
        self.decoded_image, self.file_properties = decoded.image, decoded.properties

    @contextmanager
    def _open_stream(self) -> Iterator[BinaryIO]:
        """Yield the file, and add its name to the message of an `Invalid` error."""
        try:
            with self._upload.open() as stream:
                yield stream
        except Invalid as error:
            raise type(error)(f"{self.name}: {error}") from error

    def decode_at_max_side(self, side: int) -> Picture:
        """Return the image at up to `side` pixels, or `decoded_image` if that suffices."""
        if (
            side <= max(self.decoded_image.rgb.shape[:2])
            or max(self.file_properties.size) <= WORKING_SIDE_PIXELS
        ):
            return self.decoded_image
        with self._open_stream() as stream:
            return decode_image(stream, self._limits, side).image

    def build_comparison_input(self, is_complete: bool) -> extraction.ComparisonInput:
        """Return the input of duplicate verification.

        A complete input also has the file's inspection and, if needed, a high-resolution image.
        """
        thumbnail = encode_thumbnail(self.decoded_image)
        with self._open_stream() as stream:
            properties = self.file_properties.model_copy(update={"sha256": hash_stream(stream)})
            inspection = inspect_file(stream, self._limits) if is_complete else None
        high_resolution = None
        if is_complete and needs_high_resolution_comparison(decode_rgb(thumbnail)):
            high_resolution = encode_png(self.decode_at_max_side(HIGH_RESOLUTION_SIDE_PIXELS).rgb)
        return extraction.ComparisonInput(
            properties=properties,
            thumbnail=thumbnail,
            is_complete=is_complete,
            high_resolution=high_resolution,
            inspection=inspection,
        )


def verify_with_escalation(
    request_matches: Callable[[bool], extraction.DuplicateMatches],
) -> extraction.DuplicateMatches:
    """Call `request_matches(is_complete)` with False, and again with True if that is required.

    Most verifications need only the thumbnails, so complete inputs are built on demand.
    """
    matches = request_matches(False)
    return request_matches(True) if matches.needs_complete_input else matches
