"""Everything that differs between SQLite and PostgreSQL."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from podoba_core.contracts.errors import Invalid, Unavailable

SQLITE_BUSY_TIMEOUT_SECONDS = 30
MAX_POSTGRESQL_CONNECTIONS = 16
_SQLITE_PRAGMAS = """
    PRAGMA page_size = 8192;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA wal_autocheckpoint = 500;
    PRAGMA journal_size_limit = 32000000;
    PRAGMA cache_size = -16000;
"""
# A stalled process must not hold its row locks forever.
_POSTGRESQL_BEGIN = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5min'"
_RETRYABLE_SQLSTATES = {"40001", "40P01", "23505"}  # serialization, deadlock, unique violation
_SCHEMA_LOCK_ID = 0x706F646F6261
_DATA_MIGRATION_LOCK_ID = _SCHEMA_LOCK_ID + 1
# Columns whose value is shared by a large part of the rows.
_UNSELECTIVE_COLUMNS = {"collection_key", "kind", "state", "field", "example_kind"}

Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")  # SQLite's INTEGER keys are its rowids


def _replace_nul(value: Any) -> Any:
    return value.replace("\0", "\x01") if isinstance(value, str) else value


class Text(sa.TypeDecorator[str]):
    """Text that compares bytewise. NUL, which PostgreSQL refuses, is sent as U+0001."""

    impl = sa.Text
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> sa.types.TypeEngine[Any]:
        return sa.Text(collation="C" if dialect.name == "postgresql" else None)

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> Any:
        return _replace_nul(value)


def create_sqlite_engine(path: Path) -> sa.Engine:
    """Return an engine for the SQLite file at `path`, which is created if it is absent."""

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            path, timeout=SQLITE_BUSY_TIMEOUT_SECONDS, check_same_thread=False
        )
        connection.executescript(_SQLITE_PRAGMAS)
        joined = connection.execute("SELECT CAST(group_concat(x'0001') AS BLOB)").fetchone()[0]
        if joined != b"\0\1" or sqlite3.sqlite_version_info < (3, 35):
            raise Unavailable(
                f"this Python has SQLite {sqlite3.sqlite_version}; Podoba needs 3.40 or newer"
            )
        return connection

    # The catalog holds the webhooks' secrets. SQLite gives its other files the same mode.
    if not path.exists():
        path.touch(0o600)
    engine = sa.create_engine(
        "sqlite://",
        creator=connect,
        isolation_level="AUTOCOMMIT",
        poolclass=sa.QueuePool,
        pool_size=8,
        max_overflow=-1,
        pool_use_lifo=True,
    )
    # One statement for many rows: the driver releases the GIL at every step.
    engine.dialect.use_insertmanyvalues_wo_returning = True
    return engine


def create_postgresql_engine(url: str) -> sa.Engine:
    """Return an engine for the PostgreSQL `url`. No error message contains its password."""
    try:
        parsed = sa.make_url(url)
    except sa.exc.ArgumentError, ValueError:
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise Invalid("PODOBA_DATABASE_URL must have the form postgresql://USER:PASSWORD@HOST/NAME")
    return sa.create_engine(
        parsed.set(drivername="postgresql+psycopg", query={"connect_timeout": "5", **parsed.query}),
        isolation_level="AUTOCOMMIT",
        pool_size=4,
        max_overflow=MAX_POSTGRESQL_CONNECTIONS - 4,
        pool_pre_ping=True,
        hide_parameters=True,
        # A prepared plan that was made for an empty table would be kept as the table grows.
        connect_args={"prepare_threshold": None},
    )


def is_sqlite(connection: sa.Connection | sa.Engine) -> bool:
    """Return whether the catalog is SQLite rather than PostgreSQL."""
    return connection.dialect.name == "sqlite"


def begin_write(connection: sa.Connection) -> None:
    """Begin a write transaction. On SQLite, this takes the database's write lock."""
    connection.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite(connection) else _POSTGRESQL_BEGIN)


def begin_snapshot(connection: sa.Connection) -> None:
    """Begin a read transaction in which all statements see the same data."""
    isolation = "" if is_sqlite(connection) else " ISOLATION LEVEL REPEATABLE READ"
    connection.exec_driver_sql(f"BEGIN{isolation}")


