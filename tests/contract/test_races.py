"""Several processes write the same images at once, in one PostgreSQL and one Qdrant collection."""

import multiprocessing
import random
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing.managers import BaseManager

import pytest
import sqlalchemy as sa

from podoba.indexing.catalog import schema
from podoba.indexing.vector_store.edge import EdgeStore
from podoba.indexing.vector_store.server import open_server_store
from podoba_core.contracts.errors import NotFound
from podoba_core.contracts.rpc import analyses, indexing
from podoba_core.runtime.settings import Settings
from podoba_core.vision.color.bic import BIC
from podoba_core.vision.texture.gist import GIST
from tests.support.indexing_driver import COLLECTION_NAME, build_item, open_driver
from tests.support.qdrant import QDRANT_URL, build_qdrant_settings

PROCESS_COUNT = 3
IMAGE_IDS = [f"image-{number}" for number in range(12)]


class StoreManager(BaseManager):
    """Shares the test process's Edge store through a socket, if there is no Qdrant server."""


def run_in_replica(settings, store_address, barrier, function, process_number):
    if QDRANT_URL:
        store = open_server_store(settings)
    else:
        StoreManager.register("get_store")
        manager = StoreManager(store_address)
        manager.connect()
        store = manager.get_store()
        store.is_shared = True  # the proxy forwards only methods
    barrier.wait()  # so that even the schema and the collection are created in a race
    with open_driver(settings, store) as driver:
        return function(driver, process_number, barrier)


class Replicas:
    """Worker processes that each run an indexing service on the same catalog and index."""

    def __init__(self, pool, barrier, settings, store, store_address):
        self.pool, self.arguments = pool, (settings, store_address, barrier)
        self.settings, self.store = settings, store

    def run(self, function):
        """Run `function(driver, number, barrier)` in each process, and return the results."""
        futures = [
            self.pool.submit(run_in_replica, *self.arguments, function, process_number)
            for process_number in range(PROCESS_COUNT)
        ]
        return [future.result(120) for future in futures]

    def open_driver(self):
        return open_driver(self.settings, self.store)


@pytest.fixture(scope="module")
def pool():
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(PROCESS_COUNT, context) as executor:
        yield executor, manager


@pytest.fixture
def replicas(pool, postgres, tmp_path):
    settings = Settings(
        library=tmp_path,
        database_url=postgres.create_database(),
        **build_qdrant_settings(),
    )
    if QDRANT_URL:
        store = open_server_store(settings)
    else:
        store = EdgeStore(tmp_path, optimize_after=10**6)
    StoreManager.register("get_store", lambda: store)
    server = StoreManager(("127.0.0.1", 0)).get_server()

    def serve():
        with suppress(SystemExit):
            server.serve_forever()

    threading.Thread(target=serve, daemon=True).start()
    executor, manager = pool
    barrier = manager.Barrier(PROCESS_COUNT, timeout=60)
    yield Replicas(executor, barrier, settings, store, server.address)
    for name in store.list_indexes():
        store.drop_index(name)
    store.close()


def extract_all(driver, level=1):
    """Extract until no task is left, and return the ids that this process claimed."""
    claimed_ids = []
    while (batch := driver.claim_batch(2)).records:
        descriptors = [BIC, GIST] if GIST.key in batch.collection.enabled else [BIC]
        driver.commit_extraction(batch, level, descriptors)
        claimed_ids += [record.id for record in batch.records]
    return claimed_ids


def ingest_and_extract(driver, _, barrier):
    job = driver.ingest_items(*(build_item(image_id, file_version="1") for image_id in IMAGE_IDS))
    barrier.wait()
    return job, extract_all(driver)


def test_same_new_images_are_stored_and_claimed_once(replicas):
    jobs, claimed_ids = zip(*replicas.run(ingest_and_extract), strict=True)
    assert Counter(image_id for ids in claimed_ids for image_id in ids) == Counter(IMAGE_IDS)
    with replicas.open_driver() as driver:
        assert [(job.state, job.added) for job in map(driver.get_job, jobs)] == [("done", 12)] * 3
        assert driver.search_levels() == dict.fromkeys(IMAGE_IDS, 1)
    assert len(replicas.store.list_indexes()) == 1


def replace_correct_and_tag(driver, process_number, barrier):
    for image_id in IMAGE_IDS:
        barrier.wait()
        if process_number == 0:
            driver.ingest_items(image_id)
            driver.commit_extraction(driver.claim_batch(), level=2)
        elif process_number == 1:
            driver.change_image(image_id, labels=["corrected"])
        else:
            driver.change_image(image_id, metadata={"tag": 1})


