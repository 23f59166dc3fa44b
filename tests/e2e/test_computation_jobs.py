"""Evaluations, assessments and tunings run as stored jobs."""

import shutil
import time

import httpx
import pytest

from podoba import Client, Library, errors
from podoba_core.contracts import limits
from podoba_core.contracts.api.computations import get_computation_kind
from podoba_core.contracts.api.evaluation import Evaluate, Evaluation
from podoba_core.contracts.api.tuning import Tune
from podoba_core.contracts.endpoints import evaluation_endpoints
from podoba_core.contracts.rpc import computations, indexing
from tests.support.images import build_noise_image
from tests.support.processes import PodobaServer
from tests.support.servers import create_storage_settings

ADMIN_KEY, WRITE_KEY, READ_KEY = (f"{role}-0123456789abcdef" for role in ("admin", "write", "read"))
# With this many images, a job is seen running before it ends.
SLOW_IMAGE_COUNT = 80


def add_labeled_images(collection, image_count):
    items = [
        {"image": build_noise_image(n), "id": str(n), "labels": str(n % 3)}
        for n in range(image_count)
    ]
    collection.add_many(items, profile="fast")


def start_job(collection, request):
    endpoint = getattr(evaluation_endpoints, get_computation_kind(request))
    return collection.connection.call(endpoint, collection.name, request)


def test_evaluate_reports_progress_and_stores_result(empty_collection):
    add_labeled_images(empty_collection, 60)
    jobs = []
    result = empty_collection.evaluate(progress=jobs.append)
    stages = [(job.progress.stage, job.progress.total) for job in jobs if job.progress]
    assert ("ranking", 60) in stages
    stored_job = empty_collection.job(jobs[0].id)
    assert (stored_job.kind, stored_job.state, stored_job.error) == ("evaluate", "done", None)
    assert stored_job.progress.completed == stored_job.progress.total
    assert Evaluation.parse(stored_job.result) == result


def test_tune_reports_its_stages(empty_collection):
    add_labeled_images(empty_collection, 30)
    jobs = []
    empty_collection.tune(using="bic,gist", progress=jobs.append)
    assert "testing the plan" in {job.progress.stage for job in jobs if job.progress}
    assert empty_collection.status().plans == ["tuned"]