def is_transaction_conflict(error: sa.exc.DBAPIError) -> bool:
    """Return whether a concurrent transaction caused `error`, so that a retry can succeed."""
    return getattr(error.orig, "sqlstate", None) in _RETRYABLE_SQLSTATES


def is_corruption(error: sa.exc.DBAPIError) -> bool:
    """Return whether `error` reports a damaged SQLite file."""
    code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def lock_schema(connection: sa.Connection) -> None:
    """Make other processes wait before they change the schema, until the transaction ends."""
    if not is_sqlite(connection):
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK_ID)))


def acquire_named_lock(connection: sa.Connection, name: str, is_shared: bool) -> None:
    """Lock `name` until the transaction ends. Requests are granted in the order of arrival.

    PostgreSQL grants a shared row lock even while an exclusive request waits, which starves it.
    """
    if not is_sqlite(connection):
        lock = sa.func.pg_advisory_xact_lock_shared if is_shared else sa.func.pg_advisory_xact_lock
        connection.execute(sa.select(lock(sa.literal(zlib.crc32(name.encode()), sa.BigInteger))))


@contextmanager
def lock_data_migration(connection: sa.Connection) -> Iterator[None]:
    """Make other processes wait before they migrate data. The lock ends with `connection`."""
    try:
        if not is_sqlite(connection):
            connection.execute(sa.select(sa.func.pg_advisory_lock(_DATA_MIGRATION_LOCK_ID)))
        yield
    finally:
        connection.invalidate()


