"""Timing, table output and dataset helpers that the benchmark suites share."""

import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from podoba_core.pipeline.signatures import fetch_signatures
from podoba_core.vision.image import Picture
from podoba_core.vision.ranking.retrieval_metrics import (
    compute_average_precision,
    compute_bulls_eye_score,
)
from tests.support.images import decode_content

BASELINE_PYTHON = Path(__file__).parents[2] / ".venv-peers/bin/python"
IMAGE_SUFFIXES = (".jpg", ".png", ".gif")


class RankingResult(NamedTuple):
    """A descriptor's retrieval quality and cost on one collection."""

    mean_average_precision: float
    bulls_eye_score: float
    microseconds_per_pair: float
    mean_signature_bytes: float


def print_table(title, columns, rows):
    """Print a Markdown table. If `rows` is a generator, each row is printed when it is ready."""
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def measure_seconds(function, /, *arguments, **keywords):
    """Return the wall-clock seconds of `function(*arguments, **keywords)`."""
    start_time = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start_time


def measure_median_ms(function, arguments):
    """Call `function` once with each of `arguments`, and return the median milliseconds."""
    return statistics.median(measure_seconds(function, argument) for argument in arguments) * 1000


def run_baseline(script_name, *arguments):
    """Run a script of peers/ in the baselines' virtual environment, and return its stdout."""
    script_path = Path(__file__).parent / f"peers/{script_name}.py"
    command = [BASELINE_PYTHON, script_path, *arguments]
    return subprocess.run(command, check=True, capture_output=True).stdout


def list_image_files(directory):
    """Return the sorted paths of the images in `directory` and its subdirectories."""
    return sorted(path for path in directory.rglob("*") if path.suffix in IMAGE_SUFFIXES)


def list_training_classes(dataset_directory):
    """Return the classes on which parameters were fitted: every other one, sorted by name."""
    return sorted(path.name for path in dataset_directory.iterdir())[::2]


def load_rgb_image(path):
    """Return the (height, width, 3) uint8 pixels of a file, as Podoba decodes it for indexing."""
    return decode_content(path.read_bytes()).image.rgb


def write_distinct_copies(source_paths, file_count, output_directory):
    """Write `file_count` copies of `source_paths`, round-robin, and return `output_directory`.

    Each copy ends in unique bytes that decoders ignore, so no two have the same content hash.
    """
    output_directory.mkdir()
    for index in range(file_count):
        content = source_paths[index % len(source_paths)].read_bytes()
        (output_directory / f"{index}.jpg").write_bytes(content + str(index).encode())
    return output_directory


def get_library_bus(library):
    """Return the message bus of a `Library` that this process owns."""
    library.collections()  # the first call starts the gateway
    return library.connection.node.gateway.bus


def load_stored_signatures(library, descriptor):
    """Return the collection's images, sorted by source, and their packed signatures."""
    images = sorted(library.images(), key=lambda image: image.source)
    image_ids = [image.id for image in images]
    signatures_by_id = fetch_signatures(
        get_library_bus(library), library.name, image_ids, [descriptor.key]
    )
    return images, [signatures[descriptor.key] for signatures in signatures_by_id.values()]


def evaluate_exhaustive_ranking(library, descriptor, query_step):
    """Rank the whole collection for every `query_step`-th image, and return a `RankingResult`.

    An image's class is its first label. The time per pair is the median CPU time.
    """
    images, packed_signatures = load_stored_signatures(library, descriptor)
    classes = np.array([image.labels[0] for image in images])
    signatures = descriptor.unpack(packed_signatures)
    scores, pair_microseconds = [], []
    for query_index in range(0, len(signatures), query_step):
        query = signatures[query_index : query_index + 1]
        start_time = time.thread_time()
        distances = descriptor.compute_distances(query, signatures)[0]
        pair_microseconds.append((time.thread_time() - start_time) / len(signatures) * 1e6)
        ranking = distances.argsort(stable=True)
        is_relevant = classes[ranking[ranking != query_index]] == classes[query_index]
        relevant_count = is_relevant.sum()
        average_precision = compute_average_precision(is_relevant, relevant_count)
        scores.append((average_precision, compute_bulls_eye_score(is_relevant, relevant_count)))
    mean_average_precision, bulls_eye_score = np.mean(scores, axis=0)
    return RankingResult(
        mean_average_precision,
        bulls_eye_score,
        microseconds_per_pair=np.median(pair_microseconds),
        mean_signature_bytes=np.mean([len(packed) for packed in packed_signatures]),
    )


def measure_extraction_ms(descriptor, rgb_images, run_model=None):
    """Return the mean CPU milliseconds to extract a signature from decoded pixels, on one core.

    The first image is only a warm-up. No intermediate result is shared with other descriptors.
    """
    descriptor.extract(Picture(rgb_images[0], run_model=run_model))
    images = [Picture(rgb, run_model=run_model) for rgb in rgb_images[1:]]
    start_time = time.thread_time()
    for image in images:
        descriptor.extract(image)
    return (time.thread_time() - start_time) / len(images) * 1000
