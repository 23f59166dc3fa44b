"""A cluster with default settings recovers from a full disk."""

import time
from contextlib import closing

import pytest

from podoba import errors
from tests.support.background_import import BackgroundImport
from tests.support.disks import fill_disk, mount_small_disk
from tests.support.images import build_noise_image
from tests.support.processes import wait_until
from tests.support.servers import Cluster


def test_import_completes_after_full_disk_and_kill(tmp_path, rng):
    with (
        mount_small_disk(tmp_path / "library", size_megabytes=500) as disk,
        closing(Cluster(tmp_path, with_light_services=False)) as cluster,
    ):
        background_import = BackgroundImport(cluster)
        collection = background_import.collection
        background_import.wait_for_progress(rng)
        fill_disk(disk)
        with pytest.raises(errors.Unavailable, match="is full"):
            collection.add(build_noise_image(999), id="refused")
        assert collection.search(build_noise_image(0)).hits
        time.sleep(2)
        (disk / "filler").unlink()
        image_count = collection.status().images
        wait_until(lambda: collection.status().images > image_count)
        cluster.processes["extraction-bulk"].kill()
        cluster.processes["extraction-bulk"].start()
        background_import.assert_complete()