def write_planner_statistics(connection: sa.Connection, metadata: sa.MetaData) -> None:
    """Give SQLite the statistics of a large catalog, so that its plans do not depend on timing.

    Without them it takes `collection_key = ?` to select ten rows. See "Manual Control Of Query
    Plans Using SQLITE_STAT Tables" in SQLite's query optimizer overview.
    """
    if not is_sqlite(connection):
        return
    statistics = []
    for table in metadata.tables.values():
        for index in table.indexes:
            row_counts, is_selective = [1_000_000], False
            for column in index.columns:
                is_selective |= column.name not in _UNSELECTIVE_COLUMNS
                row_counts.append(2 if is_selective else row_counts[-1] // 2)
            statistics.append((table.name, index.name, " ".join(map(str, row_counts))))
    connection.exec_driver_sql("ANALYZE sqlite_schema")
    connection.exec_driver_sql("DELETE FROM sqlite_stat1")
    connection.exec_driver_sql("INSERT INTO sqlite_stat1 VALUES (?, ?, ?)", statistics)
    connection.exec_driver_sql("ANALYZE sqlite_schema")


def list_integrity_errors(connection: sa.Connection) -> list[str]:
    """Return what SQLite finds wrong with its file. This reads all of it."""
    try:
        messages = connection.exec_driver_sql("PRAGMA integrity_check(20)").scalars().all()
    except sa.exc.DatabaseError as error:
        if isinstance(error, sa.exc.OperationalError):
            raise
        messages = [str(error.orig)]
    return [" ".join(message.split()) for message in messages if message != "ok"]


def build_upsert(connection: sa.Connection, table: sa.Table) -> Any:
    """Return an INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    if is_sqlite(connection):
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


def allocate_keys(connection: sa.Connection, column: sa.Column[int], count: int) -> list[int]:
    """Return `count` ascending values that the autoincrement `column` has never had.

    On SQLite they are taken only once rows are inserted, so insert before the next call.
    """
    table_name = column.table.name
    if is_sqlite(connection):
        query = "SELECT seq FROM sqlite_sequence WHERE name = ?"
        last_key = connection.exec_driver_sql(query, (table_name,)).scalar() or 0
        return list(range(last_key + 1, last_key + 1 + count))
    next_key = sa.func.nextval(sa.func.pg_get_serial_sequence(table_name, column.name))
    return sorted(
        connection.scalars(sa.select(next_key).select_from(sa.func.generate_series(1, count)))
    )


class _ValueList(sa.types.UserDefinedType[Any]):
    """A list in one parameter: JSON for SQLite, an array for PostgreSQL."""

    cache_ok = True

    def bind_processor(self, dialect: sa.Dialect) -> Any:
        def process(values: list[Any]) -> Any:
            if values and isinstance(values[0], str) and "\0" in "".join(values):
                values = [*map(_replace_nul, values)]
            return json.dumps(values) if dialect.name == "sqlite" else values

        return process


class _IsIn(FunctionElement[bool]):
    inherit_cache = True


@compiles(_IsIn, "sqlite")
def _compile_is_in_for_sqlite(element: _IsIn, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({column} IN (SELECT value FROM json_each({values})))"


@compiles(_IsIn)
def _compile_is_in(element: _IsIn, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    column_type = next(iter(element.clauses)).type
    if isinstance(column_type, sa.Integer):
        element_type = "bigint"
    elif isinstance(column_type, sa.Float):
        element_type = "float8"
    else:
        element_type = "text"
    return f"({column} = ANY({values}::{element_type}[]))"


def is_in(column: sa.ColumnElement[Any], values: Iterable[Any]) -> sa.ColumnElement[bool]:
    """Return `column IN values` with one parameter, so that one statement serves any length."""
    return _IsIn(column, sa.bindparam(None, list(values), _ValueList()))


def is_in_parameter(column: sa.ColumnElement[Any], name: str) -> sa.ColumnElement[bool]:
    """Return `is_in` for a statement that is built once, with the list as the parameter `name`."""
    return _IsIn(column, sa.bindparam(name, type_=_ValueList()))


def select_intervals(
    connection: sa.Connection, intervals: Sequence[tuple[float, float]]
) -> sa.Subquery:
    """Return `intervals` as a table with the columns `lower` and `upper`."""
    if is_sqlite(connection):
        pairs = sa.func.json_each(json.dumps(intervals)).table_valued("value")
        lower, upper = (sa.func.json_extract(pairs.c.value, f"$[{index}]") for index in (0, 1))
    else:
        lower, upper = (
            sa.func.unnest(sa.cast(list(bounds), sa.ARRAY(sa.Double)))
            for bounds in zip(*intervals, strict=True)
        )
    return sa.select(lower.label("lower"), upper.label("upper")).subquery()


type _Query = sa.Select[*tuple[Any, ...]]


def _aggregate_rows(query: _Query) -> _Query:
    return sa.select(sa.func.json_group_array(sa.func.json_array(*query.subquery().c)))


def _aggregate_blob_rows(query: _Query) -> _Query:
    *columns, blob = query.subquery().c
    row_values = sa.func.json_group_array(sa.func.json_array(*columns, sa.func.length(blob)))
    return sa.select(row_values, sa.cast(sa.func.group_concat(blob, ""), sa.LargeBinary))


_aggregate_constant_rows = cache(_aggregate_rows)
_aggregate_constant_blob_rows = cache(_aggregate_blob_rows)


def fetch_rows(
    connection: sa.Connection, query: _Query, parameters: dict[str, Any] | None = None
) -> Sequence[Any]:
    """Return the rows of a query for integers and text, as sequences.

    SQLite's driver releases the GIL at every row. With a busy thread running, reacquiring it
    takes far longer than the read, so SQLite returns all rows as one value.

    With `parameters`, `query` must be a module constant. A search uses those, since building a
    statement takes longer than running it.
    """
    if not is_sqlite(connection):
        return connection.execute(query, parameters).all()
    aggregate = _aggregate_constant_rows(query) if parameters else _aggregate_rows(query)
    encoded_rows = connection.execute(aggregate, parameters).scalar_one()
    return list(from_json(encoded_rows, cache_strings=False))


def fetch_values(connection: sa.Connection, query: sa.Select[Any]) -> list[Any]:
    """Return the only column of a query, as `fetch_rows` reads it."""
    return [row[0] for row in fetch_rows(connection, query)]


def fetch_blob_rows(
    connection: sa.Connection, query: _Query, parameters: dict[str, Any] | None = None
) -> Sequence[Any]:
    """Return rows as `fetch_rows` does, for a query whose last column is a non-empty blob."""
    if not is_sqlite(connection):
        return connection.execute(query, parameters).all()
    aggregate = _aggregate_constant_blob_rows(query) if parameters else _aggregate_blob_rows(query)
    encoded_rows, content = connection.execute(aggregate, parameters).one()
    rows, start = from_json(encoded_rows), 0
    for row in rows:
        end = start + row[-1]
        row[-1], start = content[start:end], end
    return list(rows)
