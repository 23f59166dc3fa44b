"""The decode memory budget, tested through the gateway and `Library`."""

import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from PIL import Image

from podoba import Client, Library, errors
from podoba_core.media.memory_budget import DECODE_BUDGET
from tests.support.decode_memory import read_memory_bytes, reset_peak_memory
from tests.support.images import build_noise_image, build_solid_webp, encode_image, write_image
from tests.support.processes import PodobaServer, wait_until


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_concurrent_large_queries_keep_gateway_within_budget(tmp_path):
    max_decode_bytes = 600_000_000
    server = PodobaServer("serve", tmp_path, max_decode_bytes=max_decode_bytes, query_timeout=120)
    progressive_jpeg = encode_image(Image.new("RGB", (7000, 7000)), progressive=True, subsampling=0)
    try:
        with Client(server.url) as client, ThreadPoolExecutor(11) as pool:
            client.add(build_noise_image(0), id="a", profile="fast")
            client.search(build_noise_image(0))
            baseline_bytes = reset_peak_memory(server.popen.pid)
            queries = [build_solid_webp(5500)] * 8 + [progressive_jpeg] * 3
            assert {result.hits[0].id for result in pool.map(client.search, queries)} == {"a"}
        url = f"{server.url}/v1/collections/default/search/upload"
        response = httpx.post(url, files={"file": build_solid_webp(15_700)})
        assert (response.status_code, "PODOBA_MAX_DECODE_BYTES" in response.text) == (413, True)
        assert read_memory_bytes("VmHWM", server.popen.pid) - baseline_bytes < max_decode_bytes
    finally:
        server.stop()


def test_exhausted_budget_rejects_search_and_only_delays_indexing(tmp_path):
    write_image(tmp_path / "photos/a.jpg", build_noise_image(1))
    settings = {"query_timeout": 0.2, "lease_seconds": 1}
    with Library(tmp_path / "library", **settings) as library, ThreadPoolExecutor() as pool:
        library.add(build_noise_image(0), profile="fast")
        with DECODE_BUDGET.reserve(DECODE_BUDGET.capacity):
            future = pool.submit(library.index, tmp_path / "photos")
            wait_until(lambda: DECODE_BUDGET.waiting_count == 1)
            for _ in range(15):  # three times as long as the lease
                with pytest.raises(errors.Busy, match="PODOBA_MAX_DECODE_BYTES"):
                    library.search(encode_image(build_noise_image(0)))
            assert DECODE_BUDGET.waiting_count == 1
        assert (future.result().added, future.result().failed) == (1, [])


def test_index_with_default_budget_accepts_panoramas_and_strip(library, tmp_path):
    panorama = Image.new("RGB", (30_000, 5_000), "teal")
    write_image(tmp_path / "panorama.jpg", encode_image(panorama, progressive=True, subsampling=0))
    write_image(tmp_path / "panorama.png", encode_image(panorama, "PNG", compress_level=1))
    del panorama
    write_image(tmp_path / "strip.png", encode_image(Image.new("RGB", (790, 36_000), "red"), "PNG"))
    job = library.index(tmp_path, profile="fast")
    assert (job.added, job.failed) == (3, [])


def test_image_past_budget_is_indexed_after_budget_is_raised(tmp_path):
    write_image(tmp_path / "photos/a.webp", build_solid_webp(3000))
    with Library(tmp_path / "library", max_decode_bytes=100_000_000) as library:
        (failure,) = library.index(tmp_path / "photos", profile="fast").failed
        assert "PODOBA_MAX_DECODE_BYTES" in failure.error
    with Library(tmp_path / "library") as library:
        assert library.index(tmp_path / "photos").failed == []
        assert [image.state for image in library.images()] == ["ready"]
