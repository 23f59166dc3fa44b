"""Benchmark every descriptor except those of shapes, and the plans that need no neural network."""

import json

import numpy as np

from podoba import Library
from podoba.extraction.models.runner import OnnxModelRunner
from podoba_core.runtime.settings import Settings
from podoba_core.vision import registry
from tests.benchmarks.advice import DESCRIPTOR_ADVICE
from tests.benchmarks.common import (
    evaluate_exhaustive_ranking,
    list_image_files,
    list_training_classes,
    load_rgb_image,
    measure_extraction_ms,
    print_table,
    run_baseline,
)

QUERY_STEP = 3
TEXTURE_DATASETS = ("brodatz", "brodatz-rotated")
# The keyword arguments of `Library.evaluate`, by dataset and row name.
RANKINGS_BY_DATASET = {
    "corel1k": {
        "classic": {"plan": "classic"},
        "color": {"plan": "color"},
        "regions": {"plan": "regions"},
        "regions-irm": {"using": "regions-irm"},
    },
    **{
        dataset_name: {"texture": {"plan": "texture"}, "standard": {"plan": "standard"}}
        for dataset_name in TEXTURE_DATASETS
    },
}
DESCRIPTORS = [
    descriptor
    for descriptor in registry.get_current_descriptors().values()
    if descriptor.family != "shape"
]
DESCRIPTOR_COLUMNS = (
    "Name",
    "Family",
    "What it describes",
    "corel1k",
    "brodatz",
    "rotated",
    "extract, ms",
    "a pair, µs",
    "bytes",
    "Choose it for",
)


def evaluate_on_textures(library, descriptor):
    """Yield the formatted mAP on each texture dataset, or empty cells for other families."""
    for dataset_name in TEXTURE_DATASETS:
        if descriptor.family == "texture":
            collection = library.collection(dataset_name)
            result = evaluate_exhaustive_ranking(collection, descriptor, query_step=1)
            yield f"{result.mean_average_precision:.3f}"
        else:
            yield ""


def evaluate_descriptors(library, data_directory):
    """Yield the rows of the table in docs/descriptors.md."""
    sample_paths = list_image_files(data_directory / "corel1k")[::20]
    rgb_images = [load_rgb_image(path) for path in sample_paths]
    model_runner = OnnxModelRunner(Settings(), thread_count=1)
    for descriptor in sorted(
        DESCRIPTORS, key=lambda descriptor: (descriptor.family, descriptor.name)
    ):
        result = evaluate_exhaustive_ranking(library.collection("corel1k"), descriptor, QUERY_STEP)
        if descriptor.variant_of:  # it reads another descriptor's signature
            extraction_cell, size_cell = "", f"in `{descriptor.variant_of}`"
        else:
            extraction_ms = measure_extraction_ms(descriptor, rgb_images, model_runner.run_model)
            extraction_cell = f"{extraction_ms:.1f}"
            size_cell = f"{result.mean_signature_bytes:,.0f}"
        yield (
            f"`{descriptor.name}`",
            descriptor.family,
            descriptor.summary,
            f"{result.mean_average_precision:.3f}",
            *evaluate_on_textures(library, descriptor),
            extraction_cell,
            f"{result.microseconds_per_pair:.1f}",
            size_cell,
            DESCRIPTOR_ADVICE[descriptor.name],
        )


def evaluate_plans(library, data_directory):
    """Yield each plan's mAP and P@20, on all classes and on the held-out ones.

    This removes the training classes from the collections.
    """

    def evaluate_ranking(collection, options):
        evaluation = collection.evaluate(**options)
        return f"{evaluation.map:.3f}; {evaluation.precision_at[20]:.3f}"

    for dataset_name, rankings in RANKINGS_BY_DATASET.items():
        collection = library.collection(dataset_name)
        full_scores = [evaluate_ranking(collection, options) for options in rankings.values()]
        collection.remove(where={"label": list_training_classes(data_directory / dataset_name)})
        for (row_name, options), full_score in zip(rankings.items(), full_scores, strict=True):
            yield f"`{row_name}`", dataset_name, full_score, evaluate_ranking(collection, options)


def compare_with_baselines(data_directory, work_directory):
    """Yield the extraction milliseconds of Podoba, scikit-image and mahotas, by descriptor."""
    tiles = [load_rgb_image(path) for path in list_image_files(data_directory / "brodatz")[::4]]
    tiles_path = work_directory / "tiles.npy"
    np.save(tiles_path, np.array(tiles)[..., 0])
    baseline_ms = json.loads(run_baseline("plain_texture", tiles_path))
    for descriptor_name in ("haralick", "lbp"):
        podoba_ms = measure_extraction_ms(registry.named(descriptor_name), tiles)
        timings = (podoba_ms, *baseline_ms[descriptor_name].values())
        yield f"`{descriptor_name}`", *(f"{milliseconds:.2f}" for milliseconds in timings)


def main(data_directory, work_directory):
    rows = compare_with_baselines(data_directory, work_directory)
    print_table("Milliseconds a tile", ("", "Podoba", "scikit-image", "mahotas"), rows)
    with Library(work_directory / "library") as library:
        for dataset_name in RANKINGS_BY_DATASET:
            descriptor_names = [
                descriptor.name
                for descriptor in DESCRIPTORS
                if dataset_name not in TEXTURE_DATASETS or descriptor.family == "texture"
            ]
            library.collection(dataset_name).index(
                data_directory / dataset_name,
                descriptors=descriptor_names,
                labels_from_folders=True,
            )
        rows = evaluate_descriptors(library, data_directory)
        print_table("Descriptors", DESCRIPTOR_COLUMNS, rows)
        rows = evaluate_plans(library, data_directory)
        print_table("Plans", ("", "collection", "mAP; P@20", "untouched half"), rows)
