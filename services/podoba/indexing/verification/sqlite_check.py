"""SQLite's own integrity check. It reads the whole file, so it runs in a thread and is polled."""

import threading
from concurrent.futures import Future

from podoba.indexing.catalog.database import Database
from podoba.indexing.catalog.dialects import is_sqlite, list_integrity_errors
from podoba_core.contracts.api.verification import IntegrityProblem, VerificationPage
from podoba_core.contracts.rpc.verification import CheckCatalogRequest

POLL_TIMEOUT_SECONDS = 0.25
_REMEDY = "restore a backup; nothing else was checked or repaired, since the catalog is unreliable"


class SqliteCheck:
    """Runs the check. Only one process opens a SQLite catalog, so all polls reach one instance."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._errors: Future[list[str]] | None = None
        self._lock = threading.Lock()

    def _run_check(self, errors: Future[list[str]]) -> None:
        try:
            with self._database.read() as connection:
                errors.set_result(list_integrity_errors(connection))
        except Exception as error:
            errors.set_exception(error)

    def poll_result(self, request: CheckCatalogRequest) -> VerificationPage:
        """Return the problems, or a page with a cursor while the check runs."""
        if not is_sqlite(self._database.engine):
            return VerificationPage()
        with self._lock:
            if self._errors is None or (self._errors.done() and not request.is_continued):
                self._errors = Future()
                threading.Thread(target=self._run_check, args=(self._errors,), daemon=True).start()
            future = self._errors
        try:
            errors = future.result(POLL_TIMEOUT_SECONDS)
        except TimeoutError:
            return VerificationPage(cursor="running")
        return VerificationPage(
            problems=[
                IntegrityProblem(kind="corrupt_catalog", detail=error, remedy=_REMEDY)
                for error in errors
            ]
        )
