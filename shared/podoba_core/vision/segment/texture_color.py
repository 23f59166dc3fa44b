"""Segmentation by texture class, refined by color.

Chen, Pappas, Mojsilović and Rogowitz, "Adaptive image segmentation based on color and texture",
ICIP 2002. The median energy of the wavelet details classifies each pixel as smooth, vertical,
horizontal or complex. Smooth areas are divided by color, and textured areas by their mixture of
colors. Color then refines the boundaries, which the wide median window has blurred.

Differences from the paper: the wavelet is Haar, the classes have fixed thresholds, and k-means
replaces the adaptive clustering of colors.
"""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.filters import apply_gaussian_blur
from podoba_core.vision.resize import resize_to_fit
from podoba_core.vision.segment import pixel_features
from podoba_core.vision.segment.region_graph import merge_similar_regions
from podoba_core.vision.segment.watershed import finalize_labels

WORKING_SIDE_PIXELS = 128
SMOOTH, VERTICAL, HORIZONTAL, COMPLEX = range(4)
MEDIAN_FILTER_SIZE = 9
# The median filter needs uint8 input, so energy is quantized to this many levels per unit of L*.
ENERGY_LEVELS_PER_UNIT = 10
MAX_SMOOTH_ENERGY = 1.0  # median detail amplitude, in L*
MIN_ORIENTATION_RATIO = 2.0  # the detail in one direction divided by that in the other
COLOR_COUNT = 6
TEXTURE_CLASS_WEIGHT = 12.0  # high enough that regions of two pure classes never merge
MERGE_THRESHOLD = 15.0
REFINEMENT_SIGMAS = (3.0, 2.0, 1.0)  # in pixels
MIN_REGION_FRACTION = 0.01


def segment_texture_color(rgb: Array) -> Array:
    """Segment an (H, W, 3) uint8 image, and return (H, W) labels 0..n-1."""
    lab = rgb_to_lab(resize_to_fit(rgb, WORKING_SIDE_PIXELS))
    texture_classes = _classify_texture(rgb, lab)
    color = np.where(texture_classes[..., None] == SMOOTH, lab, apply_gaussian_blur(lab, 2))
    labels = texture_classes * COLOR_COUNT + pixel_features.quantize_pixels(color, COLOR_COUNT)
    texture_features = TEXTURE_CLASS_WEIGHT * pixel_features.encode_one_hot(texture_classes)
    features = np.dstack([lab, texture_features])
    labels = merge_similar_regions(labels, features, MERGE_THRESHOLD, MIN_REGION_FRACTION)
    color_classes = pixel_features.quantize_pixels(lab, 2 * COLOR_COUNT)
    for sigma in REFINEMENT_SIGMAS:
        labels = _refine_boundaries(labels, color_classes, sigma)
    labels = merge_similar_regions(labels, features, MERGE_THRESHOLD, MIN_REGION_FRACTION)
    return finalize_labels(labels, rgb)


def _classify_texture(rgb: Array, reference: Array) -> Array:
    """Return the texture class of each pixel of `rgb`, at the resolution of `reference`."""
    details = np.abs(pixel_features.compute_wavelet_frames(rgb_to_lab(rgb)[..., 0], 1))
    details = pixel_features.resize_like(details, reference)
    energy = cv2.convertScaleAbs(details, alpha=ENERGY_LEVELS_PER_UNIT)
    # Unlike the mean, the median does not classify an isolated edge as texture.
    median_energy = cv2.medianBlur(energy, MEDIAN_FILTER_SIZE)
    vertical, horizontal, _ = median_energy.transpose(2, 0, 1) / ENERGY_LEVELS_PER_UNIT
    conditions = [
        np.maximum(vertical, horizontal) < MAX_SMOOTH_ENERGY,
        vertical > MIN_ORIENTATION_RATIO * horizontal,
        horizontal > MIN_ORIENTATION_RATIO * vertical,
    ]
    return np.select(conditions, [SMOOTH, VERTICAL, HORIZONTAL], COMPLEX)


def _refine_boundaries(labels: Array, color_classes: Array, sigma: float) -> Array:
    """Reassign the pixels near a boundary to the region in which their color is more frequent."""
    one_hot_labels = pixel_features.encode_one_hot(labels)
    counts = pixel_features.compute_group_sums(
        color_classes.ravel(), one_hot_labels.reshape(labels.size, -1)
    )
    color_frequencies = (counts / np.maximum(counts.sum(0), 1) + 0.01).astype(np.float32)
    priors = apply_gaussian_blur(one_hot_labels, sigma)
    likelihoods = apply_gaussian_blur(color_frequencies[color_classes], sigma / 3)
    return np.asarray(np.atleast_3d(priors * likelihoods).argmax(2))
