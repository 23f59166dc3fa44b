"""Format 3 data in a library: `index/NAME` holds an Edge shard and `signatures.sqlite`.

Loading a shard rewrites its files, so a copy is loaded, and the old release can still open the
original.
"""

import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import batched
from pathlib import Path

from podoba.indexing.migrations.format3 import shard_export
from podoba.indexing.migrations.format3.conversion import Document
from podoba.indexing.migrations.format3.source import (
    BATCH_SIZE,
    SYSTEM_COLLECTION,
    MigrationError,
    PageReader,
    Source,
)
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.disk import BLOB_RESERVE_BYTES, sync_directory
from podoba_core.runtime.sparse_files import copy_sparse_tree, measure_disk_usage
from podoba_core.runtime.subprocesses import build_child_command

SIGNATURE_FILE = "signatures.sqlite"
# A user creates this file to migrate a collection although some of its records are lost.
ACCEPT_LOSS_FILE = "accept-loss"
# `open_storage` starts a migration for as long as a directory has this prefix.
SCRATCH_DIRECTORY = f"{SYSTEM_COLLECTION}-migration"
MAX_ERROR_LENGTH = 300


def _run_program(subject: Path, *command: str | Path) -> None:
    process = subprocess.run(
        build_child_command(*command), stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if process.returncode:
        lines = process.stderr.decode(errors="replace").strip().splitlines()
        cause = lines[-1] if lines else f"its reader ended with status {process.returncode}"
        raise MigrationError(f"cannot read {subject}: {cause[:MAX_ERROR_LENGTH]}")


def _read_pages(payload_path: Path, signature_file: sqlite3.Connection) -> Iterator[list[Document]]:
    """Yield pages of payloads with their signatures.

    The signature table has a row for each image, and a column for each descriptor key.
    """
    query = "SELECT * FROM images WHERE id IN (SELECT value FROM json_each(?))"
    with gzip.open(payload_path) as lines:
        for payloads in batched(map(json.loads, lines), BATCH_SIZE):
            rows = signature_file.execute(query, [json.dumps([item["id"] for item in payloads])])
            signatures = {row["id"]: dict(row) for row in rows}
            yield [
                {"record": payload, "signatures": signatures.get(payload["id"], {})}
                for payload in payloads
            ]


class EdgeSource(Source):
    """The format 3 collections in a library's index directory."""

    def __init__(self, index_directory: Path, blobs: BlobStore) -> None:
        self._directory = index_directory
        self._scratch = index_directory / SCRATCH_DIRECTORY
        self._blobs = blobs

    def has_collection(self, collection_name: str) -> bool:
        return (self._directory / collection_name).is_dir()

    def list_collections(self) -> list[str]:
        paths = self._directory.glob("[a-z0-9]*/")
        return [path.name for path in paths if "." not in path.name]

    def check_free_space(self, collection_name: str | None = None) -> None:
        # Neither a shard's copy nor the new data is larger than the old collection.
        required_bytes = BLOB_RESERVE_BYTES + (
            measure_disk_usage(self._directory / collection_name) if collection_name else 0
        )
        if (free_bytes := shutil.disk_usage(self._directory).free) < required_bytes:
            raise MigrationError(
                f"it needs {required_bytes // 10**6:,} MB free on the disk of {self._directory}, "
                f"which has {free_bytes // 10**6:,} MB"
            )

    def _clear_scratch(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir(mode=0o700, exist_ok=True)

    def _export_payloads(self, shard: Path) -> Path:
        copy, payload_path = self._scratch / "shard", self._scratch / "payloads.jsonl.gz"
        if not any(shard.glob("segments/*")):
            raise MigrationError(f"{shard / 'segments'} is missing or empty")
        try:
            copy_sparse_tree(shard, copy)
        except OSError as error:
            raise MigrationError(f"cannot copy {shard}: {error}") from error
        _run_program(shard, sys.executable, "-P", shard_export.__file__, copy, payload_path)
        shutil.rmtree(copy)
        return payload_path

    def _check_for_lost_records(
        self, collection_name: str, read_pages: PageReader, signature_count: int
    ) -> None:
        """Raise `MigrationError` if there are signatures and thumbnails without a record.

        Edge silently skips the points of some damaged files, and their signatures remain. An
        interrupted removal leaves signatures too, but it deleted the thumbnails first.
        """
        matched_count = sum(bool(image["signatures"]) for page in read_pages() for image in page)
        override_path = self._directory / collection_name / ACCEPT_LOSS_FILE
        if signature_count > matched_count and not override_path.exists():
            thumbnail_count = sum(
                map(len, self._blobs.list_pages(f"thumbnails/{collection_name}/"))
            )
            if (lost_count := min(signature_count, thumbnail_count) - matched_count) > 0:
                raise MigrationError(
                    f"the shard in {override_path.parent} lacks the records of {lost_count:,} "
                    f"images; to migrate the others, create the file {override_path}"
                )

    @contextmanager
    def open_collection(self, collection_name: str) -> Iterator[PageReader]:
        signature_path = self._directory / collection_name / SIGNATURE_FILE
        if not signature_path.is_file():
            raise MigrationError(f"{signature_path} is missing")
        try:
            self._clear_scratch()
            uri = f"{signature_path.absolute().as_uri()}?mode=ro"
            with closing(sqlite3.connect(uri, uri=True)) as signature_file:
                signature_file.row_factory = sqlite3.Row
                (signature_count,) = signature_file.execute(
                    "SELECT count(*) FROM images"
                ).fetchone()
                (shard_number,) = signature_file.execute("PRAGMA user_version").fetchone()
                shard = signature_path.with_name(f"shard-{shard_number}")
                read_pages = partial(_read_pages, self._export_payloads(shard), signature_file)
                self._check_for_lost_records(collection_name, read_pages, signature_count)
                yield read_pages
        except sqlite3.Error as error:
            raise MigrationError(f"cannot read {signature_path}: {error}") from error
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _move_to_scratch(self, collection_name: str) -> None:
        """Move the collection away atomically, so that a kill never leaves a part of it."""
        self._clear_scratch()
        if self.has_collection(collection_name):
            (self._directory / collection_name).rename(self._scratch / collection_name)
            sync_directory(self._directory)

    def delete_collection(self, collection_name: str) -> None:
        self._move_to_scratch(collection_name)
        shutil.rmtree(self._scratch)

    def delete_system_collection(self) -> None:
        self._move_to_scratch(SYSTEM_COLLECTION)
        shutil.rmtree(self._directory / ".scratch", ignore_errors=True)
        # With a file at this path the old release fails, rather than show an empty library.
        (self._directory / SYSTEM_COLLECTION).touch()
        shutil.rmtree(self._scratch)
