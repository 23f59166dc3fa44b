"""Segmentation of an in-focus object from a blurred background.

Wang, Li, Gray and Wiederhold, "Unsupervised multiresolution segmentation for images with low
depth of field", PAMI 23, 2001. Large blocks are classified by the energy of their high-frequency
wavelet details. The block size is then halved repeatedly, and blocks on the class boundary are
reclassified using their neighbors.

Difference from the paper: reclassification uses the neighbors' energy and color, instead of a list
of rules on their brightness.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.filters import apply_gaussian_blur, compute_local_range
from podoba_core.vision.masks import extract_border_pixels
from podoba_core.vision.resize import resize_image
from podoba_core.vision.segment import pixel_features
from podoba_core.vision.segment.label_maps import label_connected_components
from podoba_core.vision.segment.watershed import upsample_labels_to_edges

BLOCK_SIZES = (16, 8, 4)  # side lengths in pixels
NOISE_FLOOR = 0.3  # the detail amplitude, in L*, that even blurred areas have
MIN_LOG_ENERGY_CONTRAST = 0.5  # between the sharp class and the blurred class
COLOR_WEIGHT = 0.04
RECLASSIFICATION_ITERATIONS = 2
MIN_REGION_FRACTION = 0.01
MAX_HOLE_FRACTION = 0.1


def segment_focus(rgb: Array) -> Array:
    """Segment an (H, W, 3) uint8 image, and return (H, W) labels: 1 if in focus, otherwise 0.

    All labels are 0 if the sharpness is uniform.
    """
    lab = rgb_to_lab(rgb)
    energy = np.square(pixel_features.compute_wavelet_frames(lab[..., 0], 1)).sum(2)
    coarse_features, *finer_features = (
        _extract_block_features(energy, lab, block_size) for block_size in BLOCK_SIZES
    )
    sharpness = coarse_features[..., 0]
    class_centers = pixel_features.fit_cluster_centers(sharpness.reshape(-1, 1), 2)
    if np.ptp(class_centers) < MIN_LOG_ENERGY_CONTRAST:
        return np.zeros(energy.shape, np.int64)
    is_sharp = _clean_mask(sharpness > class_centers.mean())
    for features in finer_features:
        is_sharp = pixel_features.resize_like(is_sharp.astype(np.float32), features) > 0.5
        is_sharp = _reclassify_boundary_blocks(is_sharp, features)
    is_sharp = _clean_mask(upsample_labels_to_edges(is_sharp, rgb) > 0)
    if is_sharp.all():
        return np.zeros(energy.shape, np.int64)
    return is_sharp.astype(np.int64)


def _extract_block_features(energy: Array, lab: Array, block_size: int) -> Array:
    """Return (rows, columns, 4) features: the log of the RMS detail, then the weighted color."""
    rows, columns = (max(1, length // block_size) for length in energy.shape)
    sharpness = np.log(np.sqrt(resize_image(energy, columns, rows)) + NOISE_FLOOR)
    return np.dstack([sharpness, COLOR_WEIGHT * resize_image(lab, columns, rows)])


def _reclassify_boundary_blocks(is_sharp: Array, features: Array) -> Array:
    """Assign each block on the class boundary to the class whose local mean is nearer."""
    for _ in range(RECLASSIFICATION_ITERATIONS):
        distances = []
        for class_mask in (is_sharp.astype(np.float32), (~is_sharp).astype(np.float32)):
            density = apply_gaussian_blur(class_mask, 2)[..., None] + 1e-6
            local_means = apply_gaussian_blur(features * class_mask[..., None], 2) / density
            distances.append(
                np.linalg.norm(features - local_means, axis=2) / np.sqrt(density[..., 0])
            )
        sharp_distances, blurred_distances = distances
        is_boundary = compute_local_range(is_sharp.astype(np.uint8), 3)
        is_sharp = np.where(is_boundary, sharp_distances < blurred_distances, is_sharp)
    return is_sharp


def _clean_mask(is_sharp: Array) -> Array:
    """Remove small components and fill holes, which the smooth parts of a sharp object leave."""
    components = label_connected_components(is_sharp)
    area_fractions = np.bincount(components.ravel()) / components.size
    is_hole = area_fractions < MAX_HOLE_FRACTION
    is_hole[extract_border_pixels(components)] = False
    filled = is_sharp | is_hole[components] | (area_fractions < MIN_REGION_FRACTION)[components]
    components = label_connected_components(filled)
    is_large = np.bincount(components.ravel()) >= MIN_REGION_FRACTION * components.size
    return np.asarray(filled & is_large[components])
