"""Relocation of watches, links and nested directories, and the paths that it rejects."""

import httpx
import pytest

from podoba import errors
from tests.support.images import build_noise_image, write_image
from tests.support.relocation import FILE_NAMES, copy_tree, get_counts, get_ids, index_paths


def test_relocate_keeps_unavailable_subdirectory(
    empty_collection, old_directory, new_directory, tmp_path
):
    index_paths(empty_collection, old_directory)
    ids = get_ids(empty_collection, old_directory)
    (old_directory / "sub").rename(tmp_path / "detached")
    (old_directory / "sub").mkdir()
    index_paths(empty_collection, old_directory)
    old_directory.rename(new_directory)
    assert get_counts(empty_collection.relocate(old_directory, new_directory)) == {
        "moved": 4,
        "unavailable": [f"{new_directory}/sub"],
    }
    assert empty_collection.status().unavailable == [f"{new_directory}/sub"]
    (tmp_path / "detached").rename(new_directory / "sub")
    assert index_paths(empty_collection, new_directory) == {"unchanged": 4}
    assert get_ids(empty_collection, new_directory) == ids


def test_relocate_moves_watches(empty_collection, old_directory, new_directory, tmp_path):
    write_image(tmp_path / "older/e.jpg", build_noise_image(5))
    index_paths(empty_collection, old_directory, tmp_path / "older")
    ids = get_ids(empty_collection, old_directory)
    empty_collection.save_watch("photos", [old_directory / "sub", tmp_path / "older"])
    copy_tree(old_directory, new_directory)
    empty_collection.relocate(old_directory, new_directory)
    paths = [path.removeprefix("file://") for path in empty_collection.status().watches["photos"]]
    assert paths == [f"{new_directory}/sub", f"{tmp_path}/older"]
    assert index_paths(empty_collection, new_directory) == {"unchanged": 4}
    assert get_ids(empty_collection, new_directory) == ids


def test_relocate_when_old_is_link_to_new(empty_collection, old_directory, new_directory):
    index_paths(empty_collection, old_directory)
    ids = get_ids(empty_collection, old_directory)
    old_directory.symlink_to(old_directory.rename(new_directory))
    assert get_counts(empty_collection.relocate(old_directory, new_directory)) == {"moved": 4}
    assert get_ids(empty_collection, new_directory) == ids


def test_relocate_into_subdirectory_and_back(empty_collection, old_directory, new_directory):
    index_paths(empty_collection, old_directory)
    ids = get_ids(empty_collection, old_directory)
    copy_tree(old_directory, new_directory)
    new_directory.rename(old_directory / "nested")
    for _ in range(2):
        empty_collection.relocate(old_directory, old_directory / "nested")
        assert get_ids(empty_collection, old_directory / "nested") == ids
    empty_collection.relocate(old_directory / "nested", old_directory)
    assert get_ids(empty_collection, old_directory) == ids


def test_relocate_with_wrong_arguments_changes_nothing(
    empty_collection, old_directory, new_directory, tmp_path
):
    index_paths(empty_collection, old_directory)
    before = [*empty_collection.images()]
    with pytest.raises(errors.NotFound, match="there is no directory"):
        empty_collection.relocate(old_directory, new_directory)
    new_directory.mkdir()
    with pytest.raises(errors.Invalid, match="4 of 4 sampled files are absent or differ"):
        empty_collection.relocate(old_directory, new_directory)
    for name in FILE_NAMES:  # the same names and sizes, with other bytes
        write_image(new_directory / name, (old_directory / name).read_bytes()[::-1])
    with pytest.raises(errors.Invalid, match="does not hold the files"):
        empty_collection.relocate(old_directory, new_directory)
    with pytest.raises(errors.NotFound, match=r"has no image under .*typo"):
        empty_collection.relocate(tmp_path / "typo", old_directory)
    with pytest.raises(errors.Invalid, match="the same directory"):
        empty_collection.relocate(old_directory, old_directory)
    with pytest.raises(errors.Invalid, match="`new` must be a directory on a disk"):
        empty_collection.relocate(old_directory, "s3://photos/new")
    assert [*empty_collection.images()] == before


def test_http_relocation_stays_within_roots(
    cluster_server, cluster_client, old_directory, new_directory, tmp_path_factory
):
    collection = cluster_client.collection("relocation-roots")
    index_paths(collection, old_directory)
    url = f"{cluster_server.url}/v1/collections/{collection.name}/relocations?wait=60"
    outside = tmp_path_factory.getbasetemp().parent
    response = httpx.post(url, json={"old": str(old_directory), "new": str(outside)})
    assert (response.status_code, response.json()["code"]) == (403, "outside-roots")
    copy_tree(old_directory, new_directory)
    (new_directory / "a.jpg").unlink()
    (new_directory / "a.jpg").symlink_to(outside / "a.jpg")
    job = httpx.post(
        url, json={"old": str(old_directory), "new": str(new_directory)}, timeout=60
    ).json()
    assert (job["state"], job["moved"]) == ("done", 3)
    assert "outside the server's roots" in job["failed"][0]["error"]
    collection.drop()
