"""The order in which PostgreSQL grants the locks of concurrent transactions."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from podoba.indexing.catalog import dialects, schema
from podoba.indexing.catalog.collections import get_collection
from podoba_core.contracts.api.jobs import Job, Scan
from podoba_core.contracts.documents.records import JobRecord
from podoba_core.contracts.rpc import analyses, indexing
from tests.support.indexing_driver import COLLECTION_NAME

pytestmark = [
    pytest.mark.parametrize("settings", ["postgresql"], indirect=True),
    pytest.mark.parametrize("store", ["edge"], indirect=True),
]
WAITER_COUNT_QUERY = sa.text(
    "SELECT count(*) FROM pg_stat_activity "
    "WHERE datname = current_database() AND wait_event_type = 'Lock'"
)


@contextmanager
def hold_shared_lock(driver):
    with driver.storage.database.read() as connection:
        dialects.begin_write(connection)
        get_collection(connection, COLLECTION_NAME, "shared")
        yield connection


def wait_until_blocked(driver, future, waiter_count):
    with driver.storage.database.read() as connection:
        while connection.scalar(WAITER_COUNT_QUERY) < waiter_count:
            assert not future.done(), f"the call did not wait for a lock: {future.result()!r}"
            time.sleep(0.01)


def test_image_writes_do_not_overtake_waiting_change_of_settings(driver):
    with ThreadPoolExecutor(2) as executor, hold_shared_lock(driver):
        change = executor.submit(driver.call, analyses.ENABLE_DUPLICATE_DETECTION)
        wait_until_blocked(driver, change, 1)
        write = executor.submit(driver.call, indexing.RESERVE, max_backlog=1)
        wait_until_blocked(driver, write, 2)
    change.result()
    write.result()


def test_end_of_scan_does_not_deadlock_with_write_that_counts_its_images(driver):
    job = Job(id="scan", collection=COLLECTION_NAME, state="scanning")
    driver.call(indexing.CREATE_JOB, **dict(JobRecord(job=job, created=time.time(), scan=Scan())))
    with ThreadPoolExecutor(1) as executor, hold_shared_lock(driver) as connection:
        report = executor.submit(
            driver.call, indexing.REPORT_SCAN, id=job.id, lease_owner="worker", finished=True
        )
        wait_until_blocked(driver, report, 1)
        connection.execute(schema.jobs.select().with_for_update(nowait=True))
    assert report.result().record
    assert driver.get_job(job).state == "done"
