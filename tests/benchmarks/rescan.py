"""Benchmark the duration and peak memory of `podoba index` on unchanged files.

This suite needs no dataset, and also runs alone: python -m tests.benchmarks.rescan [DIRECTORY]
The generated libraries are kept in DIRECTORY, and the next run reuses them.

On Linux, a command's peak memory starts at that of its parent process. Each command is therefore
started by a new, small process, and only `build_library` imports Podoba, NumPy and Pillow.
"""

import hashlib
import io
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from itertools import batched
from pathlib import Path

FILE_COUNTS = (10_000, 100_000)
FILES_PER_DIRECTORY = 1000
IMPORT_BATCH_SIZE = 500
RUN_COUNT = 5
COMPLETION_MARKER_FILE = "complete"


def build_library(directory, file_count):
    """Write `file_count` files to `directory`/photos, and their records to `directory`/library.

    Only one generated image is indexed, with the `fast` profile. Each file gets a copy of its
    record and signatures, through the operations that restore a backup.
    """
    import numpy as np
    from PIL import Image

    from podoba import Library
    from podoba_core.contracts.documents.records import generate_image_id
    from podoba_core.contracts.rpc import indexing
    from podoba_core.contracts.rpc.operation import CollectionRequest
    from podoba_core.media.paths import encode_file_uri
    from podoba_core.media.walk import format_file_version
    from tests.benchmarks.common import get_library_bus

    buffer = io.BytesIO()
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    Image.fromarray(pixels).save(buffer, "JPEG")
    seed_content = buffer.getvalue()

    def write_file(seed_image, index):
        """Write one file, and return a copy of `seed_image` whose record describes it."""
        path = directory / f"photos/{index // FILES_PER_DIRECTORY}/IMG_{index:06}.jpg"
        content = seed_content + str(index).encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        fields = {
            "id": generate_image_id(encode_file_uri(path)),
            "source": str(path),
            "location": encode_file_uri(path),
            "generation": uuid.uuid4().hex,
            "bytes": len(content),
            "sha256": hashlib.sha256(content).hexdigest(),
            "device": path.stat().st_dev,
            "file_version": format_file_version(path.stat()),
        }
        record = seed_image.record.model_copy(update=fields)
        return seed_image.model_copy(update={"record": record})

    with Library(directory / "library", "seed") as library:
        library.add(seed_content, profile="fast")
        bus = get_library_bus(library)
        export = bus.call(indexing.EXPORT_BATCH, indexing.ExportRequest(collection="seed"))
        (seed_image,) = export.images
        collection = bus.call(indexing.GET_COLLECTION, CollectionRequest(collection="seed"))
        library.drop()
        bus.call(indexing.BEGIN_RESTORE, collection.model_copy(update={"name": "default"}))
        for indices in batched(range(file_count), IMPORT_BATCH_SIZE):
            images = [write_file(seed_image, index) for index in indices]
            batch = indexing.ExportBatch(collection="default", images=images)
            bus.call(indexing.IMPORT_BATCH, batch)
        bus.call(indexing.END_RESTORE, CollectionRequest(collection="default"))
    (directory / COMPLETION_MARKER_FILE).touch()


def measure_rescan(directory, file_count):
    """Return the command's wall-clock seconds, CPU seconds and peak resident megabytes."""
    arguments = ["index", directory / "photos", "--library", directory / "library", "--json"]
    command = [sys.executable, "-m", "podoba", *arguments]
    # The generated index is not optimized, and optimizing it is not part of a rescan.
    environment = os.environ | {"PODOBA_OPTIMIZE_AFTER": str(10 * file_count)}
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, env=environment)
    output = process.stdout.read()
    _, exit_status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start_time
    assert (exit_status, json.loads(output)["unchanged"]) == (0, file_count), output
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def run_in_new_process(function, *arguments):
    """Return `function(*arguments)`, from a process that shares no memory with this one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def main(data_directory, work_directory):
    print(f"\nA rescan of unchanged files, median of {RUN_COUNT} runs\n")
    print("| files | s | CPU s | peak resident MB |\n|---|---|---|---|", flush=True)
    for file_count in FILE_COUNTS:
        directory = work_directory.resolve() / str(file_count)
        if not (directory / COMPLETION_MARKER_FILE).exists():
            run_in_new_process(build_library, directory, file_count)
        runs = [run_in_new_process(measure_rescan, directory, file_count) for _ in range(RUN_COUNT)]
        seconds, cpu_seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
        print(
            f"| {file_count:,} | {seconds:.1f} | {cpu_seconds:.1f} | {megabytes:.0f} |", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="podoba-bench-") as temporary_directory:
        main(None, Path(sys.argv[1] if len(sys.argv) > 1 else temporary_directory))
