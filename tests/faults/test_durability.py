"""Kills, full disks and power cuts in an embedded library, under default settings."""

import random
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import httpx
import pytest

from podoba import Client, Library, errors
from tests.support.disks import fill_disk, mount_small_disk
from tests.support.images import build_noise_image, encode_image
from tests.support.processes import (
    PODOBA_COMMAND,
    PodobaServer,
    build_environment,
    run_cli,
    wait_until,
)
from tests.support.servers import find_program


def count_blobs(library_directory, kind):
    return len(list(library_directory.glob(f"blobs/{kind}/*/*/*")))


def add_images(library_directory, image_count):
    with Library(library_directory) as library:
        images = (
            {"image": encode_image(build_noise_image(n)), "id": str(n), "labels": "all"}
            for n in range(image_count)
        )
        library.add_many(images, profile="fast")


def assert_images_complete(library, library_directory):
    """Assert that every record has its blobs and is searchable, and return the ids."""
    image_ids = {image.id for image in library.images()}
    assert {hit.id for hit in library.search(build_noise_image(0), limit=1000).hits} == image_ids
    originals = {path.read_bytes() for path in library_directory.glob("blobs/originals/*/*/*")}
    for image_id in image_ids:
        assert library.thumbnail(image_id)
        assert encode_image(build_noise_image(int(image_id))) in originals
    return image_ids


def wait_for_orphan_deletion(library_directory, image_count):
    def count_files():
        return sum(path.is_file() for path in (library_directory / "blobs").rglob("*"))

    wait_until(lambda: count_files() == 2 * image_count)  # an original and a thumbnail each


KILL_DURING_REMOVAL_SCRIPT = """
import os, signal, sys
from unittest.mock import patch
from podoba.cli.main import main
from podoba.indexing.vector_store.edge_index import EdgeIndex
from podoba_core.runtime.blobs import BlobStore

def delete_half(blobs, keys, delete=BlobStore.delete):
    delete(blobs, keys[: len(keys) // 2])
    os.kill(os.getpid(), signal.SIGKILL)

def update_without_flush(index, operations):
    for operation in operations:
        index.shard.update(operation)
    os.kill(os.getpid(), signal.SIGKILL)

if sys.argv.pop(1) == "blobs":
    patch.object(BlobStore, "delete", delete_half).start()
else:
    patch.object(EdgeIndex, "update", update_without_flush).start()
main()
"""


@pytest.mark.parametrize("step", ["index", "blobs"])
def test_kill_during_remove_leaves_each_image_complete_or_deleted(tmp_path, step):
    add_images(tmp_path, 300)
    arguments = ["remove", "--where", "label=all", "--yes"]
    command = [sys.executable, "-c", KILL_DURING_REMOVAL_SCRIPT, step, *arguments]
    result = subprocess.run(command, env=build_environment(library=tmp_path))
    assert result.returncode == -signal.SIGKILL
    with Library(tmp_path) as library:
        image_ids = assert_images_complete(library, tmp_path)
        assert 0 < len(image_ids) < 300
        library.index()
        wait_for_orphan_deletion(tmp_path, len(image_ids))


def test_kills_during_uploads_lose_nothing_and_orphans_are_deleted(tmp_path):
    def upload_until_killed():
        with suppress(httpx.TransportError):
            while True:
                numbers = [next(counter) for _ in range(16)]
                files = [("file", ("image", encode_image(build_noise_image(n)))) for n in numbers]
                fields = {"id": [*map(str, numbers)], "profile": "fast"}
                httpx.post(url, files=files, data=fields, timeout=30).raise_for_status()
                acknowledged_ids.update(fields["id"])

    server, rng = PodobaServer("serve", tmp_path), random.Random(1)
    url = f"{server.url}/v1/collections/default/images"
    library_directory = server.library_directory
    acknowledged_ids, counter, orphan_counts = set(), iter(range(10**6)), []
    try:
        for _ in range(8):
            # The kill comes while a later request stores its blobs.
            target_count = count_blobs(library_directory, "originals") + 16 + rng.randint(2, 12)
            uploader = threading.Thread(target=upload_until_killed)
            uploader.start()
            while (
                count_blobs(library_directory, "originals") < target_count and uploader.is_alive()
            ):
                time.sleep(0.001)
            server.kill()
            uploader.join()
            orphan_counts.append(count_blobs(library_directory, "originals") % 16)
            server.start()
            server.wait_for_endpoint("readyz")
        assert any(orphan_counts)
        with Client(server.url) as client:
            wait_until(lambda: not client.status().pending)
            client.retry()  # an image that was being extracted at four of the kills is quarantined
            image_ids = assert_images_complete(client, library_directory)
        assert image_ids >= acknowledged_ids != set()
        wait_for_orphan_deletion(library_directory, len(image_ids))
    finally:
        server.kill()


def test_upload_is_synced_before_commit_and_commit_before_reply(tmp_path):
    trace_file, calls = tmp_path / "trace", "fsync,fdatasync,unlink,unlinkat,sendto,write,writev"
    strace = [find_program("strace"), "-fy", "--seccomp-bpf", "-e", calls, "-o", trace_file]
    server = PodobaServer("serve", tmp_path, program=[*strace, *PODOBA_COMMAND])
    try:
        with Client(server.url) as client:
            client.add(build_noise_image(0), id="a", profile="fast")
            (old_original,) = server.library_directory.glob("blobs/originals/*/*/*")
            start = len(trace_file.read_text())
            client.add(build_noise_image(1), id="a")
    finally:
        server.kill()
    expected_order = [
        r"sync\(\d+<[^>]*/blobs/staging/\w+\.\w+\.partial>",
        r"sync\(\d+<[^>]*/blobs/originals/default/\w\w>",
        r"sync\(\d+<[^>]*/catalog.sqlite-wal>",
    ]
    before_reply, reply, _ = trace_file.read_text()[start:].partition("HTTP/1.1 202")
    assert reply
    assert re.search(".*".join(expected_order), before_reply, re.DOTALL)
    before_deletion, deletion, _ = trace_file.read_text()[start:].partition(f'"{old_original}"')
    assert deletion
    thumbnail_then_commit = r"/blobs/thumbnails/default/\w\w>.*catalog.sqlite-wal>"
    assert re.search(thumbnail_then_commit, before_deletion, re.DOTALL)


@pytest.mark.parametrize("free_bytes", [40_000_000, 0])
def test_full_disk_allows_reads_backup_and_removal(tmp_path, free_bytes):
    with mount_small_disk(tmp_path / "disk", size_megabytes=200) as disk:
        add_images(disk / "library", 20)
        fill_disk(disk, free_bytes)
        run_cli("backup", tmp_path / "backup.tar", library=disk / "library")
        with Library(disk / "library") as library:
            assert len(assert_images_complete(library, disk / "library")) == 20
            with pytest.raises(errors.Unavailable, match="is full"):
                library.add(build_noise_image(99))
            assert library.remove([str(n) for n in range(15)]) == 15
            assert len(assert_images_complete(library, disk / "library")) == 5
            assert count_blobs(disk / "library", "originals") == 5
        (disk / "filler").unlink()
        with Library(disk / "library") as library:
            library.add(encode_image(build_noise_image(99)), id="99")
            assert len(assert_images_complete(library, disk / "library")) == 6
    with Library(tmp_path / "restored") as restored:
        restored.restore(tmp_path / "backup.tar")
        assert restored.status().images == 20