def test_interrupted_tune_is_cancelled_and_saves_no_plan(empty_collection):
    add_labeled_images(empty_collection, 30)
    job_ids = []

    def raise_interrupt(job):
        job_ids.append(job.id)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        empty_collection.tune(name="cancelled", progress=raise_interrupt)
    assert empty_collection.job(job_ids[0]).error.detail == "the job was cancelled"
    empty_collection.tune(name="later")
    assert empty_collection.status().plans == ["later"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server with a key for each scope, and 12 labeled images."""
    api_keys = f"{ADMIN_KEY},{WRITE_KEY}:write,{READ_KEY}:read"
    server = PodobaServer("serve", tmp_path_factory.mktemp("jobs"), api_keys=api_keys)
    try:
        with Client(server.url, api_key=ADMIN_KEY) as client:
            add_labeled_images(client, 12)
        yield server
    finally:
        server.stop()


def send_request(server, api_key, method, path, **options):
    url = f"{server.url}/v1/collections/default/{path}"
    headers = {"Authorization": f"Bearer {api_key}"}
    return httpx.request(method, url, headers=headers, timeout=60, **options)


def test_http_evaluate_returns_result_without_wait_and_job_with_wait(server):
    result_response = send_request(server, WRITE_KEY, "POST", "evaluate", json={})
    job_response = send_request(server, WRITE_KEY, "POST", "evaluate?wait=0", json={})
    assert (result_response.status_code, job_response.status_code) == (200, 202)
    job = job_response.json()
    assert (job["state"], job["result"]) == ("running", None)
    job = send_request(server, READ_KEY, "GET", f"jobs/{job['id']}?wait=60").json()
    assert job["result"]["by_class"] == result_response.json()["by_class"]


def test_http_evaluate_with_unknown_plan_has_same_error_in_problem_and_job(server):
    body = {"plan": "absent"}
    response = send_request(server, WRITE_KEY, "POST", "evaluate", json=body)
    job = send_request(server, WRITE_KEY, "POST", "evaluate?wait=60", json=body).json()
    assert response.status_code == 422
    assert job["error"] == {"code": "invalid", "detail": response.json()["detail"]}


@pytest.mark.parametrize(("kind", "api_key"), [("evaluate", READ_KEY), ("tune", WRITE_KEY)])
def test_start_or_cancel_with_insufficient_scope_is_forbidden(server, kind, api_key):
    job = send_request(server, ADMIN_KEY, "POST", f"{kind}?wait=0", json={}).json()
    assert send_request(server, api_key, "POST", f"{kind}?wait=0", json={}).status_code == 403
    assert send_request(server, api_key, "DELETE", f"jobs/{job['id']}").status_code == 403


def test_cancel_of_import_job_returns_conflict(server):
    job = send_request(server, ADMIN_KEY, "POST", "scans", json={}).json()
    assert send_request(server, ADMIN_KEY, "DELETE", f"jobs/{job['id']}").status_code == 409


def test_job_error_names_path_only_to_unrestricted_key(tmp_path):
    with Library(tmp_path / "library") as library:
        add_labeled_images(library, 6)
    shutil.rmtree(tmp_path / "library/index")
    server = PodobaServer("serve", tmp_path, api_keys=f"{ADMIN_KEY},{WRITE_KEY}:write:default")
    try:
        for api_key, is_path_expected in ((ADMIN_KEY, True), (WRITE_KEY, False)):
            job_response = send_request(server, api_key, "POST", "evaluate?wait=60", json={})
            job_path = f"jobs/{job_response.json()['id']}"
            for response in (
                job_response,
                send_request(server, api_key, "POST", "evaluate", json={}),
                send_request(server, api_key, "GET", job_path),
                send_request(server, api_key, "GET", f"{job_path}/events"),
            ):
                assert '"code":"unavailable"' in response.text
                assert (str(tmp_path) in response.text) == is_path_expected
    finally:
        server.stop()


@pytest.mark.parametrize("catalog", ["sqlite", "postgresql"])
def test_evaluate_returns_result_after_gateway_is_killed(tmp_path, catalog, request):
    postgres = request.getfixturevalue("postgres") if catalog == "postgresql" else None
    server = PodobaServer("serve", tmp_path, lease_seconds=2, **create_storage_settings(postgres))
    killed_job_ids = []

    def kill_gateway(job):
        if job.progress and job.progress.stage == "ranking" and not killed_job_ids:
            killed_job_ids.append(job.id)
            server.kill()
            server.start()

    try:
        with Client(server.url) as client:
            add_labeled_images(client, SLOW_IMAGE_COUNT)
            result = client.evaluate(progress=kill_gateway)
            assert client.job(killed_job_ids[0]).result["map"] == result.map
            assert result.by_class == client.evaluate().by_class
    finally:
        server.stop()


def test_job_of_closed_library_is_resumed_by_next_process(tmp_path):
    with Library(tmp_path) as library:
        add_labeled_images(library, SLOW_IMAGE_COUNT)
        job = start_job(library, Tune(name="resumed", using=["bic"]))
    with Library(tmp_path) as library:
        assert library.status().plans == []
        assert library.wait(job.id).error is None
        assert library.status().plans == ["resumed"]


@pytest.fixture
def idle_gateway(tmp_path):
    """A gateway that stores jobs and runs none, with leases that expire at once."""
    with Library(tmp_path, lease_seconds=0.001) as library:
        library.collections()
        gateway = library.connection.node.gateway
        gateway.computation_runner.close()
        gateway.bus.call(
            indexing.ENABLE_DESCRIPTORS,
            indexing.EnableDescriptorsRequest(collection="default", keys=[]),
        )
        yield gateway


def submit_evaluation(gateway):
    return gateway.call(evaluation_endpoints.evaluate, "default", Evaluate())


def test_expired_lease_is_fenced_and_job_fails_after_four_attempts(idle_gateway):
    bus, job = idle_gateway.bus, submit_evaluation(idle_gateway)
    for lease_owner in "abcd":
        claim = computations.ClaimRequest(lease_owner=lease_owner)
        assert bus.call(computations.CLAIM, claim).record
        time.sleep(0.01)
    late_result = computations.ProgressReport(id=job.id, lease_owner="a", result={})
    assert not bus.call(computations.REPORT, late_result).is_held
    assert bus.call(computations.CLAIM, computations.ClaimRequest(lease_owner="e")).record is None
    assert "died 4 times" in idle_gateway.ingestion.get_job("default", job.id).error.detail


def test_start_beyond_limit_of_unfinished_jobs_is_refused(idle_gateway):
    for _ in range(limits.MAX_UNFINISHED_COMPUTATIONS):
        job = submit_evaluation(idle_gateway)
    with pytest.raises(errors.Busy, match="16 unfinished"):
        submit_evaluation(idle_gateway)
    idle_gateway.call(evaluation_endpoints.cancel_job, "default", job.id)
    assert submit_evaluation(idle_gateway).state == "running"


def test_more_jobs_than_threads_all_finish(empty_collection):
    add_labeled_images(empty_collection, 6)
    jobs = [start_job(empty_collection, Evaluate(k=[depth])) for depth in range(1, 8)]
    depths = [list(empty_collection.wait(job.id).result["precision_at"]) for job in jobs]
    assert depths == [[str(depth)] for depth in range(1, 8)]
