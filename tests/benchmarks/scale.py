"""Benchmark one `podoba serve` with a million synthetic records of the `standard` profile.

The environment variable SCALE_RECORDS sets the number of records.
"""

import http.client
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from urllib.parse import urlsplit

import numpy as np
import psutil

from podoba import Client, Library
from podoba.indexing.vector_store.edge import MIN_NEW_FRACTION
from podoba_core.contracts.documents.records import generate_image_id
from podoba_core.pipeline.signatures import fetch_features
from podoba_core.vision.learned.dinov2 import DINOV2
from tests.benchmarks import synthetic
from tests.benchmarks.common import get_library_bus, list_image_files, measure_seconds, print_table
from tests.support.processes import PodobaServer

RECORD_COUNT = int(os.environ.get("SCALE_RECORDS", 1_000_000))
QUERY_COUNT = 1000
FILTERED_QUERY_COUNT = 200
RECALL_QUERY_COUNT = 100
REGION_QUERY_COUNT = 5
CLIENT_COUNT = 4
NEIGHBOR_COUNT = 10
VECTOR_BATCH_SIZE = 20_000
MIN_ADDED_RECORD_COUNT = 21_000  # more than the default of PODOBA_OPTIMIZE_AFTER
QUERY_INDEX_STRIDE = 97
# Matches the records whose index is a multiple of `synthetic.PARTITION_COUNT`.
PARTITION_FILTER = "metadata.shelf=s0"


def compute_image_id(record_index):
    """Return the id of the synthetic record at `record_index`."""
    return generate_image_id(synthetic.build_source_path(record_index))


def create_search_function(server):
    """Return a function that searches by a record's index, and returns the ids of the hits.

    It uses `http.client`, because the client competes with the server for the CPU.
    """
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc)

    def search_by_index(record_index, **options):
        body = json.dumps({"id": compute_image_id(record_index), **options})
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/collections/default/search", body, headers)
        return [hit["id"] for hit in json.load(connection.getresponse())["hits"]]

    return search_by_index


def find_exact_neighbors(library_directory, record_count, query_indices):
    """Return the queries' nearest records by `dinov2`: of all, and under `PARTITION_FILTER`.

    Both are (query count, NEIGHBOR_COUNT) arrays of record indices, unordered within a row.
    """
    with Library(library_directory) as library:
        bus = get_library_bus(library)

        def fetch_vectors(record_indices):
            image_ids = map(compute_image_id, record_indices)
            _, features = fetch_features(bus, "query", "default", image_ids, [DINOV2])
            return features[DINOV2]

        query_vectors = fetch_vectors(query_indices)
        batches = batched(range(record_count), VECTOR_BATCH_SIZE)
        similarities = np.hstack([query_vectors @ fetch_vectors(batch).T for batch in batches])
    similarities[np.arange(len(query_indices)), query_indices] = -1  # excludes the query itself

    def select_most_similar(matrix):
        return np.argpartition(-matrix, NEIGHBOR_COUNT)[:, :NEIGHBOR_COUNT]

    partition_neighbors = select_most_similar(similarities[:, :: synthetic.PARTITION_COUNT])
    return select_most_similar(similarities), partition_neighbors * synthetic.PARTITION_COUNT


def measure_latency(function, arguments):
    """Call `function` with each of `arguments`, and return "median; p95" in milliseconds."""
    latencies = [measure_seconds(function, argument) * 1000 for argument in arguments]
    return f"{np.median(latencies):.0f}; {np.percentile(latencies, 95):.0f}"


def measure_throughput(server, query_indices):
    """Return the searches per second of `CLIENT_COUNT` concurrent clients."""

    def run_client(record_indices):
        search = create_search_function(server)
        for record_index in record_indices:
            search(record_index)

    indices_per_client = np.split(np.array(query_indices), CLIENT_COUNT)
    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        seconds = measure_seconds(lambda: list(pool.map(run_client, indices_per_client)))
    return len(query_indices) / seconds


def measure_recall(search, query_indices, exact_neighbors, where=None):
    """Return the mean fraction of `exact_neighbors` that the first stage retrieves."""
    recalls = []
    for query_index, neighbors in zip(query_indices, exact_neighbors.tolist(), strict=True):
        expected_ids = set(map(compute_image_id, neighbors))
        hit_ids = search(query_index, plan="nearest", where=where)
        recalls.append(len(expected_ids.intersection(hit_ids)) / NEIGHBOR_COUNT)
    return np.mean(recalls)


def measure_upload_searches(server, data_directory):
    """Yield the table rows of searches by an uploaded file."""
    photo_paths = list_image_files(data_directory / "bsds/images")
    camera_paths = list_image_files(data_directory / "camera")
    with Client(server.url) as client:
        client.search(photo_paths[0])  # loads the model
        yield "By an uploaded photo, ms", measure_latency(client.search, photo_paths * 2)
        yield "By a camera JPEG, ms", measure_latency(client.search, camera_paths * 5)