def test_concurrent_replacement_and_edits_all_reach_catalog_and_index(replicas, monkeypatch):
    with replicas.open_driver() as driver:
        driver.add_images(*IMAGE_IDS)
        replicas.run(replace_correct_and_tag)
        monkeypatch.setattr(replicas.store, "get_indexed_fields", lambda _: {"terms"})
        hits = driver.search_levels(["label=corrected", "metadata.tag=1"])
        assert hits == dict.fromkeys(IMAGE_IDS, 2)


def send_bucket_events(driver, process_number, barrier):
    for index, image_id in enumerate(IMAGE_IDS):
        sequencer = f"{(process_number + index) % PROCESS_COUNT + 1:02}"
        event = build_item(image_id, is_event=True, sequencer=sequencer, file_version=sequencer)
        barrier.wait()
        driver.call(indexing.ACCEPT, items=[event])
    extract_all(driver)


def test_concurrent_bucket_events_leave_latest_version(replicas):
    replicas.run(send_bucket_events)
    with replicas.open_driver() as driver:
        versions = {
            (record.state, record.file_version, record.sequencer)
            for record in driver.get_records().values()
        }
    assert versions == {("ready", "03", "03")}


def dismiss_pairs(driver, process_number, barrier):
    for image_id in IMAGE_IDS:
        barrier.wait()
        driver.call(
            analyses.APPLY_DECISION,
            decision={"action": "dismiss", "ids": [image_id, f"{process_number}"]},
        )


def test_concurrent_dismissals_of_one_image_are_all_stored(replicas):
    with replicas.open_driver() as driver:
        driver.add_images(*IMAGE_IDS, *map(str, range(PROCESS_COUNT)))
        replicas.run(dismiss_pairs)
        records = driver.get_records()
    assert {len(records[image_id].dismissals) for image_id in IMAGE_IDS} == {PROCESS_COUNT}


def enable_during_commits(driver, process_number, barrier):
    barrier.wait()
    if process_number == 0:
        time.sleep(0.02)
        driver.call(indexing.ENABLE_DESCRIPTORS, keys=[GIST.key])
    extract_all(driver)


def test_descriptor_enabled_during_commits_reaches_every_image(replicas):
    with replicas.open_driver() as driver:
        driver.ingest_items(*IMAGE_IDS)
        replicas.run(enable_during_commits)
        assert driver.call(indexing.GET_STATUS).descriptors == ["bic", "gist"]
        keys = {tuple(record.extracted_keys) for record in driver.get_records().values()}
    assert keys == {(BIC.key, GIST.key)}


def write_randomly(driver, process_number, _):
    rng, jobs = random.Random(process_number), []
    for step in range(60):
        image_ids, action = rng.sample(IMAGE_IDS, 3), rng.randrange(5)
        if action < 2:
            uploads = [
                driver.store_upload(image_id, f"{process_number}/{step}/{image_id}".encode())
                for image_id in image_ids
            ]
            jobs.append(driver.ingest_items(*uploads))
        elif action == 2:
            driver.delete_image(image_ids[0])
        elif action == 3:
            with suppress(NotFound):
                changes = [{"id": image_id, "metadata": {"step": step}} for image_id in image_ids]
                driver.call(indexing.CHANGE_IMAGES, changes=changes)
        elif (batch := driver.claim_batch(4)).records:
            fields = {"error": "broken"} if rng.random() < 0.2 else {}
            driver.commit_extraction(batch, **fields)
    return jobs


def test_random_writes_leave_catalog_index_and_blobs_consistent(replicas):
    jobs = [job for jobs in replicas.run(write_randomly) for job in jobs]
    with replicas.open_driver() as driver:
        extract_all(driver)
        assert {driver.get_job(job).state for job in jobs} == {"done"}
        states, status = Counter(driver.get_states().values()), driver.call(indexing.GET_STATUS)
        assert (status.images, status.failed) == (states["ready"], states["failed"])
        assert status.pending == 0
        assert len(driver.read_originals()) == states.total()
        columns = schema.images.c
        with driver.storage.database.read() as connection:
            query = sa.select(columns.image_key, columns.index_version)
            expected_versions = dict(
                connection.execute(query.where(columns.state == "ready")).all()
            )
        index_name = driver.storage.get_collection(COLLECTION_NAME).index_name
        assert replicas.store.list_versions(index_name, 0, 100) == expected_versions != {}
