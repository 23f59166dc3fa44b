"""File operations whose system calls differ between Linux, macOS and Windows."""

import os
import random
import subprocess
import sys
from datetime import datetime
from types import SimpleNamespace

import pytest

from podoba.extraction import originals
from podoba_core.runtime import disk, sparse_files

MEGABYTE = 1 << 20


@pytest.fixture(params=[True, False], ids=["native", "without-seek-data"])
def copy_method(request, monkeypatch):
    if not request.param:
        monkeypatch.setattr(sparse_files, "sys", SimpleNamespace(platform="darwin"))


def write_sparse_file(path, size, content_by_offset):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        for offset, content in content_by_offset.items():
            stream.seek(offset)
            stream.write(content)
        stream.truncate(size)


def read_tree(directory):
    return {
        path.relative_to(directory): path.is_dir() or path.read_bytes()
        for path in directory.rglob("*")
    }


def test_copy_sparse_tree_preserves_content(tmp_path, copy_method):
    rng, source = random.Random(0), tmp_path / "source"
    (source / "empty").mkdir(parents=True)
    for index, size in enumerate([0, 1, 4096, MEGABYTE, MEGABYTE + 1, *[3 * MEGABYTE + 7] * 4]):
        offsets = [rng.randrange(size + 1) for _ in range(index % 4)]
        content_by_offset = {offset: rng.randbytes(rng.randrange(70_000)) for offset in offsets}
        write_sparse_file(source / f"{index % 2}/{index}", size, content_by_offset)
    sparse_files.copy_sparse_tree(source, tmp_path / "target")
    assert read_tree(tmp_path / "target") == read_tree(source)


@pytest.mark.linux
def test_copy_sparse_tree_does_not_allocate_holes(tmp_path, copy_method):
    write_sparse_file(tmp_path / "source/a", 32 * MEGABYTE, {0: b"a", 20 * MEGABYTE: b"b"})
    sparse_files.copy_sparse_tree(tmp_path / "source", tmp_path / "target")
    assert 0 < sparse_files.measure_disk_usage(tmp_path / "target") < 3 * MEGABYTE


def test_copy_sparse_tree_stops_when_on_progress_raises(tmp_path):
    def cancel_copy():
        raise InterruptedError

    (tmp_path / "source").write_bytes(b"a" * 2 * MEGABYTE)
    with pytest.raises(InterruptedError):
        sparse_files.copy_sparse_tree(tmp_path / "source", tmp_path / "target", cancel_copy)
    assert (tmp_path / "target").stat().st_size == 0


def test_measure_disk_usage_on_windows_sums_file_sizes(tmp_path, monkeypatch):
    write_sparse_file(tmp_path / "a", MEGABYTE + 1, {})
    monkeypatch.setattr(sparse_files, "sys", SimpleNamespace(platform="win32"))
    assert sparse_files.measure_disk_usage(tmp_path) == MEGABYTE + 1


def test_sync_tree_on_windows_opens_only_files_and_for_writing(tmp_path, monkeypatch):
    opened_paths = []

    def open_path(path, flags):
        opened_paths.append((path, flags))
        return os.open(path, flags)

    write_sparse_file(tmp_path / "sub/a", 1, {})
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(disk, "os", SimpleNamespace(**vars(os) | {"open": open_path}))
    disk.sync_tree(tmp_path)
    assert opened_paths == [(tmp_path / "sub/a", os.O_RDWR)]


def refuse_replacements(monkeypatch, refusal_count):
    """Make `os.replace` fail as on Windows while the target is open, `refusal_count` times."""
    error = PermissionError("the file is in use")
    error.winerror = 32
    pending_errors = [error] * refusal_count

    def replace_file(source, target):
        if pending_errors:
            raise pending_errors.pop()
        os.replace(source, target)

    monkeypatch.setattr(disk, "os", SimpleNamespace(**vars(os) | {"replace": replace_file}))


def test_write_durably_retries_while_target_is_open(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(b"old")
    refuse_replacements(monkeypatch, 2)
    disk.write_durably(tmp_path / "a", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


def test_write_durably_keeps_old_file_if_target_stays_open(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(b"old")
    refuse_replacements(monkeypatch, 1000)
    monkeypatch.setattr(disk, "FILE_IN_USE_TIMEOUT_SECONDS", 0.05)
    with pytest.raises(PermissionError):
        disk.write_durably(tmp_path / "a", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_modification_time_that_platform_refuses_is_converted_as_utc(monkeypatch):
    class WindowsDatetime(datetime):
        @classmethod
        def fromtimestamp(cls, timestamp):
            raise OSError(22, "Invalid argument")

    monkeypatch.setattr(originals, "datetime", WindowsDatetime)
    assert originals._convert_to_local_time(-86_400) == datetime(1969, 12, 31)


def test_lower_process_priority_changes_priority():
    program = """
import psutil
from podoba_core.runtime.subprocesses import lower_process_priority
initial_priority = psutil.Process().nice()
lower_process_priority()
assert psutil.Process().nice() != initial_priority
"""
    subprocess.run([sys.executable, "-c", program], check=True)
