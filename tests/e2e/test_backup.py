"""Backup and restore of a library."""

import pytest

from podoba import Library, errors
from podoba.gateway.caller import Caller
from podoba.indexing import transfer
from podoba_core.contracts.endpoints import library_endpoints
from tests.support.images import build_noise_image, encode_image, load_photo, write_image
from tests.support.processes import PODOBA_COMMAND, run_cli_json
from tests.support.servers import Cluster, StubHttpServer, create_storage_settings

PLAN = {"stages": [{"op": "retrieve", "using": {"bic": 1}}]}


def read_contents(library):
    """Return, by collection name, everything that a backup must preserve."""
    contents = {}
    for status in library.collections():
        collection = library.collection(status.name)
        images = list(collection.images({"state": ["ready", "failed", "missing"]}))
        ready_ids = [image.id for image in images if image.state == "ready"]
        contents[status.name] = (
            status,
            images,
            collection.methods(),
            [collection.thumbnail(image_id) for image_id in ready_ids],
            collection.search(load_photo(), limit=20).hits,
            collection.search(id=ready_ids[0], plan="fast", where="metadata.new=true").hits,
        )
    return contents


def read_originals(library_directory):
    paths = library_directory.glob("blobs/originals/*/*/*")
    return {path.name: path.read_bytes() for path in paths}


@pytest.fixture
def backup_path(library, tmp_path):
    """A backup of two images, whose collection has then been dropped from `library`."""
    library.add_many([build_noise_image(0), build_noise_image(1)], profile="fast")
    library.backup(tmp_path / "backup.tar")
    library.drop()
    return tmp_path / "backup.tar"


def test_backup_round_trip_through_cluster_preserves_contents(tmp_path, s3, postgres):
    photo_directory, receiver = tmp_path / "photos", StubHttpServer()
    for seed in range(3):
        write_image(photo_directory / f"{seed}.jpg", build_noise_image(seed))
    with Library(tmp_path / "source", webhook_hosts=[receiver.host]) as source:
        source.index(photo_directory, labels_from_folders=True)
        (photo_directory / "2.jpg").unlink()
        job = source.index(photo_directory)
        source.save_plan("mine", PLAN)
        source.save_watch("photos", photo_directory)
        shop = source.collection("shop")
        items = [
            {"image": build_noise_image(n), "id": f"č/{n}", "metadata": {"new": n % 2 == 0}}
            for n in range(140)
        ]
        shop.add_many([*items, b"broken"], profile="fast")
        shop.save_webhook("hook", receiver.url, events="image.failed")
        expected_contents = read_contents(source)
    run_cli_json("backup", tmp_path / "a.tar", library=tmp_path / "source")
    assert (tmp_path / "a.tar").stat().st_mode & 0o077 == 0

    cluster = Cluster(
        tmp_path,
        PODOBA_COMMAND,
        blob_url=s3.create_blob_url("moved"),
        roots=tmp_path,
        **s3.build_settings(),
        **create_storage_settings(postgres),
    )
    try:
        assert cluster.client.restore(tmp_path / "a.tar") == ["default", "shop"]
        assert read_contents(cluster.client) == expected_contents
        run_cli_json("backup", tmp_path / "b.tar", "--url", cluster.gateway.url)
    finally:
        cluster.close()

    run_cli_json("restore", tmp_path / "b.tar", library=tmp_path / "target")
    with Library(tmp_path / "target") as target:
        assert read_contents(target) == expected_contents
        assert target.job(job.id) == job
        assert target.index(photo_directory).unchanged == 2
    source_originals = read_originals(tmp_path / "source")
    assert len(source_originals) == 141
    assert read_originals(tmp_path / "target") == source_originals


@pytest.mark.parametrize(
    "corrupt_content",
    [
        pytest.param(lambda content: content[: len(content) // 2], id="first-half"),
        pytest.param(lambda content: content[:-2048], id="no-checksum"),
        pytest.param(lambda content: content.replace(b"JFIF", b"JFIG", 1), id="changed-byte"),
        pytest.param(lambda content: encode_image(load_photo()), id="jpeg"),
        pytest.param(lambda content: b"", id="empty"),
    ],
)
def test_restore_of_corrupt_backup_raises_and_writes_nothing(library, backup_path, corrupt_content):
    backup_path.write_bytes(corrupt_content(backup_path.read_bytes()))
    with pytest.raises(errors.Invalid, match="backup"):
        library.restore(backup_path)
    assert library.collections() == []


def test_restore_over_existing_collection_raises_conflict(library, backup_path):
    library.add(build_noise_image(5), profile="fast")
    with pytest.raises(errors.Conflict, match="'default' exists"):
        library.restore(backup_path)
    assert library.status().images == 1


def test_backup_over_existing_file_raises_conflict(library, tmp_path):
    path = tmp_path / "backup.tar"
    path.write_bytes(b"existing")
    with pytest.raises(errors.Conflict, match="never overwrites"):
        library.backup(path)
    assert path.read_bytes() == b"existing"


def test_interrupted_restore_stays_hidden_and_can_be_repeated(backup_path, tmp_path, monkeypatch):
    def raise_unavailable(*_):
        raise errors.Unavailable("the catalog is unavailable")

    with monkeypatch.context() as patch:
        patch.setattr(transfer, "import_batch", raise_unavailable)
        with Library(tmp_path / "new") as library, pytest.raises(errors.Unavailable):
            library.restore(backup_path)
    with Library(tmp_path / "new") as library:
        assert library.collections() == []
        library.restore(backup_path)
        assert library.status().images == 2


def test_restored_image_outside_roots_is_not_read_on_retry(library, tmp_path):
    outside_path = write_image(tmp_path / "private/a.jpg", b"")
    library.index(outside_path, profile="fast")
    library.backup(tmp_path / "backup.tar")
    library.drop()
    write_image(outside_path, load_photo())
    caller = Caller(roots=[str(tmp_path / "public")])
    with (tmp_path / "backup.tar").open("rb") as stream:
        library.connection.node.gateway.dispatch(caller, library_endpoints.restore, stream)
    assert (library.retry().added, library.status().failed) == (0, 1)
