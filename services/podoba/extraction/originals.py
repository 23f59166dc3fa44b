"""Access to the original file of a record, on disk, in a bucket, at a URL or in a blob."""

import io
import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import BinaryIO

from podoba.extraction.downloads import Download, download_from_bucket, download_from_url
from podoba_core.contracts.api.images import FileProperties
from podoba_core.contracts.documents.records import BLOB_SCHEME, Record
from podoba_core.contracts.errors import BadImage, PodobaError
from podoba_core.contracts.limits import ImageLimits
from podoba_core.contracts.rpc import extraction
from podoba_core.media.codec import decode_image, encode_jpeg
from podoba_core.media.digest import hash_stream
from podoba_core.media.embedded_metadata import merge_file_properties, parse_xmp_properties
from podoba_core.media.paths import FILE_SCHEME, S3_SCHEME, decode_file_uri
from podoba_core.media.walk import format_file_version
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.settings import Settings
from podoba_core.vision.image import Picture

# A file that fails to decode and is newer than this is assumed to be incomplete.
MIN_STABLE_FILE_AGE_SECONDS = 2
MAX_SIDECAR_BYTES = 20_000_000


class IncompleteFileError(Exception):
    """The file is still being written."""


@dataclass(frozen=True)
class OriginalImage:
    """A decoded original. `image` is None if the file has the known hash, and was not decoded."""

    image: Picture | None
    properties: FileProperties
    file_version: str


def _decode_original(
    stream: BinaryIO,
    limits: ImageLimits,
    modified_at: float,
    file_version: str,
    known_sha256: str | None,
) -> OriginalImage:
    is_within_limit = stream.seek(0, io.SEEK_END) <= limits.max_bytes
    if known_sha256 and is_within_limit and hash_stream(stream) == known_sha256:
        return OriginalImage(None, FileProperties(), file_version)
    decoded_image = decode_image(stream, limits)
    digest = hash_stream(stream)
    updates = {
        "sha256": digest,
        "bytes": stream.seek(0, io.SEEK_END),
        "date": decoded_image.properties.date or datetime.fromtimestamp(int(modified_at)),
    }
    return OriginalImage(
        decoded_image.image, decoded_image.properties.model_copy(update=updates), file_version
    )


def _read_sidecar(location: str) -> FileProperties:
    """Return the caption and keywords of an XMP sidecar, or empty properties if unreadable."""
    try:
        with open(decode_file_uri(location), "rb") as stream:
            return parse_xmp_properties(stream.read(MAX_SIDECAR_BYTES))
    except OSError:
        return FileProperties()


def _open_file(location: str) -> BinaryIO:
    path = decode_file_uri(location)
    if not stat.S_ISREG(os.stat(path).st_mode):  # opening a FIFO would block forever
        raise BadImage("not a regular file")
    return open(path, "rb")


def _read_file(record: Record, limits: ImageLimits, known_sha256: str | None) -> OriginalImage:
    """Decode a file on disk and merge its sidecar. Raises `IncompleteFileError` if it changes."""
    with _open_file(record.location) as stream:
        initial_stat = os.fstat(stream.fileno())
        try:
            original = _decode_original(
                stream,
                limits,
                initial_stat.st_mtime,
                format_file_version(initial_stat),
                known_sha256,
            )
        except BadImage:
            if abs(time.time() - os.fstat(stream.fileno()).st_mtime) < MIN_STABLE_FILE_AGE_SECONDS:
                raise IncompleteFileError from None
            raise
        if format_file_version(os.fstat(stream.fileno())) != original.file_version:
            raise IncompleteFileError
    if record.sidecar:
        properties = merge_file_properties(_read_sidecar(record.sidecar), original.properties)
        return OriginalImage(original.image, properties, original.file_version)
    return original


def _download_original(location: str, blobs: BlobStore, settings: Settings) -> Download:
    if location.startswith(BLOB_SCHEME):
        return Download(io.BytesIO(blobs.get(location.removeprefix(BLOB_SCHEME))))
    if location.startswith(S3_SCHEME):
        return download_from_bucket(location, settings)
    return download_from_url(location, settings)


def read_original(
    record: Record, blobs: BlobStore, settings: Settings, known_sha256: str | None
) -> OriginalImage:
    """Read the original of `record`, and decode it unless its SHA-256 is `known_sha256`."""
    if record.location.startswith(FILE_SCHEME):
        return _read_file(record, settings.image_limits, known_sha256)
    download = _download_original(record.location, blobs, settings)
    modified_at = download.modified_at or record.accepted_at
    return _decode_original(
        download.content, settings.image_limits, modified_at, download.file_version, known_sha256
    )


def read_original_if_unchanged[Result](
    record: Record, blobs: BlobStore, settings: Settings, read: Callable[[BinaryIO], Result]
) -> Result | None:
    """Return the result of `read` on the original, or None if that is unreadable or changed."""
    with suppress(OSError, PodobaError):
        if record.location.startswith(FILE_SCHEME):
            stream = _open_file(record.location)
        else:
            stream = _download_original(record.location, blobs, settings).content
        with stream:
            # Compare the size first, because the current file may be too large to hash.
            if stream.seek(0, io.SEEK_END) == record.bytes and hash_stream(stream) == record.sha256:
                return read(stream)
    return None


def render_large_preview(
    blobs: BlobStore, settings: Settings, request: extraction.RenderPreviewRequest
) -> extraction.RenderedPreview:
    """Render the original as a JPEG. The response is empty if it is unreadable or changed."""

    def render_jpeg(stream: BinaryIO) -> bytes:
        return encode_jpeg(
            decode_image(stream, settings.request_image_limits, request.max_side).image.rgb
        )

    return extraction.RenderedPreview(
        jpeg=read_original_if_unchanged(request.record, blobs, settings, render_jpeg)
    )


def identify_files(request: extraction.StatFilesRequest) -> extraction.FileStats:
    """Return the inode, version and modification time of each file, or None if it is missing."""

    def stat_file(location: str) -> extraction.FileStat | None:
        path = decode_file_uri(location)
        try:
            file_stat = os.stat(path)
        except OSError:
            return None
        # Some network file systems report no inode numbers.
        inode = f"{file_stat.st_dev}:{file_stat.st_ino or os.path.realpath(path)!r}"
        return extraction.FileStat(
            inode=inode, file_version=format_file_version(file_stat), modified=file_stat.st_mtime
        )

    return extraction.FileStats(files=[stat_file(location) for location in request.locations])
