"""Libraries and backups that earlier versions wrote open completely, and accept new images."""

import json

import pytest

from podoba import Library
from podoba_core.contracts.documents.records import FORMAT_VERSION, MIN_FORMAT_VERSION
from tests.support.images import build_noise_image
from tests.support.stored_format import contains_json, dump_library_contents, unpack_archive

pytestmark = pytest.mark.parametrize("kind", ["library", "backup"])


def open_archive(directory, version, kind):
    library = Library(unpack_archive(f"format{version}", directory) / kind)
    if kind == "backup":
        library.restore(directory / "backup.tar")
    return library


@pytest.mark.parametrize("version", range(MIN_FORMAT_VERSION, FORMAT_VERSION + 1))
def test_open_of_stored_format_returns_all_contents_and_accepts_images(tmp_path, version, kind):
    with open_archive(tmp_path, version, kind) as library:
        contents = dump_library_contents(library)
        for part, expected in json.loads((tmp_path / "expected.json").read_text()).items():
            assert expected, part
            assert contains_json(contents[part], expected), part
        other = library.collection("other")
        other.add(build_noise_image(8), id="new")
        assert [hit.id for hit in other.search(id="new").hits] == ["only"]


@pytest.mark.parametrize("version", range(4, FORMAT_VERSION + 1))
def test_open_with_staged_replacement_serves_old_version_then_finishes_job(tmp_path, version, kind):
    def get_hashes():
        return {image.id: image.sha256 for image in collection.images("state=ready")}

    with open_archive(tmp_path, version, kind) as library:
        collection = library.collection("pending")
        expected = json.loads((tmp_path / "pending.json").read_text())
        assert get_hashes() == expected["before"]
        assert collection.wait(expected["job"]).added == 2
        assert get_hashes() == expected["after"]
