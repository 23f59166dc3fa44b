"""Helpers that build a large collection of synthetic records from a small one of real photos.

Each synthetic record copies the record and signatures of a real seed image. Signatures that are
plain vectors are blended with those of a second seed image, and get multiplicative noise. Parts,
regions, relations and palettes are copied unchanged.
"""

import hashlib
import os
import uuid
from functools import partial

import numpy as np

from podoba import Library
from podoba.indexing import lifecycle, transfer
from podoba.indexing.storage_factory import open_storage
from podoba.indexing.vector_store import edge_files
from podoba.indexing.vector_store.edge_index import MANIFEST_FILE, Manifest
from podoba.indexing.vector_store.policy import select_hnsw_keys
from podoba_core.contracts.documents.records import build_thumbnail_key, generate_image_id
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.media.paths import encode_file_uri
from podoba_core.media.walk import format_file_version
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.settings import Settings
from podoba_core.vision import registry
from podoba_core.vision.distance.vectors import normalize_rows
from tests.benchmarks.common import get_library_bus

PERTURBED_DESCRIPTORS = ("bic", "dinov2", "dinov2-patches", "fingerprint", "fuzzy-lab", "gist")
MAX_BLEND_WEIGHT = 0.45
RELATIVE_NOISE_SIGMA = 0.25
MAX_SEED_IMAGE_COUNT = 100_000
WRITE_BATCH_SIZE = 500
# The metadata field `shelf` divides the records into this many equal partitions.
PARTITION_COUNT = 100
STAT_BLOCK_BYTES = 512
READ_CHUNK_BYTES = 2**22


def build_source_path(record_index):
    """Return the fictitious path of the synthetic record at `record_index`."""
    return f"/photos/{record_index // 100_000}/{record_index // 1000}/{record_index}.jpg"


class RecordGenerator:
    """Generates synthetic records from the images of an open `Library`."""

    def __init__(self, library):
        bus = get_library_bus(library)
        self.collection = bus.call(
            indexing.GET_COLLECTION, CollectionRequest(collection=library.name)
        )
        request = indexing.ExportRequest(collection=library.name, limit=MAX_SEED_IMAGE_COUNT)
        self.seed_images = bus.call(indexing.EXPORT_BATCH, request).images
        self.blob_directory = library.connection.settings.library / "blobs"
        self.features_by_descriptor = {
            descriptor: descriptor.unpack(
                [image.signatures[descriptor.key] for image in self.seed_images]
            )
            for descriptor in map(registry.named, PERTURBED_DESCRIPTORS)
        }

    def _perturb_features(self, descriptor, seed_indices, blend_indices, rng):
        """Return (n, size) noisy blends of the seed images at two (n,) arrays of indices."""
        features = self.features_by_descriptor[descriptor]
        weights = rng.uniform(0, MAX_BLEND_WEIGHT, (len(seed_indices), 1))
        blends = features[seed_indices] * (1 - weights) + features[blend_indices] * weights
        blends *= 1 + RELATIVE_NOISE_SIGMA * rng.standard_normal(blends.shape, np.float32)
        return normalize_rows(blends) if descriptor.model else blends.clip(features.min())

    def generate_records(self, start_index, record_count):
        """Yield `StoredImage` pairs (seed, synthetic) for the records from `start_index` on."""
        rng = np.random.default_rng(start_index)
        seed_indices, blend_indices = rng.integers(len(self.seed_images), size=(2, record_count))
        perturbed_features = {
            descriptor: self._perturb_features(descriptor, seed_indices, blend_indices, rng)
            for descriptor in self.features_by_descriptor
        }
        for offset, seed_index in enumerate(seed_indices):
            seed_image = self.seed_images[seed_index]
            record_index = start_index + offset
            source = build_source_path(record_index)
            fields = {
                "id": generate_image_id(source),
                "source": source,
                "location": f"file://{source}",
                "sha256": hashlib.sha256(source.encode()).hexdigest(),
                "generation": uuid.uuid4().hex,
                "metadata": {"shelf": f"s{record_index % PARTITION_COUNT}"},
            }
            signatures = {
                descriptor.key: descriptor.pack(features[offset])
                for descriptor, features in perturbed_features.items()
            }
            synthetic_image = indexing.StoredImage(
                record=seed_image.record.model_copy(update=fields),
                signatures=seed_image.signatures | signatures,
            )
            yield seed_image, synthetic_image


