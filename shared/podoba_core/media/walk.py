"""Discovery of the images in files and directory trees, in bounded memory."""

import os
import sqlite3
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, Literal, NamedTuple

from podoba_core.contracts import limits
from podoba_core.contracts.api.jobs import Failure
from podoba_core.contracts.documents.records import (
    LIBRARY_LOCK_FILE,
    FileLocation,
    hash_file_location,
)
from podoba_core.media import formats
from podoba_core.media.paths import encode_file_uri, format_path, is_under_any
from podoba_core.media.temporary_database import open_temporary_database

LIBRARY_DIRECTORY_NAMES = {"index", "blobs"}
# The endings of the empty objects that stand for directories. The second is Hadoop's.
_DIRECTORY_MARKER_SUFFIXES = ("/", "_$folder$")
_IGNORED_DIRECTORY_NAMES = {
    "@eadir",
    "@recycle",
    "#recycle",
    "#snapshot",
    "$recycle.bin",
    "__macosx",
    "lost+found",
    "system volume information",
}

_PAIRED_SUFFIXES = (*formats.RAW_SUFFIXES, ".xmp")
_SIBLING_SUFFIXES = (*_PAIRED_SUFFIXES, *formats.CAMERA_SUFFIXES)
# A directory with more entries is listed once for each pass over it.
MAX_CACHED_ENTRIES = 4096
INSERT_BATCH_SIZE = 1024

# Paths are stored as bytes. `link` is the symbolic link that led to a file, or empty. `twin` is the
# RAW file that has the same stem as a camera's JPEG or HEIF file.
_SCHEMA = """
    CREATE TEMP TABLE files (
        path PRIMARY KEY, link, size, modified, version, device,
        sidecar, sidecar_version, twin, location_hash
    ) WITHOUT ROWID;
    CREATE TEMP TABLE directories (path UNIQUE);
    CREATE TEMP TABLE siblings (stem, name, PRIMARY KEY (stem, name)) WITHOUT ROWID;
"""
_INSERT_FILE = """
    INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET (link, sidecar, sidecar_version, twin, location_hash) = (
        excluded.link, excluded.sidecar, excluded.sidecar_version, excluded.twin,
        excluded.location_hash
    ) WHERE excluded.link < link
"""


def format_file_version(file_stat: os.stat_result) -> str:
    """Return a string that changes with the file's size or modification time."""
    return f"{file_stat.st_size}:{file_stat.st_mtime_ns}"


class ImageFileEntry(NamedTuple):
    """An image file that a walk found. Symbolic links in `path` are resolved."""

    path: str
    directory_name: str  # the name of the parent directory of the file, or of the link to it
    size: int
    file_location: FileLocation


FILE_COLUMNS = """
    files.path, files.link, files.size, files.version, files.device,
    files.sidecar, files.sidecar_version, files.twin
"""


def parse_file_row(row: Sequence[Any]) -> ImageFileEntry:
    """Convert a row of `FILE_COLUMNS` to an entry."""
    path, link, size, version, device, sidecar, sidecar_version, twin = row
    file_location = FileLocation(
        source=format_path(path),
        location=encode_file_uri(path),
        file_version=version,
        device=int(device),
        sidecar=sidecar,
        sidecar_version=sidecar_version,
        twin=twin and format_path(twin),
    )
    directory_name = format_path(os.path.basename(os.path.dirname(link or path)))
    return ImageFileEntry(os.fsdecode(path), directory_name, size, file_location)


@contextmanager
def walk_paths(
    paths: Iterable[str],
    roots: list[str] | None = None,
    on_progress: Callable[[], None] = lambda: None,
    excluded_directories: Sequence[str] = (),
) -> Iterator[DirectoryWalk]:
    """Walk `paths`, and yield the result, which is valid until the context exits.

    Parameters
    ----------
    paths : iterable of str
        Files and directories.
    roots : list of str, optional
        If set, a symbolic link that leads outside these directories is not followed.
    on_progress : callable
        Called for each directory entry.
    excluded_directories : sequence of str
        No file under these directories is added, not even through a symbolic link.
    """
    with open_temporary_database() as database:
        walk = DirectoryWalk(database, roots, on_progress, excluded_directories)
        walk.add_paths(paths)
        yield walk


