"""Directory scans, and their handling of files that change between two scans."""

import os
import shutil
import threading
import time
from pathlib import Path

import pytest

from podoba import Library, errors
from podoba.extraction import batch_extractor
from podoba.extraction.scanning import disk_scan
from tests.support.images import (
    build_dng,
    build_noise_image,
    build_xmp,
    encode_image,
    load_photo,
    write_image,
)


@pytest.fixture
def photo_directory(tmp_path):
    for seed, filename in enumerate(["a.jpg", "b.jpg", "sub/c.jpg", "sub/d.jpg"]):
        write_image(tmp_path / "photos" / filename, build_noise_image(seed))
    return tmp_path / "photos"


def scan_paths(collection, *paths, **options):
    """Index `paths`, and return the job's counts and lists that are not zero or empty."""
    job = collection.index(paths, profile="fast", **options)
    counts = job.model_dump(include={"added", "unchanged", "moved", "removed", "unsupported"})
    summary = counts | {"failed": len(job.failed), "unavailable": job.unavailable}
    return {field: value for field, value in summary.items() if value}


def get_ids_by_name(collection):
    return {Path(image.source).name: image.id for image in collection.images()}


def find_top_hit(collection, seed):
    """Search for the noise image of `seed`, and return the first hit."""
    return collection.search(encode_image(build_noise_image(seed))).hits[0]


def test_scan_detects_images_by_content_and_skips_ignored_files(empty_collection, tmp_path):
    image_names = ["A.JPG", "png.jpeg", "no-extension", "wrong.dat", 'it\'s <b>"é" 猫.png']
    ignored_names = ["._A.JPG", ".cache/a.jpg", "@eaDir/a.jpg", "a.jpg.part", "b.jpg~"]
    for seed, filename in enumerate(image_names + ignored_names):
        write_image(tmp_path / filename, encode_image(build_noise_image(seed), "PNG"))
    for filename in ("notes.txt", "Thumbs.db", ".DS_Store", "clip.MOV"):
        write_image(tmp_path / filename, b"P1 is not a picture")
    os.mkfifo(tmp_path / "pipe.jpg")
    assert scan_paths(empty_collection, tmp_path) == {"added": 5, "unsupported": 1}
    assert get_ids_by_name(empty_collection).keys() == set(image_names)


def test_scan_of_non_utf8_path_indexes_it_with_escaped_source(empty_collection, tmp_path):
    write_image(tmp_path / os.fsdecode(b"caf\xe9/\xe8.jpg"), build_noise_image(0))
    assert scan_paths(empty_collection, tmp_path, labels_from_folders=True) == {"added": 1}
    assert scan_paths(empty_collection, tmp_path / os.fsdecode(b"caf\xe9")) == {"unchanged": 1}
    assert find_top_hit(empty_collection, 0).source.endswith(r"caf\xe9/\xe8.jpg")


def test_scan_reports_corrupt_files_and_dangling_links_every_time(
    empty_collection, photo_directory
):
    write_image(photo_directory / "cut.jpg", encode_image(load_photo())[:2000])
    write_image(photo_directory / "empty.png", b"")
    (photo_directory / "dangling.jpg").symlink_to("nowhere")
    (photo_directory / "sub/loop").symlink_to(photo_directory)
    for _ in range(2):
        job = empty_collection.index(photo_directory, profile="fast")
        errors_by_name = {Path(failure.source).name: failure.error for failure in job.failed}
        assert "cut short" in errors_by_name.pop("cut.jpg")
        assert "empty" in errors_by_name.pop("empty.png")
        assert errors_by_name == {"dangling.jpg": "cannot be read: the link leads nowhere"}
        assert job.added + job.unchanged == 4
    assert [Path(find_top_hit(empty_collection, seed).source).stem for seed in range(4)] == list(
        "abcd"
    )
    write_image(photo_directory / "cut.jpg", load_photo())
    assert scan_paths(empty_collection, photo_directory) == {
        "added": 1,
        "unchanged": 4,
        "failed": 2,
    }


