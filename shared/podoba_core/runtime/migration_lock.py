"""A lock file that tells a library's other processes to wait for a data migration."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

log = logging.getLogger(__name__)

LOCK_FILE = "migration.lock"


@contextmanager
def hold_migration_lock(library: Path) -> Iterator[None]:
    """Hold the migration lock of the directory `library`, if the lock file can be created."""
    with ExitStack() as resources:
        with suppress(OSError):  # a cluster's worker may have no writable directory
            resources.enter_context(filelock.FileLock(library / LOCK_FILE))
        yield


def wait_for_migration(library: Path) -> bool:
    """Block while another process migrates the library. Return whether one did."""
    if not (library / LOCK_FILE).exists():
        return False
    lock = filelock.FileLock(library / LOCK_FILE)
    with suppress(filelock.Timeout), lock.acquire(blocking=False):
        return False
    log.warning("waiting for another process to migrate the library %s", library)
    with lock:
        return True
