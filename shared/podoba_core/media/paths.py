"""Conversion and comparison of paths, URIs and bucket prefixes.

A file name need not be valid UTF-8, so paths are stored and sent as `file:` URIs.
"""

import os
from collections.abc import Iterable, Iterator
from urllib.parse import quote_from_bytes, unquote_to_bytes

from podoba_core.contracts.base import normalize_unicode
from podoba_core.contracts.errors import Invalid, OutsideRoots

FILE_SCHEME = "file://"
S3_SCHEME = "s3://"


def format_path(path: str | bytes | os.PathLike[str]) -> str:
    """Return `path` for display, with backslash escapes for bytes that are not valid UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def encode_file_uri(path: str | bytes | os.PathLike[str]) -> str:
    """Return the percent-encoded `file:` URI of `path`."""
    return FILE_SCHEME + quote_from_bytes(os.fsencode(path))


def decode_file_uri(location: str) -> str:
    """Return the path of a `file:` URI. Any other `location` is returned unchanged."""
    if location.startswith(FILE_SCHEME):
        location = os.fsdecode(unquote_to_bytes(location.removeprefix(FILE_SCHEME)))
    if "\0" in location:
        raise Invalid(f"a path must not contain a NUL character; got {location!r}")
    return location


def is_url(location: str) -> bool:
    """Return whether `location` is an HTTP or HTTPS URL."""
    return location.lower().startswith(("http://", "https://"))


def resolve_location(location: str) -> str:
    """Return a path with its symbolic links resolved, or a bucket prefix without a final slash."""
    if location.startswith(S3_SCHEME):
        return location.rstrip("/")
    return os.path.realpath(decode_file_uri(location))


def is_under_any(path: str, directories: Iterable[str]) -> bool:
    """Return whether `path` is one of `directories` or is below one. Links are not resolved."""
    return any(f"{path}/".startswith(f"{directory.rstrip('/')}/") for directory in directories)


def get_directory_label(source: str) -> str:
    """Return the label that `labels_from_folders` gives the file `source`."""
    return normalize_unicode(os.path.basename(os.path.dirname(source))).strip()


def iterate_parents(path: str) -> Iterator[str]:
    """Yield the ancestor directories of `path`, the nearest first."""
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def rebase_path(path: str, old_directory: str, new_directory: str) -> str:
    """Return `path` under `new_directory` if it is under `old_directory`, or else unchanged."""
    if not is_under_any(path, [old_directory]):
        return path
    return new_directory.rstrip("/") + path.removeprefix(old_directory.rstrip("/")) or "/"


def require_under_roots(location: str, roots: Iterable[str] | None) -> None:
    """Raise `OutsideRoots` unless `location` resolves to within `roots`, or `roots` is None."""
    path = resolve_location(location)
    if roots is not None and (
        ".." in path.split("/") or not is_under_any(path, map(resolve_location, roots))
    ):
        display_path = format_path(decode_file_uri(location))
        raise OutsideRoots(f"{display_path} is not under the server's roots (PODOBA_ROOTS)")
