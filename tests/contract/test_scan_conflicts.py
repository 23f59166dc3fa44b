"""A scan applies what it decided from records that users have changed since it read them."""

import pytest

from podoba_core.contracts.documents.records import FileLocation
from podoba_core.contracts.rpc import feedback_storage, indexing
from tests.support.indexing_driver import build_item


def build_scanned_item(file_version, **fields):
    return build_item("a", location="file:///old/a", device=1, file_version=file_version, **fields)


def move_file(driver, **fields):
    file_location = FileLocation(
        source="/new/a", location="file:///new/a", file_version="1", device=1
    )
    generation = driver.get_records()["a"].generation
    move = indexing.FileMove(id="a", generation=generation, file_location=file_location, **fields)
    driver.call(indexing.MOVE_FILES, job_id="scan", moves=[move])


def mark_file_missing(driver):
    driver.call(indexing.MOVE_FILES, job_id="scan", missing=["a"])


@pytest.mark.parametrize("apply_scan", [move_file, mark_file_missing])
def test_staged_upload_survives_scan_of_file_that_it_replaces(driver, apply_scan):
    driver.add_images(build_scanned_item("1"))
    job = driver.ingest_items(driver.store_upload("a", b"upload"))
    apply_scan(driver)
    driver.commit_extraction(driver.claim_batch(), level=2)
    assert (driver.search_levels(), driver.read_originals()) == ({"a": 2}, [b"upload"])
    assert driver.get_job(job).added == 1


@pytest.mark.parametrize("apply_scan", [move_file, mark_file_missing])
def test_scan_discards_outdated_staged_version_of_file(driver, apply_scan):
    driver.add_images(build_scanned_item("1"))
    driver.call(indexing.ACCEPT, items=[build_scanned_item("2")])
    apply_scan(driver)
    assert driver.claim_batch().records == []


@pytest.mark.parametrize("is_upload_complete", [False, True])
def test_changed_file_does_not_replace_upload_that_took_its_id(driver, is_upload_complete):
    driver.add_images(build_scanned_item("1"))
    driver.ingest_items(driver.store_upload("a", b"upload"))
    if is_upload_complete:
        driver.commit_extraction(driver.claim_batch())
    driver.call(indexing.ACCEPT, items=[build_scanned_item("2")])
    driver.commit_extraction(driver.claim_batch())
    assert (driver.get_records()["a"].is_upload, driver.read_originals()) == (True, [b"upload"])


def test_directory_label_of_moved_file_does_not_overwrite_correction(driver):
    driver.add_images(build_scanned_item("1", labels=["old"]))
    driver.change_image("a", labels=["corrected"])
    move_file(driver, labels=["new"])
    assert driver.get_records()["a"].labels == ["corrected"]


@pytest.mark.parametrize("file_version", ["1", "2"])
def test_directory_label_of_accepted_file_does_not_overwrite_correction(driver, file_version):
    driver.add_images(build_scanned_item("1"))
    driver.change_image("a", labels=["corrected"])
    item = build_scanned_item(file_version, labels=["old"], keeps_corrected_labels=True)
    driver.call(indexing.ACCEPT, items=[item])
    driver.commit_extraction(driver.claim_batch())
    record = driver.get_records()["a"]
    assert (record.file_version, record.labels) == (file_version, ["corrected"])


def test_template_deleted_while_file_was_missing_leaves_no_label(driver):
    driver.add_images(build_scanned_item("1"))
    driver.call(feedback_storage.SET_TEMPLATE, name="t", template={"color": "red", "threshold": 1})
    matches = {"t": {"label": "t", "confidence": 1}}
    driver.commit_analysis(
        "templates", driver.claim_batch(kind="templates"), template_matches=matches
    )
    mark_file_missing(driver)
    driver.call(feedback_storage.SET_TEMPLATE, name="t", template=None)
    move_file(driver)
    driver.commit_analysis("templates", driver.claim_batch(kind="templates"), template_matches={})
    record = driver.get_records()["a"]
    assert (record.state, record.templates, record.predictions) == ("ready", [], [])
