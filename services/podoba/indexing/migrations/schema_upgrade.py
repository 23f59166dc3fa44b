"""The upgrade of the catalog's schema to the latest Alembic revision."""

import threading
from pathlib import Path

import sqlalchemy as sa

from podoba.indexing.catalog import dialects, schema
from podoba.indexing.catalog.database import Database
from podoba_core.contracts.errors import Unavailable

# Alembic is imported only if the stored revision differs, since that takes a fifth of a second.
HEAD_REVISION = "0001"
SCRIPT_DIRECTORY = Path(__file__).parent
_alembic_lock = threading.Lock()  # Alembic keeps its context in module variables


def read_revision(connection: sa.Connection) -> str | None:
    """Return the catalog's Alembic revision, or None if it has no schema."""
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _run_alembic(connection: sa.Connection) -> None:
    from alembic import command, config

    dialects.lock_schema(connection)
    alembic_config = config.Config(attributes={"connection": connection})
    alembic_config.set_main_option("script_location", str(SCRIPT_DIRECTORY).replace("%", "%%"))
    command.upgrade(alembic_config, HEAD_REVISION)
    dialects.write_planner_statistics(connection, schema.metadata)


def upgrade_schema(database: Database) -> None:
    """Create or upgrade the tables in one transaction. Other processes wait for it."""
    with database.read() as connection:
        revision = read_revision(connection)
    if revision and revision > HEAD_REVISION:
        raise Unavailable(
            f"the catalog has schema revision {revision}, and this Podoba reads up to "
            f"{HEAD_REVISION}; upgrade Podoba"
        )
    if revision != HEAD_REVISION:
        with _alembic_lock:
            database.write(_run_alembic)
