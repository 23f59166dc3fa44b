"""Detection of new, moved, edited and deleted files, with joins in temporary tables."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from podoba.extraction.scanning.scan_job import KnownRecord, ScanJob, parse_record
from podoba_core.contracts.base import normalize_unicode
from podoba_core.contracts.errors import PodobaError
from podoba_core.contracts.rpc.indexing import IndexedFile
from podoba_core.media.digest import hash_file
from podoba_core.media.paths import decode_file_uri, format_path, iterate_parents
from podoba_core.media.walk import FILE_COLUMNS, DirectoryWalk, ImageFileEntry, parse_file_row

# The number of SQLite virtual machine instructions between two checks of the lease.
LEASE_CHECK_INSTRUCTIONS = 100_000

_SCHEMA = """
    -- Every record under the scanned directories.
    CREATE TEMP TABLE hashes (id, location_hash);
    -- The files whose hash matches no record, each with its record once that is found.
    CREATE TEMP TABLE changed_files (
        path PRIMARY KEY, size, record_id UNIQUE,
        has_same_bytes DEFAULT 0, needs_extraction DEFAULT 1
    );
    -- The records whose hash matches no file. A displaced one has no unchanged file at its path.
    CREATE TEMP TABLE records (
        id PRIMARY KEY, path, source, twin, version, size, sha256, is_missing, is_scanned,
        is_displaced, document, is_counted
    );
    CREATE INDEX records_by_source ON records (source);
    CREATE INDEX records_by_twin ON records (twin) WHERE twin IS NOT NULL;
    CREATE TEMP VIEW unmatched_records AS SELECT * FROM records
        WHERE is_displaced
            AND NOT EXISTS (SELECT 1 FROM changed_files WHERE record_id = records.id);
    -- The SHA-256 of each changed file that may be a moved one.
    CREATE TEMP TABLE digests (path PRIMARY KEY, sha256);
    -- The sizes and names of the files that are indexed elsewhere, and still exist there.
    CREATE TEMP TABLE indexed_names (size, name, PRIMARY KEY (size, name)) WITHOUT ROWID;
"""
# Pairs a file and a record if no other has their SHA-256, which is the usual case.
_MATCH_UNIQUE = """
    WITH pairs AS MATERIALIZED (
        SELECT max(path) AS path, max(id) AS id FROM (
            SELECT path, NULL AS id, sha256 FROM digests
            UNION ALL SELECT NULL, id, sha256 FROM unmatched_records
        ) GROUP BY sha256 HAVING count(path) = 1 AND count(id) = 1
    )
"""
# Pairs files and records that have the same bytes and the same last `:depth` path components.
_MATCH_BY_SUFFIX = """
    WITH ranked_files AS MATERIALIZED (
        SELECT path, sha256, get_suffix(path, :depth) AS suffix, row_number() OVER (
            PARTITION BY sha256, get_suffix(path, :depth) ORDER BY get_depth(path) DESC, path
        ) AS rank
        FROM digests JOIN changed_files USING (path) WHERE record_id IS NULL
    ), ranked_records AS MATERIALIZED (
        SELECT id, sha256, get_suffix(path, :depth) AS suffix, row_number() OVER (
            PARTITION BY sha256, get_suffix(path, :depth)
            ORDER BY is_missing, get_depth(path) DESC, path
        ) AS rank
        FROM unmatched_records WHERE sha256 IS NOT NULL
    ), pairs AS MATERIALIZED (
        SELECT max(path) AS path, max(id) AS id FROM (
            SELECT path, NULL AS id, sha256, suffix, rank FROM ranked_files
            UNION ALL SELECT NULL, id, sha256, suffix, rank FROM ranked_records
        ) GROUP BY sha256, suffix, rank HAVING count(*) = 2
    )
"""
_ASSIGN_PAIRS = """
    UPDATE changed_files SET record_id = pairs.id, has_same_bytes = 1, needs_extraction = 0
    FROM pairs WHERE changed_files.path = pairs.path
"""
_SELECT_PAIRS = f"""
    SELECT document, is_counted, {FILE_COLUMNS}
    FROM changed_files CROSS JOIN files USING (path) LEFT JOIN records ON records.id = record_id
