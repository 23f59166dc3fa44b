"""`verify` reports and repairs damaged indexes, wrong points and orphan indexes."""

import os
import shutil

import pytest
from qdrant_client import QdrantClient

from podoba import Library
from podoba.indexing.catalog import schema
from podoba.indexing.storage_factory import open_storage
from podoba.indexing.vector_store.server import ServerStore
from podoba.indexing.verification.inventory import get_inventory
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.settings import Settings
from tests.support.qdrant import QDRANT_URL
from tests.support.verification import add_images, assert_repairs, get_ranking, list_problems

PAYLOAD_FILE_PATTERN = "shard-0/segments/*/payload_storage/page_0.dat"


@pytest.mark.parametrize(
    ("pattern", "has_write"),
    [
        ("", False),
        ("", True),
        ("manifest.json", False),
        (PAYLOAD_FILE_PATTERN, False),
        (PAYLOAD_FILE_PATTERN, True),
    ],
)
@pytest.mark.posix
@pytest.mark.parametrize(  # a cluster on a Qdrant server has no index files
    "empty_collection",
    ["embedded_library", *([] if QDRANT_URL else ["cluster_client"])],
    indirect=True,
)
def test_repair_rebuilds_open_index_that_lost_files(empty_collection, stores, pattern, has_write):
    expected, directory = get_ranking(empty_collection), stores.get_index_directory()
    if pattern:
        os.truncate(path := next(directory.glob(pattern)), 0)
    else:
        shutil.rmtree(path := directory)
    if has_write:
        empty_collection.update("1", labels="written after the damage")
    # Without the originals, the rebuild can only use the signatures.
    originals = stores.blobs / "originals" / empty_collection.name
    moved_originals = shutil.move(originals, stores.directory / empty_collection.name)
    problems = empty_collection.verify(empty_collection.name, repair=True).problems
    shutil.move(moved_originals, originals)
    assert (problems[0].kind, problems[0].repaired) == ("damaged_index", True)
    assert str(path) in problems[0].detail
    assert get_ranking(empty_collection) == expected
    assert empty_collection.verify(empty_collection.name).problems == []


def test_repair_finishes_interrupted_rebuild(tmp_path):
    with Library(tmp_path) as library:
        add_images(library)
        expected = get_ranking(library)
    settings = Settings.load(library=tmp_path)
    with open_storage(settings, BlobStore(settings)) as storage:
        storage.index.start_rebuild(storage.get_collection("default"))
    with Library(tmp_path) as library:
        assert_repairs(library, [("incomplete_index", "")])
        assert get_ranking(library) == expected


def test_repair_rewrites_missing_stale_and_surplus_points(empty_collection, stores):
    images, expected = schema.images, get_ranking(empty_collection)
    with stores.database.read() as connection:
        row = connection.execute(images.select().where(stores.match_image("3"))).one()
        signatures = connection.execute(
            schema.signatures.select().where(schema.signatures.c.image_key == row.image_key)
        ).all()
    # The image gets a new key, so its point is surplus and the new key has none.
    stores.execute(images.delete().where(stores.match_image("3")))
    stores.execute(
        images.insert().values(
            {name: value for name, value in row._asdict().items() if name != "image_key"}
        )
    )
    new_key = stores.read_value(images.c.image_key, stores.match_image("3"))
    copies = [signature._asdict() | {"image_key": new_key} for signature in signatures]
    stores.execute(schema.signatures.insert().values(copies))
    for image_id, version in (("1", 0), ("2", 99)):
        stores.execute(
            images.update().where(stores.match_image(image_id)).values(index_version=version)
        )
    assert "3" not in dict(get_ranking(empty_collection))
    stale = [("stale_point", "1"), ("stale_point", "2")]
    assert_repairs(empty_collection, [("missing_point", "3"), ("surplus_point", ""), *stale])
    assert get_ranking(empty_collection) == expected


def test_repair_keeps_index_that_waits_for_its_row(tmp_path):
    settings = Settings.load(library=tmp_path)
    with open_storage(settings, BlobStore(settings)) as storage:
        index_name = storage.index.create_index("new", [])
        assert get_inventory(storage).orphan_indexes == []
    with open_storage(settings, BlobStore(settings)) as storage:
        assert get_inventory(storage).orphan_indexes == [index_name]


@pytest.mark.filterwarnings("ignore:Payload indexes have no effect")
def test_repair_on_shared_qdrant_keeps_other_deployments_indexes(tmp_path, monkeypatch):
    client = QdrantClient(":memory:")
    store, neighbor = ServerStore(client), ServerStore(client, prefix="podoba_test")
    monkeypatch.setattr("podoba.indexing.storage_factory.open_vector_store", lambda _: store)
    with Library(tmp_path, threads=1) as library:
        add_images(library)
        expected, (index_name,) = get_ranking(library), store.list_indexes()
        store.write_points(index_name, [], [1])
        assert [problem.kind for problem in library.verify(repair=True).problems] == [
            "missing_point"
        ]
        assert get_ranking(library) == expected

        for owner in (store, neighbor):
            owner.create_index("default.0a0a0a0a", [])
        result = library.verify(repair=True)
        assert (list_problems(result), result.remaining) == ([("orphan_index", "")], 1)
        result = library.verify(repair=True, delete_unknown=True)
        assert (result.repaired, result.remaining, len(result.warnings)) == (1, 0, 1)
        assert "default.0a0a0a0a" not in store.list_indexes()
        assert neighbor.list_indexes() == ["default.0a0a0a0a"]
