"""Benchmark duplicate detection on the `copies` dataset, against a perceptual hash."""

import csv
from pathlib import Path

import numpy as np

from podoba import Library
from podoba_core.vision.ranking.retrieval_metrics import compute_precision_recall_f1
from tests.benchmarks.common import measure_seconds, print_table, run_baseline
from tests.support.processes import run_cli

HAMMING_THRESHOLDS = range(24)
PROFILES_AND_METHODS = (("standard", "verified"), ("fast", "verified"), ("fast", "gist"))
COLUMNS = (
    "",
    "precision",
    "recall",
    "strays",
    "untouched half",
    "index, s",
    "group, s",
    "both, s",
)


def evaluate_phash_baseline(image_directory, group_by_filename, work_directory):
    """Return the table row of pHash, at the Hamming threshold with the highest F1."""
    distances_path = work_directory / "distances.npy"
    seconds = measure_seconds(run_baseline, "plain_hashes", image_directory, distances_path)
    groups = np.array([group_by_filename[filename] for filename in sorted(group_by_filename)])
    pairs = np.triu_indices(len(groups), 1)
    distances = np.load(distances_path)[pairs]
    is_duplicate = (groups[:, None] == groups)[pairs]

    def compute_metrics(threshold):
        is_predicted = distances <= threshold
        return compute_precision_recall_f1(
            is_duplicate[is_predicted].sum(), is_predicted.sum(), is_duplicate.sum()
        )

    best_metrics = max(map(compute_metrics, HAMMING_THRESHOLDS), key=lambda metrics: metrics["f1"])
    empty_cells = ("", "", "", "")
    return (
        "pHash, at its best threshold",
        f"{best_metrics['precision']:.3f}",
        f"{best_metrics['recall']:.3f}",
        *empty_cells,
        f"{seconds:.1f}",
    )


def evaluate_duplicate_detection(dataset_directory, work_directory):
    """Yield a table row for pHash, and one for each profile and grouping method."""
    image_directory = dataset_directory / "images"
    with (dataset_directory / "truth.csv").open() as stream:
        group_by_filename = {row["file"]: row["group"] for row in csv.DictReader(stream)}
    training_groups = sorted(set(group_by_filename.values()))[::2]
    yield evaluate_phash_baseline(image_directory, group_by_filename, work_directory)

    for profile, method in PROFILES_AND_METHODS:
        library_directory = work_directory / f"{profile}-{method}"
        indexing_seconds = measure_seconds(
            run_cli, "index", image_directory, "--profile", profile, library=library_directory
        )
        grouping_seconds = measure_seconds(
            run_cli, "duplicates", "--method", method, library=library_directory
        )
        with Library(library_directory) as library:
            library.change(
                {"id": image.id, "labels": [group_by_filename[Path(image.source).name]]}
                for image in library.images()
            )
            metrics = library.assess("copies", grouping=method).figures
            library.remove(where={"label": training_groups})
            held_out_metrics = library.assess("copies", grouping=method).figures
        yield (
            "`gist`" if method == "gist" else f"`{profile}`",
            f"{metrics['precision']:.3f}",
            f"{metrics['recall']:.3f}",
            metrics["strays"],
            f"{held_out_metrics['precision']:.3f}; {held_out_metrics['recall']:.3f}",
            f"{indexing_seconds:.1f}",
            f"{grouping_seconds:.1f}",
            f"{indexing_seconds + grouping_seconds:.1f}",
        )


def main(data_directory, work_directory):
    rows = evaluate_duplicate_detection(data_directory / "copies", work_directory)
    print_table("Copies", COLUMNS, rows)