def build_record_generator(data_directory, seed_library_directory):
    """Index corel1k, caltech and msrc, and return a `RecordGenerator` of their images."""
    directories = [data_directory / dataset for dataset in ("corel1k", "caltech", "msrc/images")]
    with Library(seed_library_directory) as library:
        library.index(directories)
        return RecordGenerator(library)


def _link_image_files(library_directory, generator, seed_image, image, image_directory):
    """Hard-link the seed image's thumbnail as both the thumbnail and the original of `image`.

    Return a copy of `image` whose record describes that original, in `image_directory`.
    """
    record, collection_name = image.record, generator.collection.name
    seed_thumbnail_key = build_thumbnail_key(collection_name, seed_image.record.generation)
    thumbnail_key = build_thumbnail_key(collection_name, record.generation)
    original_path = image_directory / record.source.lstrip("/")
    for path in (library_directory / "blobs" / thumbnail_key, original_path):
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(generator.blob_directory / seed_thumbnail_key, path)
    file_stat = original_path.stat()
    fields = {
        "source": str(original_path),
        "location": encode_file_uri(original_path),
        "file_version": format_file_version(file_stat),
        "device": file_stat.st_dev,
    }
    return image.model_copy(update={"record": record.model_copy(update=fields)})


def open_library_storage(library_directory):
    """Return a context manager for a library's `Storage`, without starting any service."""
    settings = Settings(library=library_directory)
    return open_storage(settings, BlobStore(settings))


def add_synthetic_records(
    library_directory, generator, record_count, start_index=0, image_directory=None
):
    """Write `record_count` records to a closed library, in the way that a restore does.

    They have originals and thumbnails only if `image_directory` is passed.
    """
    collection_name = generator.collection.name
    end_index = start_index + record_count
    with open_library_storage(library_directory) as storage:
        request = indexing.EnableDescriptorsRequest(
            collection=collection_name, keys=generator.collection.enabled
        )
        lifecycle.enable_descriptors(storage, request)
        for batch_start in range(start_index, end_index, WRITE_BATCH_SIZE):
            batch_size = min(WRITE_BATCH_SIZE, end_index - batch_start)
            images = []
            for seed_image, image in generator.generate_records(batch_start, batch_size):
                if image_directory:
                    image = _link_image_files(
                        library_directory, generator, seed_image, image, image_directory
                    )
                images.append(image)
            batch = indexing.ExportBatch(collection=collection_name, images=images)
            storage.write_images(collection_name, partial(transfer.write_batch, batch=batch))


def optimize_in_place(library_directory, generator):
    """Optimize the vector index as the optimizer's child process does, but without copying it."""
    with open_library_storage(library_directory) as storage:
        collection = storage.get_collection(generator.collection.name)
        payload_fields = storage.index.list_payload_fields(collection)
    index_directory = library_directory / "index" / collection.index_name
    (shard_directory,) = index_directory.glob("shard-*")
    hnsw_keys = select_hnsw_keys(generator.collection.enabled)
    edge_files.optimize_shard(shard_directory, hnsw_keys, payload_fields)
    manifest = Manifest(file_sizes=edge_files.measure_files(shard_directory))
    (index_directory / MANIFEST_FILE).write_text(manifest.model_dump_json())


def measure_disk_bytes(*paths):
    """Return the allocated bytes of `paths` and of everything under them."""
    entries = (entry for path in paths for entry in (path, *path.rglob("*")))
    return sum(entry.stat().st_blocks * STAT_BLOCK_BYTES for entry in entries)


def warm_page_cache(library_directory):
    """Read the catalog and the index into the page cache, as on a long-running server.

    Sparse files of which at most half is allocated are skipped.
    """
    for path in (library_directory / "catalog.sqlite", *(library_directory / "index").rglob("*")):
        if path.is_file() and measure_disk_bytes(path) > path.stat().st_size / 2:
            with path.open("rb", buffering=0) as stream:
                while stream.read(READ_CHUNK_BYTES):
                    pass
