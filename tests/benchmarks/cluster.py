"""Benchmark the overhead of the message queues: ingestion and search, clustered and in-process."""

import os
import statistics
import threading
from contextlib import ExitStack, closing
from itertools import cycle

from podoba import Client
from tests.benchmarks.common import (
    list_image_files,
    measure_seconds,
    print_table,
    write_distinct_copies,
)
from tests.support.processes import PODOBA_COMMAND, PodobaServer
from tests.support.servers import Cluster

IMAGE_COUNT = 600
WARMUP_IMAGE_COUNT = 64
ID_QUERY_COUNT = 200
MAX_WORKER_COUNT = 2
SEARCH_INTERVAL_SECONDS = 0.1


def measure_ingestion_rate(client, work_directory, collection_name):
    """Return the images per second of an import into `collection_name`, after a warm-up."""
    warmup_collection = client.collection("warmup")
    warmup_collection.index(work_directory / "warmup")
    warmup_collection.drop()
    collection = client.collection(collection_name)
    return IMAGE_COUNT / measure_seconds(collection.index, work_directory / "photos")


def measure_search_ms(client, query):
    """Return the milliseconds of one search. `query` holds its keyword arguments."""
    return measure_seconds(client.search, **query) * 1000


def compute_p95(values):
    """Return the 95th percentile."""
    return statistics.quantiles(values, n=20)[-1]


def measure_searches_during_import(client, photo_directory, queries):
    """Return the milliseconds of each search that ran during an import into another collection."""
    import_collection = client.collection("busy")
    import_thread = threading.Thread(target=import_collection.index, args=(photo_directory,))
    import_thread.start()
    latencies, query_cycle = [], cycle(queries)
    while import_thread.is_alive():
        latencies.append(measure_search_ms(client, next(query_cycle)))
        import_thread.join(SEARCH_INTERVAL_SECONDS)
    import_collection.drop()
    return latencies


def measure_search_latencies(clients_by_name, query_kind, queries, photo_directory):
    """Yield a table row for each server: its latency when idle, and during an import."""
    idle_latencies = {server_name: [] for server_name in clients_by_name}
    # The servers alternate, so that drift in the machine's speed affects both equally.
    for query in queries:
        for server_name, client in clients_by_name.items():
            idle_latencies[server_name].append(measure_search_ms(client, query))
    for server_name, client in clients_by_name.items():
        idle_p95 = compute_p95(idle_latencies[server_name])
        import_p95 = compute_p95(measure_searches_during_import(client, photo_directory, queries))
        yield (
            f"{server_name}, {query_kind}",
            f"{statistics.median(idle_latencies[server_name]):.1f}",
            f"{idle_p95:.1f}",
            f"{import_p95:.1f}",
            f"{import_p95 / idle_p95:.1f}x",
        )


def measure_servers(query_paths, work_directory):
    """Return the ingestion rates by name, and the search table's rows, of `serve` and `up`."""
    ingestion_rates, search_rows, clients_by_name = {}, [], {}
    with ExitStack() as resources:
        for command in ("serve", "up"):
            (work_directory / command).mkdir()
            server = PodobaServer(command, work_directory / command, roots=work_directory)
            resources.callback(server.stop)
            server_name = f"`podoba {command}`"
            client = clients_by_name[server_name] = Client(server.url)
            ingestion_rates[server_name] = measure_ingestion_rate(client, work_directory, "default")
        # Both servers indexed the same paths, so they have the same image ids.
        queries_by_kind = {
            "stored id": [{"id": image.id} for image in client.images()][:ID_QUERY_COUNT],
            "upload": [{"image": path} for path in query_paths * 2],
        }
        for query_kind, queries in queries_by_kind.items():
            search_rows += measure_search_latencies(
                clients_by_name, query_kind, queries, work_directory / "photos"
            )
    return ingestion_rates, search_rows


def measure_worker_scaling(work_directory):
    """Return the ingestion rates by name, as extraction workers are added, one to a core."""
    ingestion_rates = {}
    with closing(Cluster(work_directory, PODOBA_COMMAND, roots=work_directory)) as cluster:
        cluster.processes.pop("extraction-bulk").kill()
        del cluster.monitoring_urls["extraction-bulk"]
        cores = sorted(os.sched_getaffinity(0))[:MAX_WORKER_COUNT]
        for worker_count, core in enumerate(cores, start=1):
            cluster.podoba_command = ["taskset", "-c", core, *PODOBA_COMMAND]
            cluster.add_worker(f"bulk-{worker_count}", "--services", "extraction", "--lane", "bulk")
            cluster.wait_until_ready()
            ingestion_rates[f"one-core workers: {worker_count}"] = measure_ingestion_rate(
                cluster.client, work_directory, f"workers-{worker_count}"
            )
    return ingestion_rates


def main(data_directory, work_directory):
    photo_paths = list_image_files(data_directory / "corel1k")
    query_paths = list_image_files(data_directory / "caltech")[::9]
    write_distinct_copies(photo_paths, IMAGE_COUNT, work_directory / "photos")
    write_distinct_copies(photo_paths, WARMUP_IMAGE_COUNT, work_directory / "warmup")
    ingestion_rates, search_rows = measure_servers(query_paths, work_directory)
    ingestion_rates |= measure_worker_scaling(work_directory)

    ingestion_rows = [(row_name, f"{rate:.1f}") for row_name, rate in ingestion_rates.items()]
    print_table("Ingestion", ("", "images/s"), ingestion_rows)
    columns = ("", "median", "p95", "p95 in an import", "ratio")
    print_table("Search over HTTP, ms", columns, search_rows)
