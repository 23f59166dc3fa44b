"""Temporary SQL tables, for sorting and joining more rows than fit in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from podoba_core.contracts.errors import Conflict

CACHE_KILOBYTES = 4000
_STORAGE_ERROR_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)


@contextmanager
def open_temporary_database() -> Iterator[sqlite3.Connection]:
    """Yield a connection for `CREATE TEMP TABLE`.

    Pages that exceed the cache go to a file in the first writable directory of SQLITE_TMPDIR,
    TMPDIR, /var/tmp, /usr/tmp and /tmp. SQLite unlinks the file on creation, so a killed process
    leaves none behind. Raises `Conflict` if the file cannot be written.
    """
    with closing(sqlite3.connect(":memory:", autocommit=True)) as connection:
        try:
            connection.executescript(f"""
                PRAGMA temp_store = FILE;
                PRAGMA temp.journal_mode = OFF;
                PRAGMA temp.cache_size = -{CACHE_KILOBYTES};
                BEGIN;
            """)
            yield connection
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in _STORAGE_ERROR_CODES:
                raise
            raise Conflict(
                f"cannot write the temporary file list: {error}; "
                "set TMPDIR to a writable directory with free space"
            ) from error
