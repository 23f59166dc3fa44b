"""The HTTP API without the Python client's help: requests, errors, API keys and roots."""

import uuid

import httpx
import pytest

from podoba import Client, errors
from tests.support.images import build_noise_image, encode_image, load_photo, write_image
from tests.support.processes import PodobaServer

KEY_SUFFIX = "0123456789abcdef"
ADMIN_KEY, WRITE_KEY, READ_KEY = (f"{scope}-{KEY_SUFFIX}" for scope in ("admin", "write", "read"))


@pytest.fixture(scope="module")
def root_directory(tmp_path_factory):
    """The only root of `secured_server`."""
    return tmp_path_factory.mktemp("secured") / "photos"


@pytest.fixture(scope="module")
def secured_server(root_directory):
    """A server with three API keys. The write key is limited to "shop" and "other"."""
    server = PodobaServer(
        "serve",
        root_directory.parent,
        api_keys=f"{ADMIN_KEY},{WRITE_KEY}:write:shop+other,{READ_KEY}:read",
        roots=root_directory,
        max_upload_bytes=100_000,
    )
    yield server
    server.stop()
    assert KEY_SUFFIX not in server.log_path.read_text()


@pytest.fixture(scope="module")
def connect(secured_server):
    """A factory of clients of `secured_server`, whose "shop" and "private" have an image each."""

    def create_client(api_key, collection_name="shop"):
        return Client(secured_server.url, collection_name, api_key)

    create_client(WRITE_KEY).add(build_noise_image(0), id="x", profile="fast")
    create_client(ADMIN_KEY, "private").add(build_noise_image(0), profile="fast")
    return create_client


@pytest.fixture
def http(cluster_server):
    base_url = f"{cluster_server.url}/v1/collections/{uuid.uuid4().hex}/"
    with httpx.Client(base_url=base_url, timeout=60) as client:
        yield client


@pytest.fixture
def http_with_images(http):
    """`http`, with the images "cat", which has metadata, and "a/b"."""
    files = {"file": encode_image(load_photo())}
    fields = {"id": "cat", "metadata": '{"sku": 1}', "profile": "fast"}
    assert http.post("images?wait=30", files=files, data=fields).json()["added"] == 1
    content = encode_image(load_photo("rocket"))
    assert http.put("images/a/b?wait=30", content=content).json()["added"] == 1
    return http


def test_upload_with_broken_file_returns_job_that_lists_it(http):
    files = [("file", ("cat.jpg", encode_image(load_photo()))), ("file", ("bad.jpg", b"no"))]
    fields = {"id": ["cat", "bad"], "metadata": ['{"sku": 1}', "null"], "profile": "fast"}
    response = http.post("images", files=files, data=fields)
    assert response.status_code == 202
    job = http.get(f"jobs/{response.json()['id']}", params={"wait": 30}).json()
    assert (job["state"], job["added"]) == ("done", 1)
    assert [failure["source"] for failure in job["failed"]] == ["bad.jpg"]


def test_search_by_upload_or_id_returns_hits(http_with_images):
    files = {"file": encode_image(load_photo())}
    hits = http_with_images.post("search/upload", files=files, data={"limit": 1}).json()["hits"]
    assert [(hit["id"], hit["metadata"]) for hit in hits] == [("cat", {"sku": 1})]
    hits = http_with_images.post("search", json={"id": "cat"}).json()["hits"]
    assert [hit["id"] for hit in hits] == ["a/b"]


def test_image_routes_accept_id_with_slash(http_with_images):
    assert http_with_images.patch("images/a/b", json={"labels": ["x"]}).json()["labels"] == ["x"]
    assert http_with_images.get("thumbnails/a/b").headers["content-type"] == "image/jpeg"
    assert [http_with_images.delete("images/a/b").status_code for _ in range(2)] == [204, 404]


def test_list_with_cursor_returns_remaining_images(http_with_images):
    where = {"where": "state=ready"}
    first_page = http_with_images.get("images", params=where | {"limit": 1}).json()
    next_page = http_with_images.get("images", params=where | {"cursor": first_page["cursor"]})
    images = first_page["images"] + next_page.json()["images"]
    assert {image["id"] for image in images} == {"cat", "a/b"}


def test_delete_by_filter_returns_count(http_with_images):
    response = http_with_images.post("delete", json={"where": {"metadata.sku": 1}})
    assert response.json() == {"count": 1}


