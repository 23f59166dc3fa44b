"""Segmentation by k-means with a connectivity constraint (KMCC).

Mezaris, Kompatsiaris and Strintzis, "An ontology approach to object-based image retrieval",
ICIP 2003. Each pixel is assigned to the region that is nearest in color, texture and position, with
the spatial distance discounted for large regions. Each connected component then becomes a region.

Differences from the paper: the initial regions come from ordinary k-means instead of a maximin
algorithm over blocks, and texture has two wavelet levels.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.distance.vectors import compute_squared_distances
from podoba_core.vision.filters import apply_gaussian_blur
from podoba_core.vision.resize import resize_to_fit
from podoba_core.vision.segment import pixel_features
from podoba_core.vision.segment.region_graph import merge_similar_regions
from podoba_core.vision.segment.watershed import finalize_labels

WORKING_SIDE_PIXELS = 100
INITIAL_CLUSTER_COUNT = 8
ITERATION_COUNT = 5
TEXTURE_WEIGHT = 2.0
POSITION_WEIGHT = 30.0
# Color is smoothed where the texture strength reaches both this value and this fraction of its
# maximum over the image.
MIN_TEXTURE_STRENGTH, MIN_RELATIVE_TEXTURE_STRENGTH = 14, 0.65
MERGE_THRESHOLD = 12.0
MIN_REGION_FRACTION = 0.0075


def segment_kmcc(rgb: Array) -> Array:
    """Segment an (H, W, 3) uint8 image, and return (H, W) labels 0..n-1."""
    lab = rgb_to_lab(resize_to_fit(rgb, WORKING_SIDE_PIXELS))
    details = pixel_features.compute_wavelet_frames(rgb_to_lab(rgb)[..., 0], 2)
    energy = apply_gaussian_blur(pixel_features.resize_like(np.square(details), lab), 1.5)
    texture = TEXTURE_WEIGHT * np.sqrt(energy)
    # Smoothing only strong texture keeps stripes in one region and other objects' edges sharp.
    strength = np.linalg.norm(texture, axis=2, keepdims=True)
    threshold = max(MIN_RELATIVE_TEXTURE_STRENGTH * strength.max(), MIN_TEXTURE_STRENGTH)
    color = np.where(strength >= threshold, apply_gaussian_blur(lab, 2), lab)
    features = np.dstack([color, texture])
    positions = pixel_features.compute_pixel_coordinates(features)
    clusters = pixel_features.quantize_pixels(features, INITIAL_CLUSTER_COUNT)
    labels = merge_similar_regions(clusters, features, 0, MIN_REGION_FRACTION)
    for _ in range(ITERATION_COUNT):
        areas = np.bincount(labels.ravel())
        position_weights = POSITION_WEIGHT * areas.mean() / areas
        costs = _compute_distances_to_means(labels, features[..., :3])
        costs = costs + _compute_distances_to_means(labels, texture)
        costs += position_weights * _compute_distances_to_means(labels, positions)
        clusters = costs.argmin(1).reshape(labels.shape)
        labels = merge_similar_regions(clusters, features, MERGE_THRESHOLD, MIN_REGION_FRACTION)
    return finalize_labels(labels, rgb)


def _compute_distances_to_means(labels: Array, values: Array) -> Array:
    """Compute the (H * W, regions) distances from each pixel's values to each region's mean."""
    points = values.reshape(labels.size, -1)
    means = pixel_features.compute_group_means(labels.ravel(), points)
    return np.asarray(np.sqrt(compute_squared_distances(points, means)))
