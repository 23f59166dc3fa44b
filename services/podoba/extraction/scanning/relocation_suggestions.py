"""Detection of a scanned directory tree that is a copy of an indexed one."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator

from podoba.extraction.scanning.change_detection import FileChanges
from podoba.extraction.scanning.relocation_check import count_present_files, sample_records
from podoba.extraction.scanning.scan_job import ScanJob
from podoba_core.contracts.api.jobs import SuggestedRelocation
from podoba_core.media.digest import hash_file
from podoba_core.media.paths import decode_file_uri, encode_file_uri, format_path, is_under_any

SAMPLE_SIZE = 32
MIN_REPEATED_FILES = 2
MAX_CHECKED_CANDIDATES = 4
_MAX_COUNTED_PAIRS = 64 * SAMPLE_SIZE


def _iterate_copies(job: ScanJob, changes: FileChanges) -> Iterator[tuple[str, str]]:
    """Yield a sample of (older path, newer path) pairs that have the same content."""
    new_paths_by_hash = defaultdict(list)
    for path in changes.sample_possible_copies(SAMPLE_SIZE):
        if sha256 := hash_file(path):
            new_paths_by_hash[sha256].append(path)
        job.renew_lease_if_due()
    missing_files_by_hash = {
        file.sha256: file for file in changes.sample_missing_files(SAMPLE_SIZE) if file.sha256
    }
    for file, _ in job.find_records(
        "sha256", new_paths_by_hash.keys() | missing_files_by_hash.keys()
    ):
        if file.device is None or file.sha256 is None or file.state == "missing":
            continue
        path = decode_file_uri(file.location)
        yield from ((path, new_path) for new_path in new_paths_by_hash.get(file.sha256, []))
        missing_file = missing_files_by_hash.get(file.sha256)
        if missing_file and missing_file.accepted_at < file.accepted_at:
            yield decode_file_uri(missing_file.location), path


def _iterate_directory_pairs(
    old_path: str, new_path: str, roots: set[str]
) -> Iterator[tuple[str, str]]:
    """Yield the pairs of ancestors below which the two paths are equal, up to one of `roots`."""
    while os.path.basename(old_path) == os.path.basename(new_path) and roots.isdisjoint(
        (old_path, new_path)
    ):
        old_path, new_path = os.path.dirname(old_path), os.path.dirname(new_path)
        yield old_path, new_path


def _quote_shell_argument(path: str) -> str:
    """Quote `path` for a shell, with ANSI-C quoting if it is not printable UTF-8."""
    if path.isprintable():
        return shlex.quote(path)
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\{byte:03o}"
        for byte in os.fsencode(path)
    )
    return f"$'{escaped}'"


def _format_location(path: str) -> str:
    """Return `path` if it is valid UTF-8, or else its `file:` URI."""
    return path if format_path(path) == path else encode_file_uri(path)


def _build_suggestion(
    collection_name: str, old_directory: str, new_directory: str
) -> SuggestedRelocation:
    arguments = " ".join(map(_quote_shell_argument, (old_directory, new_directory)))
    command = f"podoba relocate {arguments}"
    if collection_name != "default":
        command += f" --collection {collection_name}"
    return SuggestedRelocation(
        old=_format_location(old_directory), new=_format_location(new_directory), command=command
    )


def suggest_relocations(job: ScanJob, changes: FileChanges) -> list[SuggestedRelocation]:
    """Return the relocations for which most of the old directory's files are in the new one."""
    votes = Counter[tuple[str, str]]()
    for old_path, new_path in _iterate_copies(job, changes):
        if old_path != new_path:
            votes.update(_iterate_directory_pairs(old_path, new_path, changes.roots))
        if len(votes) > _MAX_COUNTED_PAIRS:  # a file with very many copies
            votes = Counter(dict(votes.most_common(SAMPLE_SIZE)))
    accepted_pairs: list[tuple[str, str]] = []
    checked_count = 0
    # Of the pairs that explain the same files, the outermost is tried first.
    for old_directory, new_directory in sorted(
        votes, key=lambda pair: (-votes[pair], len(pair[0]), pair)
    ):
        if checked_count == MAX_CHECKED_CANDIDATES:
            break
        if any(
            is_under_any(old_directory, [accepted_old])
            or is_under_any(new_directory, [accepted_new])
            for accepted_old, accepted_new in accepted_pairs
        ):
            continue
        checked_count += 1
        files = sample_records(job.bus, job.collection_name, old_directory, new_directory)
        present_count = count_present_files(
            files, old_directory, new_directory, job.roots, job.renew_lease_if_due
        )
        if present_count >= MIN_REPEATED_FILES and 2 * present_count > len(files):
            accepted_pairs.append((old_directory, new_directory))
    return [_build_suggestion(job.collection_name, *pair) for pair in accepted_pairs]
