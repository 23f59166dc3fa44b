"""An import that runs while a test injects faults, and the assertion that it lost nothing."""

import threading
import time
import uuid
from collections import Counter

import httpx

from podoba import errors
from tests.support.images import build_noise_image, encode_image
from tests.support.processes import wait_until

RECOVERY_TIMEOUT_SECONDS = 60
DEFAULT_IMAGE_COUNT = 96


class BackgroundImport:
    """Uploads noise images to a new collection from a thread, retrying until acknowledged."""

    def __init__(self, cluster, image_count=DEFAULT_IMAGE_COUNT):
        self.collection = cluster.client.collection(uuid.uuid4().hex)
        self.url = f"{cluster.gateway.url}/v1/collections/{self.collection.name}/"
        self.seeds_by_id, self.job_ids, self.rejection_counts = {}, [], Counter()
        self.thread = threading.Thread(target=self._upload_all, args=(image_count,), daemon=True)
        self.thread.start()

    def upload_images(self, seeds_by_id):
        """Upload a noise image for each id in one request, and repeat it until it succeeds."""

        def try_upload():
            files = [
                ("file", (image_id, encode_image(build_noise_image(seed))))
                for image_id, seed in seeds_by_id.items()
            ]
            fields = {"id": list(seeds_by_id), "profile": "fast"}
            response = httpx.post(f"{self.url}images", files=files, data=fields, timeout=30)
            self.rejection_counts[response.status_code] += not response.is_success
            return response.is_success and response.json()["id"]

        self.job_ids.append(wait_until(try_upload, 120, [httpx.TransportError]))
        self.seeds_by_id |= seeds_by_id

    def _upload_all(self, image_count):
        for start in range(0, image_count, 8):
            self.upload_images({f"image-{number}": number for number in range(start, start + 8)})
            time.sleep(0.1)

    def wait_for_progress(self, rng):
        """Wait until a random part of the images is searchable, and assert that some are not."""
        target_count = rng.randint(8, 32)
        wait_until(
            lambda: self.collection.status().images >= target_count,
            ignored_errors=[errors.NotFound],
        )
        assert self.collection.status().images < DEFAULT_IMAGE_COUNT

    def assert_complete(self, failed_ids=(), other_count=0):
        """Wait for the jobs, and assert that each image is searchable exactly once or failed.

        `other_count` is the number of images that were added to the collection by other means.
        """

        def is_finished():
            return not self.thread.is_alive() and all(
                self.collection.job(job_id).state == "done" for job_id in self.job_ids
            )

        wait_until(is_finished, RECOVERY_TIMEOUT_SECONDS, [errors.Unavailable])
        assert set(self.rejection_counts) <= {202, 503}
        assert {image.id for image in self.collection.images("state=failed")} == set(failed_ids)
        expected = {
            image_id: seed
            for image_id, seed in self.seeds_by_id.items()
            if image_id not in failed_ids
        }
        hits = Counter(
            hit.id for hit in self.collection.search(build_noise_image(0), limit=1000).hits
        )
        assert (len(hits), max(hits.values())) == (len(expected) + other_count, 1)
        for image_id, seed in expected.items():  # each id has its own image's vectors
            query = encode_image(build_noise_image(seed))
            assert self.collection.search(query, using="gist", limit=1).hits[0].id == image_id
