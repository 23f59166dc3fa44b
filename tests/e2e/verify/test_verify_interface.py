"""`verify` through Python, the command line and HTTP: progress, paging and permissions."""

import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from podoba import Client, Library, errors
from podoba.indexing.catalog import schema
from podoba_core.contracts.documents.records import build_thumbnail_key
from tests.support.images import build_noise_image
from tests.support.processes import PodobaServer, run_cli, run_cli_json
from tests.support.verification import IMAGE_COUNT, add_images, get_ranking, open_store_access

ADMIN_KEY, TENANT_KEY, WRITE_KEY = (
    f"{role}-0123456789abcdef" for role in ("admin", "own", "write")
)


def test_verify_of_intact_collection_reports_progress_and_no_problem(empty_collection, stores):
    empty_collection.add_many([{"image": b"not an image", "id": "broken"}])
    jobs = []
    result = empty_collection.verify(empty_collection.name, repair=True, progress=jobs.append)
    assert (result.problems, result.collections, result.images) == ([], [empty_collection.name], 7)
    assert ("checking blobs", 7, 7) in [tuple(dict(job.progress).values()) for job in jobs]


def test_verify_of_unknown_collection_raises_not_found(empty_collection):
    with pytest.raises(errors.NotFound, match="no collection 'absent'"):
        empty_collection.verify("absent")


def test_repair_during_writes_finds_no_problem(empty_collection, stores):
    stopped, round_counts = threading.Event(), Counter()

    def write_images(prefix):
        while not stopped.is_set():
            number = round_counts[prefix] = round_counts[prefix] + 1
            empty_collection.add_many(
                {"image": build_noise_image(number + i), "id": f"{prefix}{i}"} for i in range(4)
            )
            for index in range(4):
                empty_collection.update(f"{prefix}{index}", metadata={"round": number})
            empty_collection.remove([f"{prefix}0", f"{prefix}1"])

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write_images, prefix) for prefix in "ab"]
        try:
            while round_counts.total() < 10 and not any(writer.done() for writer in writers):
                result = empty_collection.verify(
                    empty_collection.name, repair=True, delete_unknown=True
                )
                assert result.problems == []
        finally:
            stopped.set()
        for writer in writers:
            writer.result()
    assert empty_collection.verify(empty_collection.name).problems == []


def test_verify_in_small_pages_finds_each_problem_once(library, monkeypatch):
    for target in (
        "podoba.indexing.verification.catalog_checks.IMAGE_PAGE_SIZE",
        "podoba.indexing.verification.index_checks.POINT_PAGE_SIZE",
        "podoba.gateway.verification.image_blobs.RECORD_PAGE_SIZE",
    ):
        monkeypatch.setattr(target, 2)
    monkeypatch.setattr("podoba.gateway.verification.orphans.PAGE_TIME_LIMIT_SECONDS", 0)
    add_images(library, 9)
    with open_store_access(library) as stores:
        for image_id in "012345":
            stores.get_blob_path(build_thumbnail_key, image_id).unlink()
        stores.execute(schema.images.update().values(index_version=7))
        stores.execute(schema.images.delete().where(schema.images.c.image_id > "5"))
    result = library.verify(repair=True, delete_unknown=True)
    assert Counter(problem.kind for problem in result.problems) == {
        "wrong_count": 1,
        "missing_thumbnail": 6,
        "stale_point": 6,
        "surplus_point": 3,
        "orphan_blob": 6,
    }
    assert (result.images, result.remaining, library.verify().problems) == (6, 0, [])


def test_cli_exits_with_error_until_deleted_indexes_are_rebuilt(tmp_path):
    with Library(tmp_path) as library:
        add_images(library)
        add_images(library.collection("other"), 2)
        expected = get_ranking(library)
    shutil.rmtree(tmp_path / "index")
    *problems, summary = run_cli_json("verify", library=tmp_path, expected_status=1)
    assert [
        (problem["kind"], problem["collection"], problem["repaired"]) for problem in problems
    ] == [
        ("damaged_index", "default", False),
        ("damaged_index", "other", False),
    ]
    assert (summary["remaining"], summary["images"]) == (2, IMAGE_COUNT + 2)
    output = run_cli("verify", "--repair", "--collection", "other", library=tmp_path).stdout
    assert output.startswith(f"other: damaged_index: {tmp_path}/index/other.")
    assert run_cli_json("verify", "--repair", library=tmp_path)[-1]["repaired"] == 1
    with Library(tmp_path) as library:
        assert (get_ranking(library), library.verify().problems) == (expected, [])


def test_cli_rejects_delete_unknown_without_repair(tmp_path):
    result = run_cli("verify", "--delete-unknown", library=tmp_path, expected_status=2)
    assert "without --repair" in result.stderr


def test_http_verify_stays_within_key_scope(tmp_path):
    keys = f"{ADMIN_KEY},{TENANT_KEY}:admin:own,{WRITE_KEY}:write"
    with Library(tmp_path / "library") as library:
        for name in ("other", "own"):
            add_images(library.collection(name), 2)
    shutil.rmtree(tmp_path / "library/index")
    server = PodobaServer("serve", tmp_path, api_keys=keys)

    def post_verify(key, **body):
        headers = {"Authorization": f"Bearer {key}"}
        return httpx.post(f"{server.url}/v1/verify", json=body, headers=headers)

    try:
        assert post_verify(WRITE_KEY).status_code == 403
        assert post_verify(TENANT_KEY, collection="other").status_code == 403
        foreign_cursor = post_verify(ADMIN_KEY, collection="other").json()["cursor"]
        assert post_verify(TENANT_KEY, cursor=foreign_cursor, repair=True).status_code == 403
        assert post_verify(ADMIN_KEY, cursor="e30=").status_code == 422
        assert post_verify(ADMIN_KEY, delete_unknown=True).status_code == 422
        with Client(server.url, api_key=TENANT_KEY) as tenant:
            result = tenant.verify(repair=True)
        assert (result.collections, result.repaired) == (["own"], 1)
        assert str(tmp_path) not in result.model_dump_json()
        with Client(server.url, api_key=ADMIN_KEY) as admin:
            assert [problem.collection for problem in admin.verify().problems] == ["other"]
    finally:
        server.stop()
