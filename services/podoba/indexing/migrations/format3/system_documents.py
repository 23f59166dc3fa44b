"""The system collection's documents, by the collection that they belong to."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from itertools import batched

from podoba.indexing.migrations.format3.conversion import Document
from podoba.indexing.migrations.format3.source import BATCH_SIZE, PageReader

# By the kind of a document: the part of a batch that lists it.
_PARTS = {"job": "jobs", "delivery": "deliveries", "session": "sessions"}


class SystemDocuments:
    """The documents in a temporary SQLite database, since there can be millions of events."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute(
            "CREATE TABLE documents (collection, kind, id, data, UNIQUE (collection, kind, id))"
        )

    def load(self, read_pages: PageReader) -> int | None:
        """Load all documents, and return the stored format version, or None if there is none.

        The old release writes the version before anything else.
        """
        version = None
        for payload in (item["record"] for page in read_pages() for item in page):
            kind, _, name = payload["id"].partition("/")
            if kind == "format":
                version = int(payload["version"])
            if collection_name := name if kind == "collection" else payload.get("collection"):
                row = collection_name, kind, name, payload["data"]
                self._database.execute("INSERT INTO documents VALUES (?, ?, ?, ?)", row)
        return version

    def _read_documents(self, collection_name: str, kind: str) -> Iterator[Document]:
        query = "SELECT data FROM documents WHERE collection = ? AND kind = ?"
        rows = self._database.execute(query, [collection_name, kind])
        return (json.loads(data) for (data,) in rows)

    def list_collections(self) -> list[str]:
        """Return the names of the collections that have settings."""
        query = "SELECT collection FROM documents WHERE kind = 'collection'"
        return [name for (name,) in self._database.execute(query)]

    def find_settings(self, collection_name: str) -> Document | None:
        """Return the collection's settings, or None."""
        return next(self._read_documents(collection_name, "collection"), None)

    def hash_documents(self, collection_name: str) -> str:
        """Return a hash that changes with the settings, and with every import, which adds a job."""
        digest = hashlib.sha256()
        query = "SELECT data FROM documents WHERE collection = ? ORDER BY kind, id"
        for (data,) in self._database.execute(query, [collection_name]):
            digest.update(data.encode())
        return digest.hexdigest()

    def read_batches(self, collection_name: str) -> Iterator[Document]:
        """Yield all but the settings, in the form of a backup's members."""
        for kind, part in _PARTS.items():
            for documents in batched(self._read_documents(collection_name, kind), BATCH_SIZE):
                yield {part: documents}
        template_names = (self.find_settings(collection_name) or {}).get("templates", {})
        for document in self._read_documents(collection_name, "template"):
            if document["name"] in template_names:  # else a crash interrupted its deletion
                yield {"templates": {document["name"]: document["template"]}}

    def close(self) -> None:
        """Delete the temporary database."""
        self._database.close()
