"""Evaluation of segmenters against ground-truth label maps.

A dataset directory has images/NAME.jpg, and for each image one or more label maps,
segments/NAME.png or segments/NAME-N.png.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from podoba.client.collection import Collection
from podoba.evaluation.directory.label_maps import read_label_map
from podoba_core.contracts.api.evaluation import Assessment
from podoba_core.contracts.api.regions import DEFAULT_SEGMENTER
from podoba_core.contracts.errors import Invalid
from podoba_core.media.codec import decode_label_map
from podoba_core.vision.arrays import Array
from podoba_core.vision.segment import metrics

SEGMENTATION_METRICS = {
    "pri": metrics.compute_rand_index,
    "covering": metrics.compute_segmentation_covering,
    "variation": metrics.compute_variation_of_information,
}


def find_ground_truth_maps(directory: Path) -> dict[Path, list[Path]]:
    """Return the label maps' paths by image path, for each image that has any."""
    map_paths_by_stem = defaultdict(list)
    for map_path in sorted((directory / "segments").glob("*.png")):
        map_paths_by_stem[map_path.stem].append(map_path)
        map_paths_by_stem[map_path.stem.rpartition("-")[0]].append(map_path)
    map_paths_by_image = {
        image_path: map_paths_by_stem[image_path.stem]
        for image_path in sorted((directory / "images").glob("*"))
        if map_paths_by_stem[image_path.stem]
    }
    if not map_paths_by_image:
        raise Invalid(
            f"{directory} needs images/NAME.jpg, each with label maps segments/NAME-N.png"
        )
    return map_paths_by_image


def _read_ground_truth(path: Path) -> Array:
    """Return a (height, width) array that numbers a label map's distinct colors from 0."""
    pixels = read_label_map(path)
    channel_weights = 256 ** np.arange(pixels[0, 0].size)
    packed_colors = pixels.reshape(*pixels.shape[:2], -1) @ channel_weights
    return np.asarray(np.unique(packed_colors, return_inverse=True)[1])


def compute_segmentation_metrics(labels: Array, ground_truth_paths: Sequence[Path]) -> list[float]:
    """Compute each of `SEGMENTATION_METRICS`, averaged over the ground-truth label maps.

    `labels` is a (height, width) array of region numbers. It is resized to each map's size.
    """
    metric_rows = []
    for ground_truth in map(_read_ground_truth, ground_truth_paths):
        resized_image = Image.fromarray(labels.astype(np.int32)).resize(
            ground_truth.shape[::-1], Image.Resampling.NEAREST
        )
        resized_labels = np.asarray(resized_image)
        metric_rows.append(
            [metric(resized_labels, ground_truth) for metric in SEGMENTATION_METRICS.values()]
        )
    return list(np.mean(metric_rows, axis=0).tolist())


def evaluate_segmenters(
    collection: Collection, directory: Path, methods: Sequence[str]
) -> Iterator[Assessment]:
    """Yield an assessment of each segmenter in `methods`, or else of the default one.

    It has the means of `SEGMENTATION_METRICS` and of the region count, and the median time.
    """
    map_paths_by_image = find_ground_truth_maps(directory)
    metric_names = [*SEGMENTATION_METRICS, "regions"]
    for method in methods or [DEFAULT_SEGMENTER]:
        metric_rows, durations_seconds = [], []
        for image_path, map_paths in map_paths_by_image.items():
            start_time = time.perf_counter()
            segmentation = collection.segment(image_path, method=method, labels=True)
            durations_seconds.append(time.perf_counter() - start_time)
            scores = compute_segmentation_metrics(decode_label_map(segmentation.labels), map_paths)
            metric_rows.append([*scores, len(segmentation.regions)])
        means = np.mean(metric_rows, axis=0).round(3).tolist()
        summary = dict(zip(metric_names, means, strict=True))
        summary["milliseconds"] = round(float(np.median(durations_seconds)) * 1000)
        yield Assessment(task="segments", method=method, images=len(metric_rows), figures=summary)
