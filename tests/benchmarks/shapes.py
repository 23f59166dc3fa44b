"""Benchmark every shape descriptor and the `shape` plan on mpeg7."""

import numpy as np

from podoba import Library
from podoba_core.vision import registry
from podoba_core.vision.shape.descriptors import SHAPE_DESCRIPTORS
from podoba_core.vision.shape.silhouette_geometry import Silhouette
from tests.benchmarks.advice import DESCRIPTOR_ADVICE
from tests.benchmarks.common import (
    evaluate_exhaustive_ranking,
    list_image_files,
    list_training_classes,
    load_rgb_image,
    load_stored_signatures,
    measure_extraction_ms,
    measure_median_ms,
    measure_seconds,
    print_table,
    run_baseline,
)

QUERY_STEP = 7
QUERY_STEP_OVERRIDES = {"shape-context": 21}  # too slow for more queries
BASELINE_SAMPLE_STEP = 35
BASELINE_POINT_COUNT = 100
CANDIDATE_COUNTS = (100, 400)
ELASTIC_NEIGHBOR_COUNT = 10
# Every shape descriptor has these invariances, so the table lists only the others.
COMMON_INVARIANCES = {"shift", "scale", "start", "noise"}
DESCRIPTOR_COLUMNS = (
    "",
    "bull's-eye",
    "extract, ms",
    "a pair, µs",
    "bytes",
    "indexed",
    "also ignores",
    "Choose it for",
)


def evaluate_shape_descriptors(library, image_paths):
    """Yield the rows of the table in docs/shapes.md."""
    rgb_images = [load_rgb_image(path) for path in image_paths[::20]]
    for descriptor in SHAPE_DESCRIPTORS:
        query_step = QUERY_STEP_OVERRIDES.get(descriptor.name, QUERY_STEP)
        result = evaluate_exhaustive_ranking(library, descriptor, query_step)
        assert set(descriptor.invariant_to) >= COMMON_INVARIANCES
        other_invariances = [
            invariance
            for invariance in descriptor.invariant_to
            if invariance not in COMMON_INVARIANCES
        ]
        yield (
            f"`{descriptor.name}`",
            f"{result.bulls_eye_score:.3f}",
            f"{measure_extraction_ms(descriptor, rgb_images):.1f}",
            f"{result.microseconds_per_pair:.1f}",
            f"{result.mean_signature_bytes:,.0f}",
            "yes" if descriptor.embedding else "",
            ", ".join(other_invariances),
            DESCRIPTOR_ADVICE[descriptor.name],
        )


def rank_all_images(library, descriptor_name):
    """Return the n images, and the (query count, n) indices that sort them for each query."""
    descriptor = registry.named(descriptor_name)
    images, packed_signatures = load_stored_signatures(library, descriptor)
    signatures = descriptor.unpack(packed_signatures)
    distances = descriptor.compute_distances(signatures[::QUERY_STEP], signatures)
    return images, distances.argsort(stable=True)


def measure_first_stage_recall(library):
    """Yield each indexable descriptor's recall at `CANDIDATE_COUNTS`, for two sets of targets.

    The targets are the query's class, and its nearest neighbors by the elastic `contour-views`.
    """
    images, elastic_rankings = rank_all_images(library, "contour-views")
    classes = np.array([image.labels[0] for image in images])
    is_same_class = classes[::QUERY_STEP, None] == classes
    elastic_neighbors = elastic_rankings[:, :ELASTIC_NEIGHBOR_COUNT]
    for descriptor_name in ("shape-vector", "anchoring"):
        _, rankings = rank_all_images(library, descriptor_name)
        ranks = rankings.argsort()
        row = [f"`{descriptor_name}`"]
        for target_ranks in (ranks[is_same_class], np.take_along_axis(ranks, elastic_neighbors, 1)):
            row += [f"{(target_ranks < count).mean():.3f}" for count in CANDIDATE_COUNTS]
        yield row


def load_sampled_signatures(library, descriptor):
    """Return the unpacked signatures of every `BASELINE_SAMPLE_STEP`-th image."""
    _, packed_signatures = load_stored_signatures(library, descriptor)
    return descriptor.unpack(packed_signatures[::BASELINE_SAMPLE_STEP])


def compare_shape_context_with_opencv(library, work_directory):
    """Return OpenCV's and Podoba's milliseconds for one pair, and their ratio, as a table cell."""
    silhouettes = map(
        Silhouette.from_signature, load_sampled_signatures(library, registry.named("silhouette"))
    )
    outlines = np.array(
        [silhouette.sample_outline(BASELINE_POINT_COUNT) for silhouette in silhouettes]
    )
    outlines = outlines * 100 + 300 + 300j  # to pixel coordinates
    outlines_path = work_directory / "outlines.npy"
    np.save(outlines_path, np.stack([outlines.real, outlines.imag], -1))
    opencv_ms = float(run_baseline("plain_shape_context", outlines_path))

    descriptor = registry.named("shape-context")
    signatures = load_sampled_signatures(library, descriptor)
    podoba_ms = measure_median_ms(
        lambda index: descriptor.compute_distances(signatures[[index]], signatures[[index - 1]]),
        range(len(signatures)),
    )
    return f"{opencv_ms:.1f}; {podoba_ms:.2f}; {opencv_ms / podoba_ms:.1f}x"


def main(data_directory, work_directory):
    dataset_directory = data_directory / "mpeg7"
    image_paths = list_image_files(dataset_directory)
    with Library(work_directory / "library") as library:
        indexing_seconds = measure_seconds(
            library.index,
            dataset_directory,
            profile="fast",
            descriptors="shape",
            labels_from_folders=True,
        )
        query_ids = [image.id for image in library.images()][::QUERY_STEP]
        id_search_ms = measure_median_ms(
            lambda image_id: library.search(id=image_id, plan="shape"), query_ids
        )
        file_search_ms = measure_median_ms(
            lambda path: library.search(path, plan="shape"), image_paths[::QUERY_STEP]
        )
        library.index(descriptors="shape-context")
        opencv_comparison = compare_shape_context_with_opencv(library, work_directory)
        full_result = library.evaluate(plan="shape")

        library.index(descriptors=[descriptor.name for descriptor in SHAPE_DESCRIPTORS])
        rows = evaluate_shape_descriptors(library, image_paths)
        print_table("Shape methods", DESCRIPTOR_COLUMNS, rows)
        columns = ("", "class in 100", "in 400", "elastic top 10 in 100", "in 400")
        print_table("First stage's recall", columns, measure_first_stage_recall(library))

        library.remove(where={"label": list_training_classes(dataset_directory)})
        held_out_result = library.evaluate(plan="shape")
    summary = {
        "Bull's-eye; mAP": f"{full_result.bulls_eye:.3f}; {full_result.map:.3f}",
        "The untouched half alone": f"{held_out_result.bulls_eye:.3f}; {held_out_result.map:.3f}",
        "A search, median ms: by id; by file": f"{id_search_ms:.0f}; {file_search_ms:.0f}",
        "`--profile fast --with shape`, images/s": f"{len(image_paths) / indexing_seconds:.0f}",
        "A lone `shape-context` pair, ms: OpenCV; Podoba; ratio": opencv_comparison,
    }
    print_table("The `shape` plan", ("", ""), summary.items())
