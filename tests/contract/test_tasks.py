"""Leases, attempts, backfills and analyses, with late, repeated and reordered messages."""

import pytest

from podoba.indexing.tasks.queue import MAX_ATTEMPTS
from podoba_core.contracts.rpc import analyses, feedback_storage, indexing, tasks
from podoba_core.vision.texture.gist import GIST
from tests.support.indexing_driver import build_item, build_job


def list_ids(batch):
    return [record.id for record in batch.records]


def test_claim_leases_by_priority_and_only_once(driver):
    driver.ingest_items(*(build_item(name, priority=rank) for rank, name in enumerate("abc")))
    assert [list_ids(driver.claim_batch(2)) for _ in range(3)] == [["a", "b"], ["c"], []]
    assert driver.search_levels() == {}


def test_renewed_lease_is_not_claimed_again(driver):
    driver.ingest_items("a")
    batch = driver.claim_batch()
    driver.expire_leases()
    driver.call(tasks.RENEW, lease_owner=batch.lease_owner)
    assert list_ids(driver.claim_batch()) == []


def test_commit_delivered_twice_counts_once(driver):
    job = driver.ingest_items("a")
    batch = driver.claim_batch()
    driver.commit_extraction(batch)
    driver.commit_extraction(batch)
    assert driver.search_levels() == {"a": 1}
    assert (driver.get_job(job).added, list_ids(driver.claim_batch())) == (1, [])


def test_commit_after_delete_does_not_recreate_record(driver):
    job = driver.ingest_items("a", "b")
    batch = driver.claim_batch()
    driver.delete_image("a")
    driver.commit_extraction(batch)
    assert (driver.get_states(), driver.search_levels()) == ({"b": "ready"}, {"b": 1})
    assert (driver.get_job(job).state, driver.get_job(job).added) == ("done", 1)


def test_error_after_lease_was_lost_does_not_fail_image(driver):
    driver.ingest_items("a")
    expired = driver.claim_batch()
    driver.expire_leases()
    current = driver.claim_batch()
    driver.commit_extraction(expired, error="timed out")
    driver.commit_extraction(current)
    assert driver.get_states() == {"a": "ready"}


def test_crashed_batch_is_retried_singly_and_its_cause_quarantined(driver):
    job = driver.ingest_items("poison", "healthy")
    assert len(driver.claim_batch().records) == 2
    attempt_count = 1
    while "pending" in driver.get_states().values():
        driver.expire_leases()
        while image_ids := list_ids(batch := driver.claim_batch()):
            assert len(image_ids) == 1
            if image_ids == ["poison"]:
                attempt_count += 1
            else:
                driver.commit_extraction(batch)
    assert driver.get_states() == {"poison": "failed", "healthy": "ready"}
    assert attempt_count == MAX_ATTEMPTS
    assert "quarantined" in driver.get_job(job).failed[0].error


def test_abandoned_lease_costs_no_attempt_and_keeps_batch_together(driver):
    driver.ingest_items("a", "b")
    abandoned = []
    for _ in range(MAX_ATTEMPTS + 2):
        batch = driver.claim_batch(lease_states=tasks.LeaseStates(abandoned=abandoned))
        assert sorted(list_ids(batch)) == ["a", "b"]
        abandoned.append(batch.lease_owner)
    driver.commit_extraction(batch)
    assert driver.get_states() == {"a": "ready", "b": "ready"}


@pytest.mark.parametrize(("is_committed", "state"), [(True, "ready"), (False, "failed")])
def test_last_attempt_is_not_quarantined_while_its_worker_runs(driver, is_committed, state):
    driver.ingest_items("a")
    for _ in range(MAX_ATTEMPTS):
        batch = driver.claim_batch()
        driver.expire_leases()
    driver.ingest_items("b")
    lease_states = tasks.LeaseStates(running=[batch.lease_owner])
    assert list_ids(driver.claim_batch(lease_states=lease_states)) == ["b"]
    assert driver.get_states()["a"] == "pending"
    if is_committed:
        driver.commit_extraction(batch)
    assert list_ids(driver.claim_batch()) == []
    assert driver.get_states()["a"] == state


def test_retry_requeues_failed_images_under_new_job(driver):
    driver.ingest_items("a")
    driver.commit_extraction(driver.claim_batch(), error="broken")
    job = driver.call(indexing.REQUEUE, clauses=[], job=build_job())
    assert (job.pending, driver.get_states()) == (1, {"a": "pending"})
    driver.commit_extraction(driver.claim_batch())
    assert (driver.get_job(job).state, driver.get_job(job).added) == ("done", 1)


def test_postponed_task_costs_no_attempt(driver):
    job = driver.ingest_items("a")
    for _ in range(MAX_ATTEMPTS + 1):
        driver.commit_extraction(driver.claim_batch(), error="host is down", retry_in=0)
    assert (driver.get_states(), driver.get_job(job).waiting) == ({"a": "pending"}, "host is down")


