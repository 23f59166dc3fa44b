"""Storage for thumbnails, uploaded originals and keypoints, in a directory or an S3 bucket."""

import hashlib
import os
import posixpath
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from obstore.store import LocalStore, S3Store

from podoba_core.contracts.documents.records import BLOB_KINDS
from podoba_core.contracts.errors import Forbidden, NotFound, Unavailable
from podoba_core.media.paths import S3_SCHEME, decode_file_uri, format_path, is_under_any
from podoba_core.runtime.buckets import open_bucket, split_location, translate_store_errors
from podoba_core.runtime.disk import (
    BLOB_RESERVE_BYTES,
    create_directory_durably,
    require_space,
    write_durably,
)
from podoba_core.runtime.settings import Settings

if TYPE_CHECKING:
    from obstore import ObjectMeta

# In a local store, where blobs are written before they are renamed to their keys.
STAGING_DIRECTORY = "staging"
LISTING_PAGE_SIZE = 1000


@contextmanager
def _translate_blob_errors(key: str = "", raise_not_found: bool = False) -> Iterator[None]:
    """Translate storage errors to `Unavailable`, so that they do not count as an image's failure.

    With `raise_not_found`, a missing `key` raises `NotFound` instead.
    """
    try:
        with translate_store_errors(f"the blob store's {key}" if key else "the blob store"):
            yield
    except (Forbidden, NotFound) as error:
        if raise_not_found and isinstance(error, NotFound):
            raise
        raise Unavailable(str(error)) from error


def _get_blob_url(settings: Settings) -> str:
    return settings.blob_url or str(settings.library / "blobs")


class BlobLocations:
    """The bucket prefixes or directories that hold blobs, which must not be indexed as images.

    They are the children of `settings.blob_url`, because that may be a whole bucket with images.
    """

    def __init__(self, settings: Settings) -> None:
        root = self._normalize_location(_get_blob_url(settings))
        if root.startswith(S3_SCHEME):
            self.directories = [f"{root}/{kind}" for kind in BLOB_KINDS]
        else:
            names = (*BLOB_KINDS, STAGING_DIRECTORY)
            self.directories = [os.path.join(root, name) for name in names]

    @staticmethod
    def _normalize_location(location: str) -> str:
        if location.startswith(S3_SCHEME):  # some stores ignore empty and "." segments in a key
            return S3_SCHEME + posixpath.normpath(location.removeprefix(S3_SCHEME))
        return os.path.realpath(decode_file_uri(location))

    def __contains__(self, location: str) -> bool:
        return is_under_any(self._normalize_location(location), self.directories)

    def reject_location(self, location: str) -> None:
        """Raise `Forbidden` if `location` is in the blob store."""
        if location in self:
            raise Forbidden(
                f"{format_path(decode_file_uri(location))} is in the blob store "
                "(PODOBA_BLOB_URL), which is never indexed"
            )


class BlobStore:
    """A key-value store at `settings.blob_url`, by default in the library's `blobs` directory.

    Methods raise `Unavailable` if the store cannot be reached.
    """

    def __init__(self, settings: Settings) -> None:
        self._directory: Path | None = None
        self._store: LocalStore | S3Store
        with _translate_blob_errors():
            if settings.blob_url and settings.blob_url.startswith(S3_SCHEME):
                self._store = open_bucket(*split_location(settings.blob_url.rstrip("/")))
            else:
                self._directory = Path(decode_file_uri(_get_blob_url(settings)))
                self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._store = LocalStore(self._directory)

    def put(self, key: str, content: bytes | IO[bytes]) -> None:
        """Store a blob. It is durable when this returns, so a row may then refer to it."""
        with _translate_blob_errors():
            if not self._directory:
                self._store.put(key, content)
                return
            require_space(self._directory, BLOB_RESERVE_BYTES)
            path, staging = self._directory / key, self._directory / STAGING_DIRECTORY
            create_directory_durably(path.parent)
            staging.mkdir(exist_ok=True)
            write_durably(path, content, staging)

    def _require_directory(self) -> None:
        """Raise `Unavailable` if a local store's directory is absent, rather than `NotFound`."""
        if self._directory and not self._directory.is_dir():
            raise Unavailable(f"the blob store's directory {self._directory} is unavailable")

    def get(self, key: str) -> bytes:
        """Return the blob's content, or raise `NotFound`."""
        self._require_directory()
        with _translate_blob_errors(key, raise_not_found=True):
            return bytes(self._store.get(key).bytes())

    def get_size(self, key: str) -> int | None:
        """Return the blob's size in bytes, or None if it does not exist."""
        self._require_directory()
        with suppress(NotFound), _translate_blob_errors(key, raise_not_found=True):
            return self._store.head(key)["size"]
        return None

    def compute_sha256(self, key: str) -> tuple[int, str]:
        """Return the blob's size in bytes and its SHA-256, without holding it in memory."""
        self._require_directory()
        size, digest = 0, hashlib.sha256()
        with _translate_blob_errors(key, raise_not_found=True):
            for chunk in self._store.get(key).stream():
                size += len(chunk)
                digest.update(chunk)
        return size, digest.hexdigest()

    def list_directories(self, prefix: str) -> list[str]:
        """Return the paths of the directories directly under the directory `prefix`."""
        self._require_directory()
        with suppress(NotFound), _translate_blob_errors(prefix, raise_not_found=True):
            return list(self._store.list_with_delimiter(prefix)["common_prefixes"])
        return []

    def delete(self, keys: Collection[str]) -> None:
        """Delete the blobs that exist among `keys`."""
        self._require_directory()
        with _translate_blob_errors():
            if not self._directory:
                if keys:
                    self._store.delete(list(keys))
                return
            for key in keys:
                (self._directory / key).unlink(missing_ok=True)

    def delete_partial_files(self, min_age_seconds: float) -> None:
        """Delete the files that killed processes left in a local store's staging directory."""
        if not self._directory:
            return
        for path in (self._directory / STAGING_DIRECTORY).glob("*"):
            with suppress(OSError):  # its writer has just renamed it
                if time.time() - path.stat().st_mtime >= min_age_seconds:
                    path.unlink()

    def list_pages(self, prefix: str) -> Iterator[list[ObjectMeta]]:
        """Yield pages of the blobs under the directory `prefix`, in no fixed order."""
        with suppress(NotFound), _translate_blob_errors(prefix, raise_not_found=True):
            yield from self._store.list(prefix, chunk_size=LISTING_PAGE_SIZE)

    def delete_page(self, prefix: str) -> bool:
        """Delete some of the blobs under `prefix`. Return whether there were any."""
        page = next(self.list_pages(prefix), [])
        self.delete([entry["path"] for entry in page])
        if self._directory and not page:
            shutil.rmtree(self._directory / prefix, ignore_errors=True)
        return bool(page)
