"""The interface through which a migration reads and deletes format 3 data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from podoba.indexing.migrations.format3.conversion import Document
from podoba_core.contracts.errors import Unavailable

# The Qdrant collection that holds all collections' settings, jobs, sessions, templates and events.
SYSTEM_COLLECTION = "_system"
BATCH_SIZE = 256

# Each call reads all points again, in pages. An item has a "record" and "signatures".
type PageReader = Callable[[], Iterator[list[Document]]]


class MigrationError(Unavailable):
    """Old data cannot be read, or its copy differs from it."""


class Source(ABC):
    """A store of format 3 collections. Only the `delete_*` methods change it."""

    @abstractmethod
    def has_collection(self, collection_name: str) -> bool:
        """Return whether the old collection exists."""

    @abstractmethod
    def list_collections(self) -> list[str]:
        """Return the collections that certainly belong to this library, even without settings."""

    @abstractmethod
    def open_collection(self, collection_name: str) -> AbstractContextManager[PageReader]:
        """Return a context manager for a reader of the collection's points."""

    @abstractmethod
    def check_free_space(self, collection_name: str | None = None) -> None:
        """Raise `MigrationError` unless one more batch fits, or all of `collection_name`."""

    @abstractmethod
    def delete_collection(self, collection_name: str) -> None:
        """Delete the old collection, or what an interrupted deletion left of it."""

    @abstractmethod
    def delete_system_collection(self) -> None:
        """Delete the system collection, which ends the migration."""
