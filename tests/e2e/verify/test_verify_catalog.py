"""`verify` repairs inconsistent catalog rows, and refuses a lost or corrupt catalog."""

import json
from contextlib import ExitStack

import pytest

from podoba import Library, errors
from podoba.indexing.catalog import schema
from podoba.indexing.catalog.signatures import delete_signatures
from podoba_core.contracts.documents.records import build_thumbnail_key
from tests.support.verification import (
    IMAGE_COUNT,
    add_images,
    assert_repairs,
    get_ranking,
    open_store_access,
)


def test_repair_corrects_image_counts(empty_collection, stores):
    counts = schema.image_counts
    in_collection = counts.c.collection_key == stores.key
    stores.execute(
        counts.update().where(in_collection, counts.c.state == "ready").values(image_count=40)
    )
    stores.execute(counts.insert().values(collection_key=stores.key, state="staged", image_count=2))
    assert_repairs(empty_collection, [("wrong_count", "")] * 2)
    assert (empty_collection.status().images, empty_collection.status().pending) == (IMAGE_COUNT, 0)


def test_repair_extracts_missing_signatures_again(empty_collection, stores):
    expected = get_ranking(empty_collection)
    key = stores.read_value(schema.images.c.image_key, stores.match_image("2"))
    stores.database.write(lambda connection: delete_signatures(connection, [key]))
    assert_repairs(empty_collection, [("missing_signature", "2")])
    assert get_ranking(empty_collection) == expected


def test_repair_queues_pending_image_without_task(empty_collection, stores):
    empty_collection.add_many([{"image": b"not an image", "id": "stalled"}])
    images, is_stalled = schema.images, stores.match_image("stalled")
    key = stores.read_value(images.c.image_key, is_stalled)
    record = json.loads(stores.read_value(images.c.document, is_stalled))
    document = json.dumps(record | {"state": "pending", "error": None})
    stores.execute(images.update().where(is_stalled).values(state="pending", document=document))
    stores.execute(schema.tasks.delete().where(schema.tasks.c.image_key == key))
    assert_repairs(empty_collection, [("missing_task", "stalled"), *[("wrong_count", "")] * 2])
    assert (empty_collection.status().pending, empty_collection.status().failed) == (0, 1)


@pytest.mark.parametrize(
    "damage", ["deleted", "emptied", pytest.param("other database", marks=pytest.mark.server)]
)
def test_library_without_its_catalog_refuses_to_open(tmp_path, damage, request):
    with Library(tmp_path) as library:
        add_images(library)
    catalog, settings = tmp_path / "catalog.sqlite", {}
    content = catalog.read_bytes()
    if damage == "other database":
        settings["database_url"] = request.getfixturevalue("postgres").create_database()
    if damage == "emptied":
        catalog.write_bytes(b"")
    else:
        catalog.unlink()
    cause = "has no catalog" if settings else "catalog.sqlite is missing or empty"
    for _ in range(2):
        with (
            Library(tmp_path, **settings) as library,
            pytest.raises(errors.Unavailable, match=cause),
        ):
            library.verify(repair=True)
    catalog.write_bytes(content)
    with Library(tmp_path) as library:
        result = library.verify()
        assert (result.problems, result.images) == ([], IMAGE_COUNT)


def test_sqlite_library_with_database_url_of_other_library_refuses_to_open(tmp_path, postgres):
    database_url = postgres.create_database()
    with Library(tmp_path / "postgres", database_url=database_url) as library:
        add_images(library, 2)
    with Library(tmp_path / "sqlite") as library:
        add_images(library)
    with (
        Library(tmp_path / "sqlite", database_url=database_url) as library,
        pytest.raises(errors.Invalid, match="has its own catalog"),
    ):
        library.drop()
    with Library(tmp_path / "sqlite") as library:
        result = library.verify()
        assert (result.problems, result.images) == ([], IMAGE_COUNT)


def test_repair_with_corrupt_catalog_changes_nothing(tmp_path):
    with Library(tmp_path) as library, ExitStack() as resources:
        add_images(library)
        stores = resources.enter_context(open_store_access(library))
        orphan = stores.write_orphan(build_thumbnail_key)
        with stores.database.read() as connection:
            query = "SELECT rootpage FROM sqlite_schema WHERE name = 'images_by_generation'"
            page_number = connection.exec_driver_sql(query).scalar()
            page_size = connection.exec_driver_sql("PRAGMA page_size").scalar()
    with open(tmp_path / "catalog.sqlite", "r+b") as stream:
        stream.seek((page_number - 1) * page_size + 3)
        stream.write(bytes(2))  # the page's number of cells
    with Library(tmp_path) as library:
        for name in (None, "default"):
            result = library.verify(name, repair=True, delete_unknown=True)
            assert {problem.kind for problem in result.problems} == {"corrupt_catalog"}
            assert (result.repaired, result.images, orphan.exists()) == (0, 0, True)