def test_rescan_with_unreadable_directory_continues_and_keeps_its_records(
    library, photo_directory, monkeypatch
):
    scan_paths(library, photo_directory)
    scandir = os.scandir

    def scandir_with_permission_error(path):  # chmod has no effect on root, as in CI
        if str(path).endswith("sub"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scandir_with_permission_error)
    for filename in ("c.jpg", "d.jpg"):
        (photo_directory / "sub" / filename).unlink()
    assert scan_paths(library, photo_directory) == {
        "unchanged": 2,
        "failed": 1,
        "unavailable": [f"{photo_directory}/sub"],
    }


def test_rescan_after_touch_and_rename_decodes_nothing(library, photo_directory, monkeypatch):
    write_image(photo_directory / "cut.jpg", encode_image(load_photo())[:2000])
    scan_paths(library, photo_directory)
    decoded_records = []
    monkeypatch.setattr(
        batch_extractor, "read_original", lambda record, *_: decoded_records.append(record)
    )
    os.utime(photo_directory / "a.jpg")
    (photo_directory / "sub").rename(photo_directory / "renamed")
    assert scan_paths(library, photo_directory) == {"unchanged": 2, "moved": 2, "failed": 1}
    assert decoded_records == []


def test_rescan_after_edit_keeps_id_labels_and_metadata(empty_collection, photo_directory):
    scan_paths(empty_collection, photo_directory)
    original_ids = get_ids_by_name(empty_collection)
    empty_collection.update(original_ids["a.jpg"], labels="mine", metadata={"stars": 5})
    write_image(photo_directory / "a.jpg", build_noise_image(9), age_seconds=30)
    assert scan_paths(empty_collection, photo_directory) == {"added": 1, "unchanged": 3}
    hit = find_top_hit(empty_collection, 9)
    assert (hit.id, hit.score) == (original_ids["a.jpg"], 1)
    assert (hit.labels, hit.metadata) == (["mine"], {"stars": 5})


def test_rescan_after_move_keeps_id_when_new_file_has_old_path(empty_collection, photo_directory):
    scan_paths(empty_collection, photo_directory)
    original_ids = get_ids_by_name(empty_collection)
    (photo_directory / "a.jpg").rename(photo_directory / "sub/z.jpg")
    write_image(photo_directory / "a.jpg", build_noise_image(9), age_seconds=30)
    assert scan_paths(empty_collection, photo_directory) == {"added": 1, "unchanged": 3, "moved": 1}
    new_ids = get_ids_by_name(empty_collection)
    assert new_ids["z.jpg"] == original_ids["a.jpg"] != new_ids["a.jpg"]
    assert scan_paths(empty_collection, photo_directory) == {"unchanged": 5}


def test_rescan_after_name_swap_keeps_ids_with_content(empty_collection, photo_directory):
    scan_paths(empty_collection, photo_directory)
    original_ids = get_ids_by_name(empty_collection)
    for old_name, new_name in (("a.jpg", "t"), ("b.jpg", "a.jpg"), ("t", "b.jpg")):
        (photo_directory / old_name).rename(photo_directory / new_name)
    assert scan_paths(empty_collection, photo_directory) == {"unchanged": 2, "moved": 2}
    new_ids = get_ids_by_name(empty_collection)
    assert (new_ids["a.jpg"], new_ids["b.jpg"]) == (original_ids["b.jpg"], original_ids["a.jpg"])


def test_scan_of_moved_directory_keeps_ids_and_labels(empty_collection, photo_directory):
    shutil.copy2(photo_directory / "a.jpg", photo_directory / "sub/copy.jpg")
    scan_paths(empty_collection, photo_directory)
    original_ids = get_ids_by_name(empty_collection)
    empty_collection.update(original_ids["copy.jpg"], labels="mine")
    new_directory = photo_directory.rename(photo_directory.with_name("elsewhere"))
    assert scan_paths(empty_collection, photo_directory) == {"unavailable": [str(photo_directory)]}
    assert scan_paths(empty_collection, new_directory) == {"moved": 5}
    assert get_ids_by_name(empty_collection) == original_ids
    labeled_images = empty_collection.images([f"folder={new_directory}", "label=mine"])
    assert [image.source for image in labeled_images] == [f"{new_directory}/sub/copy.jpg"]
    assert empty_collection.status().unavailable == []


