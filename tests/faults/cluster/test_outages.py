"""An import loses nothing when a process is killed or a dependency is unavailable."""

import time

import httpx
import pytest

from podoba import errors
from tests.support.background_import import RECOVERY_TIMEOUT_SECONDS, BackgroundImport
from tests.support.images import build_noise_image, write_image
from tests.support.processes import wait_until


@pytest.mark.parametrize(
    "process_name",
    ["extraction-bulk", "extraction-query", "indexing-query", "scheduler", "gateway", "redis"],
)
def test_import_completes_after_process_is_killed(cluster, process_name, rng):
    background_import = BackgroundImport(cluster)
    background_import.wait_for_progress(rng)
    cluster.processes[process_name].kill()
    time.sleep(rng.uniform(0, 1))
    cluster.restart_processes()
    background_import.assert_complete()


@pytest.mark.parametrize("shared_cluster", ["postgresql"], indirect=True)
def test_import_completes_after_postgresql_restart(cluster, postgres, rng):
    background_import = BackgroundImport(cluster)
    background_import.wait_for_progress(rng)
    postgres.kill()
    try:
        with pytest.raises(errors.Unavailable, match="catalog"):
            background_import.collection.search(build_noise_image(0))
        assert httpx.get(f"{cluster.gateway.url}/readyz").status_code == 503
        metrics = httpx.get(f"{cluster.monitoring_urls['scheduler']}/metrics", timeout=30).text
        assert 'podoba_dependency_up{dependency="catalog"} 0' in metrics
        time.sleep(rng.uniform(0, 2))
    finally:
        postgres.start()
    background_import.assert_complete()


def test_scan_completes_after_lost_message_and_cluster_restart(cluster, tmp_path, rng):
    for number in range(60):
        write_image(tmp_path / f"{number}.jpg", build_noise_image(number))
    collection = cluster.client.collection("scanned")
    cluster.processes["extraction-bulk"].kill()
    body = {"paths": [str(tmp_path)], "profile": "fast"}
    job = httpx.post(f"{cluster.gateway.url}/v1/collections/scanned/scans", json=body).json()
    cluster.redis.client.flushall()  # this loses the message that would start the scan
    cluster.restart_processes()
    wait_until(lambda: collection.status().images)
    cluster.close()
    cluster.restart_processes()
    wait_until(lambda: collection.job(job["id"]).state == "done", RECOVERY_TIMEOUT_SECONDS)
    assert (collection.job(job["id"]).added, collection.status().images) == (60, 60)


def test_import_completes_after_indexing_outage_longer_than_lease(cluster, rng):
    background_import = BackgroundImport(cluster)
    background_import.wait_for_progress(rng)
    cluster.processes["indexing-query"].kill()
    time.sleep(6)
    started = time.monotonic()
    with pytest.raises(errors.Unavailable):
        background_import.collection.search(build_noise_image(0))
    assert time.monotonic() - started < 5  # well under the 10 s that a call would wait
    assert httpx.get(f"{cluster.gateway.url}/readyz").status_code == 503
    cluster.restart_processes()
    background_import.assert_complete()


def test_import_completes_after_blob_store_outage(cluster, rng):
    background_import = BackgroundImport(cluster)
    background_import.wait_for_progress(rng)
    cluster.blob_store_proxy.is_disconnected = True
    with pytest.raises(errors.Unavailable, match="blob store"):
        background_import.collection.add(build_noise_image(999), id="refused")
    assert background_import.collection.search(build_noise_image(0)).hits
    time.sleep(5)
    cluster.blob_store_proxy.is_disconnected = False
    background_import.assert_complete()
