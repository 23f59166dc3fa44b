"""The catalog's schema, its revisions, and what opening one checks."""

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from podoba import Library, errors
from podoba.indexing.catalog import schema
from podoba.indexing.catalog.database import Database
from podoba.indexing.migrations import schema_upgrade
from tests.support.processes import find_free_port, run_cli


@pytest.fixture
def database(settings):
    database = Database(settings)
    schema_upgrade.upgrade_schema(database)
    yield database
    database.close()


def test_revisions_create_declared_schema(database):
    assert ScriptDirectory(schema_upgrade.SCRIPT_DIRECTORY).get_heads() == [
        schema_upgrade.HEAD_REVISION
    ]
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_newer_revision_is_refused(database):
    statement = sa.text("UPDATE alembic_version SET version_num = '9999'")
    database.write(lambda connection: connection.execute(statement))
    with pytest.raises(errors.Unavailable, match=r"revision 9999.*upgrade Podoba"):
        schema_upgrade.upgrade_schema(database)


def test_transaction_that_raises_is_rolled_back(database):
    def insert_and_raise(connection):
        connection.execute(
            schema.leases.insert(), {"name": "n", "lease_owner": "o", "lease_expires_at": 0}
        )
        raise errors.Conflict("injected")

    with pytest.raises(errors.Conflict):
        database.write(insert_and_raise)
    assert database.write(lambda connection: connection.execute(schema.leases.select()).all()) == []


@pytest.mark.parametrize("command", [["worker", "--services", "indexing"], ["up"], ["status"]])
def test_qdrant_server_without_database_url_is_refused(tmp_path, command):
    unused_address = f"127.0.0.1:{find_free_port()}"
    broker = {"broker_url": f"redis://{unused_address}"} if command[0] == "worker" else {}
    result = run_cli(
        *command,
        expected_status=1,
        library=tmp_path,
        qdrant_url=f"http://{unused_address}",
        **broker,
    )
    assert "PODOBA_DATABASE_URL" in result.stderr


@pytest.mark.parametrize(
    ("url", "error", "message"),
    [
        ("mysql://user:hunter2@127.0.0.1/db", errors.Invalid, "must have the form postgresql://"),
        ("hunter2", errors.Invalid, "must have the form postgresql://"),
        ("postgres://user:hunter2@127.0.0.1:{port}/db", errors.Unavailable, "the catalog failed"),
    ],
)
def test_error_for_unusable_database_url_omits_password(tmp_path, url, error, message):
    with (
        Library(tmp_path, database_url=url.format(port=find_free_port())) as library,
        pytest.raises(error, match=message) as raised,
    ):
        library.collections()
    assert "hunter2" not in str(raised.value)


def test_error_for_truncated_catalog_names_its_file(tmp_path):
    with Library(tmp_path) as library:
        library.index(profile="fast")
    path = tmp_path / "catalog.sqlite"
    path.write_bytes(path.read_bytes()[:20_000])
    with Library(tmp_path) as library, pytest.raises(errors.Unavailable) as raised:
        library.status()
    assert f"{path} is damaged" in str(raised.value)
