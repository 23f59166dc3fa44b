"""Benchmark the throughput, peak memory and disk usage of `podoba index` on distinct files."""

import time
from contextlib import suppress

import psutil

from tests.benchmarks.blended_images import write_blended_images
from tests.benchmarks.common import print_table
from tests.benchmarks.synthetic import measure_disk_bytes
from tests.support.processes import PODOBA_COMMAND, Process, build_environment

IMAGE_COUNTS = (1000, 10_000)
SAMPLE_INTERVAL_SECONDS = 0.1
COLUMNS = ("images", "images/s", "resident", "less mapped files", "catalog and index", "thumbnail")


def measure_peak_memory(popen):
    """Sample a process until it exits, and return its peak resident and private bytes."""
    resident_bytes = private_bytes = 0
    while popen.poll() is None:
        with suppress(psutil.NoSuchProcess):
            memory = psutil.Process(popen.pid).memory_info()
            resident_bytes = max(resident_bytes, memory.rss)
            private_bytes = max(private_bytes, memory.rss - memory.shared)
        time.sleep(SAMPLE_INTERVAL_SECONDS)
    return resident_bytes, private_bytes


def measure_import(data_directory, work_directory, image_count):
    """Index `image_count` files with the default profile, and return the table row."""
    image_directory = work_directory / f"images-{image_count}"
    library_directory = work_directory / f"library-{image_count}"
    write_blended_images(data_directory, image_count, image_directory)
    process = Process(
        [*PODOBA_COMMAND, "index", image_directory],
        work_directory / "log",
        build_environment(library=library_directory),
    )
    start_time = time.perf_counter()
    resident_bytes, private_bytes = measure_peak_memory(process.popen)
    seconds = time.perf_counter() - start_time
    assert process.popen.returncode == 0, process.log_path.read_text()

    index_bytes = measure_disk_bytes(
        library_directory / "catalog.sqlite", library_directory / "index"
    )
    blob_bytes = measure_disk_bytes(library_directory / "blobs")
    return (
        f"{image_count:,}",
        f"{image_count / seconds:.0f}",
        f"{resident_bytes / 1e6:.0f} MB",
        f"{private_bytes / 1e6:.0f} MB",
        f"{index_bytes / image_count / 1000:.0f} KB",
        f"{blob_bytes / image_count / 1000:.0f} KB",
    )


def main(data_directory, work_directory):
    rows = (
        measure_import(data_directory, work_directory, image_count) for image_count in IMAGE_COUNTS
    )
    print_table("Peak memory and disk", COLUMNS, rows)