@pytest.mark.parametrize(
    ("method", "path", "options", "expected_status", "expected_detail"),
    [
        ("GET", "images/x", {}, 404, "no collection"),
        ("GET", "nothing", {}, 404, "no such route"),
        ("POST", "search", {"data": {"id": "a"}}, 422, "Content-Type"),
        ("POST", "search", {"json": {"limit": -1}}, 422, "limit"),
        ("POST", "search", {"content": b" " * 5_000_000}, 413, "4,000,000 bytes"),
        ("POST", "search", {"content": iter([b" " * 5_000_000])}, 413, "4,000,000 bytes"),
        ("POST", "delete", {"json": {}}, 422, "ids or a filter"),
        ("POST", "images", {"files": {"file": b"x"}, "data": {"id": ["a", "b"]}}, 422, "1 files"),
        ("POST", "images", {"files": {"file": b"x"}, "data": {"metadata": "{"}}, 422, "not JSON"),
        ("POST", "images", {"files": [("file", b"x")] * 257}, 413, "at most 256"),
        ("POST", "scans", {"json": {"paths": ["a\0b"]}}, 422, "NUL"),
        ("GET", "images", {"headers": {"Host": "rebound.example"}}, 403, "localhost"),
        ("POST", "delete", {"headers": {"Origin": "https://other.example"}}, 403, "other sites"),
        ("GET", "thumbnails/x", {"headers": {"Sec-Fetch-Site": "cross-site"}}, 403, "other sites"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rejected_request_returns_problem(
    http, method, path, options, expected_status, expected_detail
):
    response = http.request(method, path, **options)
    assert response.headers["content-type"] == "application/problem+json"
    assert response.status_code == response.json()["status"] == expected_status
    assert expected_detail in response.json()["detail"]


def test_search_with_read_key_succeeds(connect):
    assert connect(READ_KEY).search(build_noise_image(0)).hits[0].id == "x"


def test_limited_key_sees_only_its_collections(connect):
    assert [status.name for status in connect(WRITE_KEY).collections()] == ["shop"]
    with pytest.raises(errors.Forbidden):
        connect(WRITE_KEY, "private").status()


def test_operation_above_key_scope_is_forbidden(connect):
    with pytest.raises(errors.Forbidden):
        connect(WRITE_KEY).drop()
    with pytest.raises(errors.Forbidden):
        connect(READ_KEY).remove("x")


@pytest.mark.parametrize("api_key", [None, ADMIN_KEY + "x"], ids=["missing", "invalid"])
def test_request_without_valid_key_is_unauthorized(connect, api_key):
    with pytest.raises(errors.Unauthorized):
        connect(api_key).status()


def test_upload_over_limit_raises_too_large(connect):
    with pytest.raises(errors.TooLarge, match="100,000 bytes"):
        connect(ADMIN_KEY).add(b"x" * 200_000)


def test_scan_does_not_follow_symlinks_out_of_roots(connect, root_directory, tmp_path):
    client, directory = connect(ADMIN_KEY, "links"), root_directory / "links"
    write_image(directory / "in.jpg", build_noise_image(0))
    outside_file = write_image(tmp_path / "secret.jpg", build_noise_image(1))
    (directory / "out").symlink_to(tmp_path)
    job = client.index(directory, profile="fast")
    assert (job.added, [failure.source for failure in job.failed]) == (1, [f"{directory}/out"])
    (directory / "twin.jpg").symlink_to(outside_file)  # the JPEG of the RAW file below
    assert client.index(write_image(directory / "twin.dng", b"")).added == 0


def test_scan_of_path_outside_roots_is_forbidden(secured_server, root_directory, tmp_path):
    root_directory.mkdir(exist_ok=True)
    (root_directory / "out").symlink_to(tmp_path)
    for path in (str(tmp_path), f"{root_directory}/out", f"{root_directory}/../library"):
        response = httpx.post(
            f"{secured_server.url}/v1/collections/links/scans",
            json={"paths": [path]},
            headers={"Authorization": f"Bearer {ADMIN_KEY}"},
        )
        assert response.status_code == 403
        assert "roots" in response.json()["detail"]


def test_index_of_directory_outside_roots_uploads_changed_files(connect, tmp_path):
    for seed in range(3):
        write_image(tmp_path / f"cats/{seed}.jpg", build_noise_image(seed))
    client = connect(ADMIN_KEY, "uploaded")
    assert client.index(tmp_path, profile="fast", labels_from_folders=True).added == 3
    write_image(tmp_path / "cats/0.jpg", build_noise_image(9))
    job = client.index(tmp_path)
    assert (job.added, job.unchanged) == (1, 2)
    hit = client.search(build_noise_image(9), where=f"folder={tmp_path}").hits[0]
    assert (hit.source, hit.labels) == (f"{tmp_path}/cats/0.jpg", ["cats"])
