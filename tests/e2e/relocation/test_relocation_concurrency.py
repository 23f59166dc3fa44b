"""A relocation survives a kill, and concurrent scans and extractions."""

import shutil
import signal
import subprocess
import sys

import pytest

from podoba import Library
from podoba.extraction import batch_extractor
from podoba.extraction.originals import IncompleteFileError
from podoba.extraction.scanning import disk_scan
from podoba_core.contracts.api.jobs import Scan
from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.endpoints import image_endpoints
from podoba_core.contracts.rpc import indexing
from tests.support.processes import build_environment, run_cli_json, wait_until
from tests.support.relocation import copy_tree, get_counts, get_ids, index_paths

KILL_AFTER_FIRST_BATCH_SCRIPT = """
import os, signal
from unittest.mock import patch
from podoba.cli.main import main
from podoba.extraction.scanning import relocation, scan_job

def write_then_kill(job, operation, request, write=scan_job.ScanJob.write):
    response = write(job, operation, request)
    if operation.action == "relocate_records":
        os.kill(os.getpid(), signal.SIGKILL)
    return response

patch.object(relocation, "WRITE_BATCH_SIZE", 3).start()
patch.object(scan_job.ScanJob, "write", write_then_kill).start()
main()
"""


@pytest.mark.parametrize("resumed_by", ["command", "reconciler"])
@pytest.mark.posix
def test_killed_relocation_resumes(old_directory, new_directory, tmp_path, resumed_by):
    path = tmp_path / "library"
    copy_tree(old_directory, new_directory)
    with Library(path) as library:
        index_paths(library, old_directory)
        ids = get_ids(library, old_directory)
        index_paths(library, new_directory)
    shutil.rmtree(old_directory)
    command = [
        sys.executable,
        "-c",
        KILL_AFTER_FIRST_BATCH_SCRIPT,
        "relocate",
        old_directory,
        new_directory,
    ]
    result = subprocess.run(command, env=build_environment(library=path, lease_seconds=1))
    assert result.returncode == -signal.SIGKILL
    with Library(path) as library:
        assert len([*library.images({"folder": str(old_directory)})]) == 1
    if resumed_by == "command":
        assert (
            run_cli_json("relocate", old_directory, new_directory, library=path)[0]["failed"] == []
        )
    with Library(path) as library:
        library.index()  # starts the background work
        wait_until(lambda: library.status().images == 4)
        assert get_ids(library, new_directory) == ids


@pytest.mark.parametrize("scanned", ["old", "new"])
def test_scan_that_overlaps_relocation_does_not_undo_it(
    old_directory, new_directory, tmp_path, monkeypatch, scanned
):
    def relocate_then_apply(*arguments, apply=disk_scan._apply_changes):
        library.relocate(old_directory, new_directory)
        return apply(*arguments)

    with Library(tmp_path / "library", threads=3) as library:
        index_paths(library, old_directory)
        ids = get_ids(library, old_directory)
        copy_tree(old_directory, new_directory)
        (old_directory / "a.jpg").unlink()
        (old_directory / "b.jpg").rename(old_directory / "renamed.jpg")
        monkeypatch.setattr(disk_scan, "_apply_changes", relocate_then_apply)
        assert library.index(tmp_path / scanned).failed == []
        assert get_ids(library, new_directory) == ids
        assert library.status().images == 4


def test_late_scan_of_relocated_watch_does_not_index_old_directory_again(
    library, old_directory, new_directory
):
    index_paths(library, old_directory)
    library.save_watch("photos", old_directory)
    gateway = library.connection.node.gateway
    (settings,) = gateway.bus.call(indexing.LIST_WATCHED_COLLECTIONS, EmptyMessage()).collections
    copy_tree(old_directory, new_directory)
    library.relocate(old_directory, new_directory)
    job = gateway.ingestion.rescan_watch(
        library.name, settings.watches["photos"], is_stored_watch=True
    )
    assert (library.wait(job.id).added, library.status().images) == (0, 4)


def test_relocate_of_pending_images_extracts_them_from_new(
    old_directory, new_directory, tmp_path, monkeypatch
):
    def read_only_new(record, *arguments, read=batch_extractor.read_original):
        if record.source.startswith(f"{old_directory}/"):
            raise IncompleteFileError
        return read(record, *arguments)

    monkeypatch.setattr(batch_extractor, "read_original", read_only_new)
    with Library(tmp_path / "library") as library:
        scan = Scan(paths=[str(old_directory)], profile="fast")
        library.connection.call(image_endpoints.scan_folders, "default", scan)
        wait_until(lambda: library.status().pending == 4)
        ids = get_ids(library, old_directory)
        copy_tree(old_directory, new_directory)
        assert get_counts(library.relocate(old_directory, new_directory)) == {
            "moved": 4,
            "added": 4,
        }
        assert get_ids(library, new_directory) == ids
        assert index_paths(library, new_directory) == {"unchanged": 4}
