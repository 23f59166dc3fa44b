"""The color coherence vector descriptor.

Pass, Zabih and Miller, "Comparing images using color coherence vectors", ACM Multimedia 1996.
The image is blurred over 3 x 3 pixels and quantized to 64 colors. A pixel is coherent if its
8-connected component of one color covers at least 1% of the image. Counts are stored as fractions,
so that images of any size are comparable. The colors are HMMD cells instead of the paper's RGB
cubes, between which a change of brightness moves many pixels.
"""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.pixels import compute_bin_fractions, sample_pixels
from podoba_core.vision.color.spaces import HmmdQuantizer
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances

SAMPLE_SIDE = 128
QUANTIZER = HmmdQuantizer(((0, 1, 8), (8, 4, 4), (30, 8, 3), (90, 8, 2)))
COLOR_COUNT = 64
MIN_PATCH_FRACTION = 0.01
DISTANCE_SCALE = 1.64


def compute_coherence_vector(
    color_indices: Array, mask: Array, min_patch_fraction: float = MIN_PATCH_FRACTION
) -> Array:
    """Return (128,) pixel fractions: the incoherent ones per color, then the coherent ones.

    `color_indices` and `mask` are (h, w). Only pixels inside the mask are counted.
    """
    min_area = min_patch_fraction * mask.sum()
    coherent = np.zeros(COLOR_COUNT)
    histogram = compute_bin_fractions(color_indices[mask], COLOR_COUNT)
    for color in np.flatnonzero((histogram >= min_patch_fraction) & (histogram > 0)):
        _, labels = cv2.connectedComponents(((color_indices == color) & mask).view(np.uint8))
        areas = np.bincount(labels[labels > 0])
        coherent[color] = areas[areas >= min_area].sum()
    coherent /= mask.sum()
    return np.concatenate([histogram - coherent, coherent])


def compute_color_coherence(rgb: Array, mask: Array) -> Array:
    """Return the (128,) coherence vector of (h, w, 3) uint8 `rgb` inside the (h, w) `mask`."""
    # A normalized convolution keeps pixels outside the mask out of the blur.
    weights = mask.astype(np.float32)
    blurred_rgb = cv2.blur(rgb * weights[..., None], (3, 3))
    blurred_weights = cv2.blur(weights, (3, 3))
    smoothed = cv2.convertScaleAbs(blurred_rgb / np.maximum(blurred_weights, 1e-3)[..., None])
    return compute_coherence_vector(QUANTIZER.assign_bins(smoothed), mask)


COLOR_COHERENCE = Descriptor(
    name="color-coherence",
    version=1,
    family="color",
    summary="Colour histograms of large even patches and of scattered pixels",
    size=2 * COLOR_COUNT,
    extract=lambda image: compute_color_coherence(*sample_pixels(image, SAMPLE_SIDE)),
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(2 * COLOR_COUNT, "manhattan", DISTANCE_SCALE),
)
