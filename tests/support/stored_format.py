"""Writes the current format's library and backup to tests/data, with their expected contents.

Run `python -m tests.support.stored_format` for each new format, and keep the released ones' files.
"""

import hashlib
import io
import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

from PIL import ImageOps

from podoba import Library
from podoba.indexing.vector_store.edge_index import read_manifest
from podoba_core.contracts.api.images import NewImage
from podoba_core.contracts.api.jobs import ExtractionOptions
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.documents.records import FORMAT_VERSION
from podoba_core.runtime.local_bus import LocalBus
from tests.support import shapes
from tests.support.images import build_noise_image, encode_image
from tests.support.processes import wait_until

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
WEBHOOK_HOST = "127.0.0.1:1"


def unpack_archive(name, directory):
    """Unpack tests/data/NAME.tar.xz into `directory`, and return `directory`."""
    directory.mkdir(exist_ok=True)
    subprocess.run(["tar", "-xf", DATA_DIRECTORY / f"{name}.tar.xz", "-C", directory], check=True)
    return directory


def contains_json(actual, expected):
    """Return whether `actual` equals `expected`, ignoring additional keys of its objects."""
    if isinstance(expected, dict):
        return all(contains_json(actual[name], value) for name, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(
            map(contains_json, actual, expected, strict=False)
        )
    return actual == expected and isinstance(actual, bool) == isinstance(expected, bool)


def dump_library_contents(library):
    """Return the library's contents as JSON values, read through the Python API."""

    def dump_fields(message, *names):
        return message.model_dump(mode="json", include=set(names) or None)

    status, images = library.status(), sorted(library.images(), key=lambda image: image.id)
    return {
        "status": dump_fields(
            status, "images", "failed", "descriptors", "plans", "webhooks", "labeller"
        ),
        "images": [dump_fields(image) for image in images],
        "thumbnails": [len(library.thumbnail(image.id)) for image in images if not image.error],
        "nearest": [
            library.search(id="noise-0", using=name).hits[0].id for name in ("bic", "dinov2")
        ],
        "by words": [hit.id for hit in library.search(text="klíč").hits],
        "filtered": [image.id for image in library.images("metadata.sold=true")],
        "duplicates": [dump_fields(group) for group in library.duplicates(dismissed=True)],
        "templates": {
            name: dump_fields(template) for name, template in library.templates().items()
        },
        "concepts": [
            dump_fields(concept) for concept in library.concepts().concepts if concept.own
        ],
        "other collection": [image.id for image in library.collection("other").images()],
    }


def _populate_library(library):
    key_image = shapes.build_shape_image("key").resize((96, 96))
    library.add_many(
        [
            *({"image": encode_image(build_noise_image(n)), "id": f"noise-{n}"} for n in range(3)),
            {"image": encode_image(build_noise_image(0)), "id": "twin", "labels": "noise"},
            {
                "image": key_image,
                "id": "č/key",
                "source": "Klíč.png",
                "metadata": {"sold": True, "n": 1.5},
            },
            {"image": ImageOps.mirror(key_image), "id": "mirror", "labels": "key"},
            {"image": b"broken", "id": "broken"},
        ]
    )
    library.update("noise-2", labels=[])
    library.duplicates()
    library.decide("keep", "twin")
    library.save_plan("mine", {"stages": [{"op": "retrieve", "using": {"bic": 1}}]})
    library.save_template("keys", like="mirror", unlike="noise-1")
    library.save_concepts({"lawn": "bottom and green"})
    library.relabel()


def _queue_uploads(library):
    """Leave a replacement staged and a new image pending. Return the hashes before and after."""
    collection = library.collection("pending")
    contents = {
        "replaced": encode_image(build_noise_image(11)),
        "new": encode_image(build_noise_image(12)),
    }
    uploads = [
        Upload(image_id, partial(io.BytesIO, content), NewImage(id=image_id))
        for image_id, content in contents.items()
    ]
    with patch.object(LocalBus, "send"):  # no worker is woken
        job = library.connection.node.gateway.ingestion.ingest_uploads(
            "pending", uploads, ExtractionOptions()
        )
    return {
        "job": job.id,
        "before": {image.id: image.sha256 for image in collection.images("state=ready")},
        "after": {
            image_id: hashlib.sha256(content).hexdigest() for image_id, content in contents.items()
        },
    }


def main():
    archive_path = DATA_DIRECTORY / f"format{FORMAT_VERSION}.tar.xz"
    with tempfile.TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        with Library(directory / "library") as library:
            connection = library.connection  # the setting's minimum is far above the image count
            connection.settings = connection.settings.model_copy(update={"optimize_after": 4})
            _populate_library(library)
            (index_directory,) = (directory / "library/index").glob("default.*")
            wait_until(lambda: read_manifest(index_directory).shard_number)
        with Library(directory / "library", webhook_hosts=[WEBHOOK_HOST]) as library:
            library.update("noise-1", metadata={"after": "optimising"})
            library.collection("other").add(build_noise_image(9), id="only", profile="fast")
            library.collection("pending").add(build_noise_image(10), id="replaced", profile="fast")
            library.save_webhook("hook", f"http://{WEBHOOK_HOST}/", events="image.failed")
            (directory / "expected.json").write_text(json.dumps(dump_library_contents(library)))
        with Library(directory / "library") as library:
            (directory / "pending.json").write_text(json.dumps(_queue_uploads(library)))
            library.backup(directory / "backup.tar")
        owner_options = ["--owner=0", "--group=0", "--numeric-owner"]
        subprocess.run(
            ["tar", "-cJSf", archive_path, *owner_options, "-C", directory, "."], check=True
        )


if __name__ == "__main__":
    main()
