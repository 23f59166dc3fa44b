"""Staged replacements, and the blobs of each version."""

import itertools

import numpy as np
import pytest

from podoba.indexing.tasks import blob_deletion
from podoba_core.contracts.errors import Unavailable
from podoba_core.contracts.rpc import analyses, indexing, tasks
from podoba_core.vision.color.bic import BIC
from tests.support.indexing_driver import build_item


def test_old_version_serves_until_replacement_is_complete(driver):
    driver.add_images(driver.store_upload("a", b"old", metadata={"v": 1}))
    job = driver.ingest_items(driver.store_upload("a", b"new", metadata={"v": 2}))
    batch = driver.claim_batch()
    assert driver.search_levels("metadata.v=1") == {"a": 1}
    assert driver.read_originals() == [b"new", b"old"]
    driver.commit_extraction(batch, level=2)
    assert driver.search_levels("metadata.v=2") == {"a": 2}
    assert (driver.read_originals(), driver.get_job(job).added) == ([b"new"], 1)


def test_failed_replacement_keeps_old_version_and_is_listed(driver):
    driver.add_images(driver.store_upload("a", b"old", labels=["old"]))
    job = driver.ingest_items(build_item("a", labels=["new"]))
    driver.commit_extraction(driver.claim_batch(), error="status 404")
    assert (driver.search_levels("label=old"), driver.read_originals()) == ({"a": 1}, [b"old"])
    assert [(failure.id, failure.error) for failure in driver.get_job(job).failed] == [
        ("a", "status 404")
    ]
    assert driver.call(indexing.GET_STATUS).pending == 0


@pytest.mark.parametrize("order", [*itertools.permutations(range(3))])
def test_latest_good_version_wins_in_any_commit_order(driver, order):
    batches = []
    for content in (b"first", b"second", b"broken"):
        driver.ingest_items(driver.store_upload("a", content))
        batches.append(driver.claim_batch(1))
    for index in order:
        fields = {"error": "broken"} if index == 2 else {}
        driver.commit_extraction(batches[index], level=index + 1, **fields)
    assert (driver.search_levels(), driver.read_originals()) == ({"a": 2}, [b"second"])


def test_failure_is_listed_when_its_replacement_is_in_same_batch(driver):
    jobs = [
        driver.ingest_items(driver.store_upload("a", content)) for content in (b"broken", b"good")
    ]
    batch = driver.claim_batch()
    broken, good = (record.generation for record in batch.records)
    results = [
        tasks.ExtractionResult(generation=broken, error="broken"),
        tasks.ExtractionResult(generation=good, signatures={BIC.key: BIC.pack(np.ones(BIC.size))}),
    ]
    driver.call(
        tasks.COMMIT_EXTRACTION, kind="extraction", lease_owner=batch.lease_owner, results=results
    )
    assert [(job.added, len(job.failed)) for job in map(driver.get_job, jobs)] == [(0, 1), (1, 0)]


def test_replacement_with_same_bytes_keeps_results(driver):
    driver.add_images("a")
    job = driver.ingest_items(build_item("a", metadata={"v": 2}))
    batch = driver.claim_batch()
    (previous,) = batch.previous_versions.values()
    driver.commit_extraction(batch, same_as=previous.generation)
    assert driver.search_levels("metadata.v=2") == {"a": 1}
    assert (driver.get_job(job).unchanged, driver.get_job(job).added) == (1, 0)


def test_edits_during_replacement_survive_its_promotion(driver):
    driver.add_images("a", "b")
    driver.ingest_items(build_item("a", labels=["given"], metadata={"v": 2}))
    driver.change_image("a", labels=["corrected"], metadata={"w": 1})
    driver.call(analyses.APPLY_DECISION, decision={"action": "dismiss", "ids": ["a", "b"]})
    driver.commit_extraction(driver.claim_batch(), level=2)
    replaced, other = (driver.get_records()[image_id] for image_id in "ab")
    assert (replaced.labels, replaced.corrected, replaced.metadata) == (
        ["corrected"],
        True,
        {"v": 2, "w": 1},
    )
    assert replaced.dismissals == other.dismissals != []


def test_delete_removes_staged_versions_and_ends_their_jobs(driver):
    driver.add_images(driver.store_upload("a", b"old"))
    job = driver.ingest_items(driver.store_upload("a", b"new"))
    batch = driver.claim_batch()
    assert driver.delete_image("a") == 1
    driver.commit_extraction(batch)
    assert (driver.get_states(), driver.read_originals()) == ({}, [])
    assert driver.get_job(job).state == "done"


@pytest.mark.parametrize("order", [*itertools.permutations(["01", "02", "03"])])
def test_latest_bucket_event_wins_in_any_order(driver, order):
    events = {
        sequencer: build_item(
            "a",
            is_event=True,
            sequencer=sequencer,
            file_version=sequencer,
            is_removal=sequencer == "02",
        )
        for sequencer in order
    }
    for event in events.values():
        driver.call(indexing.ACCEPT, items=[event])
    driver.commit_extraction(driver.claim_batch())
    record = driver.get_records()["a"]
    assert (record.state, record.file_version, record.sequencer) == ("ready", "03", "03")


def test_blob_of_abandoned_upload_is_deleted_and_upload_refused(driver, monkeypatch):
    driver.add_images(driver.store_upload("accepted", b"accepted"))
    in_flight = driver.store_upload("in flight", b"in flight")
    monkeypatch.setattr(blob_deletion, "ORPHAN_TIMEOUT_SECONDS", 0)
    abandoned = driver.store_upload("abandoned", b"abandoned")
    driver.call(indexing.RECONCILE)
    assert driver.read_originals() == [b"accepted", b"in flight"]
    with pytest.raises(Unavailable, match="send it again"):
        driver.ingest_items(abandoned)
    assert driver.ingest_items(in_flight).pending == 1


def test_blob_deletion_is_retried_after_outage(driver, monkeypatch):
    def fail(_):
        raise Unavailable("the blob store is down")

    driver.add_images(driver.store_upload("a", b"a"))
    with monkeypatch.context() as patch:
        patch.setattr(driver.blobs, "delete", fail)
        patch.setattr(blob_deletion, "RETRY_DELAY_SECONDS", 0)
        assert driver.delete_image("a") == 1
    assert (driver.get_states(), driver.read_originals()) == ({}, [b"a"])
    driver.call(indexing.RECONCILE)
    assert driver.read_originals() == []
