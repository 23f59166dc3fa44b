"""Damage to any file of an embedded index is reported, confined to its collection, and repaired."""

import os
import shutil
import subprocess

import pytest

from podoba import Library, errors
from podoba.indexing.verification import index_checks
from tests.support.images import build_noise_image, encode_image
from tests.support.processes import wait_until

IMAGE_COUNT = 100


def get_ranking(collection):
    return [(hit.id, hit.score) for hit in collection.search(id="0", limit=IMAGE_COUNT).hits]


def create_library(directory, is_optimized):
    """Create the collections "default" and "other", and return their rankings."""
    items = [
        {"image": encode_image(build_noise_image(n)), "id": str(n)} for n in range(IMAGE_COUNT + 2)
    ]
    with Library(directory, optimize_after=IMAGE_COUNT if is_optimized else 1000) as library:
        library.add_many(items[:IMAGE_COUNT], profile="fast")
        if is_optimized:
            wait_until(lambda: not any(directory.glob("index/*/shard-0")))
        library.add_many(items[IMAGE_COUNT:])
        library.remove("1")
        library.collection("other").add_many(items[:3], profile="fast")
        return get_ranking(library), get_ranking(library.collection("other"))


def assert_damage_is_reported(library, path, expected_other):
    with pytest.raises(errors.Unavailable, match="verify --repair") as raised:
        get_ranking(library)
    assert str(path) in str(raised.value)
    assert get_ranking(library.collection("other")) == expected_other


@pytest.mark.parametrize("is_optimized", [False, True], ids=["new", "optimized"])
@pytest.mark.linux
def test_truncation_of_any_index_file_is_reported_and_repaired(tmp_path, is_optimized):
    directory, intact = tmp_path / "library", tmp_path / "intact"
    expected, expected_other = create_library(directory, is_optimized)
    subprocess.run(["cp", "-R", directory, intact], check=True)  # cp keeps Edge's files sparse
    paths = sorted(path for path in directory.glob("index/default.*/**/*") if path.is_file())
    sizes = {path: size for path in paths if (size := path.stat().st_size)}
    # A journal only repeats what a flush wrote elsewhere, so its loss must change no result.
    for path in [path for path in sizes if path.name == "tracker_journal.dat"]:
        os.truncate(path, sizes.pop(path) // 2)
    assert len(sizes) > (200 if is_optimized else 30)

    with Library(directory) as library:
        for path, size in sizes.items():
            path.rename(tmp_path / "original")
            subprocess.run(["cp", tmp_path / "original", path], check=True)
            for new_size in (size // 2, 0):
                os.truncate(path, new_size)
                assert_damage_is_reported(library, path, expected_other)
            (tmp_path / "original").replace(path)
        assert get_ranking(library) == expected

    # A repair replaces the whole index, so it needs a new copy. Take one file of each name.
    for number, path in enumerate({path.name: path for path in sizes}.values()):
        shutil.rmtree(directory)
        subprocess.run(["cp", "-R", intact, directory], check=True)
        os.truncate(path, sizes[path] // 2 if number % 2 else 0)
        with Library(directory) as library:
            (problem,) = library.verify("default", repair=True).problems
            assert (problem.kind, problem.repaired) == ("damaged_index", True)
            assert str(path) in problem.detail
            assert get_ranking(library) == expected


@pytest.mark.parametrize("page_size", [10, 2000])
def test_verify_reports_and_repairs_overwritten_payloads(tmp_path, monkeypatch, page_size):
    expected, _ = create_library(tmp_path, is_optimized=False)
    (path,) = tmp_path.glob("index/default.*/**/payload_storage/page_0.dat")
    with path.open("r+b") as file:
        file.seek(8192)  # past the first page of 10 points
        file.write(bytes(8192))
    monkeypatch.setattr(index_checks, "POINT_PAGE_SIZE", page_size)

    with Library(tmp_path) as library:
        for repair in (False, True):
            verification = library.verify(repair=repair)
            (problem,) = verification.problems
            assert (problem.kind, problem.repaired) == ("damaged_index", repair)
            assert verification.collections == ["default", "other"]
        assert library.verify().problems == []
        assert get_ranking(library) == expected
