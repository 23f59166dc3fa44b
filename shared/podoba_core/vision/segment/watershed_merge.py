"""Segmentation by watershed superpixels, merged by a small neural network.

After Nunez-Iglesias, Kennedy, Parag, Shi and Chklovskii, "Machine learning of hierarchical
clustering to segment 2D and 3D images", PLoS ONE 8, 2013: the network is trained on the pairs of
regions, of all sizes, that its own merging produces. Its inputs are the distances between two
regions' color and texture histograms, the strength of their boundary, and their sizes and shapes.
It predicts the fraction of pixel pairs, one from each region, that human annotators put in one
segment. Above 0.5, a merge raises the Rand index, so no threshold needs tuning.
`tests/benchmarks/fit_merge_weights.py` trains the network.
"""

from dataclasses import replace

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_lab, rgb_to_luma
from podoba_core.vision.filters import (
    apply_gaussian_blur,
    compute_gradient_magnitude,
    compute_gradients,
)
from podoba_core.vision.resize import resize_to_fit
from podoba_core.vision.segment import pixel_features
from podoba_core.vision.segment.merge_weights import HIDDEN_WEIGHTS, OUTPUT_WEIGHTS
from podoba_core.vision.segment.region_graph import RegionGraph
from podoba_core.vision.segment.watershed import compute_superpixels, finalize_labels

WORKING_SIDE_PIXELS = 200
SUPERPIXEL_SPACING = 7
MIN_REGION_FRACTION = 0.002

BIN_COUNT = 24
HISTOGRAM_COUNT = 7
# A gradient histogram has `ORIENTATION_COUNT` bins for each of four ranges of magnitude.
ORIENTATION_COUNT = 6
GRADIENT_MAGNITUDE_THRESHOLDS = (0.7, 2.0, 5.0)
CHROMA_WEIGHTS = np.array([1, 1.5, 1.5], np.float32)


def segment_watershed_merge(rgb: Array) -> Array:
    """Segment an (H, W, 3) uint8 image, and return (H, W) labels 0..n-1."""
    superpixels, graph = build_superpixel_graph(rgb)
    graph = graph.merge_hierarchically(_compute_merge_costs, threshold=0)
    graph = graph.merge_small_regions(MIN_REGION_FRACTION, _compute_merge_costs)
    return finalize_labels(graph.label_to_region[superpixels], rgb)


def _compute_merge_costs(graph: RegionGraph) -> Array:
    return predict_boundary_log_odds(extract_pair_features(graph), HIDDEN_WEIGHTS, OUTPUT_WEIGHTS)


def predict_boundary_log_odds(
    pair_features: Array, hidden_weights: Array, output_weights: Array
) -> Array:
    """Compute the (M,) log odds that a true boundary separates each of M pairs of regions.

    The network has one ReLU hidden layer. The last row of each weight array is the bias.
    """
    activations = np.maximum(pair_features @ hidden_weights[:-1] + hidden_weights[-1], 0)
    return np.asarray(activations @ output_weights[:-1] + output_weights[-1])


def build_superpixel_graph(rgb: Array) -> tuple[Array, RegionGraph]:
    """Return superpixel labels at the working size, and their graph for `extract_pair_features`."""
    lab = rgb_to_lab(resize_to_fit(rgb, WORKING_SIDE_PIXELS))
    gray = rgb_to_luma(rgb) / 2.55  # at full resolution, in 0..100
    lightness, chroma = np.ascontiguousarray(lab[..., 0]), np.ascontiguousarray(lab[..., 1:])
    fine_gradients = pixel_features.resize_like(compute_gradient_magnitude(gray), lab)
    texture_energy = np.log(apply_gaussian_blur(fine_gradients, 0.7) + 0.3)
    weighted_lab = lab * CHROMA_WEIGHTS
    gradients = compute_gradient_magnitude(apply_gaussian_blur(weighted_lab, 0.7))
    # A median filter removes texture and preserves contours.
    contours = compute_gradient_magnitude(cv2.medianBlur(cv2.medianBlur(weighted_lab, 5), 5))
    edge_maps = [
        gradients,
        contours,
        gradients / (apply_gaussian_blur(gradients, 4) + 0.5),
        contours / (apply_gaussian_blur(contours, 6) + 0.5),
        *(
            compute_gradient_magnitude(apply_gaussian_blur(channels, sigma))
            for channels in (lightness, chroma)
            for sigma in (1, 3)
        ),
        10 * compute_gradient_magnitude(apply_gaussian_blur(texture_energy, 3)),
        _compute_gradient_coherence(lab),
    ]
    labels = compute_superpixels(gradients + contours, SUPERPIXEL_SPACING)

    # Rows and columns, as fractions of the height and the width.
    positions = (
        pixel_features.compute_pixel_coordinates(lab)
        * max(labels.shape)
        / np.array(labels.shape, np.float32)
    )
    border_mask = np.ones(labels.shape, np.float32)
    border_mask[1:-1, 1:-1] = 0
    features = np.dstack([lab, texture_energy, positions, border_mask, contours])
    graph = RegionGraph.from_labels(labels, features, np.sqrt(np.dstack(edge_maps)))

    full_size_labels = cv2.resize(
        labels.astype(np.int32), gray.shape[::-1], interpolation=cv2.INTER_NEAREST
    )
    hue = np.arctan2(chroma[..., 1], chroma[..., 0]) / (2 * np.pi) + 0.5
    histograms = [
        _compute_smoothed_histograms(labels, lightness / 100),
        _compute_smoothed_histograms(labels, 0.5 + np.arcsinh(chroma[..., 0] / 10) / 5),
        _compute_smoothed_histograms(labels, 0.5 + np.arcsinh(chroma[..., 1] / 10) / 5),
        _compute_smoothed_histograms(labels, hue),
        _compute_smoothed_histograms(labels, (texture_energy + 1.2) / 4.2),
        _compute_histograms(full_size_labels, _quantize_gradients(gray)),
        _compute_histograms(labels, _quantize_gradients(apply_gaussian_blur(lightness, 1))),
    ]
    return labels, replace(graph, region_sums=np.hstack([graph.region_sums, *histograms]))


