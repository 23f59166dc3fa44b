"""Object checks, which confirm a removal event, and their races with other changes."""

import pytest

from podoba.indexing.catalog import schema
from podoba.indexing.tasks import queue
from podoba_core.contracts.rpc import indexing, tasks
from tests.support.indexing_driver import build_item, open_driver

# The vector store has no part in these scenarios.
pytestmark = pytest.mark.parametrize("store", ["edge"], indirect=True)


@pytest.fixture
def driver(settings, store):
    """A driver whose collection has the labeled image "a", with the ETag "v1"."""
    with open_driver(settings, store) as driver:
        driver.add_images(build_item("a", file_version="v1", sequencer="10", labels=["cat"]))
        yield driver


def send_event(driver, sequencer, image_id="a", **fields):
    item = build_item(image_id, is_event=True, sequencer=sequencer, **fields)
    driver.call(indexing.ACCEPT, items=[item])


def send_removal(driver, sequencer="20", image_id="a"):
    send_event(driver, sequencer, image_id, is_removal=True)


def claim_checks(driver):
    return driver.claim_batch(kind="object_check")


def commit_checks(driver, batch, **fields):
    assert batch.records
    results = [
        tasks.ObjectCheckResult(id=record.id, location=record.location, **fields)
        for record in batch.records
    ]
    driver.call(tasks.COMMIT_OBJECT_CHECKS, lease_owner=batch.lease_owner, results=results)


def count_pending(driver):
    return driver.call(indexing.GET_STATUS).pending


@pytest.mark.parametrize("sequencer", ["20", "10", None])
def test_image_leaves_search_only_after_check_finds_no_object(driver, sequencer):
    send_removal(driver, sequencer)
    assert (driver.search_levels(), count_pending(driver)) == ({"a": 1}, 1)
    assert driver.call(indexing.RECONCILE).services == ["extraction"]
    commit_checks(driver, claim_checks(driver), file_version=None)
    assert (driver.search_levels(), driver.get_states()) == ({}, {"a": "missing"})
    assert count_pending(driver) == 0


def test_check_that_finds_same_object_changes_nothing(driver):
    send_removal(driver)
    commit_checks(driver, claim_checks(driver), file_version="v1")
    assert (driver.search_levels(), count_pending(driver)) == ({"a": 1}, 0)


@pytest.mark.parametrize("was_missing", [False, True])
def test_check_that_finds_other_version_extracts_it_and_keeps_labels(driver, was_missing):
    if was_missing:
        send_removal(driver)
        commit_checks(driver, claim_checks(driver), file_version=None)
    send_removal(driver, "30")
    commit_checks(driver, claim_checks(driver), file_version="v0")
    driver.commit_extraction(driver.claim_batch(), level=2)
    assert (driver.search_levels(), driver.get_records()["a"].labels) == ({"a": 2}, ["cat"])


def test_creation_during_check_discards_its_result(driver):
    send_removal(driver)
    batch = claim_checks(driver)
    send_event(driver, "30", file_version="v1")
    commit_checks(driver, batch, file_version=None)
    assert driver.search_levels() == {"a": 1}


def test_second_removal_during_check_repeats_it(driver):
    send_removal(driver)
    batch = claim_checks(driver)
    send_removal(driver, "30")
    commit_checks(driver, batch, file_version="v1")
    commit_checks(driver, claim_checks(driver), file_version=None)
    assert driver.get_states() == {"a": "missing"}


def test_check_survives_promotion_of_staged_version(driver):
    send_event(driver, "15", file_version="v2")
    extraction_batch = driver.claim_batch()
    send_removal(driver)
    driver.commit_extraction(extraction_batch, level=2)
    commit_checks(driver, claim_checks(driver), file_version=None)
    assert driver.get_states() == {"a": "missing"}


def test_creation_that_follows_removal_of_old_version_is_indexed(driver):
    send_removal(driver, "20", "b")
    send_event(driver, "15", "b", file_version="v1")
    commit_checks(driver, claim_checks(driver), file_version="v1")
    driver.commit_extraction(driver.claim_batch())
    assert driver.search_levels() == {"a": 1, "b": 1}


def test_late_creation_without_sequencer_does_not_undo_removal(driver):
    send_removal(driver, None)
    commit_checks(driver, claim_checks(driver), file_version=None)
    send_event(driver, None, file_version="v1")
    commit_checks(driver, claim_checks(driver), file_version=None)
    assert (driver.get_states(), count_pending(driver)) == ({"a": "missing"}, 0)


def test_unanswered_check_is_repeated_and_never_quarantines_image(driver):
    send_removal(driver)
    commit_checks(driver, claim_checks(driver), error="cannot reach the bucket", retry_in=0)
    for _ in range(queue.MAX_ATTEMPTS + 1):
        assert claim_checks(driver).records
        driver.expire_leases()
    assert (driver.search_levels(), driver.get_records()["a"].error) == ({"a": 1}, None)


def test_removal_does_not_affect_upload_with_same_id(driver):
    send_removal(driver)
    batch = claim_checks(driver)
    driver.add_images(driver.store_upload("a", b"upload"))
    commit_checks(driver, batch, file_version=None)
    assert driver.get_states() == {"a": "ready"}


def test_deletion_of_image_deletes_its_check(driver):
    send_removal(driver)
    driver.delete_image("a")
    with driver.storage.database.read() as connection:
        assert not queue.has_tasks(connection, schema.tasks.c.kind == "object_check")
