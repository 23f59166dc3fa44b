"""Validation of a relocation, by checking a sample of the records against the new directory."""

import os
import stat
from collections.abc import Callable, Iterable

from podoba_core.contracts.api.jobs import Relocation
from podoba_core.contracts.base import normalize_unicode
from podoba_core.contracts.documents.records import Collection, generate_image_id
from podoba_core.contracts.errors import Invalid, NotFound
from podoba_core.contracts.filters import Clause, match_any, match_value
from podoba_core.contracts.rpc import indexing, relocation
from podoba_core.contracts.rpc.indexing import IndexedFile
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.media.digest import hash_file
from podoba_core.media.paths import (
    FILE_SCHEME,
    S3_SCHEME,
    decode_file_uri,
    encode_file_uri,
    format_path,
    is_under_any,
    is_url,
    rebase_path,
    require_under_roots,
    resolve_location,
)
from podoba_core.media.walk import format_file_version
from podoba_core.runtime.bus import Bus

SAMPLE_SIZE = 32


def needs_relocation(path: str, old_directory: str, new_directory: str) -> bool:
    """Return whether `path` is under `old_directory`, and not under a nested `new_directory`."""
    return is_under_any(path, [old_directory]) and not (
        is_under_any(new_directory, [old_directory]) and is_under_any(path, [new_directory])
    )


def is_under_old_directory(location: str, old_directory: str, new_directory: str) -> bool:
    """Return whether `location` is the `file:` URI of a path that needs relocation."""
    return location.startswith(FILE_SCHEME) and needs_relocation(
        decode_file_uri(location), old_directory, new_directory
    )


def stat_regular_file(path: str, roots: list[str] | None) -> os.stat_result | None:
    """Return the result of `os.stat`, or None unless `path` is a regular file within `roots`."""
    if roots is not None and not is_under_any(os.path.realpath(path), roots):
        return None
    try:
        file_stat = os.stat(path)
    except OSError:
        return None
    return file_stat if stat.S_ISREG(file_stat.st_mode) else None


def has_same_bytes(file: IndexedFile, path: str, file_stat: os.stat_result) -> bool:
    """Return whether `path` has the content of the record `file`.

    As in a rescan, a file with the record's size and modification time is not read.
    """
    if format_file_version(file_stat) == file.file_version:
        return True
    return file_stat.st_size == file.bytes and hash_file(path) == file.sha256


def _build_directory_clause(*paths: str) -> Clause:
    """Return a filter clause for the records under any of `paths`."""
    return match_any("folders", [normalize_unicode(format_path(path)) for path in paths])


def _find_files(bus: Bus, collection_name: str, *clauses: Clause) -> list[IndexedFile]:
    request = indexing.FindFilesRequest(
        collection=collection_name, clauses=clauses, limit=SAMPLE_SIZE
    )
    return bus.call(indexing.FIND_FILES, request).files


def sample_records(
    bus: Bus,
    collection_name: str,
    old_directory: str,
    new_directory: str,
    unavailable_directories: Iterable[str] = (),
) -> list[IndexedFile]:
    """Return up to `SAMPLE_SIZE` records to relocate, preferring those whose files should exist."""
    clauses = [_build_directory_clause(old_directory)]
    if is_under_any(new_directory, [old_directory]):
        clauses.append(~_build_directory_clause(new_directory))
    optional_clauses = [~match_value("state", "missing")]
    if detached_directories := [
        path for path in unavailable_directories if is_under_any(path, [format_path(old_directory)])
    ]:
        optional_clauses.append(~_build_directory_clause(*detached_directories))
    for clause_count in range(len(optional_clauses), -1, -1):
        files = _find_files(bus, collection_name, *clauses, *optional_clauses[:clause_count])
        if files := [
            file
            for file in files
            if is_under_old_directory(file.location, old_directory, new_directory)
        ]:
            return files
    return []


def _is_file_present(
    file: IndexedFile, old_directory: str, new_directory: str, roots: list[str] | None
) -> bool:
    """Return whether the record's content is at the same relative path under `new_directory`."""
    path = rebase_path(decode_file_uri(file.location), old_directory, new_directory)
    file_stat = stat_regular_file(path, roots)
    return file_stat is not None and (file.sha256 is None or has_same_bytes(file, path, file_stat))


