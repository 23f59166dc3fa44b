"""A migration that cannot finish reports the cause and leaves the old data unchanged."""

import os
import shutil
from pathlib import Path

import pytest

from podoba import Library
from podoba.indexing import transfer
from podoba.indexing.migrations.format3 import edge_source
from podoba_core.contracts.errors import Conflict, NotFound, Unavailable
from tests.support.format3_migration import dump_catalog, hash_files
from tests.support.images import build_noise_image
from tests.support.processes import run_cli
from tests.support.stored_format import unpack_archive


def truncate_file(path, size=0):
    os.truncate(path, size)


DAMAGES = {
    "signatures.sqlite": lambda path: truncate_file(path, 20_000),
    "shard-0": shutil.rmtree,
    "shard-0/edge_config.json": lambda path: truncate_file(path, 10),
    "shard-0/segments/*/payload_storage/page_0.dat": truncate_file,
    "shard-0/segments/*/version.info": Path.unlink,
}


@pytest.mark.parametrize("pattern", DAMAGES)
def test_damaged_collection_is_kept_and_reported_while_others_serve(
    old_library, expected_catalog, pattern
):
    directory = old_library / "index/default"
    for path in directory.glob(pattern):
        DAMAGES[pattern](path)
    old_files, blobs = hash_files(directory), hash_files(old_library / "blobs")
    with Library(old_library) as library:
        hits = library.collection("other").search(build_noise_image(9)).hits
        assert [hit.id for hit in hits] == ["only"]
        for operation in (
            library.status,
            lambda: library.add(build_noise_image(1), profile="fast"),
        ):
            with pytest.raises(
                Unavailable, match=r"'default' could not be migrated.*index/default"
            ):
                operation()
        with pytest.raises(Conflict):
            library.restore(old_library.parent / "backup.tar")
    assert (hash_files(directory), hash_files(old_library / "blobs")) == (old_files, blobs)

    shutil.rmtree(directory)
    intact = unpack_archive("format3", old_library.parent / "intact")
    (intact / "library/index/default").rename(directory)
    assert dump_catalog(old_library) == expected_catalog


@pytest.mark.parametrize("file_name", ["segment.json", "mutable_id_tracker.mappings"])
def test_damaged_system_collection_fails_the_start_and_changes_nothing(old_library, file_name):
    for path in old_library.glob(f"index/_system/shard-0/segments/*/{file_name}"):
        truncate_file(path)
    old_files = hash_files(old_library / "index")
    assert "_system" in run_cli("status", library=old_library, expected_status=1).stderr
    assert hash_files(old_library / "index") == old_files


def test_drop_of_damaged_collection_ends_its_migration(old_library):
    (old_library / "index/default/signatures.sqlite").unlink()
    with Library(old_library) as library:
        library.drop()
    with Library(old_library) as library, pytest.raises(NotFound):
        library.status()
    assert dump_catalog(old_library)[0] == {"other": 1}


def test_accept_loss_file_migrates_the_readable_records(old_library):
    for path in old_library.glob("index/default/shard-0/segments/*/id_tracker.deleted"):
        shutil.rmtree(path.parent)
    with Library(old_library) as library, pytest.raises(Unavailable, match="accept-loss"):
        library.status()
    (old_library / "index/default/accept-loss").touch()
    with Library(old_library) as library:
        assert [image.id for image in library.images()] == ["noise-1"]


def test_migration_without_disk_space_reports_required_size_and_succeeds_later(
    old_library, expected_catalog, monkeypatch
):
    old_files = hash_files(old_library / "index/default")
    default_size = edge_source.measure_disk_usage(old_library / "index/default")
    usage = shutil.disk_usage(old_library)._replace(
        free=edge_source.BLOB_RESERVE_BYTES + default_size - 1
    )
    with monkeypatch.context() as patch, Library(old_library) as library:
        patch.setattr(shutil, "disk_usage", lambda _: usage)
        assert library.collection("other").status().images == 1
        with pytest.raises(Unavailable, match=r"needs 1\d\d MB free"):
            library.status()
    assert hash_files(old_library / "index/default") == old_files
    assert dump_catalog(old_library) == expected_catalog


def test_verification_keeps_old_data_if_a_signature_is_copied_wrongly(old_library, monkeypatch):
    def write_wrong_signatures(writer, batch, write_batch=transfer.write_batch):
        images = [
            image.model_copy(update={"signatures": batch.images[0].signatures})
            for image in batch.images
        ]
        write_batch(writer, batch.model_copy(update={"images": images}))

    monkeypatch.setattr(transfer, "write_batch", write_wrong_signatures)
    with Library(old_library) as library, pytest.raises(Unavailable, match=r"image .* differs"):
        library.status()
    assert (old_library / "index/default/signatures.sqlite").exists()


def test_old_collection_is_kept_if_catalog_has_another_of_its_name(old_library, caplog):
    (old_library / "index").rename(old_library / "old")
    with Library(old_library) as library:
        library.add(build_noise_image(1), id="new", profile="fast")
    shutil.copytree(old_library / "old/_system", old_library / "index/_system")
    (old_library / "old/default").rename(old_library / "index/default")
    with Library(old_library) as library:
        assert [image.id for image in library.images()] == ["new"]
    assert "has another collection of that name" in caplog.text
    assert (old_library / "index/default/signatures.sqlite").exists()
