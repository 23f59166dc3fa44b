"""Benchmark each segmenter on BSDS500's validation photos, against scikit-image's Felzenszwalb."""

import time
from functools import partial

import cv2
import numpy as np
from PIL import Image
from skimage.segmentation import felzenszwalb

from podoba.evaluation.directory.segmentation import (
    compute_segmentation_metrics,
    find_ground_truth_maps,
)
from podoba_core.media.codec import decode_rgb, encode_thumbnail
from podoba_core.vision.segment.segmenters import SEGMENTERS
from tests.benchmarks.common import print_table
from tests.support.images import decode_content

FELZENSZWALB_PARAMETERS = {"scale": 500, "sigma": 0.8, "min_size": 1000}


def evaluate_segmenter(row_name, segment, rgb_images, ground_truths):
    """Return the table row of `segment`, a function from RGB pixels to a label map.

    `ground_truths` has, for each of `rgb_images`, the paths of its annotators' label maps.
    """
    segment(rgb_images[0])  # warm-up
    scores, region_counts, durations = [], [], []
    for rgb, ground_truth_paths in zip(rgb_images, ground_truths, strict=True):
        start_time = time.thread_time()
        labels = segment(rgb)
        durations.append(time.thread_time() - start_time)
        scores.append(compute_segmentation_metrics(labels, ground_truth_paths))
        region_counts.append(labels.max() + 1)
    held_out_rand_index, held_out_covering, _ = np.mean(scores[1::2], axis=0)
    return (
        row_name,
        *(f"{score:.3f}" for score in np.mean(scores, axis=0)),
        f"{held_out_rand_index:.3f}; {held_out_covering:.3f}",
        f"{np.mean(region_counts):.0f}",
        f"{np.median(durations) * 1000:.0f}",
    )


def load_thumbnail(path):
    """Return the RGB pixels of the thumbnail that Podoba would store for the file at `path`."""
    return decode_rgb(encode_thumbnail(decode_content(path.read_bytes()).image))


def evaluate_segmenters(bsds_directory):
    """Yield the rows of Felzenszwalb on the originals, and of each segmenter on the thumbnails."""
    ground_truths_by_path = find_ground_truth_maps(bsds_directory)
    ground_truths = ground_truths_by_path.values()
    originals = [np.asarray(Image.open(path)) for path in ground_truths_by_path]
    baseline = partial(felzenszwalb, **FELZENSZWALB_PARAMETERS)
    yield evaluate_segmenter("Felzenszwalb", baseline, originals, ground_truths)
    thumbnails = [load_thumbnail(path) for path in ground_truths_by_path]
    for method, segmenter in SEGMENTERS.items():
        yield evaluate_segmenter(f"`{method}`", segmenter.segment, thumbnails, ground_truths)


def main(data_directory, work_directory):
    cv2.setNumThreads(1)
    columns = ("", "PRI", "covering", "variation", "untouched half", "regions", "ms")
    print_table("Segmenters", columns, evaluate_segmenters(data_directory / "bsds"))
