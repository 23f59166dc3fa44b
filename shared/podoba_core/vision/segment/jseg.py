"""JSEG segmentation: regions with a homogeneous mixture of a few color classes.

Deng and Manjunath, "Unsupervised segmentation of color-texture regions in images and video",
PAMI 23, 2001. The measure J is high where the classes in a window are spatially separated, as on a
boundary. Regions grow from the valleys of J, are split again at a finer scale, and are merged by
their class histograms.

Differences from the paper: a bilateral filter replaces peer group filtering, and regions grow by
watershed flooding.
"""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_luv
from podoba_core.vision.resize import resize_to_fit
from podoba_core.vision.segment import pixel_features
from podoba_core.vision.segment.label_maps import label_connected_components
from podoba_core.vision.segment.region_graph import merge_similar_regions
from podoba_core.vision.segment.watershed import UNLABELED, finalize_labels, flood_from_seeds

WORKING_SIDE_PIXELS = 160
MAX_COLOR_CLASSES = 12
COLOR_CLASS_SPREAD = 8.0  # the target RMS quantization error, in L*u*v* units
SCALES = ((8, 100), (4, 25))  # window radius and minimum seed area, in pixels
VALLEY_DEPTHS = (-0.6, -0.4, -0.2, 0.0, 0.2, 0.4)  # in standard deviations from a region's mean J
MERGE_THRESHOLD = 0.5
MIN_REGION_FRACTION = 0.01


def segment_jseg(rgb: Array) -> Array:
    """Segment an (H, W, 3) uint8 image, and return (H, W) labels 0..n-1."""
    luv = rgb_to_luv(resize_to_fit(rgb, WORKING_SIDE_PIXELS))
    luv = cv2.bilateralFilter(luv, d=5, sigmaColor=15, sigmaSpace=2)
    one_hot_classes = pixel_features.encode_one_hot(
        pixel_features.quantize_pixels(luv, MAX_COLOR_CLASSES, COLOR_CLASS_SPREAD)
    )
    labels = np.zeros(luv.shape[:2], np.int64)
    for radius, min_seed_area in SCALES:
        j_image = compute_j_image(one_hot_classes, radius)
        labels = flood_from_seeds(_find_seeds(j_image, labels, min_seed_area), j_image)
    labels = merge_similar_regions(labels, one_hot_classes, MERGE_THRESHOLD, MIN_REGION_FRACTION)
    return finalize_labels(labels, rgb)


def compute_j_image(one_hot_classes: Array, radius: int) -> Array:
    """Compute (H, W) J values from (H, W, K) one-hot classes.

    J is the between-class scatter of the pixel positions in a circular window, divided by their
    within-class scatter.
    """
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1].astype(np.float32)
    window = (np.hypot(y, x) <= radius + 0.5).astype(np.float32)
    counts, y_sums, x_sums = (
        np.atleast_3d(cv2.filter2D(one_hot_classes, -1, window * factor)) for factor in (1, y, x)
    )
    between_scatter = ((y_sums**2 + x_sums**2) / np.maximum(counts, 1)).sum(2)
    total_scatter = (window * (y**2 + x**2)).sum()
    within_scatter = np.maximum(total_scatter - between_scatter, 1)
    # Without rounding, the filter's numerical noise would create valleys in uniform areas.
    return np.asarray(np.round(between_scatter / within_scatter, 4))


def _find_seeds(j_image: Array, labels: Array, min_area: int) -> Array:
    """Return (H, W) seed labels at the valleys of J, and `UNLABELED` elsewhere.

    Each region of `labels` is thresholded at the depth that yields the most seeds of at least
    `min_area` pixels. A region that does not split is its own seed.
    """
    j_moments = np.column_stack([j_image.ravel(), j_image.ravel() ** 2])
    means, mean_squares = pixel_features.compute_group_means(labels.ravel(), j_moments).T
    deviations = np.sqrt(np.maximum(mean_squares - means**2, 0))
    seeds, best_counts = labels, np.ones(len(means))
    for depth in VALLEY_DEPTHS:
        is_valley = j_image <= (means + depth * deviations)[labels]
        components = label_connected_components(np.where(is_valley, labels, UNLABELED))
        is_seed = is_valley & (np.bincount(components.ravel()) >= min_area)[components]
        _, first_pixels = np.unique(components[is_seed], return_index=True)
        seed_counts = np.bincount(labels[is_seed][first_pixels], minlength=len(means))
        new_seeds = np.where(is_seed, components + seeds.max() + 1, UNLABELED)
        seeds = np.where((seed_counts > best_counts)[labels], new_seeds, seeds)
        best_counts = np.maximum(seed_counts, best_counts)
    is_labeled = seeds != UNLABELED
    seeds[is_labeled] = np.unique(seeds[is_labeled], return_inverse=True)[1]
    return seeds
