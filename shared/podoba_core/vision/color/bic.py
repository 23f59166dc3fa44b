"""The border/interior pixel classification (BIC) descriptor.

Stehling, Nascimento and Falcão, "A compact and efficient image retrieval approach based on
border/interior pixel classification", CIKM 2002.
"""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances

COLOR_COUNT = 64
SIGNATURE_SIZE = 2 * COLOR_COUNT
DISTANCE_SCALE = 81.0

_CROSS_KERNEL = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def compute_bic_histogram(rgb: Array) -> Array:
    """Return the (128,) uint8 histogram of (H, W, 3) uint8 `rgb`: border bins, then interior bins.

    Counts are scaled to 0..255 and then mapped to the paper's logarithmic scale of 0..9, on which
    its dLog distance is the Manhattan distance.
    """
    color_indices = cv2.transform(rgb >> 6, np.array([[16.0, 4, 1]]))
    # A pixel is interior if its four neighbors have the same quantized color.
    is_interior = cv2.morphologyEx(color_indices, cv2.MORPH_GRADIENT, _CROSS_KERNEL) == 0
    is_interior[[0, -1]] = is_interior[:, [0, -1]] = False
    bins = color_indices + is_interior.view(np.uint8) * COLOR_COUNT
    counts = cv2.calcHist([bins], [0], None, [SIGNATURE_SIZE], [0, SIGNATURE_SIZE])
    scaled_counts = np.rint(counts.ravel().astype(int) * 255 / color_indices.size)
    log_counts = np.ceil(np.log2(np.maximum(scaled_counts, 1))) + 1
    return np.where(scaled_counts > 0, log_counts, 0).astype(np.uint8)


BIC = Descriptor(
    name="bic",
    version=1,
    family="color",
    summary="Colour histograms of flat areas and of their borders",
    size=SIGNATURE_SIZE,
    extract=lambda image: compute_bic_histogram(image.rgb),
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE),
    quantization_step=1,
)
