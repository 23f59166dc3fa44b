"""Benchmark retrieval quality on whole datasets, and on their held-out classes."""

import numpy as np

from podoba import Library
from podoba_core.vision.ranking import retrieval_metrics
from tests.benchmarks.common import list_image_files, print_table, run_baseline

DATASETS = ("corel1k", "ukbench", "caltech")
PLANS = ("standard", "fast")
# The dataset and the metric of each column.
COLUMNS = (("corel1k", "mAP"), ("ukbench", "N-S"), ("caltech", "mAP"), ("corel1k", "P@20"))
FULL_SUBSET, HELD_OUT_SUBSET = "whole", "untouched half"


def evaluate_baseline(vectors, classes):
    """Return the metrics of ranking (n, d) `vectors` by cosine similarity, given (n,) `classes`."""
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    scores = []
    for query_index, similarities in enumerate(vectors @ vectors.T):
        ranking = np.argsort(-similarities)
        is_relevant = classes[ranking[ranking != query_index]] == classes[query_index]
        scores.append(
            (
                retrieval_metrics.compute_average_precision(is_relevant, is_relevant.sum()),
                retrieval_metrics.compute_precision_at_k(is_relevant, 20),
                retrieval_metrics.compute_ns_score(is_relevant),
            )
        )
    return dict(zip(("mAP", "P@20", "N-S"), np.mean(scores, axis=0), strict=True))


def evaluate_methods(library, baseline_vectors, classes):
    """Return the metrics of the baseline and of each plan, by row name."""
    metrics_by_method = {"plain stack": evaluate_baseline(baseline_vectors, classes)}
    for plan in PLANS:
        evaluation = library.evaluate(plan=plan)
        metrics_by_method[f"`{plan}`"] = {
            "mAP": evaluation.map,
            "P@20": evaluation.precision_at[20],
            "N-S": evaluation.ns,
        }
    return metrics_by_method


def evaluate_dataset(dataset_directory, work_directory):
    """Return the metrics by subset and method."""
    classes = np.array([path.parent.name for path in list_image_files(dataset_directory)])
    training_classes = sorted(set(classes.tolist()))[::2]
    is_held_out = ~np.isin(classes, training_classes)
    vectors_path = work_directory / "vectors.npy"
    run_baseline("plain_stack", dataset_directory, vectors_path)
    vectors = np.load(vectors_path)
    with Library(work_directory / "library", dataset_directory.name) as library:
        library.index(dataset_directory, labels_from_folders=True)
        full_metrics = evaluate_methods(library, vectors, classes)
        library.remove(where={"label": training_classes})
        held_out_metrics = evaluate_methods(library, vectors[is_held_out], classes[is_held_out])
    return {FULL_SUBSET: full_metrics, HELD_OUT_SUBSET: held_out_metrics}


def main(data_directory, work_directory):
    results = {
        dataset: evaluate_dataset(data_directory / dataset, work_directory) for dataset in DATASETS
    }
    column_names = ["", *(f"{dataset} {metric}" for dataset, metric in COLUMNS)]
    for subset in (FULL_SUBSET, HELD_OUT_SUBSET):
        rows = []
        for method in results["corel1k"][subset]:
            scores = [results[dataset][subset][method][metric] for dataset, metric in COLUMNS]
            rows.append([method, *(f"{score:.3f}" for score in scores)])
        print_table(f"Quality, {subset}", column_names, rows)
