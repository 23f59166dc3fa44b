"""A relocation keeps ids and annotations, and merges the records of an indexed copy."""

import shutil
from itertools import permutations

import httpx
import pytest

from podoba.extraction import batch_extractor
from tests.support.images import (
    build_dng,
    build_noise_image,
    build_xmp,
    encode_image,
    load_photo,
    write_image,
)
from tests.support.relocation import copy_tree, get_counts, get_ids, index_paths

STEP_ORDERS = [
    *permutations(["index_copy", "remove_old", "relocate"]),
    ("index_copy", "remove_old", "index_parent", "relocate"),
    ("index_copy", "remove_old", "index_old", "relocate"),
    ("remove_old", "index_parent", "relocate"),
]


@pytest.mark.parametrize("steps", STEP_ORDERS, ids="-".join)
def test_copy_to_new_disk_in_any_order_keeps_ids_and_labels(
    empty_collection, old_directory, new_directory, steps
):
    index_paths(empty_collection, old_directory)
    ids = get_ids(empty_collection, old_directory)
    empty_collection.update(ids["a.jpg"], labels="old", metadata={"stars": 5, "owner": "old"})
    copy_tree(old_directory, new_directory)

    def index_copy():
        index_paths(empty_collection, new_directory)
        for name in ("a.jpg", "b.jpg"):
            image = empty_collection.get(empty_collection.id_of(new_directory / name))
            metadata = {"owner": "new", "album": "x"} | image.metadata
            empty_collection.update(image.id, labels=[*image.labels, "new"], metadata=metadata)

    actions = {
        "index_copy": index_copy,
        "index_old": lambda: index_paths(empty_collection, old_directory),
        "index_parent": lambda: index_paths(empty_collection, old_directory.parent),
        "remove_old": lambda: shutil.rmtree(old_directory),
        "relocate": lambda: empty_collection.relocate(old_directory, new_directory),
    }
    for step in steps:
        actions[step]()

    assert get_ids(empty_collection, new_directory) == ids
    hit = empty_collection.search(
        encode_image(build_noise_image(0)), where={"folder": str(new_directory)}
    ).hits[0]
    assert (hit.id, hit.source) == (ids["a.jpg"], (new_directory / "a.jpg").as_posix())
    if "index_copy" in steps:
        assert hit.labels == ["old", "new"]
        assert hit.metadata == {"stars": 5, "owner": "old", "album": "x"}
        assert empty_collection.get(ids["b.jpg"]).labels == ["new"]
    else:
        assert hit.labels == ["old"]
    status = empty_collection.status()
    assert (status.images, status.missing, status.unavailable) == (4, 0, [])
    assert index_paths(empty_collection, new_directory) == {"unchanged": 4}


def test_relocate_decodes_nothing_and_can_be_repeated(
    library, old_directory, new_directory, monkeypatch
):
    index_paths(library, old_directory)
    copy_tree(old_directory, new_directory)
    monkeypatch.setattr(batch_extractor, "read_original", lambda *_: pytest.fail("decoded"))
    assert get_counts(library.relocate(old_directory, new_directory)) == {"moved": 4}
    assert get_counts(library.relocate(old_directory, new_directory)) == {}
    assert index_paths(library, new_directory) == {"unchanged": 4}


def test_relocate_keeps_links_and_decisions_of_both_records(
    empty_collection, old_directory, new_directory
):
    write_image(old_directory / "cat.jpg", load_photo())
    write_image(old_directory / "cat-small.jpg", load_photo().resize((200, 133)))
    write_image(old_directory / "a2.jpg", build_noise_image(0))
    index_paths(empty_collection, old_directory)
    ids = get_ids(empty_collection, old_directory)
    assert len([*empty_collection.duplicates()]) == 2
    empty_collection.decide("keep", [ids["cat-small.jpg"]])
    copy_tree(old_directory, new_directory)
    index_paths(empty_collection, new_directory)
    empty_collection.decide(
        "dismiss", [empty_collection.id_of(new_directory / name) for name in ("a.jpg", "a2.jpg")]
    )
    assert get_counts(empty_collection.relocate(old_directory, new_directory)) == {
        "moved": 7,
        "merged": 7,
    }
    (group,) = empty_collection.duplicates()
    assert group.keep == ids["cat-small.jpg"]
    assert {member.id for member in group.members} == {ids["cat.jpg"], ids["cat-small.jpg"]}


