"""Benchmark the creation of a collection, and the overhead that other collections add to a search.

The environment variable COLLECTION_COUNT sets the number of collections.
"""

import os
import statistics
import subprocess
from functools import partial

import psutil

from podoba import Client, Library
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.operation import CollectionRequest
from tests.benchmarks.common import (
    get_library_bus,
    list_image_files,
    measure_median_ms,
    measure_seconds,
    print_table,
)
from tests.support.processes import PODOBA_COMMAND, PodobaServer, build_environment

COLLECTION_COUNT = int(os.environ.get("COLLECTION_COUNT", 1000))
SEARCH_COUNT = 500
COMMAND_RUN_COUNT = 9


def create_collections(library_directory, photo_path):
    """Add collections that have the default collection's descriptors and one image.

    Return the median milliseconds to create one, excluding its image.
    """
    with Library(library_directory) as library:
        bus = get_library_bus(library)
        collection = bus.call(indexing.GET_COLLECTION, CollectionRequest(collection=library.name))
        requests = [
            indexing.EnableDescriptorsRequest(collection=f"c{index}", keys=collection.enabled)
            for index in range(1, COLLECTION_COUNT)
        ]
        creation_ms = measure_median_ms(partial(bus.call, indexing.ENABLE_DESCRIPTORS), requests)
        for request in requests:
            library.collection(request.collection).add(photo_path)
    return creation_ms


def measure_searches(work_directory, image_ids):
    """Return the formatted seconds of a command, and a server's search latency and memory."""
    command = [*PODOBA_COMMAND, "search", "--id", image_ids[0]]
    environment = build_environment(library=work_directory / "library")
    command_seconds = statistics.median(
        measure_seconds(subprocess.run, command, env=environment, check=True, capture_output=True)
        for _ in range(COMMAND_RUN_COUNT)
    )
    server = PodobaServer("serve", work_directory, log_level="warning")
    try:
        with Client(server.url) as client:
            search_ms = measure_median_ms(lambda image_id: client.search(id=image_id), image_ids)
        resident_bytes = psutil.Process(server.popen.pid).memory_info().rss
    finally:
        server.stop()
    return f"{command_seconds:.2f}", f"{search_ms:.1f}", f"{resident_bytes / 1e6:.0f}"


def main(data_directory, work_directory):
    library_directory = work_directory / "library"
    photo_paths = list_image_files(data_directory / "corel1k")[::10]
    with Library(library_directory) as library:
        library.index(photo_paths)
        image_ids = [image.id for image in library.images()] * (SEARCH_COUNT // len(photo_paths))
    rows = [("1", *measure_searches(work_directory, image_ids))]
    creation_ms = create_collections(library_directory, photo_paths[0])
    print(f"\nCreating a collection: {creation_ms:.0f} ms")
    rows.append((f"{COLLECTION_COUNT:,}", *measure_searches(work_directory, image_ids)))
    columns = ("collections", "`podoba search`, s", "through `serve`, ms", "its memory, MB")
    print_table(f"A search among {len(photo_paths)} images", columns, rows)
