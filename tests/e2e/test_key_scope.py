"""No response names anything outside the scope of the caller's key."""

from types import SimpleNamespace

import httpx
import pytest

from podoba import Client
from tests.support.images import build_noise_image
from tests.support.processes import PodobaServer, run_cli, wait_until
from tests.support.routes import COLLECTION_PREFIX, list_routes

ADMIN_KEY, TENANT_KEY = "admin-0123456789abcdef", "tenant-0123456789abcdef"
# Part of the name of the other tenant's collection, and of everything in it.
MARKER = "classified"
ROUTES = list_routes()


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """A server, an `http` client with the tenant's key, and an `admin` of the other tenant."""
    directory = tmp_path_factory.mktemp(MARKER)  # so that server paths have the marker too
    api_keys = f"{ADMIN_KEY},{TENANT_KEY}:admin:tenant-c+tenant-d"
    server = PodobaServer("serve", directory, api_keys=api_keys, roots=directory / "photos")
    headers = {"Authorization": f"Bearer {TENANT_KEY}"}
    with (
        Client(server.url, f"{MARKER}-shop", ADMIN_KEY) as other_tenant,
        httpx.Client(base_url=server.url, headers=headers, timeout=60) as http,
    ):
        image = {"image": build_noise_image(1), "id": "a", "source": MARKER, "labels": MARKER}
        job = other_tenant.add_many([image | {"metadata": {"sku": MARKER}}], profile="fast")
        other_tenant.save_plan(MARKER, {"stages": [{"op": "retrieve", "using": {"gist": 1}}]})
        other_tenant.save_concepts({MARKER: "green"})
        other_tenant.save_template(MARKER, color="red")
        session = other_tenant.start_session(text=MARKER)
        other_ids = {"job": job.id, "session": session.session}
        yield SimpleNamespace(server=server, http=http, admin=other_tenant, other_ids=other_ids)
    server.stop()


@pytest.mark.parametrize("collection_exists", [False, True], ids=["missing", "existing"])
@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_route_with_scoped_key_names_nothing_outside_scope(deployment, route, collection_exists):
    if collection_exists:
        collection = deployment.admin.collection("tenant-d")
        collection.add(
            build_noise_image(2), id="a", labels="own", metadata={"sku": 1}, profile="fast"
        )
    else:
        collection = deployment.admin.collection("tenant-c")
        collection.drop(missing_ok=True)
    response = deployment.http.request(
        **route.build_request(collection=collection.name, **deployment.other_ids)
    )
    assert MARKER not in response.text + str(response.headers)
    # 422 would mean that the endpoint did not run: add a valid body in `routes.py`.
    assert response.status_code < 500
    assert collection_exists or response.status_code != 422, response.text


@pytest.mark.parametrize(
    "route", [route for route in ROUTES if route.path.startswith(COLLECTION_PREFIX)], ids=str
)
def test_route_for_other_collection_is_forbidden_whether_or_not_it_exists(deployment, route):
    for collection_name in (f"{MARKER}-shop", "absent"):
        response = deployment.http.request(
            **route.build_request(collection=collection_name, **deployment.other_ids)
        )
        assert response.status_code == 403
        assert (
            response.json()["detail"] == f"this key is not for the collection {collection_name!r}"
        )


def test_server_error_names_path_only_to_unrestricted_key(deployment):
    deployment.admin.collection("tenant-d").add(build_noise_image(2), id="a", profile="fast")
    blob_directory = deployment.server.library_directory / "blobs"
    moved_directory = blob_directory.rename(blob_directory.with_name("unmounted"))
    path = "/v1/collections/tenant-d/thumbnails/a"
    try:
        limited_response = deployment.http.get(path)
        unrestricted_response = deployment.http.get(
            path, headers={"Authorization": f"Bearer {ADMIN_KEY}"}
        )
    finally:
        moved_directory.rename(blob_directory)
    assert (limited_response.status_code, unrestricted_response.status_code) == (503, 503)
    assert MARKER not in limited_response.text
    assert str(blob_directory) in unrestricted_response.text
    assert str(blob_directory) in deployment.server.log_path.read_text()


def test_waiting_job_names_path_only_to_unrestricted_key(deployment):
    collection = deployment.admin.collection("tenant-d")
    collection.add(build_noise_image(2), id="a", profile="fast")
    blob_directory = deployment.server.library_directory / "blobs"
    moved_directory = blob_directory.rename(blob_directory.with_name("unmounted"))
    try:
        job = deployment.http.post(
            "/v1/collections/tenant-d/scans", json={"descriptors": ["lbp"]}
        ).json()
        cause = wait_until(lambda: collection.job(job["id"]).waiting)
        limited_response = deployment.http.get(f"/v1/collections/tenant-d/jobs/{job['id']}")
    finally:
        moved_directory.rename(blob_directory)
    assert str(blob_directory) in cause
    assert limited_response.json()["waiting"]
    assert MARKER not in limited_response.text


def test_cli_with_missing_collection_suggests_only_visible_collections(deployment):
    deployment.admin.collection("tenant-c").drop(missing_ok=True)
    deployment.admin.collection("tenant-d").add(build_noise_image(2), id="a", profile="fast")
    command = ("search", "--id", "a", "--url", deployment.server.url, "--collection", "tenant-c")
    prefix = "Error: there is no collection 'tenant-c'; there are:"
    assert run_cli(*command, expected_status=1, api_key=TENANT_KEY).stderr == f"{prefix} tenant-d\n"
    result = run_cli(*command, expected_status=1, api_key=ADMIN_KEY)
    assert result.stderr == f"{prefix} {MARKER}-shop, tenant-d\n"