def test_postponed_task_goes_behind_later_ones(driver):
    driver.ingest_items(build_item("waits", priority=1), build_item("later", priority=2))
    driver.commit_extraction(driver.claim_batch(1), error="host is down", retry_in=0)
    assert list_ids(driver.claim_batch(1)) == ["later"]


def test_new_descriptor_serves_only_once_every_image_has_it(driver):
    driver.add_images("extracted")
    driver.ingest_items("in flight")
    in_flight = driver.claim_batch()
    assert driver.call(indexing.ENABLE_DESCRIPTORS, keys=[GIST.key]).backfilling_keys == [GIST.key]
    driver.commit_extraction(in_flight)
    assert driver.search_levels() == {"extracted": 1, "in flight": 1}
    for pending_count, backfilling in ((2, [GIST.key]), (1, [])):
        assert driver.call(indexing.GET_STATUS).pending == pending_count
        driver.commit_extraction(driver.claim_batch(1), descriptors=[GIST])
        assert driver.call(indexing.GET_COLLECTION).backfilling_keys == backfilling


def test_image_in_flight_waits_for_descriptor_that_already_serves(driver):
    driver.ingest_items("a")
    in_flight = driver.claim_batch()
    assert driver.call(indexing.ENABLE_DESCRIPTORS, keys=[GIST.key]).backfilling_keys == []
    driver.commit_extraction(in_flight)
    assert driver.get_states() == {"a": "pending"}
    driver.commit_extraction(driver.claim_batch(), descriptors=[GIST])
    assert driver.get_states() == {"a": "ready"}


def test_failed_backfill_leaves_image_searchable_until_retried(driver):
    driver.add_images("a")
    driver.call(indexing.ENABLE_DESCRIPTORS, keys=[GIST.key])
    driver.commit_extraction(driver.claim_batch(), error="unreadable")
    assert driver.search_levels() == {"a": 1}
    assert driver.call(indexing.GET_COLLECTION).backfilling_keys == []
    driver.call(indexing.REQUEUE, clauses=[], job=build_job())
    driver.commit_extraction(driver.claim_batch(), descriptors=[GIST])
    record = driver.get_records()["a"]
    assert (record.error, GIST.key in record.extracted_keys) == (None, True)


def test_two_jobs_with_one_image_both_count_it(driver):
    jobs = [driver.ingest_items(build_item("a", file_version="1")) for _ in range(2)]
    driver.commit_extraction(driver.claim_batch())
    assert [(job.state, job.added) for job in map(driver.get_job, jobs)] == [("done", 1)] * 2


def test_prediction_from_outdated_examples_is_discarded(driver):
    driver.add_images("example", "new")
    assert list_ids(driver.claim_batch(kind="labels")) == []

    def train_labeler(label):
        driver.change_image("example", labels=[label])
        assert driver.call(indexing.CREATE_JOB, **dict(build_job(chore="labels"))).pending == 1
        return driver.claim_batch(kind="labels")

    def commit_prediction(batch, label):
        driver.commit_analysis("labels", batch, predicted=[{"label": label, "confidence": 1}])
        return [prediction.label for prediction in driver.get_records()["new"].predicted]

    first, second = train_labeler("cat"), train_labeler("dog")
    assert commit_prediction(first, "cat") == []
    assert commit_prediction(second, "dog") == ["dog"]
    assert driver.call(indexing.GET_STATUS).chores == {"labels": 0}
    assert driver.search_levels("predicted=dog") == {"new": 1}


def test_disabled_analysis_runs_once_more_on_images_with_results(driver):
    driver.add_images("matching", "other")
    driver.call(feedback_storage.SET_TEMPLATE, name="t", template={"color": "red", "threshold": 1})
    for batch in (driver.claim_batch(1, "templates") for _ in range(2)):
        matches = {"t": {"label": "t", "confidence": 1}} if list_ids(batch) == ["matching"] else {}
        driver.commit_analysis("templates", batch, template_matches=matches)
    driver.call(feedback_storage.SET_TEMPLATE, name="t", template=None)
    assert list_ids(driver.claim_batch(kind="templates")) == ["matching"]


def test_inputs_that_change_faster_than_a_pass_starve_no_image(driver):
    image_ids = [str(number) for number in range(10)]
    driver.add_images(*image_ids)
    analyzed_ids = set()
    for threshold in range(1, 4):
        driver.call(
            feedback_storage.SET_TEMPLATE,
            name="t",
            template={"color": "red", "threshold": threshold},
        )
        driver.commit_analysis(
            "templates", batch := driver.claim_batch(4, "templates"), template_matches={}
        )
        analyzed_ids.update(list_ids(batch))
    assert analyzed_ids == set(image_ids)


def test_enabled_analysis_reaches_old_and_new_images(driver):
    driver.add_images("old")
    driver.call(analyses.SET_LABELER, labeler={"words": ["cat"]})
    job = driver.add_images("new")
    assert (driver.get_job(job).chore, driver.get_job(job).pending) == ("labels", 1)
    batch = driver.claim_batch(kind="labels")
    assert list_ids(batch) == ["new", "old"]
    driver.commit_analysis("labels", batch, predicted=[])
    assert driver.get_job(job).state == "done"