def test_merge_does_not_undo_correction_with_directory_label(
    empty_collection, old_directory, new_directory
):
    index_paths(empty_collection, old_directory / "sub", labels_from_folders=True)
    ids = get_ids(empty_collection, old_directory)
    empty_collection.update(ids["sub/c.jpg"], labels="corrected")
    copy_tree(old_directory, new_directory)
    index_paths(empty_collection, new_directory / "sub", labels_from_folders=True)
    empty_collection.relocate(old_directory, new_directory)
    images = [empty_collection.get(ids[name]) for name in ("sub/c.jpg", "sub/d.jpg")]
    assert [(image.labels, image.corrected) for image in images] == [
        (["corrected"], True),
        (["sub"], False),
    ]


@pytest.mark.parametrize(("copy_file", "added"), [(shutil.copy2, {}), (shutil.copy, {"added": 1})])
def test_relocate_moves_sidecar_and_raw_twin(
    empty_collection, tmp_path, new_directory, copy_file, added
):
    old_directory = tmp_path / "old"
    write_image(old_directory / "IMG.JPG", load_photo())
    write_image(old_directory / "IMG.DNG", build_dng(load_photo()))
    write_image(old_directory / "IMG.xmp", build_xmp("cat"))
    index_paths(empty_collection, old_directory)
    (before,) = empty_collection.images()
    shutil.copytree(old_directory, new_directory, copy_function=copy_file)
    shutil.rmtree(old_directory)
    assert get_counts(empty_collection.relocate(old_directory, new_directory)) == {
        "moved": 1,
        **added,
    }
    (image,) = empty_collection.images()
    assert (image.id, image.twin, image.keywords) == (
        before.id,
        (new_directory / "IMG.DNG").as_posix(),
        ["cat"],
    )
    assert index_paths(empty_collection, new_directory) == {"unchanged": 1}


def test_relocate_handles_edited_absent_missing_and_failed_files(
    empty_collection, old_directory, new_directory
):
    for number in range(10, 16):
        write_image(old_directory / f"{number}.jpg", build_noise_image(number))
    write_image(old_directory / "broken.jpg", b"")
    index_paths(empty_collection, old_directory)
    ids = get_ids(empty_collection, old_directory)
    copy_tree(old_directory, new_directory)
    write_image(new_directory / "a.jpg", build_noise_image(9))
    write_image(new_directory / "broken.jpg", build_noise_image(8))
    for path in (
        new_directory / "b.jpg",
        old_directory / "sub/c.jpg",
        old_directory / "10.jpg",
        new_directory / "10.jpg",
    ):
        path.unlink()
    assert index_paths(empty_collection, old_directory)["removed"] == 2

    job = empty_collection.relocate(old_directory, new_directory)
    assert get_counts(job) == {"moved": 10, "added": 2, "failed": 1}
    assert job.failed[0].error == f"not relocated: there is no file {new_directory}/b.jpg"
    assert empty_collection.get(ids["b.jpg"]).source == (old_directory / "b.jpg").as_posix()
    (missing,) = empty_collection.images("state=missing")
    assert (missing.id, missing.source) == (ids["10.jpg"], (new_directory / "10.jpg").as_posix())
    for number, name in ((9, "a.jpg"), (8, "broken.jpg"), (2, "sub/c.jpg")):
        hit = empty_collection.search(encode_image(build_noise_image(number))).hits[0]
        assert (hit.id, hit.score) == (ids[name], 1)

    shutil.copy(old_directory / "b.jpg", new_directory)
    assert get_counts(empty_collection.relocate(old_directory, new_directory)) == {"moved": 1}
    assert get_ids(empty_collection, new_directory) == ids


def test_relocate_keeps_reference_as_separate_image(
    cluster_server, cluster_client, old_directory, new_directory
):
    collection = cluster_client.collection("relocation-references")
    index_paths(collection, old_directory)
    reference = {"location": str(old_directory / "a.jpg"), "id": "sku-1", "source": "catalog"}
    url = f"{cluster_server.url}/v1/collections/{collection.name}/references?wait=60"
    httpx.post(url, json={"images": [reference]}, timeout=60).raise_for_status()
    copy_tree(old_directory, new_directory)
    index_paths(collection, new_directory)
    assert get_counts(collection.relocate(old_directory, new_directory)) == {
        "moved": 5,
        "merged": 4,
    }
    assert collection.get("sku-1").source == "catalog"
    collection.drop()
