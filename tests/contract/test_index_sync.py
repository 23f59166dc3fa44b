"""The vector index follows the catalog, through outages and loss."""

from contextlib import contextmanager

import pytest

from podoba.indexing import lifecycle
from podoba.indexing.tasks import index_updates
from podoba.indexing.vector_store.base import RequestRejected
from podoba_core.contracts.errors import NotFound, Unavailable
from podoba_core.contracts.rpc import indexing, verification
from tests.support.indexing_driver import COLLECTION_NAME, build_item, build_job, open_driver


@contextmanager
def fail_calls(monkeypatch, target, name):
    """Make the method `name` of `target` raise `Unavailable` within the context."""

    def fail(*_):
        raise Unavailable("injected outage")

    with monkeypatch.context() as patch:
        patch.setattr(target, name, fail)
        yield


def test_stale_points_give_no_deleted_or_filtered_hits(driver, store, monkeypatch):
    image_ids = [f"{number:02}" for number in range(40)]
    for level, image_id in enumerate(image_ids, start=1):
        driver.ingest_items(build_item(image_id, labels=["cat"]))
        driver.commit_extraction(driver.claim_batch(), level=level)
    monkeypatch.setattr(store, "get_indexed_fields", lambda _: {"terms"})
    with fail_calls(monkeypatch, store, "write_points"):
        for image_id in image_ids[:30]:
            driver.delete_image(image_id)
        driver.change_image("30", labels=["dog"])
        assert driver.search_levels("label=cat", limit=2) == {"31": 32, "32": 33}


def test_job_waits_for_index_and_reconciler_replays_update(driver, store, monkeypatch):
    with fail_calls(monkeypatch, store, "write_points"):
        job = driver.add_images("a")
        assert driver.get_job(job).state == "running"
        assert driver.get_job(job).waiting == "injected outage"
        assert driver.call(indexing.GET_STATISTICS).index_updates == 1
    driver.call(indexing.RECONCILE)
    assert driver.get_job(job).state == "done"
    assert driver.call(indexing.GET_STATISTICS).index_updates == 0
    assert driver.search_levels() == {"a": 1}


def test_first_search_of_new_process_replays_updates(driver, settings, store, monkeypatch):
    with fail_calls(monkeypatch, store, "write_points"):
        driver.add_images("a")
    with open_driver(settings, store) as restarted:
        assert restarted.search_levels() == {"a": 1}


def test_lost_points_are_reported_and_not_silently_skipped(driver, settings, store):
    driver.add_images("a", "b")
    index_name = driver.storage.get_collection(COLLECTION_NAME).index_name
    store.write_points(index_name, [], [min(store.list_versions(index_name, 0, 10))])
    with (
        open_driver(settings, store) as restarted,
        pytest.raises(Unavailable, match="lacks 1 image"),
    ):
        restarted.search_levels()


@pytest.mark.parametrize("store", ["local-mode"], indirect=True)
def test_exact_count_only_confirms_lost_points_once(driver, settings, store, monkeypatch):
    exact_counts, count_points = [], store.count_points
    monkeypatch.setattr(
        store, "count_points", lambda name: exact_counts.append(name) or count_points(name)
    )
    driver.add_images("a", "b")
    assert (len(driver.search_levels()), exact_counts) == (2, [])
    (index_name,) = store.list_indexes()
    store.write_points(index_name, [], [min(store.list_versions(index_name, 0, 10))])
    with open_driver(settings, store) as restarted:
        for _ in range(3):
            with pytest.raises(Unavailable, match="lacks 1 image"):
                restarted.search_levels()
    assert exact_counts == [index_name]


@pytest.mark.parametrize("store", ["local-mode"], indirect=True)
def test_rejected_update_fails_alone_and_can_be_retried(driver, store, monkeypatch):
    def reject_marked_points(index_name, points, deleted_keys):
        if any(len(point.payload["terms"]) > 20 for point in points):
            rejections.append(len(points))
            raise RequestRejected("injected rejection")
        write_points(index_name, points, deleted_keys)

    rejections, write_points = [], store.write_points
    monkeypatch.setattr(index_updates, "RETRY_DELAY_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(store, "write_points", reject_marked_points)
        job = driver.add_images("a", build_item("bad", metadata={"tags": [*range(20)]}), "b")
        for _ in range(10):
            driver.call(indexing.RECONCILE)
        assert rejections == [3, 1, 1, 1]
        assert driver.search_levels() == {"a": 1, "b": 1}
    job = driver.get_job(job)
    assert job.state == "done"
    assert [(failure.id, failure.error) for failure in job.failed] == [
        ("bad", "injected rejection")
    ]
    problems = driver.call(verification.CHECK_IMAGES).problems
    assert [(problem.kind, problem.id) for problem in problems] == [("missing_point", "bad")]

    driver.call(indexing.REQUEUE, job=build_job(), clauses=[])
    driver.call(indexing.RECONCILE)
    assert driver.search_levels() == {"a": 1, "b": 1, "bad": 1}


def test_deleted_index_is_rebuilt_with_changes_made_meanwhile(driver, store):
    driver.add_images("kept", "deleted")
    collection = driver.storage.get_collection(COLLECTION_NAME)
    store.drop_index(collection.index_name)
    driver.storage.index.start_rebuild(collection)
    with pytest.raises(Unavailable, match="being rebuilt"):
        driver.search_levels()
    driver.delete_image("deleted")
    driver.add_images("new")
    driver.call(indexing.RECONCILE)
    assert driver.search_levels() == {"kept": 1, "new": 1}
    assert store.list_indexes() == [driver.storage.get_collection(COLLECTION_NAME).index_name]


def test_interrupted_drop_stays_hidden_and_is_finished(driver, store, monkeypatch):
    driver.add_images(*(driver.store_upload(name, name.encode()) for name in "abc"))
    monkeypatch.setattr(lifecycle, "DELETION_BATCH_SIZE", 2)
    with fail_calls(monkeypatch, driver.blobs, "delete_page"), pytest.raises(Unavailable):
        driver.call(indexing.DROP_COLLECTION)
    with pytest.raises(NotFound):
        driver.get_states()
    while driver.call(indexing.RECONCILE).has_more:
        pass
    assert (driver.read_originals(), store.list_indexes()) == ([], [])
