"""SIMPLIcity segmentation: k-means over the color and wavelet energy of 4 x 4 blocks.

Wang, Li and Wiederhold, "SIMPLIcity", IEEE TPAMI 23(9), 2001. A block has six features: its mean
LUV color and the energy of three wavelet bands. k increases until the distortion is low, the
distortion stops improving, or k reaches its limit.

Differences from the paper: the wavelet is Haar, on luma; the centers are fitted to a sample of the
blocks, adding each by splitting the worst cluster; and since a cluster may be scattered over the
image, the clusters are smoothed, split into connected components, and merged into at most
`MAX_REGIONS` regions.
"""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.distance.vectors import find_nearest_centers
from podoba_core.vision.segment.blocks import BlockFeatures, resize_cells
from podoba_core.vision.segment.label_maps import (
    apply_majority_filter,
    label_connected_components,
    merge_regions_ward,
    remove_small_regions,
)

MAX_REGIONS = 12
MAX_CLUSTERS = 8
SAMPLE_SIZE = 400
# The mean squared distance to the cluster center, in LUV units.
TARGET_DISTORTION = 40.0
MIN_RELATIVE_IMPROVEMENT = 0.06
LIGHTNESS_WEIGHT = 0.8
TEXTURE_WEIGHT = 2.0
MAJORITY_FILTER_SIZE = 5
MIN_COMPONENT_FRACTION = 0.003
MAX_COMPONENTS = 32
MERGE_COST_THRESHOLD = 4.0

_KMEANS_STOP_CRITERIA = (cv2.TERM_CRITERIA_MAX_ITER, 3, 0.0)
_INVERSE_GOLDEN_RATIO = 0.6180339887


def _build_feature_vectors(blocks: BlockFeatures) -> Array:
    """Return the (h, w, 6) weighted LUV color and fine wavelet energy of the blocks."""
    luv: Array = cv2.cvtColor(blocks.rgb, cv2.COLOR_RGB2Luv)
    luv[..., 0] *= LIGHTNESS_WEIGHT
    # The median removes edges, which are one block wide and would become thin regions.
    texture = cv2.medianBlur(np.ascontiguousarray(blocks.energy[..., :3]), 3)
    return np.concatenate([luv, TEXTURE_WEIGHT * texture], axis=2)


def fit_adaptive_kmeans(points: Array) -> Array:
    """Return (k, d) cluster centers of (n, d) float32 points, with k chosen by the distortion."""
    centers: Array = points.mean(0, keepdims=True)
    assignments = np.zeros(len(points), np.int32)
    previous_distortion = np.inf
    while len(centers) < MAX_CLUSTERS:
        residuals = points - centers[assignments]
        is_member = assignments == np.arange(len(centers))[:, None]
        squared_errors = is_member @ np.square(residuals)  # per cluster and feature
        distortion = squared_errors.sum() / len(points)
        has_converged = distortion > (1 - MIN_RELATIVE_IMPROVEMENT) * previous_distortion
        if distortion < TARGET_DISTORTION or has_converged:
            break
        # The cluster and feature with the largest error determine the split.
        cluster, feature = divmod(int(squared_errors.argmax()), points.shape[1])
        assignments[(assignments == cluster) & (residuals[:, feature] > 0)] = len(centers)
        _, new_assignments, centers = cv2.kmeans(
            points,
            len(centers) + 1,
            assignments[:, None],
            _KMEANS_STOP_CRITERIA,
            attempts=1,
            flags=cv2.KMEANS_USE_INITIAL_LABELS,
        )
        assignments = new_assignments.ravel().astype(np.int32)
        previous_distortion = distortion
    return np.asarray(centers)


def _sample_points(points: Array) -> Array:
    """Return at most `SAMPLE_SIZE` of the points, which are in raster order."""
    if len(points) <= SAMPLE_SIZE:
        return points
    # A golden-ratio sequence covers the image evenly, whatever its width.
    positions = np.arange(SAMPLE_SIZE) * _INVERSE_GOLDEN_RATIO % 1 * len(points)
    return np.asarray(points[positions.astype(int)])


def segment_blocks(blocks: BlockFeatures) -> Array:
    """Return the (h, w) region label of each block."""
    features = _build_feature_vectors(blocks)
    points = features.reshape(-1, features.shape[2])
    centers = fit_adaptive_kmeans(_sample_points(points))
    clusters = find_nearest_centers(points, centers).reshape(features.shape[:2])
    clusters = apply_majority_filter(clusters, MAJORITY_FILTER_SIZE)
    components = remove_small_regions(
        label_connected_components(clusters), MIN_COMPONENT_FRACTION, MAX_COMPONENTS
    )
    return merge_regions_ward(components, features, MAX_REGIONS, MERGE_COST_THRESHOLD)


def segment_kmeans(rgb: Array) -> Array:
    """Segment an (H, W, 3) uint8 image, and return (H, W) labels 0..n-1."""
    return resize_cells(segment_blocks(BlockFeatures.from_rgb(rgb)), rgb.shape)
