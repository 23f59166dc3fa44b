"""Connections to the catalog, and transactions on it."""

import itertools
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import sqlalchemy as sa

from podoba.indexing.catalog import dialects
from podoba_core.contracts.errors import Unavailable
from podoba_core.runtime.disk import SpareSpace
from podoba_core.runtime.settings import SQLITE_CATALOG_FILE, Settings

MAX_TRANSACTION_ATTEMPTS = 10


class Database:
    """A connection pool for the catalog: SQLite in the library, or PODOBA_DATABASE_URL."""

    def __init__(self, settings: Settings) -> None:
        self._writer_queue: AbstractContextManager[Any] = nullcontext()
        self._sqlite_path = settings.library / SQLITE_CATALOG_FILE
        self._spare_space: SpareSpace | None = None
        if settings.database_url:
            self.engine = dialects.create_postgresql_engine(
                settings.database_url.get_secret_value()
            )
        else:
            self._spare_space = SpareSpace(settings.library)
            self.engine = dialects.create_sqlite_engine(self._sqlite_path)
            # Only for speed: SQLite's own lock makes a waiting writer sleep for up to 100 ms.
            self._writer_queue = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Yield a connection on which each statement sees the latest committed data."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.ProgrammingError, sa.exc.IntegrityError, sa.exc.DataError:
            raise
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            if dialects.is_corruption(error):
                cause += f"; {self._sqlite_path} is damaged, so restore a backup into a new library"
            raise Unavailable(f"the catalog failed: {cause}") from error
        except sa.exc.TimeoutError as error:
            raise Unavailable("the catalog has no free connection") from error

    @contextmanager
    def read_snapshot(self) -> Iterator[sa.Connection]:
        """Yield a connection on which all statements see the same data."""
        with self.read() as connection:
            dialects.begin_snapshot(connection)
            yield connection  # returning it to the pool ends the transaction

    def write[Result](self, transaction: Callable[[sa.Connection], Result]) -> Result:
        """Run `transaction` atomically, and return its result once the commit is durable.

        After a conflict with a concurrent transaction it is run again from the start.
        """
        with self._writer_queue, self.read() as connection:
            for attempt in itertools.count(1):
                try:
                    dialects.begin_write(connection)
                    result = transaction(connection)
                    connection.exec_driver_sql("COMMIT")
                    break
                except sa.exc.DBAPIError as error:
                    if not dialects.is_transaction_conflict(error):
                        raise
                    if attempt == MAX_TRANSACTION_ATTEMPTS:
                        raise Unavailable("the catalog is overloaded by conflicts") from error
                    connection.exec_driver_sql("ROLLBACK")
                    time.sleep(random.uniform(0, 0.01 * attempt))
        return result

    def release_spare_space_if_needed(self) -> bool:
        """Release the spare space on a full disk. Return whether the disk is nearly full.

        On a nearly full disk, the caller must delete in small transactions.
        """
        return bool(self._spare_space and self._spare_space.release_if_needed())

    def close(self) -> None:
        """Close all pooled connections."""
        self.engine.dispose()
