"""An import tolerates duplicated messages, concurrent edits, and slow or poison images."""

import time

from tests.support.background_import import BackgroundImport
from tests.support.images import build_noise_image, write_image
from tests.support.processes import run_cli, wait_until


def test_import_with_duplicated_messages_adds_each_image_once(cluster, tmp_path):
    (cluster.directory / "twice").touch()
    background_import = BackgroundImport(cluster, 48)
    for number in range(10):
        write_image(tmp_path / f"{number}.jpg", build_noise_image(500 + number))
    assert background_import.collection.index(tmp_path, profile="fast").added == 10
    background_import.upload_images({"image-0": 0})
    background_import.assert_complete(other_count=10)


def test_concurrent_deletes_and_replacements_leave_one_original_per_image(cluster, rng, s3):
    background_import = BackgroundImport(cluster, 64)
    for number in range(24):
        recent_ids = wait_until(lambda: list(background_import.seeds_by_id)[-16:])
        image_id = rng.choice(recent_ids)
        if rng.random() < 0.5:
            assert background_import.collection.remove(image_id) == 1
            del background_import.seeds_by_id[image_id]
        else:
            background_import.upload_images({image_id: 1000 + number})
    background_import.assert_complete()
    originals = (
        s3.open_bucket("faults")
        .list(f"blobs/originals/{background_import.collection.name}")
        .collect()
    )
    assert len(originals) == len(background_import.seeds_by_id)


def test_image_that_kills_its_worker_is_quarantined_until_retried(cluster):
    (cluster.directory / "poison").touch()
    background_import = BackgroundImport(cluster, 0)
    background_import.upload_images({f"image-{n}" if n != 3 else "poison": n for n in range(12)})
    background_import.assert_complete(failed_ids=["poison"])
    (failure,) = background_import.collection.job(background_import.job_ids[0]).failed
    assert "quarantined" in failure.error
    (cluster.directory / "poison").unlink()
    collection_name = background_import.collection.name
    result = run_cli("retry", "--url", cluster.gateway.url, "--collection", collection_name)
    assert "1 added" in result.stdout
    background_import.assert_complete()


def test_extraction_longer_than_lease_is_not_repeated(cluster):
    (cluster.directory / "hold").touch()
    background_import = BackgroundImport(cluster, 0)
    background_import.upload_images({"slow": 1})
    time.sleep(6)  # 1.5 times the lease duration
    (cluster.directory / "hold").unlink()
    background_import.assert_complete()
    assert cluster.processes["extraction-bulk"].log_path.read_text().count('"image": "slow"') == 1
