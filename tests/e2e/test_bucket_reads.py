"""Scans and downloads against an S3 stub, which has keys and faults that SeaweedFS cannot have."""

import hashlib
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote_plus, unquote, urlsplit

import pytest

from podoba import Library, errors
from podoba.extraction import bucket_client
from podoba_core.contracts.limits import ImageLimits
from podoba_core.runtime import buckets
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.settings import Settings
from tests.support.images import build_noise_image, encode_image, write_image

LIMITS = ImageLimits(max_bytes=10**6, max_pixels=10**6)
LISTING_PAGE_SIZE = 3
CONTENT = bytes(range(256)) * 1024


class S3StubHandler(BaseHTTPRequestHandler):
    """Serves `server.objects` as any bucket. `server.write_body(stream, body)` sends a body."""

    def do_GET(self):
        url = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        if "list-type" in query:
            self.send_listing(query.get("prefix", ""), int(query.get("continuation-token", 0)))
        else:
            self.send_object(self.server.objects[unquote(url.path).split("/", 2)[2]])

    def send_listing(self, prefix, start):
        keys = sorted(key for key in self.server.objects if key.startswith(prefix))
        end = start + LISTING_PAGE_SIZE
        entries = "".join(
            f"<Contents><Key>{quote_plus(key, '/')}</Key><Size>1</Size>"
            f"<ETag>{hashlib.md5(self.server.objects[key]).hexdigest()}</ETag>"
            "<LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
            for key in keys[start:end]
        )
        if end < len(keys):
            entries += "<IsTruncated>true</IsTruncated>"
            entries += f"<NextContinuationToken>{end}</NextContinuationToken>"
        self.send_response(200)
        self.end_headers()
        document = f"<ListBucketResult><EncodingType>url</EncodingType>{entries}</ListBucketResult>"
        self.wfile.write(document.encode())

    def send_object(self, content):
        start = int(self.headers.get("range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header("Content-Length", len(content) - start)
        self.send_header("ETag", hashlib.md5(content).hexdigest())
        self.end_headers()
        with suppress(OSError):
            self.server.write_body(self.wfile, content[start:])

    def log_message(self, *_):
        pass


@pytest.fixture
def stub(monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), S3StubHandler)
    server.objects, server.write_body = {"a": CONTENT}, lambda stream, body: stream.write(body)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    yield server
    server.shutdown()
    server.server_close()
    bucket_client._get_client.cache_clear()
    buckets.open_bucket.cache_clear()


def download_content():
    return bucket_client.download_object("s3://photos/a", LIMITS)[0].getvalue()


def test_scan_indexes_unusual_keys_and_skips_directory_markers(stub, library):
    keys = ["/root.jpg", "a//b.jpg", "a/b.jpg", "c\x01\n.jpg", "d +%41.jpg", "z/no-extension"]
    stub.objects = {key: encode_image(build_noise_image(seed)) for seed, key in enumerate(keys)}
    stub.objects |= dict.fromkeys(["a/", "a//", "e_$folder$", "f/../g.jpg", "h\0.jpg"], b"")
    job = library.index("s3://photos", profile="fast")
    assert (job.added, job.failed) == (len(keys), [])
    for key in keys:
        assert library.search(stub.objects[key]).hits[0].source == f"s3://photos/{key}"
    del stub.objects["a//b.jpg"]
    job = library.index("s3://photos/a")
    assert (job.unchanged, job.removed, job.failed) == (1, 1, [])


def test_interrupted_download_is_resumed(stub):
    stub.write_body = lambda stream, body: stream.write(body[: len(CONTENT) // 2])
    assert download_content() == CONTENT


def test_object_overwritten_between_requests_is_downloaded_from_start(stub):
    def write_half_and_overwrite(stream, body):
        stub.objects["a"] = CONTENT[::-1]
        stub.write_body = lambda stream, body: stream.write(body)
        stream.write(body[: len(body) // 2])

    stub.write_body = write_half_and_overwrite
    assert download_content() == CONTENT[::-1]


def test_download_that_always_breaks_fails_image_until_next_scan(stub, library):
    stub.objects = {"a.jpg": encode_image(build_noise_image(0))}
    write_whole_body, stub.write_body = stub.write_body, lambda stream, body: None
    (failure,) = library.index("s3://photos", profile="fast").failed
    assert failure.error == "the download of s3://photos/a.jpg was interrupted 5 times"
    stub.write_body = write_whole_body
    assert library.index("s3://photos").added == 1


def test_download_past_its_timeout_is_not_retried(stub, monkeypatch):
    monkeypatch.setattr(bucket_client, "DOWNLOAD_TIMEOUT_SECONDS", -1)
    with pytest.raises(errors.Invalid, match="exceeded the timeout"):
        download_content()


@pytest.mark.parametrize("timeout_name", ["READ_TIMEOUT_SECONDS", "REQUEST_TIMEOUT_SECONDS"])
def test_blob_store_replaces_default_timeouts(stub, monkeypatch, timeout_name):
    def write_after_delay(stream, body):
        time.sleep(2)
        stream.write(body)

    monkeypatch.setattr(buckets, timeout_name, 0.1)
    stub.write_body = write_after_delay
    with pytest.raises(errors.Unavailable):
        BlobStore(Settings(blob_url="s3://photos")).get("a")


def test_scan_skips_local_blob_store(tmp_path):
    photos = tmp_path / "photos"
    write_image(photos / "a.jpg", build_noise_image(0))
    with Library(tmp_path / "library", blob_url=str(photos / "blobs")) as library:
        assert library.index(photos, profile="fast").added == 1
        (thumbnail,) = photos.glob("blobs/thumbnails/**/*.jpg")
        (photos / "link.jpg").symlink_to(thumbnail)
        job = library.index(photos)
        assert (job.added, job.unchanged, job.failed) == (0, 1, [])
