"""`verify` reports lost, altered and orphan blobs, and deletes only those not in use."""

import time
import uuid

from podoba import Library
from podoba.indexing.catalog import schema
from podoba_core.contracts.documents.records import build_original_key, build_thumbnail_key
from tests.support.images import build_noise_image, write_image
from tests.support.verification import (
    IMAGE_COUNT,
    add_images,
    assert_repairs,
    list_problems,
    open_store_access,
)


def test_repair_remakes_thumbnails_of_uploads_and_files(empty_collection, stores, tmp_path):
    write_image(tmp_path / "file.jpg", build_noise_image(20, side=600))
    empty_collection.index(tmp_path)
    (file_id,) = (
        image.id for image in empty_collection.images() if image.source.endswith("file.jpg")
    )
    expected = {image_id: empty_collection.thumbnail(image_id) for image_id in ("1", file_id)}
    stores.get_blob_path(build_thumbnail_key, "1").write_bytes(b"")
    stores.get_blob_path(build_thumbnail_key, file_id).unlink()
    assert_repairs(empty_collection, [("empty_thumbnail", "1"), ("missing_thumbnail", file_id)])
    assert {image_id: empty_collection.thumbnail(image_id) for image_id in expected} == expected

    stores.get_blob_path(build_thumbnail_key, file_id).unlink()
    write_image(tmp_path / "file.jpg", build_noise_image(21))
    (problem,) = empty_collection.verify(empty_collection.name, repair=True).problems
    assert not problem.repaired
    assert "cannot be read or has changed" in problem.remedy


def test_lost_originals_remain_until_uploaded_again(empty_collection, stores):
    stores.get_blob_path(build_original_key, "0").unlink()
    stores.get_blob_path(build_thumbnail_key, "0").unlink()
    stores.get_blob_path(build_original_key, "1").write_bytes(b"")
    altered = stores.get_blob_path(build_original_key, "2")
    altered.write_bytes(altered.read_bytes()[::-1])
    result = empty_collection.verify(empty_collection.name, repair=True)
    assert list_problems(result) == [
        ("altered_original", "2"),
        ("empty_original", "1"),
        ("missing_original", "0"),
        ("missing_thumbnail", "0"),
    ]
    assert result.remaining == 4
    assert all("upload the image again" in problem.remedy for problem in result.problems)
    add_images(empty_collection)
    assert empty_collection.verify(empty_collection.name).problems == []


def test_repair_deletes_orphan_originals_only_with_delete_unknown(empty_collection, stores):
    thumbnail = stores.write_orphan(build_thumbnail_key)
    upload = [
        stores.write_orphan(build, "ab" * 16) for build in (build_original_key, build_thumbnail_key)
    ]
    in_flight = stores.write_orphan(build_original_key, "cd" * 16)
    reservation = {"kind": "orphan_deletion", "argument": "cd" * 16, "collection_key": stores.key}
    stores.execute(
        schema.tasks.insert().values(
            **reservation, priority=0, attempt_count=0, available_at=time.time() + 900
        )
    )
    write_image(foreign := thumbnail.with_name("notes.txt"), b"content")
    assert empty_collection.verify(empty_collection.name).remaining == 3
    assert thumbnail.exists()

    result = empty_collection.verify(empty_collection.name, repair=True)
    assert (result.repaired, result.remaining) == (1, 2)
    assert [path.exists() for path in (thumbnail, *upload)] == [False, True, True]
    result = empty_collection.verify(empty_collection.name, repair=True, delete_unknown=True)
    assert (result.repaired, result.remaining) == (2, 0)
    assert [path.exists() for path in (*upload, in_flight, foreign)] == [False, False, True, True]


def test_repair_deletes_leftovers_but_keeps_data_in_use(library):
    add_images(library)
    add_images(restoring := library.collection("restoring"))
    with open_store_access(restoring) as stores:
        stores.update_collection(state="restoring")
        kept = [stores.write_orphan(build_thumbnail_key), stores.get_index_directory()]
    directory = stores.directory
    deleted = [
        directory / "blobs/staging/old.0a0a0a0a.partial",
        directory / "index/default.0a0a0a0a/f",
    ]
    for path in deleted:
        write_image(path, b"content", age_seconds=3600)
    in_use = ["blobs/staging/new.0a0a0a0a.partial", "index/old/f", "blobs/originals/old/ab/abcd"]
    for path in in_use:
        write_image(directory / path, b"content", age_seconds=1)
    result = library.verify(repair=True, delete_unknown=True)
    assert list_problems(result) == [("orphan_index", ""), ("partial_blob", "")]
    assert (result.remaining, result.collections) == (0, ["default"])
    assert result.warnings == ["the data of old is in format 3, and was not checked"]
    assert not any(path.exists() for path in deleted)
    assert all((directory / path).exists() for path in (*kept, *in_use))


def test_repair_with_shared_bucket_keeps_other_deployments_originals(tmp_path, s3, monkeypatch):
    for name, value in s3.build_settings().items():
        monkeypatch.setenv(name, value)
    blob_url = s3.create_blob_url(f"verify{uuid.uuid4().hex[:8]}")
    with (
        Library(tmp_path / "first", blob_url=blob_url) as first,
        Library(tmp_path / "second", blob_url=blob_url) as second,
    ):
        add_images(first)
        assert first.verify().problems == []
        result = second.verify(repair=True, delete_unknown=True)
        assert list_problems(result) == [("unknown_collection", "")] * 2
        second.index(profile="fast")
        assert second.verify(repair=True, delete_unknown=True).remaining == 2 * IMAGE_COUNT
        second.add(build_noise_image(50))
        assert second.verify(repair=True).remaining == 2 * IMAGE_COUNT
        assert {problem.kind for problem in first.verify().problems} == {"orphan_blob"}
