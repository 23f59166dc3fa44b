"""Measurement and copying of sparse files, such as those that Qdrant Edge preallocates."""

import errno
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

COPY_CHUNK_BYTES = 1 << 20
_STAT_BLOCK_BYTES = 512


def measure_disk_usage(directory: Path) -> int:
    """Return the bytes that the files under `directory` occupy. Windows includes the holes."""
    file_stats = (path.stat() for path in directory.rglob("*"))
    if sys.platform == "win32":
        return sum(file_stat.st_size for file_stat in file_stats)
    return sum(file_stat.st_blocks * _STAT_BLOCK_BYTES for file_stat in file_stats)


def _iterate_data_ranges(file_descriptor: int, size: int) -> Iterator[tuple[int, int]]:
    """Yield the (start, end) offsets of the ranges that may be nonzero. This moves the offset."""
    end = 0
    # Windows has no SEEK_DATA, and on macOS it can miss data that has not been written back yet.
    if sys.platform == "linux":
        while end < size:
            try:
                start = os.lseek(file_descriptor, end, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:  # the rest of the file is a hole
                    return
                break  # the file system does not support SEEK_DATA
            end = os.lseek(file_descriptor, start, os.SEEK_HOLE)
            yield start, end
    yield end, size


def _copy_file(source: Path, target: Path, on_progress: Callable[[], object]) -> None:
    with source.open("rb", buffering=0) as reader, target.open("wb") as writer:
        size = os.fstat(reader.fileno()).st_size
        for offset, end in _iterate_data_ranges(reader.fileno(), size):
            reader.seek(offset)
            while offset < end and (chunk := reader.read(min(COPY_CHUNK_BYTES, end - offset))):
                on_progress()
                if chunk != bytes(len(chunk)):
                    writer.seek(offset)
                    writer.write(chunk)
                offset += len(chunk)
        writer.truncate(size)


def copy_sparse_tree(
    source: Path, target: Path, on_progress: Callable[[], object] = lambda: None
) -> None:
    """Copy the file or directory `source` to the path `target`, without writing its holes.

    `on_progress` is called for each chunk, and can raise an exception to cancel the copy.
    """
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for path in source.iterdir():
            copy_sparse_tree(path, target / path.name, on_progress)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        _copy_file(source, target, on_progress)
