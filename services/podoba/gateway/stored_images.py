"""Access to stored images by id."""

from collections.abc import Sequence

from podoba_core.contracts.documents.records import Record, build_thumbnail_key
from podoba_core.contracts.errors import NotExtracted, NotFound
from podoba_core.contracts.filters import Clause, match_any
from podoba_core.contracts.rpc import indexing
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus


def describe_unextracted_state(record: Record) -> str:
    """Return the end of an error message that says why the image has no signatures."""
    return f"could not be indexed: {record.error}" if record.error else "is not extracted yet"


def _build_not_found_error(collection_name: str, image_id: str) -> NotFound:
    return NotFound(f"there is no image {image_id!r} in the collection {collection_name!r}")


class StoredImageReader:
    """Reads records from the indexing service, and thumbnails from the blob store."""

    def __init__(self, bus: Bus, blobs: BlobStore) -> None:
        self._bus = bus
        self._blobs = blobs

    def fetch_records(
        self, collection_name: str, image_ids: Sequence[str], *clauses: Clause
    ) -> dict[str, Record]:
        """Return, by id, the records of `image_ids` that exist and match `clauses`."""
        request = indexing.FindRequest(
            collection=collection_name,
            clauses=[match_any("id", image_ids), *clauses],
            limit=len(image_ids),
        )
        records = self._bus.call(indexing.FIND_RECORDS, request).records
        return {record.id: record for record in records}

    def require_records(self, collection_name: str, image_ids: Sequence[str]) -> list[Record]:
        """Return the records of `image_ids` in order, or raise `NotFound` if one is missing."""
        records = self.fetch_records(collection_name, image_ids) if image_ids else {}
        for image_id in image_ids:
            if image_id not in records:
                raise _build_not_found_error(collection_name, image_id)
        return [records[image_id] for image_id in image_ids]

    def fetch_record(self, collection_name: str, image_id: str) -> Record:
        """Return one record, or raise `NotFound`."""
        return self.require_records(collection_name, [image_id])[0]

    def require_extracted(self, collection_name: str, image_ids: list[str]) -> None:
        """Raise `NotFound` or `NotExtracted` unless all the images have their signatures."""
        for record in self.require_records(collection_name, image_ids):
            if not record.extracted_keys or record.state == "pending":
                raise NotExtracted(f"the image {record.id!r} {describe_unextracted_state(record)}")

    def read_thumbnail(self, collection_name: str, record: Record) -> bytes:
        """Return the JPEG thumbnail of `record`, or of the version that has just replaced it."""
        if not record.extracted_keys:
            raise NotExtracted(f"the image {record.id!r} is {record.state}, so it has no thumbnail")
        try:
            return self._blobs.get(build_thumbnail_key(collection_name, record.generation))
        except NotFound:
            current_record = self.fetch_record(collection_name, record.id)
            if current_record.generation == record.generation:
                raise
        return self.read_thumbnail(collection_name, current_record)