class DirectoryWalk:
    """Collects image files in the table `files` of `database`.

    Attributes
    ----------
    top_directories : set of str
        The directories that were passed in or linked to. All images under them are in `files`.
    named_files : set of bytes
        The image files that were passed in explicitly.
    unsupported_count : int
        The number of files with one of `formats.UNSUPPORTED_SUFFIXES`.
    failures : list of Failure
        The first `limits.MAX_LISTED_FAILURES` paths that could not be read.
    """

    def __init__(
        self,
        database: sqlite3.Connection,
        roots: list[str] | None,
        on_progress: Callable[[], None],
        excluded_directories: Sequence[str],
    ) -> None:
        self.database = database
        self.on_progress = on_progress
        self.top_directories: set[str] = set()
        self.named_files: set[bytes] = set()
        self.unsupported_count = 0
        self.failures: list[Failure] = []
        self._roots = roots
        self._excluded_directories = excluded_directories
        self._pending_rows: list[tuple[Any, ...]] = []
        database.executescript(_SCHEMA)

    def iterate_newest_first(self) -> Iterator[ImageFileEntry]:
        """Yield the files in descending order of modification time."""
        query = f"SELECT {FILE_COLUMNS} FROM files ORDER BY modified DESC, path"
        return map(parse_file_row, self.database.execute(query))

    def add_paths(self, paths: Iterable[str]) -> None:
        """Add the files in `paths`, and walk the directories in it breadth first."""
        names_by_directory = defaultdict[str, set[str]](set)
        for path in map(os.path.realpath, paths):
            if os.path.isdir(path):
                self._enqueue_directory(path, is_top_directory=True)
            else:
                names_by_directory[os.path.dirname(path)].add(os.path.basename(path))
        query, row_id = "SELECT path FROM directories WHERE rowid = ?", 1
        while row := self.database.execute(query, (row_id,)).fetchone():
            self._read_directory(os.fsdecode(row[0]))
            row_id += 1
        for directory, names in names_by_directory.items():
            self._read_directory(directory, names)
        self._flush_rows()

    def _enqueue_directory(self, path: str, is_top_directory: bool) -> None:
        self.database.execute("INSERT OR IGNORE INTO directories VALUES (?)", (os.fsencode(path),))
        if is_top_directory:
            self.top_directories.add(path)

    def _flush_rows(self) -> None:
        self.database.executemany(_INSERT_FILE, self._pending_rows)
        self._pending_rows.clear()

    def _add_failure(self, path: str, cause: str | None) -> None:
        if len(self.failures) < limits.MAX_LISTED_FAILURES:
            self.failures.append(
                Failure(source=format_path(path), error=f"cannot be read: {cause}")
            )

    def _is_link_allowed(self, path: str) -> bool:
        """Return False if `path` is a symbolic link that leads outside the roots."""
        if self._roots is None or not os.path.islink(path):
            return True
        return is_under_any(os.path.realpath(path), self._roots)

    def _read_directory(self, directory: str, names: set[str] | None = None) -> None:
        """Add the directory's images and enqueue its subdirectories, or add only `names`."""
        if is_under_any(directory, self._excluded_directories):
            return
        try:
            listing = _DirectoryListing(directory)
            siblings = _SiblingIndex(self.database, listing)
            is_library = os.path.lexists(os.path.join(directory, LIBRARY_LOCK_FILE))
            for entry in listing:
                self.on_progress()
                if names:
                    is_selected = entry.name in names
                else:
                    is_selected = not _is_ignored_name(entry.name, is_library)
                if is_selected:
                    self._add_entry(entry, siblings, is_explicit=bool(names))
        except OSError as error:
            self._add_failure(directory, error.strerror)

    def _add_entry(
        self, entry: os.DirEntry[str], siblings: _SiblingIndex, is_explicit: bool
    ) -> None:
        """Add a file or enqueue a directory. `is_explicit` means that the caller named the file."""
        is_link = entry.is_symlink()
        path = os.path.realpath(entry.path) if is_link else entry.path
        if is_link and is_under_any(path, self._excluded_directories):
            return
        try:
            if is_link and not self._is_link_allowed(entry.path):
                self._add_failure(entry.path, "the link leads outside the server's roots")
            elif stat.S_ISREG((file_stat := os.stat(entry.path)).st_mode):
                self._add_file(entry.path, path, file_stat, siblings, is_explicit)
            elif stat.S_ISDIR(file_stat.st_mode):
                self._enqueue_directory(path, is_top_directory=is_link)
        except OSError as error:
            if _get_suffix(entry.name) in formats.IMAGE_SUFFIXES:
                is_dangling = is_link and isinstance(error, FileNotFoundError)
                cause = "the link leads nowhere" if is_dangling else error.strerror
                self._add_failure(entry.path, cause)

    def _add_file(
        self,
        listed_path: str,
        path: str,
        file_stat: os.stat_result,
        siblings: _SiblingIndex,
        is_explicit: bool,
    ) -> None:
        """Add an image file with its sidecar and RAW twin, and skip any other file.

        `path` is `listed_path` with its link resolved. A RAW file that has a camera file with the
        same stem is added only as the `twin` of that file.
        """
        suffix = _get_suffix(listed_path)
        if suffix not in formats.IMAGE_SUFFIXES:
            if suffix in formats.UNSUPPORTED_SUFFIXES:
                self.unsupported_count += 1
                return
            if suffix in formats.IGNORED_SUFFIXES or not formats.is_image_file(path):
                if is_explicit:
                    self._add_failure(
                        path, f"not an image that Podoba reads ({formats.SUPPORTED_FORMAT_NAMES})"
                    )
                return
        twin = sidecar = None
        sidecar_version = ""
        if siblings.has_pairs:
            stem = os.path.splitext(listed_path)[0]
            is_raw = suffix in formats.RAW_SUFFIXES
            if is_raw and (camera_file := siblings.find_file(stem, formats.CAMERA_SUFFIXES)):
                if is_explicit and self._is_link_allowed(camera_file):
                    real_path = os.path.realpath(camera_file)
                    self._add_file(
                        camera_file, real_path, os.stat(camera_file), siblings, is_explicit
                    )
                return
            if suffix in formats.CAMERA_SUFFIXES:
                twin = siblings.find_file(stem, formats.RAW_SUFFIXES)
            sidecar_path = (
                siblings.find_file(listed_path, {".xmp"})
                or siblings.find_file(stem, {".xmp"})
                or (twin and siblings.find_file(twin, {".xmp"}))
            )
            if sidecar_path and self._is_link_allowed(sidecar_path):
                sidecar = encode_file_uri(sidecar_path)
                sidecar_version = format_file_version(os.stat(sidecar_path))
        encoded_path, version = os.fsencode(path), format_file_version(file_stat)
        if is_explicit:
            self.named_files.add(encoded_path)
        location_hash = hash_file_location(
            encoded_path,
            version,
            file_stat.st_dev,
            sidecar,
            sidecar_version,
            twin and format_path(twin),
        )
        self._pending_rows.append(
            (
                encoded_path,
                b"" if path == listed_path else os.fsencode(listed_path),
                file_stat.st_size,
                file_stat.st_mtime,
                version,
                str(file_stat.st_dev),  # it can exceed SQLite's signed integers
                sidecar,
                sidecar_version,
                twin and os.fsencode(twin),
                location_hash,
            )
        )
        if len(self._pending_rows) == INSERT_BATCH_SIZE:
            self._flush_rows()


