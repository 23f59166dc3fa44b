"""The routes that the web page uses: its files, thumbnails, previews and label counts."""

import base64
import io

import httpx
import pytest
from PIL import ExifTags, Image

from podoba import Client
from tests.support.images import (
    build_noise_image,
    compute_mean_absolute_error,
    encode_image,
    load_photo,
    write_image,
)

CROSS_SITE_HEADERS = {"Sec-Fetch-Site": "cross-site"}


@pytest.fixture
def collection(cluster_server):
    with Client(cluster_server.url, "page-routes") as collection:
        yield collection
        collection.drop(missing_ok=True)


@pytest.fixture
def http(cluster_server, collection):
    base_url = f"{cluster_server.url}/v1/collections/{collection.name}/"
    with httpx.Client(base_url=base_url, timeout=60) as client:
        yield client


@pytest.fixture
def rotated_photo_path(tmp_path):
    """A JPEG of 2000 x 1000 pixels, whose EXIF has an artist and a rotation by 90 degrees."""
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Artist: "The artist"})
    content = encode_image(load_photo().resize((2000, 1000)), exif=exif)
    return write_image(tmp_path / "a.jpg", content)


def decode_image(content):
    return Image.open(io.BytesIO(content))


def test_cross_site_request_for_page_returns_it_with_strict_policy(cluster_server):
    response = httpx.get(cluster_server.url, headers=CROSS_SITE_HEADERS)
    assert response.headers["content-type"].startswith("text/html")
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
    assert "unsafe" not in response.headers["content-security-policy"]


def test_cross_site_request_for_api_is_forbidden(cluster_server):
    url = f"{cluster_server.url}/v1/access"
    assert httpx.get(url, headers=CROSS_SITE_HEADERS).status_code == 403
    assert httpx.get(url).json() == {"scope": "admin", "collections": []}


@pytest.mark.parametrize("path", ["%2e%2e/service.py", "%2e%2e/v1/collections", "core"])
def test_page_path_that_is_no_static_file_is_not_found(cluster_server, path):
    assert httpx.get(f"{cluster_server.url}/page/{path}").status_code == 404


def test_thumbnail_etag_matches_until_image_is_replaced(collection, http):
    collection.add(build_noise_image(0), id="a", profile="fast")
    headers = {"If-None-Match": http.get("thumbnails/a").headers["etag"]}
    assert http.get("thumbnails/a", headers=headers).status_code == 304
    collection.add(build_noise_image(1), id="a")
    thumbnail = decode_image(http.get("thumbnails/a", headers=headers).content)
    assert compute_mean_absolute_error(thumbnail, build_noise_image(1)) < 10


def test_stored_preview_is_upright_and_has_no_exif(collection, http, rotated_photo_path):
    collection.index(rotated_photo_path, profile="fast")
    (image,) = collection.images()
    preview = decode_image(http.get(f"previews/{image.id}").content)
    assert (preview.size, dict(preview.getexif())) == ((800, 1600), {})


def test_upload_preview_is_upright_and_reports_original_size(cluster_server, rotated_photo_path):
    files = {"file": rotated_photo_path.read_bytes()}
    preview = httpx.post(f"{cluster_server.url}/v1/preview", files=files, timeout=60).json()
    assert (preview["width"], preview["height"]) == (1000, 2000)
    assert decode_image(base64.b64decode(preview["jpeg"])).size == (400, 800)


def test_preview_of_changed_or_deleted_file_is_thumbnail(collection, http, rotated_photo_path):
    collection.index(rotated_photo_path, profile="fast")
    (image,) = collection.images()
    thumbnail = http.get(f"thumbnails/{image.id}").content
    assert http.get(f"previews/{image.id}").content != thumbnail
    write_image(rotated_photo_path, build_noise_image(0, 900))
    assert http.get(f"previews/{image.id}").content == thumbnail
    rotated_photo_path.unlink()
    assert http.get(f"previews/{image.id}").content == thumbnail


def test_label_counts_separate_assigned_and_predicted(collection, http):
    for seed, labels in enumerate((["b", "A"], ["b"])):
        collection.add(build_noise_image(seed), labels=labels, profile="fast")
    collection.add(build_noise_image(1))
    assert http.get("labels").json() == {
        "labels": [
            {"label": "A", "given": 1, "predicted": 0},
            {"label": "b", "given": 2, "predicted": 1},
        ],
        "complete": True,
    }