def _compute_gradient_coherence(lab: Array) -> Array:
    """Compute the (H, W) structure tensor coherence, which is high where gradients are parallel."""
    dx, dy = compute_gradients(apply_gaussian_blur(lab[..., 0], 0.7))
    xx, yy, xy = (apply_gaussian_blur(product, 2.5) for product in (dx**2, dy**2, dx * dy))
    return np.asarray(np.hypot(xx - yy, 2 * xy) / (xx + yy + 0.5))


def _quantize_gradients(gray: Array) -> Array:
    """Return (H, W) bins in 0..BIN_COUNT-1 that encode the gradient's orientation and magnitude."""
    magnitude, angle = cv2.cartToPolar(*compute_gradients(gray))
    orientation = (angle * (ORIENTATION_COUNT / np.pi) + 0.5).astype(np.uint8) % ORIENTATION_COUNT
    magnitude_level = sum(
        (magnitude > threshold).view(np.uint8) for threshold in GRADIENT_MAGNITUDE_THRESHOLDS
    )
    return np.asarray(magnitude_level * ORIENTATION_COUNT + orientation)


def _compute_histograms(labels: Array, bins: Array) -> Array:
    """Count (H, W) `bins` by region, and return a (regions, BIN_COUNT) float32 array."""
    counts = np.bincount(
        (labels * BIN_COUNT + bins).ravel(), minlength=(labels.max() + 1) * BIN_COUNT
    )
    return counts.reshape(-1, BIN_COUNT).astype(np.float32)


def _compute_smoothed_histograms(labels: Array, values: Array) -> Array:
    """Compute each region's histogram of `values` in 0..1, blurred across adjacent bins."""
    bins = np.clip(values * BIN_COUNT, 0, BIN_COUNT - 1).astype(np.uint8)
    return cv2.GaussianBlur(_compute_histograms(labels, bins), (3, 1), 0.6)


def extract_pair_features(graph: RegionGraph) -> Array:
    """Return the (M, F) float32 network inputs for the adjacent pairs of a superpixel graph.

    `graph` comes from `build_superpixel_graph`, possibly after merging. The first `HISTOGRAM_COUNT`
    features are histogram distances. Per-region features are given for the smaller region first.
    """
    areas = graph.areas
    pairs = np.where(np.less(*areas[graph.pairs]), graph.pairs, graph.pairs[::-1])
    histogram_start = -BIN_COUNT * HISTOGRAM_COUNT
    means = graph.region_sums[:, 1:histogram_start] / areas[:, None]
    lightness, a, b, texture_energy, _, _, border_fraction, contours = means.T
    histograms = graph.region_sums[:, histogram_start:].reshape(
        len(areas), HISTOGRAM_COUNT, BIN_COUNT
    )
    sqrt_histograms = np.sqrt(histograms / np.einsum("nhb->nh", histograms)[..., None])
    bhattacharyya_coefficients = np.einsum("mhb,mhb->mh", *sqrt_histograms[pairs])
    hellinger_distances = np.sqrt(np.maximum(1 - bhattacharyya_coefficients, 0))

    boundary_lengths = graph.boundary_sums[:, 0]
    # The sums over all boundaries of each region: length, gradients, contours, and so on.
    outline_sums = pixel_features.compute_group_sums(
        pairs.ravel(), np.vstack([graph.boundary_sums] * 2)
    )
    perimeters = outline_sums[:, 0] + border_fraction * areas
    region_features = np.column_stack(
        [
            np.log(areas / areas.sum()),
            np.log(perimeters / np.sqrt(areas)),
            border_fraction * areas / perimeters,
            outline_sums[:, 2] / outline_sums[:, 0],
            lightness / 50,
            np.log1p(np.hypot(a, b)),
            texture_energy,
            np.sqrt(contours),
        ]
    )
    return np.column_stack(
        [
            hellinger_distances,
            np.sqrt(np.abs(np.subtract(*means[:, :6][pairs]))),  # color, texture and position
            graph.boundary_sums[:, 1:] / boundary_lengths[:, None],
            np.log(boundary_lengths / perimeters[pairs]).T,
            *region_features[pairs],
        ]
    ).astype(np.float32)