def measure_searches(data_directory, work_directory, record_count):
    """Start a server, and yield the table rows of its latency, recall, memory and disk usage."""
    library_directory = work_directory / "library"
    indices = np.random.default_rng(0).permutation(record_count).tolist()
    warmup_indices = indices[:QUERY_COUNT]
    latency_indices = indices[QUERY_COUNT : 2 * QUERY_COUNT]
    throughput_indices = indices[2 * QUERY_COUNT : 3 * QUERY_COUNT]
    recall_indices = indices[-RECALL_QUERY_COUNT:]
    neighbors, filtered_neighbors = find_exact_neighbors(
        library_directory, record_count, recall_indices
    )
    synthetic.warm_page_cache(library_directory)

    start_time = time.perf_counter()
    server = PodobaServer("serve", work_directory, log_level="warning")
    try:
        search = create_search_function(server)
        search(0)
        yield "From startup to the first response, s", f"{time.perf_counter() - start_time:.1f}"
        for record_index in warmup_indices:  # loads the HNSW graph into memory
            search(record_index)
        yield "By stored id, ms: median; p95", measure_latency(search, latency_indices)
        throughput = measure_throughput(server, throughput_indices)
        yield f"Queries a second, from {CLIENT_COUNT} clients", f"{throughput:.0f}"

        search = create_search_function(server)
        filtered_search = partial(search, where=PARTITION_FILTER)
        latency = measure_latency(filtered_search, indices[:FILTERED_QUERY_COUNT])
        yield "Under a 1% filter, ms", latency
        recall = measure_recall(search, recall_indices, neighbors)
        filtered_recall = measure_recall(
            search, recall_indices, filtered_neighbors, PARTITION_FILTER
        )
        yield (
            "First-stage recall@10: of all; under the filter",
            f"{recall:.3f}; {filtered_recall:.3f}",
        )

        yield from measure_upload_searches(server, data_directory)
        memory = psutil.Process(server.popen.pid).memory_info()
        resident_gb, private_gb = memory.rss / 1e9, (memory.rss - memory.shared) / 1e9
        yield "Resident memory; less mapped files, GB", f"{resident_gb:.1f}; {private_gb:.1f}"
        region_search = partial(create_search_function(server), regions="1")
        yield "By regions, ms", measure_latency(region_search, indices[:REGION_QUERY_COUNT])
    finally:
        server.stop()
    for entry_name in ("catalog.sqlite", "index"):
        disk_bytes = synthetic.measure_disk_bytes(library_directory / entry_name)
        yield f"Disk an image in `{entry_name}`, KB", f"{disk_bytes / record_count / 1000:.1f}"


def measure_searches_during_optimization(work_directory, generator, record_count):
    """Add enough records to trigger the optimizer, search until it ends, and yield a table row."""
    library_directory = work_directory / "library"
    added_count = max(MIN_ADDED_RECORD_COUNT, int(record_count * MIN_NEW_FRACTION * 1.1))
    synthetic.add_synthetic_records(
        library_directory, generator, added_count, start_index=record_count
    )
    (original_shard,) = library_directory.glob("index/default.*/shard-*")
    server = PodobaServer("serve", work_directory, log_level="warning")
    try:
        search, durations = create_search_function(server), []
        while original_shard.exists():  # the optimizer deletes it when it has finished
            record_index = len(durations) * QUERY_INDEX_STRIDE % record_count
            durations.append(measure_seconds(search, record_index))
    finally:
        server.stop()
    yield (
        "Optimising, s; the longest search meanwhile, s",
        f"{sum(durations):.0f}; {max(durations):.2f}",
    )


def measure_index_build(library_directory, generator, record_count):
    """Fill and optimize the library, and yield a table row for each of the two steps."""
    fill_seconds = measure_seconds(
        synthetic.add_synthetic_records, library_directory, generator, record_count
    )
    yield "Making and storing the records, minutes", f"{fill_seconds / 60:.1f}"
    optimize_seconds = measure_seconds(synthetic.optimize_in_place, library_directory, generator)
    yield "Building the graph and the field indexes, minutes", f"{optimize_seconds / 60:.1f}"


def main(data_directory, work_directory):
    generator = synthetic.build_record_generator(data_directory, work_directory / "seed-library")
    rows = measure_index_build(work_directory / "library", generator, RECORD_COUNT)
    print_table("Building", ("", ""), rows)
    rows = measure_searches(data_directory, work_directory, RECORD_COUNT)
    print_table(f"{RECORD_COUNT:,} records", ("", ""), rows)
    rows = measure_searches_during_optimization(work_directory, generator, RECORD_COUNT)
    print_table("While the index optimises", ("", ""), rows)