def _get_suffix(path: str) -> str:
    """Return `os.path.splitext(path)[1].lower()`, in a third of the time."""
    stem, _, extension = path.rpartition("/")[2].lstrip(".").rpartition(".")
    return f".{extension.lower()}" if stem else ""


def _is_ignored_name(name: str, is_in_library: bool) -> bool:
    """Return whether `name` is hidden, a backup, a system directory, or a library's own data."""
    return (
        name.startswith(".")
        or name.endswith(("~", "_original"))
        or name.lower() in _IGNORED_DIRECTORY_NAMES
        or (is_in_library and name in LIBRARY_DIRECTORY_NAMES)
    )


def classify_object_key(key: str) -> Literal["image", "unsupported", "other"]:
    """Classify an object in a bucket by its key alone, since reading it would cost a request."""
    if key.endswith(_DIRECTORY_MARKER_SUFFIXES) or "\0" in key:  # the catalog cannot store NUL
        return "other"
    if any(_is_ignored_name(part, is_in_library=False) for part in key.split("/")):
        return "other"
    suffix = _get_suffix(key)
    if suffix in formats.UNSUPPORTED_SUFFIXES:
        return "unsupported"
    return "image" if suffix in formats.IMAGE_SUFFIXES or not suffix else "other"


class _DirectoryListing:
    """A directory's entries, which can be iterated repeatedly."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        with os.scandir(directory) as entries:
            self._first_entries = list(islice(entries, MAX_CACHED_ENTRIES))

    def __iter__(self) -> Iterator[os.DirEntry[str]]:
        if len(self._first_entries) < MAX_CACHED_ENTRIES:
            yield from self._first_entries
        else:
            with os.scandir(self._directory) as entries:
                yield from entries


class _SiblingIndex:
    """One directory's RAW files, camera files and sidecars, by case-insensitive stem."""

    def __init__(self, database: sqlite3.Connection, listing: _DirectoryListing) -> None:
        self._database = database
        # Most directories have no RAW file and no sidecar, and so nothing to look up.
        self.has_pairs = any(entry.name.lower().endswith(_PAIRED_SUFFIXES) for entry in listing)
        if self.has_pairs:
            rows = (
                (os.fsencode(os.path.splitext(entry.name.lower())[0]), os.fsencode(entry.name))
                for entry in listing
                if entry.name.lower().endswith(_SIBLING_SUFFIXES)
            )
            database.execute("DELETE FROM siblings")
            database.executemany("INSERT OR IGNORE INTO siblings VALUES (?, ?)", rows)

    def find_file(self, stem_path: str, suffixes: Collection[str]) -> str | None:
        """Return the first file whose path is `stem_path` followed by one of `suffixes`."""
        directory, stem = os.path.split(stem_path)
        query = "SELECT name FROM siblings WHERE stem = ? ORDER BY name"
        for (name,) in self._database.execute(query, (os.fsencode(stem.lower()),)).fetchall():
            path = os.path.join(directory, os.fsdecode(name))
            if _get_suffix(path) in suffixes and os.path.isfile(path):
                return path
        return None
