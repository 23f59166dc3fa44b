"""Durable file writes, and guards against a full disk."""

import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from podoba_core.contracts.errors import Unavailable

# Qdrant Edge writes through memory maps, where a full disk kills the process instead of raising.
INDEX_RESERVE_BYTES = 64_000_000
# Blob writes stop earlier, so that the index can still record results and deletions.
BLOB_RESERVE_BYTES = 2 * INDEX_RESERVE_BYTES
PARTIAL_SUFFIX = ".partial"
SPARE_SPACE_FILE = "spare-space"
SPARE_SPACE_BYTES = 8_000_000
FILE_IN_USE_TIMEOUT_SECONDS = 2.0
FILE_IN_USE_POLL_INTERVAL_SECONDS = 0.01
# ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION.
_WINDOWS_FILE_IN_USE_ERRORS = (5, 32)


def require_space(directory: Path, required_bytes: int) -> None:
    """Raise `Unavailable` if the disk of `directory` has fewer than `required_bytes` free."""
    if shutil.disk_usage(directory).free < required_bytes:
        raise Unavailable(
            f"the disk of {directory} is full: under {required_bytes // 10**6} MB are free"
        )


class SpareSpace:
    """A file that reserves disk space.

    It is deleted when the disk is full, so that SQLite can still open the catalog and log the
    deletions that free more space.
    """

    def __init__(self, directory: Path) -> None:
        self._path = directory / SPARE_SPACE_FILE
        self.release_if_needed()
        if not self._path.exists() and shutil.disk_usage(directory).free > BLOB_RESERVE_BYTES:
            with suppress(OSError):
                self._path.write_bytes(bytes(SPARE_SPACE_BYTES))

    def release_if_needed(self) -> bool:
        """Delete the file if the disk is full.

        Returns whether fewer than `INDEX_RESERVE_BYTES` are free.
        """
        free_bytes = shutil.disk_usage(self._path.parent).free
        if free_bytes < SPARE_SPACE_BYTES:
            self._path.unlink(missing_ok=True)
        return free_bytes < INDEX_RESERVE_BYTES


def _retry_while_in_use(operation: Callable[[], object]) -> None:
    """Run `operation`, and retry while Windows refuses it because the file is open elsewhere."""
    deadline = time.monotonic() + FILE_IN_USE_TIMEOUT_SECONDS
    while True:
        try:
            operation()
            return
        except PermissionError as error:
            is_in_use = getattr(error, "winerror", None) in _WINDOWS_FILE_IN_USE_ERRORS
            if not is_in_use or time.monotonic() > deadline:
                raise
        time.sleep(FILE_IN_USE_POLL_INTERVAL_SECONDS)


def replace_file(source: Path, target: Path) -> None:
    """Rename `source` to `target` atomically. On Windows, wait until neither is open."""
    _retry_while_in_use(lambda: os.replace(source, target))


def delete_file(path: Path) -> None:
    """Delete the file at `path` if it exists. On Windows, wait until it is not open."""
    _retry_while_in_use(lambda: path.unlink(missing_ok=True))


def _sync_path(path: Path, flags: int) -> None:
    file_descriptor = os.open(path, flags)
    try:
        os.fsync(file_descriptor)
    finally:
        os.close(file_descriptor)


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk, except on Windows, where `os.open` refuses it."""
    if sys.platform != "win32":
        _sync_path(directory, os.O_RDONLY)


def sync_tree(directory: Path) -> None:
    """Flush `directory`, everything under it, and its entry in its parent to disk."""
    for path in (*directory.rglob("*"), directory, directory.parent):
        if path.is_dir():
            sync_directory(path)
        else:
            _sync_path(path, os.O_RDWR)  # Windows flushes only a file that is open for writing


def create_directory_durably(directory: Path) -> None:
    """Create `directory` and its missing parents, flushing each new entry to disk."""
    if not directory.is_dir():
        create_directory_durably(directory.parent)
        directory.mkdir(exist_ok=True)
        sync_directory(directory.parent)


def write_durably(
    path: Path, content: bytes | IO[bytes], staging_directory: Path | None = None
) -> None:
    """Replace the file at `path` atomically. When this returns, the file survives a power loss.

    A crash can leave a file with `PARTIAL_SUFFIX` in `staging_directory`, which defaults to the
    directory of `path`.
    """
    temporary_name = f"{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}"
    temporary_path = (staging_directory or path.parent) / temporary_name
    try:
        with open(temporary_path, "wb") as stream:
            if isinstance(content, bytes):
                stream.write(content)
            else:
                shutil.copyfileobj(content, stream)
            stream.flush()
            os.fsync(stream.fileno())
        replace_file(temporary_path, path)
    except OSError:
        delete_file(temporary_path)
        raise
    sync_directory(path.parent)
