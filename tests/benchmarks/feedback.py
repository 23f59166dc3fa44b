"""Benchmark relevance feedback with a simulated user, templates, concepts and browsing."""

from collections import defaultdict

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

from podoba import Library
from podoba.evaluation.directory.feedback_simulation import find_secondary_labels
from podoba_core.vision.browse.overview import MAP_METHOD_SUMMARIES
from podoba_core.vision.feedback.methods import FEEDBACK_METHODS
from tests.benchmarks.common import print_table

# The format specification of each metric that `assess_feedback` reports for a round.
ROUND_METRIC_FORMATS = {
    "misses_without": ".2f",
    "misses": ".2f",
    "fewer": ".0%",
    "wrong_without": ".1f",
    "wrong": ".1f",
}
TEMPLATE_EXAMPLE_COUNT = 3
MIN_CLASS_SIZE = 6
MAP_NEIGHBOR_COUNT = 10


def evaluate_feedback_methods(dataset_name, collection, plan, target_labels_by_id):
    """Yield each method's metrics after one and two rounds.

    `target_labels_by_id` maps a query's id to the labels that the simulated user searches for.
    """
    for method in FEEDBACK_METHODS:
        metrics = collection.assess_feedback(
            plan=plan, method=method, wanted=target_labels_by_id
        ).figures
        cells = [
            "; ".join(
                format(metrics[f"round_{round_number}_{metric_name}"], format_spec)
                for round_number in (1, 2)
            )
            for metric_name, format_spec in ROUND_METRIC_FORMATS.items()
        ]
        yield dataset_name, f"`{method}`", metrics["queries"], *cells


def evaluate_templates(dataset_name, collection, ids_by_label):
    """Return the table row of templates trained on three images a class, which are not scored.

    For precision, any match with the label is correct. Recall counts only `ids_by_label`.
    """
    correct_count = match_count = recalled_count = relevant_count = 0
    for label, class_ids in ids_by_label.items():
        step = len(class_ids) // TEMPLATE_EXAMPLE_COUNT
        example_ids = set(class_ids[1::step][:TEMPLATE_EXAMPLE_COUNT])
        collection.save_template("t", {"like": sorted(example_ids)})
        matches = [
            image for image in collection.images("template=t") if image.id not in example_ids
        ]
        correct_count += sum(label in image.labels for image in matches)
        match_count += len(matches)
        recalled_count += sum(image.id in class_ids for image in matches)
        relevant_count += len(class_ids) - TEMPLATE_EXAMPLE_COUNT
    precision = correct_count / match_count if match_count else np.nan
    recall = recalled_count / relevant_count
    return dataset_name, len(ids_by_label), f"{precision:.2f}", f"{recall:.2f}"


def group_by_primary_label(images, secondary_labels_by_id):
    """Return image ids by primary label, for labels with at least `MIN_CLASS_SIZE` images."""
    ids_by_label = defaultdict(list)
    for image in images:
        for label in set(image.labels) - set(secondary_labels_by_id.get(image.id, [])):
            ids_by_label[label].append(image.id)
    return {label: ids for label, ids in ids_by_label.items() if len(ids) >= MIN_CLASS_SIZE}


def evaluate_map_layouts(collection, images):
    """Yield each map method's neighbor purity, cluster count and normalized mutual information.

    Neighbor purity is the fraction of an image's nearest neighbors on the map that have its label.
    """
    label_by_id = {image.id: image.labels[0] for image in images}
    for method in MAP_METHOD_SUMMARIES:
        overview = collection.browse(map=method)
        labels = np.array([label_by_id[image.id] for image in overview.images])
        positions = np.array([complex(image.x, image.y) for image in overview.images])
        distances = np.abs(positions[:, None] - positions)
        neighbors = distances.argsort(1)[:, 1 : MAP_NEIGHBOR_COUNT + 1]
        purity = (labels[neighbors] == labels[:, None]).mean()
        nmi = normalized_mutual_info_score(labels, [image.cluster for image in overview.images])
        yield f"`{method}`", f"{purity:.3f}", len(overview.clusters), f"{nmi:.3f}"


def main(data_directory, work_directory):
    msrc_directory = data_directory / "msrc"
    with Library(work_directory, "corel") as corel:
        corel.index(
            data_directory / "corel1k",
            profile="standard",
            descriptors="classic",
            labels_from_folders=True,
        )
        msrc = corel.collection("msrc")
        msrc.index(msrc_directory / "images", labels=msrc_directory / "labels.csv")
        corel_images = sorted(corel.images(), key=lambda image: image.source)
        msrc_images = sorted(msrc.images(), key=lambda image: image.source)

        # The methods were fitted on the images at even indices, so the queries are at odd ones.
        corel_targets = {image.id: image.labels for image in corel_images[1::4]}
        msrc_targets = find_secondary_labels(msrc_directory, msrc_images[1::2])
        rows = [
            *evaluate_feedback_methods("corel1k", corel, "classic", corel_targets),
            *evaluate_feedback_methods("msrc", msrc, None, msrc_targets),
        ]
        columns = ("", "", "queries", "misses without", "misses", "fewer", "wrong without", "wrong")
        print_table("Feedback, after one round; after two", columns, rows)
        print_table("Concepts on msrc", ("", ""), msrc.assess("concepts").figures.items())

        secondary_labels = find_secondary_labels(msrc_directory, msrc_images)
        rows = [
            evaluate_templates("corel1k", corel, group_by_primary_label(corel_images, {})),
            evaluate_templates("msrc", msrc, group_by_primary_label(msrc_images, secondary_labels)),
        ]
        print_table("Templates", ("", "classes", "precision", "recall"), rows)
        columns = ("", "classmates", "clusters", "NMI")
        print_table("Browsing", columns, evaluate_map_layouts(corel, corel_images))
