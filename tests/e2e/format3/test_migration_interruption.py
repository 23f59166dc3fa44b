"""A migration from format 3 resumes after a kill, and other processes wait for it."""

import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from podoba import Library
from podoba.client import library as library_module
from podoba.indexing import transfer
from tests.support.format3_migration import dump_catalog, hash_files
from tests.support.processes import build_environment, wait_until
from tests.support.servers import REPOSITORY_ROOT


@contextmanager
def pause_migration(library, step):
    """Yield a migrating process once it has stopped before `step`, and then kill it."""
    command = [sys.executable, "-m", "tests.support.paused_podoba", step, "status"]
    options = {"env": build_environment(library=library), "cwd": REPOSITORY_ROOT}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        state = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        try:
            assert state.si_code == os.CLD_STOPPED
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    "step",
    [
        "create_index:1",
        "write_batch:2",
        "write_points:1",
        "write_points:2",
        "end_restore:2",
        "delete_collection:2",
        "delete_system_collection:1",
        "touch:2",  # the first creates the catalog, and the second ends the migration
    ],
)
@pytest.mark.posix
def test_migration_resumes_after_kill(old_library, expected_catalog, step):
    old_files, blobs = hash_files(old_library / "index"), hash_files(old_library / "blobs")
    with pause_migration(old_library, step):
        pass
    if not old_files.items() <= hash_files(old_library / "index").items():
        with closing(sqlite3.connect(old_library / "catalog.sqlite")) as catalog:
            assert catalog.execute("SELECT state FROM collections").fetchall() == [("active",)] * 2
    assert dump_catalog(old_library) == expected_catalog
    assert hash_files(old_library / "blobs") == blobs


@pytest.mark.posix
def test_resumed_migration_copies_only_what_is_missing(old_library, monkeypatch):
    def record_ids(writer, batch, write_batch=transfer.write_batch):
        written_ids.extend(image.record.id for image in batch.images)
        write_batch(writer, batch)

    written_ids = []
    monkeypatch.setattr(transfer, "write_batch", record_ids)
    with pause_migration(old_library, "create_index:2"):
        pass
    assert dump_catalog(old_library)[0] == {"default": 6, "other": 1}
    assert written_ids == ["only"]


@pytest.mark.posix
def test_second_process_waits_for_migration_beyond_handover_timeout(
    old_library, monkeypatch, caplog
):
    monkeypatch.setattr(library_module, "RECONNECT_TIMEOUT_SECONDS", 0)
    with (
        ThreadPoolExecutor(1) as pool,
        Library(old_library) as library,
        pause_migration(old_library, "write_points:1") as process,
    ):
        status = pool.submit(library.status)
        wait_until(lambda: "waiting for another process to migrate" in caplog.text)
        monkeypatch.undo()
        process.send_signal(signal.SIGCONT)
        assert status.result().images == 6