def test_scan_of_copied_directory_adds_new_records(empty_collection, photo_directory):
    scan_paths(empty_collection, photo_directory)
    copied_directory = shutil.copytree(photo_directory, photo_directory.with_name("copy"))
    assert scan_paths(empty_collection, copied_directory) == {"added": 4}


def test_deleted_file_is_hidden_and_regains_id_when_restored(
    empty_collection, photo_directory, tmp_path
):
    scan_paths(empty_collection, photo_directory)
    image_id = get_ids_by_name(empty_collection)["a.jpg"]
    (photo_directory / "a.jpg").rename(tmp_path / "a.jpg")
    assert scan_paths(empty_collection, photo_directory) == {"unchanged": 3, "removed": 1}
    assert image_id not in {
        *get_ids_by_name(empty_collection).values(),
        find_top_hit(empty_collection, 0).id,
    }
    assert scan_paths(empty_collection, photo_directory) == {"unchanged": 3}
    assert scan_paths(empty_collection, tmp_path / "a.jpg") == {"moved": 1}
    assert find_top_hit(empty_collection, 0).id == image_id


@pytest.mark.parametrize(
    ("mount_path", "keeps_mount_point"), [("", True), ("", False), ("sub", True)]
)
def test_rescan_with_detached_disk_keeps_records_searchable(
    empty_collection, photo_directory, tmp_path, mount_path, keeps_mount_point
):
    scan_paths(empty_collection, photo_directory)
    mount_point = photo_directory / mount_path
    mount_point.rename(tmp_path / "detached")
    if keeps_mount_point:
        mount_point.mkdir()
    assert (
        scan_paths(empty_collection, photo_directory)["unavailable"]
        == empty_collection.status().unavailable
        == [str(mount_point)]
    )
    assert empty_collection.index(descriptors="fuzzy-lab-mean").backfilled == 4
    hit = empty_collection.search(build_noise_image(2), using="fuzzy-lab-mean").hits[0]
    assert hit.source.endswith("c.jpg")
    assert empty_collection.thumbnail(hit.id)
    (tmp_path / "detached").rename(mount_point)
    assert scan_paths(empty_collection, photo_directory) == {"unchanged": 4}
    assert empty_collection.status().unavailable == []


def test_scan_through_overlapping_paths_and_links_adds_each_file_once(
    empty_collection, photo_directory, tmp_path
):
    (photo_directory / "link.jpg").symlink_to(photo_directory / "a.jpg")
    (tmp_path / "alias").symlink_to(photo_directory)
    (photo_directory / "outside.jpg").symlink_to(
        write_image(tmp_path / "far/e.jpg", build_noise_image(8))
    )
    paths = photo_directory, photo_directory / "sub", tmp_path / "alias", photo_directory / "b.jpg"
    assert scan_paths(empty_collection, *paths) == {"added": 5}
    assert scan_paths(empty_collection, tmp_path / "alias") == {"unchanged": 5}


