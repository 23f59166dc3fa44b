"""Sending an id again never loses or hides the image that it has."""

import hashlib
import io
import threading

import pytest

from podoba import Client, Library
from podoba.extraction import batch_extractor
from podoba_core.contracts.api.images import NewImage
from podoba_core.contracts.api.jobs import ExtractionOptions
from podoba_core.contracts.api.uploads import Upload
from tests.support.images import build_noise_image, encode_image, write_image
from tests.support.processes import PodobaServer
from tests.support.servers import StubHttpServer, create_storage_settings

IMAGE_COUNT = 40


@pytest.fixture(scope="module")
def http_server():
    return StubHttpServer()


@pytest.fixture(scope="module", params=["serve", "up"])
def server(request, tmp_path_factory, http_server, postgres):
    settings = create_storage_settings(postgres if request.param == "up" else None)
    server = PodobaServer(
        request.param, tmp_path_factory.mktemp("server"), fetch_hosts=http_server.host, **settings
    )
    yield server
    server.stop()


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client
        client.drop()


def read_blobs(library_directory, kind):
    return [path.read_bytes() for path in library_directory.glob(f"blobs/{kind}/*/*/*")]


def publish_file(http_server, name, content):
    """Serve `content` from the stub server, and return its URL."""
    http_server.responses[f"/{name}"] = [(200, {}, content)]
    return f"{http_server.url}/{name}"


@pytest.mark.parametrize("replacement", ["404", "broken reference", "broken upload"])
def test_failed_replacement_keeps_stored_image(client, server, http_server, replacement):
    original = encode_image(build_noise_image(1))
    stored = client.add(original, id="a", labels="old", profile="fast")
    image = {
        "404": f"{http_server.url}/absent.jpg",
        "broken reference": publish_file(http_server, "broken.jpg", b"broken"),
        "broken upload": b"broken",
    }[replacement]
    job = client.add_many([{"image": image, "id": "a", "labels": "new"}])
    assert ([failure.id for failure in job.failed], job.added) == (["a"], 0)
    assert client.get("a") == stored
    assert [hit.id for hit in client.search(original).hits] == ["a"]
    assert client.thumbnail("a")
    assert read_blobs(server.library_directory, "originals") == [original]


@pytest.mark.parametrize("transport", ["url", "upload"])
def test_resent_images_serve_throughout_and_only_changed_ones_are_extracted(
    client, http_server, transport
):
    def send_images(seeds):
        images = [encode_image(build_noise_image(seed)) for seed in seeds]
        if transport == "url":
            images = [
                publish_file(http_server, f"{n}.png", content) for n, content in enumerate(images)
            ]
        items = [{"image": image, "id": str(n)} for n, image in enumerate(images)]
        return client.add_many(items, profile="fast")

    def search_until_stopped():
        while not stop.is_set():
            hits = client.search(encode_image(build_noise_image(0)), using="gist", limit=100).hits
            observations.append((len(hits), hits[0].id))

    send_images(range(IMAGE_COUNT))
    observations, stop = [], threading.Event()
    searcher = threading.Thread(target=search_until_stopped)
    searcher.start()
    try:
        job = send_images([*range(30), *range(100, 110)])
    finally:
        stop.set()
        searcher.join()
    assert (job.unchanged, job.added) == (30, 10)
    assert set(observations) == {(IMAGE_COUNT, "0")}
    assert client.search(encode_image(build_noise_image(109)), using="gist").hits[0].id == "39"
    assert all(client.thumbnail(str(n)) for n in range(IMAGE_COUNT))


def test_upload_of_referenced_bytes_stores_original_without_extraction(client, server, http_server):
    content = encode_image(build_noise_image(1))
    client.add(publish_file(http_server, "a.png", content), id="a", profile="fast")
    job = client.add_many([{"image": content, "id": "a"}])
    assert (job.unchanged, job.added) == (1, 0)
    assert read_blobs(server.library_directory, "originals") == [content]


@pytest.mark.parametrize("kind", ["originals", "thumbnails"])
@pytest.mark.parametrize("damage", ["deleted", "emptied"])
def test_upload_of_same_bytes_repairs_damaged_blob(tmp_path, kind, damage):
    with Library(tmp_path) as library:
        library.add(encode_image(build_noise_image(1)), id="a", labels="kept", profile="fast")
        (path,) = tmp_path.glob(f"blobs/{kind}/*/*/*")
        expected = path.read_bytes()
        if damage == "deleted":
            path.unlink()
        else:
            path.write_bytes(b"")
        assert library.add(encode_image(build_noise_image(1)), id="a").labels == ["kept"]
    assert read_blobs(tmp_path, kind) == [expected]


def test_broken_file_in_slow_batch_keeps_concurrent_upload_of_its_id(library):
    def open_after_other_upload():
        library.add(good_content, id="a")
        return io.BytesIO(encode_image(build_noise_image(2)))

    good_content = encode_image(build_noise_image(1))
    library.index(profile="fast")
    batch = [
        Upload("broken", lambda: io.BytesIO(b"broken"), NewImage(id="a")),
        Upload("slow", open_after_other_upload, NewImage(id="b")),
    ]
    job = library.wait(
        library.connection.node.gateway.ingestion.ingest_uploads(
            "default", batch, ExtractionOptions()
        ).id
    )
    assert [failure.id for failure in job.failed] == ["a"]
    stored = library.get("a")
    assert (stored.state, stored.sha256) == ("ready", hashlib.sha256(good_content).hexdigest())


def test_replacement_passes_through_every_extraction_stage(library):
    library.index(profile="fast", descriptors="relations,hu")
    library.add_many([{"image": build_noise_image(n, 200), "id": str(n)} for n in range(2)])
    library.add(build_noise_image(5, 200), id="0")
    for using in ("regions-emd", "relations"):
        assert library.search(build_noise_image(5, 200), using=using).hits[0].id == "0"


def test_file_edited_into_broken_one_stays_searchable_and_is_listed(library, tmp_path, monkeypatch):
    path = write_image(tmp_path / "a.png", build_noise_image(1))
    library.index(tmp_path, profile="fast")
    write_image(path, b"broken")
    (failure,) = library.index(tmp_path).failed
    assert failure.source == path.as_posix()
    with monkeypatch.context() as patch:
        # A second read would fail with another error.
        patch.setattr(batch_extractor, "read_original", None)
        assert library.index(tmp_path).failed == [failure]
    assert len(library.search(build_noise_image(1)).hits) == 1
    write_image(path, build_noise_image(2))
    assert library.index(tmp_path).added == 1


def test_thumbnail_of_record_that_was_just_replaced_is_served(library):
    library.add(build_noise_image(1), id="a", profile="fast")
    image_reader = library.connection.node.gateway.image_reader
    outdated_record = image_reader.fetch_record("default", "a")
    library.add(build_noise_image(2), id="a")
    assert image_reader.read_thumbnail("default", outdated_record) == library.thumbnail("a")
