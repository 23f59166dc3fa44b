"""Storage of uploaded originals in the blob store."""

import io
from contextlib import suppress

from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.documents.records import (
    BLOB_SCHEME,
    Record,
    build_original_key,
    build_thumbnail_key,
)
from podoba_core.contracts.errors import NotFound
from podoba_core.contracts.limits import ImageLimits
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.tasks import get_arrival_priority
from podoba_core.media.digest import hash_stream
from podoba_core.runtime.blobs import BlobStore


class UploadWriter:
    """Writes an upload's blob before the catalog has a record of it."""

    def __init__(self, blobs: BlobStore, image_limits: ImageLimits) -> None:
        self._blobs = blobs
        self._image_limits = image_limits

    def _has_intact_blobs(self, collection_name: str, record: Record) -> bool:
        with suppress(NotFound):
            original = self._blobs.get(build_original_key(collection_name, record.generation))
            return hash_stream(io.BytesIO(original)) == record.sha256 and bool(
                not record.extracted_keys
                or self._blobs.get(build_thumbnail_key(collection_name, record.generation))
            )
        return False

    def store_upload(
        self,
        collection_name: str,
        upload: Upload,
        image_id: str,
        generation: str,
        current_record: Record | None,
    ) -> indexing.IngestItem:
        """Write the upload's blob, and return the item to commit.

        `current_record` is the record that `image_id` has now, if any.
        """
        blob_key = build_original_key(collection_name, generation)
        with upload.open() as stream:
            size = stream.seek(0, io.SEEK_END)
            self._image_limits.check_bytes(size)
            sha256 = hash_stream(stream)
            stream.seek(0)
            self._blobs.put(blob_key, stream)
        repairs_blobs = (
            current_record is not None
            and current_record.is_upload
            and current_record.sha256 == sha256
            and not self._has_intact_blobs(collection_name, current_record)
        )
        return indexing.IngestItem(
            id=image_id,
            generation=generation,
            source=upload.attributes.source or upload.name,
            location=BLOB_SCHEME + blob_key,
            bytes=size,
            sha256=sha256,
            labels=upload.attributes.labels,
            metadata=upload.attributes.metadata,
            priority=get_arrival_priority(),
            repairs_blobs=repairs_blobs,
        )