def count_present_files(
    files: Iterable[IndexedFile],
    old_directory: str,
    new_directory: str,
    roots: list[str] | None,
    on_progress: Callable[[], None] = lambda: None,
) -> int:
    """Count the records whose content is at the same relative path under `new_directory`."""
    present_count = 0
    for file in files:
        if _is_file_present(file, old_directory, new_directory, roots):
            present_count += 1
        on_progress()
    return present_count


def _is_already_relocated(
    bus: Bus, collection: Collection, old_directory: str, new_directory: str
) -> bool:
    """Return whether the records under `new_directory` came from `old_directory`."""
    files = _find_files(bus, collection.name, _build_directory_clause(new_directory))
    if not files:
        return False
    for stored_watch in collection.watches.values():
        if any(
            is_under_any(resolve_location(path), [old_directory])
            for path in stored_watch.watch.paths
        ):
            return True
    # A scanned record's id is derived from the path at which it was first indexed.
    for file in files:
        old_path = rebase_path(decode_file_uri(file.location), new_directory, old_directory)
        if file.id == generate_image_id(encode_file_uri(old_path)):
            return True
    return False


def _require_most_files_present(
    files: list[IndexedFile], old_directory: str, new_directory: str, roots: list[str] | None
) -> None:
    """Raise `Invalid` unless at least half of the sampled `files` are under `new_directory`."""
    absent_files = [
        file for file in files if not _is_file_present(file, old_directory, new_directory, roots)
    ]
    if 2 * len(absent_files) > len(files):
        example_path = rebase_path(
            decode_file_uri(absent_files[0].location), old_directory, new_directory
        )
        raise Invalid(
            f"{format_path(new_directory)} does not hold the files of "
            f"{format_path(old_directory)}: {len(absent_files)} of {len(files)} sampled files are "
            f"absent or differ, such as {format_path(example_path)}; nothing was changed"
        )


def check_relocation(bus: Bus, request: relocation.CheckRelocationRequest) -> Relocation:
    """Validate a relocation, and return both directories in the form that the records use.

    Raises
    ------
    Invalid
        If a path is not on disk, both are the same, or most sampled files are not in the new one.
    NotFound
        If the new directory does not exist, or the old one has no records.
    OutsideRoots
        If the new directory is outside `request.roots`.
    """
    for field, location in request.relocation:
        if is_url(location) or location.startswith(S3_SCHEME):
            raise Invalid(f"`{field}` must be a directory on a disk; got {location}")
    require_under_roots(request.relocation.new, request.roots)
    roots = None if request.roots is None else [*map(resolve_location, request.roots)]
    collection = bus.call(indexing.GET_COLLECTION, CollectionRequest(collection=request.collection))
    new_directory = resolve_location(request.relocation.new)
    requested_path = os.path.abspath(decode_file_uri(request.relocation.old))
    if not os.path.isdir(new_directory):
        raise NotFound(f"there is no directory {format_path(new_directory)}; nothing was changed")
    if requested_path == new_directory:
        raise Invalid(f"`old` and `new` are the same directory, {format_path(new_directory)}")

    # The old directory may have been replaced by a link, so its unresolved path is tried first.
    parent, basename = os.path.split(requested_path)
    variants = (
        requested_path,
        os.path.join(resolve_location(parent), basename),
        resolve_location(requested_path),
    )
    candidates = [path for path in dict.fromkeys(variants) if path != new_directory]
    for old_directory in candidates:
        if files := sample_records(
            bus, collection.name, old_directory, new_directory, collection.unavailable
        ):
            _require_most_files_present(files, old_directory, new_directory, roots)
            break
    else:
        relocated_paths = (
            path
            for path in candidates
            if _is_already_relocated(bus, collection, path, new_directory)
        )
        if not (old_directory := next(relocated_paths, "")):
            raise NotFound(
                f"the collection {collection.name!r} has no image under "
                f"{format_path(requested_path)}"
            )
    return Relocation(old=encode_file_uri(old_directory), new=encode_file_uri(new_directory))