def test_scan_during_write_indexes_file_once_it_is_complete(empty_collection, photo_directory):
    content = encode_image(load_photo())

    def append_remaining_chunks():
        with (photo_directory / "slow.jpg").open("ab", buffering=0) as stream:
            for start in range(1000, len(content), len(content) // 4):
                time.sleep(0.3)
                stream.write(content[start : start + len(content) // 4])

    write_image(photo_directory / "slow.jpg", content[:1000], age_seconds=0)
    writer = threading.Thread(target=append_remaining_chunks)
    writer.start()
    assert scan_paths(empty_collection, photo_directory) == {"added": 5}
    writer.join()
    assert scan_paths(empty_collection, photo_directory) == {"unchanged": 5}


def test_raw_file_with_sidecar_and_jpeg_twin_remains_one_record(empty_collection, tmp_path):
    write_image(tmp_path / "IMG_1.DNG", build_dng(load_photo()))
    write_image(tmp_path / "IMG_1.xmp", build_xmp("kočka", caption="On the sofa"))
    assert scan_paths(empty_collection, tmp_path) == {"added": 1}
    (raw_image,) = empty_collection.images("keyword=kočka")
    assert (raw_image.format, raw_image.caption) == ("raw", "On the sofa")
    write_image(tmp_path / "IMG_1.JPG", load_photo())
    assert scan_paths(empty_collection, tmp_path) == {"added": 1}
    (paired_image,) = empty_collection.images()
    assert (paired_image.id, paired_image.format) == (raw_image.id, "jpeg")
    assert (paired_image.twin, paired_image.keywords) == (raw_image.source, ["kočka"])
    write_image(tmp_path / "IMG_1.xmp", build_xmp("pes"), age_seconds=30)
    scan_paths(empty_collection, tmp_path)
    assert empty_collection.get(raw_image.id).keywords == ["pes"]
    (tmp_path / "IMG_1.JPG").unlink()
    scan_paths(empty_collection, tmp_path)
    assert [(image.id, image.format) for image in empty_collection.images()] == [
        (raw_image.id, "raw")
    ]


def test_scan_combines_labels_from_csv_and_directories(empty_collection, photo_directory, tmp_path):
    (tmp_path / "labels.csv").write_text("file,labels\nphotos/a.jpg,x;y\nc.jpg,z\nnone.jpg,z\n")
    assert scan_paths(empty_collection, photo_directory, labels=tmp_path / "labels.csv") == {
        "added": 4,
        "failed": 1,
    }
    scan_paths(empty_collection, photo_directory, labels_from_folders=True)
    (photo_directory / "sub/c.jpg").rename(photo_directory / "c.jpg")
    scan_paths(empty_collection, photo_directory, labels_from_folders=True)
    assert [find_top_hit(empty_collection, seed).labels for seed in (0, 2, 3)] == [
        ["x", "y", "photos"],
        ["z", "photos"],
        ["sub"],
    ]


def test_scan_extracts_newest_files_first(tmp_path, monkeypatch):
    extracted_sources, read_original = [], batch_extractor.read_original

    def record_and_read(record, *arguments):
        extracted_sources.append(record.source)
        return read_original(record, *arguments)

    monkeypatch.setattr(batch_extractor, "read_original", record_and_read)
    for seed in range(100):
        write_image(tmp_path / f"{seed}.jpg", build_noise_image(seed), age_seconds=1000 - seed)
    with Library(tmp_path / "library", threads=1) as library:
        scan_paths(library, tmp_path)
        # The library is inside the scanned directory, and its thumbnails must not be indexed.
        assert scan_paths(library, tmp_path) == {"unchanged": 100}
    assert {int(Path(source).stem) for source in extracted_sources[:16]} == set(range(84, 100))


def test_index_remove_and_drop_do_not_modify_original_files(empty_collection, photo_directory):
    def get_modification_times():
        return {path: path.stat().st_mtime_ns for path in photo_directory.rglob("*")}

    original_times = get_modification_times()
    scan_paths(empty_collection, photo_directory)
    empty_collection.remove(where={"folder": str(photo_directory)})
    empty_collection.drop()
    assert get_modification_times() == original_times


def test_scan_of_nonexistent_path_raises_not_found(empty_collection, tmp_path):
    with pytest.raises(errors.NotFound, match="no file or folder"):
        empty_collection.index(tmp_path / "typo")


def test_scan_with_unexpected_exception_finishes_job_with_cause(
    library, photo_directory, monkeypatch
):
    monkeypatch.setattr(disk_scan, "find_changes", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in library.index(photo_directory, profile="fast").failed[0].error


def test_rescan_backfills_restored_files_before_job_finishes(
    empty_collection, photo_directory, tmp_path
):
    scan_paths(empty_collection, photo_directory)
    original_ids = get_ids_by_name(empty_collection)
    (photo_directory / "sub").rename(tmp_path / "detached")
    scan_paths(empty_collection, photo_directory)
    assert empty_collection.index(descriptors="dinov2").backfilled == 2
    (tmp_path / "detached").rename(photo_directory / "sub")
    assert scan_paths(empty_collection, photo_directory) == {"added": 2, "unchanged": 2}
    assert empty_collection.status().pending == 0
    assert find_top_hit(empty_collection, 2).id == original_ids["c.jpg"]
