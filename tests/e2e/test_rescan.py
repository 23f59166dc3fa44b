"""Rescans: matching identical files, paging, and memory."""

import os
import tracemalloc

import pytest

from podoba import errors
from podoba.extraction.scanning import scan_job
from podoba_core.media import walk
from podoba_core.media.temporary_database import open_temporary_database
from tests.support.images import (
    build_dng,
    build_noise_image,
    build_xmp,
    encode_image,
    load_photo,
    write_image,
)


def get_ids(collection, directory):
    return {os.path.relpath(image.source, directory): image.id for image in collection.images()}


def test_moved_tree_with_identical_files_keeps_ids_by_relative_path(empty_collection, tmp_path):
    yearly_paths = [f"{year}/trip/best/a.jpg" for year in range(2018, 2024)]
    for relative_path in [*yearly_paths, "a.jpg", "old/a.jpg", "new/a.jpg", "old/old/a.jpg"]:
        write_image(tmp_path / "old" / relative_path, build_noise_image(0))
    empty_collection.index(tmp_path / "old", profile="fast")
    original_ids = get_ids(empty_collection, tmp_path / "old")
    new_directory = (tmp_path / "old").rename(tmp_path / "new")
    assert empty_collection.index(new_directory).moved == 10
    assert get_ids(empty_collection, new_directory) == original_ids


def test_rescan_of_corrupted_file_keeps_old_version_and_reports_failure(empty_collection, tmp_path):
    path = write_image(tmp_path / "a.jpg", load_photo())
    empty_collection.index(tmp_path, profile="fast")
    write_image(path, encode_image(load_photo())[:2000], age_seconds=30)
    for _ in range(2):
        job = empty_collection.index(tmp_path)
        assert ([failure.source for failure in job.failed], job.unchanged) == ([str(path)], 0)
        assert empty_collection.search(encode_image(load_photo())).hits[0].source == str(path)


def test_rescan_adds_directory_labels_to_unchanged_files(empty_collection, tmp_path):
    write_image(tmp_path / "cats/a.jpg", build_noise_image(0))
    (tmp_path / "pets").mkdir()
    (tmp_path / "pets/a.jpg").symlink_to(tmp_path / "cats/a.jpg")
    empty_collection.index(tmp_path / "cats", profile="fast")
    for directory_name in ("cats", "cats", "pets"):
        assert (
            empty_collection.index(tmp_path / directory_name, labels_from_folders=True).unchanged
            == 1
        )
    assert [image.labels for image in empty_collection.images()] == [["cats", "pets"]]


@pytest.mark.parametrize("page_size", [1, 2, 3])
def test_small_pages_and_uncached_listings_give_same_counts(
    library, tmp_path, monkeypatch, page_size
):
    for constant_name in ("HASH_PAGE_SIZE", "RECORD_PAGE_SIZE", "WRITE_BATCH_SIZE"):
        monkeypatch.setattr(scan_job, constant_name, page_size)
    for constant_name in ("MAX_CACHED_ENTRIES", "INSERT_BATCH_SIZE"):
        monkeypatch.setattr(walk, constant_name, page_size)
    directories = [tmp_path / name for name in "abc"]
    for index in range(12):
        write_image(directories[index % 3] / f"{index}.jpg", build_noise_image(index))
    write_image(tmp_path / "a/0.dng", build_dng(load_photo()))
    write_image(tmp_path / "a/0.xmp", build_xmp("cat"))
    assert library.index(directories, profile="fast").added == 12
    (tmp_path / "a/3.jpg").rename(tmp_path / "b/3.jpg")
    (tmp_path / "b/4.jpg").unlink()
    write_image(tmp_path / "c/5.jpg", build_noise_image(20), age_seconds=30)
    job = library.index(directories)
    assert (job.added, job.unchanged, job.moved, job.removed) == (1, 9, 1, 1)
    assert [image.twin for image in library.images("keyword=cat")] == [f"{tmp_path}/a/0.dng"]


def test_rescan_of_unchanged_files_loads_no_record(library, tmp_path, monkeypatch):
    write_image(tmp_path / os.fsdecode(b"\xe8.jpg"), build_noise_image(0))
    write_image(tmp_path / "a.jpg", load_photo())
    write_image(tmp_path / "a.dng", build_dng(load_photo()))
    write_image(tmp_path / "a.xmp", build_xmp("cat"))
    library.index(tmp_path, profile="fast")
    monkeypatch.setattr(scan_job.ScanJob, "iterate_records", lambda *_: 1 / 0)
    job = library.index(tmp_path)
    assert (job.unchanged, job.failed) == (2, [])


def test_walk_of_one_large_directory_takes_constant_memory(tmp_path):
    def measure_peak_bytes(file_count):
        directory = tmp_path / str(file_count)
        write_image(directory / "0.xmp", b"")
        for index in range(file_count):
            (directory / f"{index}.jpg").touch()
        tracemalloc.start()
        try:
            with walk.walk_paths([str(directory)]) as result:
                assert sum(1 for _ in result.iterate_newest_first()) == file_count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_bytes(5000) * 1.2 > measure_peak_bytes(15_000)


def test_temporary_database_spills_to_unlinked_file():
    def list_open_files():
        return {os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")}

    initial_files = list_open_files()
    with open_temporary_database() as database:
        database.execute("CREATE TEMP TABLE rows AS SELECT zeroblob(10000000)")
        assert any(path.endswith(" (deleted)") for path in list_open_files() - initial_files)


def test_full_temporary_database_raises_conflict_that_names_tmpdir():
    with pytest.raises(errors.Conflict, match="TMPDIR"), open_temporary_database() as database:
        database.executescript(
            "PRAGMA temp.max_page_count = 2; CREATE TEMP TABLE rows AS SELECT zeroblob(100000)"
        )
