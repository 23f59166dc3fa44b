"""Segmentation by recursive normalized cuts of an affinity graph.

Shi and Malik, "Normalized cuts and image segmentation", PAMI 22, 2000. Here the nodes are a few
hundred superpixels, which keeps the eigenproblem small, and only adjacent nodes are connected.
Affinity depends on texture and the intervening contour as well as color, after Malik, Belongie,
Leung and Shi, "Contour and texture analysis for image segmentation", IJCV 43, 2001.
"""

import numpy as np
from scipy.linalg import eigh

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.filters import apply_gaussian_blur, compute_gradient_magnitude
from podoba_core.vision.resize import resize_to_fit
from podoba_core.vision.segment import pixel_features
from podoba_core.vision.segment.region_graph import RegionGraph, merge_similar_regions
from podoba_core.vision.segment.watershed import compute_superpixels, finalize_labels

WORKING_SIDE_PIXELS = 200
SUPERPIXEL_SPACING = 9
TEXTURE_WEIGHT = 2.0
CONTOUR_WEIGHT = 1.0
AFFINITY_SCALE = 4.0  # the dissimilarity over which affinity falls by a factor of e
MAX_CUT_COST = 0.02
MIN_NODES_TO_CUT = 4
MIN_REGION_FRACTION = 0.005


def segment_normalized_cut(rgb: Array) -> Array:
    """Segment an (H, W, 3) uint8 image, and return (H, W) labels 0..n-1."""
    lab = rgb_to_lab(resize_to_fit(rgb, WORKING_SIDE_PIXELS))
    details = np.abs(pixel_features.compute_wavelet_frames(rgb_to_lab(rgb)[..., 0], 2))
    features = np.dstack([lab, TEXTURE_WEIGHT * pixel_features.resize_like(details, lab)])
    contours = compute_gradient_magnitude(apply_gaussian_blur(lab, 1))
    superpixels = compute_superpixels(contours, SUPERPIXEL_SPACING)
    affinity = _build_affinity_matrix(RegionGraph.from_labels(superpixels, features, contours))
    labels = _partition_recursively(affinity)[superpixels]
    # A large uniform area also has a low-cost cut, so its identical halves are merged again.
    labels = merge_similar_regions(labels, features, AFFINITY_SCALE, MIN_REGION_FRACTION)
    return finalize_labels(labels, rgb)


def _build_affinity_matrix(graph: RegionGraph) -> Array:
    """Return the symmetric (N, N) affinities of the nodes, weighted by boundary length."""
    lengths, contour_sums = graph.boundary_sums.T
    dissimilarities = graph.compute_feature_distances() + CONTOUR_WEIGHT * contour_sums / lengths
    affinity = np.zeros((len(graph.areas), len(graph.areas)))
    affinity[tuple(graph.pairs)] = lengths * (np.exp(-dissimilarities / AFFINITY_SCALE) + 1e-6)
    return affinity + affinity.T


def _partition_recursively(affinity: Array) -> Array:
    """Bisect the graph until no cut is acceptable, and return the (N,) label of each node."""
    labels = np.zeros(len(affinity), np.int64)
    pending = [np.arange(len(affinity))]
    while pending:
        nodes = pending.pop()
        if (mask := _find_best_cut(affinity[np.ix_(nodes, nodes)])) is not None:
            labels[nodes[mask]] = labels.max() + 1
            pending += [nodes[mask], nodes[~mask]]
    return labels


def _find_best_cut(affinity: Array) -> Array | None:
    """Return the (N,) mask of one side of the best cut, or None if no cut is acceptable.

    Every threshold on the second eigenvector of the normalized affinity matrix is evaluated.
    """
    node_count = len(affinity)
    if node_count < MIN_NODES_TO_CUT:
        return None
    degrees = affinity.sum(1) + 1e-9
    scale = degrees**-0.5
    second_largest = node_count - 2
    _, eigenvectors = eigh(
        scale[:, None] * affinity * scale,
        subset_by_index=[second_largest, second_largest],
        driver="evx",
    )
    order = np.argsort(scale * eigenvectors[:, 0], kind="stable")
    volumes = np.cumsum(degrees[order])[:-1]
    cut_weights = volumes - 2 * np.cumsum(np.tril(affinity[np.ix_(order, order)]).sum(1))[:-1]
    costs = cut_weights / volumes + cut_weights / (degrees.sum() - volumes)
    if costs.min() > MAX_CUT_COST:
        return None
    return np.isin(np.arange(node_count), order[: costs.argmin() + 1])
