"""Searches stay consistent while a new version of a descriptor is backfilled.

The shared cluster stays upgraded, so this file must sort after the others of its package.
"""

import threading

from tests.support.background_import import BackgroundImport
from tests.support.images import build_noise_image, encode_image
from tests.support.processes import wait_until


def test_new_descriptor_version_serves_only_after_backfill(cluster):
    background_import = BackgroundImport(cluster, 48)
    background_import.assert_complete()
    collection = background_import.collection

    def get_distances():
        hits = collection.search(
            encode_image(build_noise_image(0)), using="bic", limit=48, explain=True, where="id!=new"
        ).hits
        return {hit.id: hit.distances["bic"] for hit in hits}

    old_distances = get_distances()
    (cluster.directory / "upgraded").touch()
    cluster.close()
    cluster.restart_processes()
    assert get_distances() == old_distances
    backfill = threading.Thread(target=collection.index, kwargs={"descriptors": "bic"})
    backfill.start()
    wait_until(lambda: collection.status().backfilling)
    observations = [get_distances()]
    background_import.upload_images({"new": 777})
    while backfill.is_alive():
        observations.append(get_distances())
    new_distances = {image_id: 2 * distance for image_id, distance in old_distances.items()}
    assert (observations[0], get_distances()) == (old_distances, new_distances)
    assert all(distances in (old_distances, new_distances) for distances in observations)
    background_import.assert_complete()
