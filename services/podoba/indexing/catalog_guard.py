"""The startup check that a library with vector indexes still has its catalog."""

from podoba.indexing.catalog.database import Database
from podoba.indexing.migrations.schema_upgrade import read_revision
from podoba.indexing.vector_store.base import VectorStore
from podoba.indexing.verification.inventory import filter_index_names
from podoba_core.contracts.errors import Unavailable
from podoba_core.runtime.settings import SQLITE_CATALOG_FILE, Settings


def _has_schema(settings: Settings, database: Database) -> bool:
    # A connection to an empty file would delete its write-ahead log, which may still be of use.
    if not (settings.database_url or (settings.library / SQLITE_CATALOG_FILE).stat().st_size):
        return False
    with database.read() as connection:
        return read_revision(connection) is not None


def require_catalog(settings: Settings, database: Database, store: VectorStore) -> None:
    """Raise `Unavailable` if the library has vector indexes but no catalog.

    A Qdrant server's indexes are ignored, since they may belong to another deployment.
    """
    if store.is_shared or _has_schema(settings, database):
        return
    if index_names := filter_index_names(store.list_indexes()):
        cause = (
            "the database at PODOBA_DATABASE_URL has no catalog. Correct or unset that setting"
            if settings.database_url
            else f"its {SQLITE_CATALOG_FILE} is missing or empty. Put that file back, or set "
            "PODOBA_DATABASE_URL if the catalog is in PostgreSQL"
        )
        raise Unavailable(
            f"the library {settings.library} has the vector index {index_names[0]}, but {cause}. "
            "If the catalog is lost, restore a backup into a new library; the uploaded originals "
            "are still in the blob store"
        )
