"""Benchmark search by generated sketches, in one collection of silhouettes and photos."""

import time
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from podoba import Library, errors
from podoba.evaluation.directory.segmentation import find_ground_truth_maps
from podoba_core.vision.shape.silhouette_extraction import extract_silhouette_mask
from tests.benchmarks.common import list_image_files, print_table
from tests.support.images import decode_content
from tests.support.sketches import (
    generate_color_sketch,
    generate_line_sketch,
    generate_outline_sketch,
    simulate_paper_photo,
)

OUTLINE_QUERY_STEP = 5
PAPER_QUERY_STEP = 3
MPEG7_CLASS_SIZE = 20


@dataclass(frozen=True)
class SketchQuery:
    """A sketch and its ground truth.

    Attributes
    ----------
    sketch
        The sketch's pixels.
    relevant_source
        A substring of the source of every relevant hit.
    is_held_out
        Whether its class or image was excluded when parameters were fitted.
    excluded_source
        A source that the search filters out. The default matches no image.
    """

    sketch: np.ndarray
    relevant_source: str
    is_held_out: bool
    excluded_source: str = "none"


def evaluate_sketch_queries(library, row_name, queries):
    """Return the table row: success at ranks 1 and 10, overall and held out, and the latency."""
    first_relevant_ranks, durations = [], []
    for query in queries:
        source_filter = {"source": {"ne": query.excluded_source}}
        start_time = time.perf_counter()
        try:
            hits = library.search(sketch=query.sketch, where=source_filter).hits
        except errors.Invalid:  # a rejected sketch counts as a miss
            hits = []
        durations.append(time.perf_counter() - start_time)
        relevant_ranks = [
            rank for rank, hit in enumerate(hits) if query.relevant_source in hit.source
        ]
        first_relevant_ranks.append(min(relevant_ranks, default=np.inf))
    all_ranks = np.array(first_relevant_ranks)
    held_out_ranks = all_ranks[[query.is_held_out for query in queries]]
    success_rates = [
        f"{(ranks < k).mean():.0%}" for ranks in (all_ranks, held_out_ranks) for k in (1, 10)
    ]
    return row_name, len(queries), *success_rates, f"{np.median(durations) * 1000:.0f}"


def build_outline_queries(mpeg7_directory):
    """Return sketches of silhouettes. Each must retrieve another member of its class."""
    paths = list_image_files(mpeg7_directory)
    queries = []
    for index in range(0, len(paths), OUTLINE_QUERY_STEP):
        path = paths[index]
        mask = extract_silhouette_mask(decode_content(path.read_bytes()).image)
        class_index = index // MPEG7_CLASS_SIZE
        queries.append(
            SketchQuery(
                generate_outline_sketch(mask, seed=index),
                relevant_source=f"{path.parent}/",
                is_held_out=class_index % 2 == 1,
                excluded_source=str(path),
            )
        )
    return queries


def build_scene_queries(bsds_directory):
    """Return line sketches and color sketches of photos. Each must retrieve its photo."""
    line_queries, color_queries = [], []
    ground_truths_by_path = find_ground_truth_maps(bsds_directory)
    for index, (path, ground_truth_paths) in enumerate(ground_truths_by_path.items()):
        labels, rgb = np.asarray(Image.open(ground_truth_paths[0])), np.asarray(Image.open(path))
        line_sketch = generate_line_sketch(labels, seed=index)
        color_sketch = generate_color_sketch(labels, rgb, seed=index)
        is_held_out = index % 2 == 1
        line_queries.append(SketchQuery(line_sketch, str(path), is_held_out))
        color_queries.append(SketchQuery(color_sketch, str(path), is_held_out))
    return line_queries, color_queries


def evaluate_sketch_types(library, data_directory):
    """Yield a table row for each type of sketch."""
    outline_queries = build_outline_queries((data_directory / "mpeg7").resolve())
    yield evaluate_sketch_queries(library, "Outlines", outline_queries)
    paper_queries = [
        replace(query, sketch=simulate_paper_photo(query.sketch, seed=index))
        for index, query in enumerate(outline_queries[::PAPER_QUERY_STEP])
    ]
    yield evaluate_sketch_queries(library, "The same, as photos of pencil", paper_queries)
    line_queries, color_queries = build_scene_queries((data_directory / "bsds").resolve())
    yield evaluate_sketch_queries(library, "Scenes in lines", line_queries)
    yield evaluate_sketch_queries(library, "Scenes in colours", color_queries)


def main(data_directory, work_directory):
    directories = [data_directory / dataset for dataset in ("mpeg7", "corel1k", "bsds/images")]
    with Library(work_directory / "library") as library:
        library.index(directories, profile="fast", descriptors="sketch")
        columns = ("", "sketches", "first", "in 10", "untouched: first", "in 10", "median ms")
        print_table("Sketches", columns, evaluate_sketch_types(library, data_directory))