"""


def _get_path_suffix(path: bytes, component_count: int) -> bytes:
    """Return the last `component_count` components of `path`."""
    return b"/".join(path.split(b"/")[-component_count:]) if component_count else b""


def find_detached_directory(directory: str, device: int | None, roots: set[str]) -> str | None:
    """Return the apparent mount point of a detached disk, or None if files were just deleted.

    Parameters
    ----------
    directory : str
        The directory of a file that no longer exists.
    device : int or None
        The file's `st_dev` when it was indexed.
    roots : set of str
        The scanned directories. One that does not exist counts as detached.
    """
    ancestor = directory
    while not os.path.lexists(ancestor):
        if ancestor in roots:
            return ancestor
        ancestor = os.path.dirname(ancestor)
    try:
        with os.scandir(ancestor) as entries:
            is_empty = next(entries, None) is None
        is_other_device = ancestor != directory and os.stat(ancestor).st_dev != device
    except OSError:
        return ancestor
    if is_empty:
        return ancestor
    if is_other_device:
        return os.path.join(ancestor, os.path.relpath(directory, ancestor).split(os.sep)[0])
    return None


class FileChanges:
    """The differences between a walk and the catalog. Use `find_changes` to compute them.

    Attributes
    ----------
    roots : set of str
        The scanned directories, and the requested paths that do not exist.
    unchanged_count : int
        The number of files that match a ready record. No iterator yields them.
    unavailable_directories : set of str
        The detached disks that `iterate_deleted` has found.
    """

    def __init__(self, job: ScanJob, walk: DirectoryWalk, absent_paths: set[str]) -> None:
        self.roots = walk.top_directories | absent_paths
        self.unchanged_count = 0
        self.unavailable_directories: set[str] = set()
        self._job = job
        self._walk = walk
        self._absent_paths = absent_paths
        self._database = database = walk.database
        self._execute = database.execute
        database.executescript(_SCHEMA)
        database.create_function("get_depth", 1, lambda path: path.count(b"/"))
        database.create_function("get_suffix", 2, _get_path_suffix)
        database.create_function("get_name", 1, os.path.basename)
        database.set_progress_handler(self._renew_lease, LEASE_CHECK_INSTRUCTIONS)

    def _renew_lease(self) -> None:
        """Renew the lease during a long statement. SQLite would discard an exception here."""
        with suppress(PodobaError):  # the next renewal or report raises it again
            self._job.renew_lease_if_due()

    def _iterate_values(self, query: str) -> Iterator[Any]:
        """Yield the first column of each row of `query`."""
        return (row[0] for row in self._execute(query))

    def _is_under_root(self, path: str) -> bool:
        return not self.roots.isdisjoint(iterate_parents(path))

    def _insert_record(self, record: KnownRecord, is_scanned: bool) -> None:
        """Add a row to `records`. `is_scanned` means that this scan covers the record's path."""
        file = record.file
        self._execute(
            "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                file.id,
                os.fsencode(decode_file_uri(file.location)),
                file.source,
                file.twin,
                file.file_version,
                file.bytes,
                file.sha256,
                file.state == "missing",
                is_scanned,
                not is_scanned,  # is_displaced
                file.model_dump_json(),
                record.is_counted,
            ),
        )

    def compare_hashes(self) -> None:
        """Fill `changed_files` with the files whose location hash matches no record.

        This excludes most files in most scans without loading their records.
        """
        directories = {
            normalize_unicode(format_path(root))
            for root in self.roots
            if not self._is_under_root(root)
        }
        for page in self._job.iterate_location_hashes(directories):
            rows = zip(page.ids, page.hashes, strict=True)
            self._database.executemany("INSERT INTO hashes VALUES (?, ?)", rows)
        if self._job.request.labels_from_folders:  # a link's directory is not in the record
            self._execute("UPDATE files SET location_hash = NULL WHERE length(link)")
        self._database.executescript("""
            CREATE TEMP TABLE unchanged_hashes (location_hash INTEGER PRIMARY KEY);
            INSERT INTO unchanged_hashes SELECT location_hash FROM (
                SELECT location_hash, 1 AS is_file FROM files
                UNION ALL SELECT location_hash, 0 FROM hashes
            ) WHERE location_hash IS NOT NULL
            GROUP BY location_hash HAVING count(*) = 2 AND sum(is_file) = 1;
            INSERT INTO changed_files (path, size) SELECT path, size FROM files
            WHERE location_hash IS NULL OR location_hash NOT IN unchanged_hashes;
        """)
        self.unchanged_count = next(self._iterate_values("SELECT count(*) FROM unchanged_hashes"))

    def load_records(self) -> None:
        """Load the scanned paths' records whose hash matches no file, for a full comparison."""
        changed_ids = self._iterate_values(
            "SELECT id FROM hashes "
            "WHERE location_hash IS NULL OR location_hash NOT IN unchanged_hashes"
        )
        for records in (
            self._job.find_records("id", changed_ids),
            self._job.find_records("source", self._iterate_individual_sources()),
        ):
            for record in records:
                # Only a scan sets `device`. Other records were uploaded or added by reference.
                if record.file.device is not None:
                    self._insert_record(record, is_scanned=True)

    def _iterate_individual_sources(self) -> Iterator[str]:
        """Yield the named and linked files that are under no scanned directory."""
        linked_paths = self._iterate_values("SELECT path FROM files WHERE length(link)")
        for paths in (linked_paths, self._walk.named_files, self._absent_paths):
            yield from (
                format_path(path) for path in paths if not self._is_under_root(os.fsdecode(path))
            )

    def _assign_record(self, path: bytes, record_id: str, has_same_bytes: bool) -> None:
        self._execute(
            """UPDATE changed_files SET record_id = ?, has_same_bytes = ?, needs_extraction = ?
            WHERE path = ?""",
            (record_id, has_same_bytes, not has_same_bytes, path),
        )

    def match_by_version(self) -> None:
        """Pair the files and records that have the same path, size and modification time."""
        self._database.executescript("""
            CREATE TEMP TABLE twins (path PRIMARY KEY);
            INSERT OR IGNORE INTO twins SELECT twin
            FROM changed_files CROSS JOIN files USING (path) WHERE twin IS NOT NULL;
        """)
        query = """
            SELECT id, path, version, is_missing, path IN twins FROM records ORDER BY is_missing
        """
        file_query = """
            SELECT version, record_id FROM files LEFT JOIN changed_files USING (path) WHERE path = ?
        """
        for record_id, path, version, is_missing, is_twin in self._execute(query):
            self._job.renew_lease_if_due()
            file_row = self._execute(file_query, (path,)).fetchone()
            if file_row == (version, None):
                self._assign_record(path, record_id, has_same_bytes=True)
            # A file that exists but was skipped, as in a hidden directory, is not displaced.
            elif file_row or is_twin or is_missing or not os.path.exists(path):
                self._execute("UPDATE records SET is_displaced = 1 WHERE id = ?", (record_id,))

    def load_records_by_size(self) -> None:
        """Load the records of the whole collection whose file may have moved here."""
        size_query = "SELECT DISTINCT size FROM changed_files WHERE record_id IS NULL ORDER BY size"
        for record in self._job.find_records("bytes", self._iterate_values(size_query)):
            if (file := record.file).device is None:
                continue
            path = os.fsencode(decode_file_uri(file.location))
            if file.state == "missing" or not os.path.exists(path):
                self._insert_record(record, is_scanned=False)
            else:
                row = file.bytes, os.path.basename(path)
                self._execute("INSERT OR IGNORE INTO indexed_names VALUES (?, ?)", row)

    def match_by_content(self) -> None:
        """Pair files and records by SHA-256, preferring the longest common path suffix."""
        for path in self._iterate_values("""
            SELECT path FROM changed_files
            WHERE record_id IS NULL AND size IN (SELECT size FROM unmatched_records)
        """):
            if sha256 := hash_file(path):
                self._execute("INSERT INTO digests VALUES (?, ?)", (path, sha256))
            self._job.renew_lease_if_due()
        self._execute(_MATCH_UNIQUE + _ASSIGN_PAIRS)
        (max_depth,) = self._iterate_values("""
            SELECT max(get_depth(path)) FROM digests JOIN changed_files USING (path)
            WHERE record_id IS NULL
        """)
        for depth in range(max_depth + 1, -1, -1) if max_depth else ():
            self._execute(_MATCH_BY_SUFFIX + _ASSIGN_PAIRS, {"depth": depth})

    def match_edited_files(self) -> None:
        """Pair each remaining file with the record of its path, or of its RAW or JPEG twin."""
        candidate_query = "SELECT 1 FROM unmatched_records WHERE is_scanned AND NOT is_missing"
        if not self._execute(f"{candidate_query} LIMIT 1").fetchone():
            return
        file_query = """
            SELECT path, twin FROM changed_files CROSS JOIN files USING (path)
            WHERE record_id IS NULL ORDER BY path
        """
        record_query = """
            SELECT id FROM unmatched_records
            WHERE is_scanned AND NOT is_missing AND (source IN (:source, :twin) OR twin = :source)
            ORDER BY source = :source DESC, source IS :twin DESC LIMIT 1
        """
        for path, twin in self._execute(file_query):
            self._job.renew_lease_if_due()
            parameters = {"source": format_path(path), "twin": twin and format_path(twin)}
            if row := self._execute(record_query, parameters).fetchone():
                self._assign_record(path, row[0], has_same_bytes=False)

    def iterate_content_matches(self) -> Iterator[tuple[ImageFileEntry, KnownRecord]]:
        """Yield each file that has a record's content, at any path, with that record."""
        for document, is_counted, *file_row in self._execute(
            f"{_SELECT_PAIRS} WHERE has_same_bytes"
        ):
            self._job.renew_lease_if_due()
            yield parse_file_row(file_row), parse_record(document, is_counted)

    def require_extraction(self, file: ImageFileEntry) -> None:
        """Include `file` in `iterate_files_to_extract`, although its content matches a record."""
        statement = "UPDATE changed_files SET needs_extraction = 1 WHERE path = ?"
        self._execute(statement, (os.fsencode(file.path),))

    def iterate_files_to_extract(self) -> Iterator[tuple[ImageFileEntry, IndexedFile | None]]:
        """Yield the files to extract, newest first, each with the record that it replaces."""
        query = f"{_SELECT_PAIRS} WHERE needs_extraction ORDER BY modified DESC, files.path"
        for document, is_counted, *file_row in self._execute(query):
            record = parse_record(document, is_counted).file if document else None
            yield parse_file_row(file_row), record

    def _iterate_unmatched_records(self, clauses: str = "") -> Iterator[IndexedFile]:
        query = f"""
            SELECT document, is_counted FROM unmatched_records
            WHERE is_scanned AND NOT is_missing {clauses}
        """
        return (parse_record(*row).file for row in self._execute(query))

    def iterate_deleted(self) -> Iterator[IndexedFile]:
        """Yield the records whose file was deleted, and fill `unavailable_directories`."""
        find_detached = lru_cache(1024)(partial(find_detached_directory, roots=self.roots))
        for file in self._iterate_unmatched_records("ORDER BY path"):
            self._job.renew_lease_if_due()
            parent = os.path.dirname(decode_file_uri(file.location))
            if directory := find_detached(parent, file.device):
                self.unavailable_directories.add(format_path(directory))
            else:
                yield file

    def sample_missing_files(self, count: int) -> Iterable[IndexedFile]:
        """Return up to `count` records whose file was deleted, or is on a detached disk."""
        return self._iterate_unmatched_records(f"ORDER BY sha256 NULLS LAST LIMIT {count}")

    def sample_possible_copies(self, count: int) -> Iterable[str]:
        """Return up to `count` new files that have the size and the name of an indexed file."""
        paths = self._iterate_values(f"""
            SELECT path FROM changed_files CROSS JOIN files USING (path)
            WHERE record_id IS NULL AND EXISTS (
                SELECT 1 FROM indexed_names WHERE size = files.size AND name = get_name(files.path)
            ) ORDER BY location_hash LIMIT {count}
        """)
        return map(os.fsdecode, paths)


def find_changes(job: ScanJob, walk: DirectoryWalk, absent_paths: set[str]) -> FileChanges:
    """Compare `walk` with the catalog. `absent_paths` are the requested paths that are missing."""
    changes = FileChanges(job, walk, absent_paths)
    changes.compare_hashes()
    changes.load_records()
    changes.match_by_version()
    changes.load_records_by_size()
    changes.match_by_content()
    changes.match_edited_files()
    return changes
