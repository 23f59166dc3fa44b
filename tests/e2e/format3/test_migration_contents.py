"""A migration from format 3 keeps all data and pending work, from every kind of source."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from qdrant_client import QdrantClient, models

from podoba import Library
from podoba.indexing import storage_factory
from podoba.indexing.catalog import schema
from podoba.indexing.migrations.format3 import edge_source, server_source
from podoba.indexing.vector_store.server import ServerStore
from podoba_core.contracts.errors import Conflict
from tests.support.format3_migration import open_storage
from tests.support.images import build_noise_image
from tests.support.processes import run_cli, wait_until
from tests.support.stored_format import contains_json, unpack_archive

pytestmark = pytest.mark.filterwarnings("ignore:Payload indexes have no effect")


@pytest.fixture
def interrupted_data(tmp_path, monkeypatch):
    """The data of a format 3 process that was killed with pending work; see `format3_writer.py`."""
    monkeypatch.chdir(unpack_archive("format3-interrupted", tmp_path))
    return tmp_path


def load_server_store(directory):
    """Return an in-memory Qdrant store with the format 3 payloads under `directory`."""
    client = QdrantClient(":memory:")
    for name, payloads in json.loads((directory / "server/payloads.json").read_text()).items():
        client.create_collection(name, vectors_config={})
        points = [
            models.PointStruct(id=point_id, vector={}, payload=payload)
            for point_id, payload in payloads.items()
        ]
        client.upsert(name, points)
    return ServerStore(client)


def count_tasks(connection):
    tasks = schema.tasks.c
    query = sa.select(schema.collections.c.name, tasks.kind, tasks.available_at.is_(None))
    query = query.join(schema.tasks).where(tasks.image_key.is_not(None))
    return Counter(
        f"{name}: {kind} failed" if has_failed else f"{name}: {kind}"
        for name, kind, has_failed in connection.execute(query)
    )


@pytest.mark.parametrize("source", ["sqlite", "postgresql", "server", "backup"])
@pytest.mark.linux
def test_migration_keeps_all_data_and_resumes_pending_work(
    interrupted_data, source, request, monkeypatch
):
    directory = interrupted_data / ("server" if source == "server" else "embedded")
    expected = json.loads((directory / "expected.json").read_text())
    path, settings = directory / ("new" if source == "backup" else "library"), {}
    for module in (edge_source, server_source):
        monkeypatch.setattr(module, "BATCH_SIZE", 3)
    if source in ("postgresql", "server"):
        settings["database_url"] = request.getfixturevalue("postgres").create_database()
    if source == "server":
        store = load_server_store(interrupted_data)
        monkeypatch.setattr(store, "close", lambda: None)
        monkeypatch.setattr(storage_factory, "open_vector_store", lambda _: store)
    if source == "backup":
        with Library(path) as library:
            library.restore(directory / "backup.tar")

    with open_storage(path, **settings) as storage, storage.database.read() as connection:
        assert count_tasks(connection) == {
            "uploads: extraction": 2,
            "uploads: extraction failed": 1,
            "backfill: extraction": 3,
            "backfill: extraction failed": 1,
            "stages: segmentation": 1,
            "stages: extraction": 1,
            "redo: labels": 5,
            # A format 3 backup does not say that an analysis failed.
            **({} if source == "backup" else {"redo: labels failed": 1}),
        }
        deliveries = map(json.loads, connection.scalars(sa.select(schema.deliveries.c.document)))
        assert Counter(delivery["type"] for delivery in deliveries) == {
            "image.indexed": 2,
            "image.failed": 1,
            "job.finished": 1,
        }
        assert all("." in name for name in storage.index.store.list_indexes())

    with Library(path, **settings) as library:
        assert [status.name for status in library.collections()] == list(expected["images"])
        for name, images in expected["images"].items():
            actual = {
                image.id: image.model_dump(mode="json")
                for image in library.collection(name).images()
            }
            assert contains_json([actual.pop(image["id"]) for image in images], images), name
            assert not actual
        labels = library.collection("labels")
        (session,) = labels.sessions()
        assert contains_json([session.model_dump(mode="json")], expected["sessions"])
        assert labels.session(session).hits
        assert labels.status().watches == expected["watches"]
        assert labels.status().missing == 1
        assert [image.id for image in labels.images("metadata.flags=false")] == ["labels-0"]

        jobs = {
            job_name: library.collection(name).wait(job_id)
            for job_name, (name, job_id) in expected["jobs"].items()
        }
        assert (jobs["open"].added, [item.id for item in jobs["open"].failed]) == (3, ["broken"])
        added_counts = [jobs[name].added for name in ("labels import", "stages", "scan")]
        assert added_counts == [8, 1, 2]
        backfill = library.collection("backfill")
        wait_until(lambda: "color-layout" in backfill.status().descriptors)
        assert len(backfill.search(id="backfill-0", using="color-layout").hits) == 3
        backfill.retry()
        wait_until(lambda: len(backfill.search(id="backfill-0", using="color-layout").hits) == 4)
        if source != "backup":
            with pytest.raises(Conflict, match="half restored"):
                library.collection("hidden").add(build_noise_image(1))


def test_migration_of_finished_library_queues_no_work(expected_catalog):
    point_counts, (*_, open_tasks, migrations) = expected_catalog
    assert (point_counts, open_tasks, migrations) == ({"default": 6, "other": 1}, {}, {})


@pytest.mark.linux
def test_workers_that_start_together_migrate_a_server_once(interrupted_data, postgres, caplog):
    store, url, barrier = (
        load_server_store(interrupted_data),
        postgres.create_database(),
        threading.Barrier(3),
    )

    def start_worker(number):
        barrier.wait()
        with (
            open_storage(interrupted_data / f"worker{number}", store, database_url=url) as storage,
            storage.database.read() as connection,
        ):
            return connection.scalar(sa.select(sa.func.count()).select_from(schema.images))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(start_worker, range(3))) == [30] * 3
    assert caplog.text.count("migrating the collection 'labels'") == 1
    assert len(store.list_indexes()) == 7


def test_open_of_migrated_library_imports_no_migration_code(old_library):
    imports = [
        run_cli("status", library=old_library, PYTHONPROFILEIMPORTTIME=1).stderr for _ in range(2)
    ]
    assert ["migrations.format3" in output for output in imports] == [True, False]
