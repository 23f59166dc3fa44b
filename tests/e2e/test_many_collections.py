"""A library with more collections than a process could keep open."""

import psutil

from podoba import Library
from podoba.indexing.vector_store.edge import MAX_OPEN_INDEXES
from tests.support.images import build_noise_image, encode_image

COLLECTION_COUNT = 200


def test_open_shards_stay_bounded_and_every_collection_serves(tmp_path):
    def count_open_shards():
        paths = (mapping.path for mapping in psutil.Process().memory_maps())
        return len(
            {path.partition("/shard-")[0] for path in paths if str(tmp_path / "index") in path}
        )

    image = encode_image(build_noise_image(0))
    with Library(tmp_path) as library:
        collections = [library.collection(f"c{number}") for number in range(COLLECTION_COUNT)]
        for collection in collections:
            collection.add(image, id=collection.name, profile="fast")
        for collection in collections:
            assert [hit.id for hit in collection.search(image).hits] == [collection.name]
        assert count_open_shards() == MAX_OPEN_INDEXES
    with Library(tmp_path, "c7") as library:
        assert len(library.collections()) == COLLECTION_COUNT
        assert library.search(image).hits
        assert count_open_shards() == 1
