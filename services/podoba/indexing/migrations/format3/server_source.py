"""Format 3 data in a Qdrant server, where a point's payload also holds its signatures."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from qdrant_client import QdrantClient

from podoba.indexing.migrations.format3.conversion import Document
from podoba.indexing.migrations.format3.source import (
    BATCH_SIZE,
    SYSTEM_COLLECTION,
    MigrationError,
    PageReader,
    Source,
)
from podoba.indexing.vector_store.server import ServerStore

_SIGNATURE_PREFIX = "signature_"


def _split_payload(payload: Document) -> Document:
    signatures = {
        field.removeprefix(_SIGNATURE_PREFIX): value
        for field, value in payload.items()
        if field.startswith(_SIGNATURE_PREFIX)
    }
    return {"record": payload, "signatures": signatures}


class ServerSource(Source):
    """The format 3 collections in a Qdrant server."""

    def __init__(self, store: ServerStore) -> None:
        self._store = store

    def has_collection(self, collection_name: str) -> bool:
        return self._store.call(QdrantClient.collection_exists, collection_name)

    def list_collections(self) -> list[str]:
        return []  # a name with this prefix may belong to an installation with a longer one

    def _read_pages(self, collection_name: str) -> Iterator[list[Document]]:
        offset = None
        while True:
            points, offset = self._store.call(
                QdrantClient.scroll, collection_name, limit=BATCH_SIZE, offset=offset
            )
            yield [_split_payload(point.payload or {}) for point in points]
            if offset is None:
                return

    def open_collection(self, collection_name: str) -> AbstractContextManager[PageReader]:
        if not self.has_collection(collection_name):
            raise MigrationError("its Qdrant collection is missing")
        return nullcontext(partial(self._read_pages, collection_name))

    def check_free_space(self, collection_name: str | None = None) -> None:
        """Do nothing, since a server rejects a write that does not fit."""

    def delete_collection(self, collection_name: str) -> None:
        self._store.drop_index(collection_name)

    def delete_system_collection(self) -> None:
        self._store.drop_index(SYSTEM_COLLECTION)
