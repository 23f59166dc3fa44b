"""The multiresolution histogram descriptor, which measures how blurring changes the gray levels.

Hadjidemetriou, Grossberg and Nayar, "Multiresolution histograms and their use for recognition",
IEEE TPAMI 26(7), 2004. Each level of a Gaussian pyramid has a cumulative histogram. The signature
holds the differences between successive levels, and is compared by the Manhattan distance.

Differences from the paper: all levels have the same number of bins, and the histogram of the base
level is included with a small weight, since the differences alone are zero for any uniform image.
"""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances

LEVEL_COUNT, BIN_COUNT = 5, 32
SIGNATURE_SIZE = LEVEL_COUNT * BIN_COUNT
BASE_LEVEL_WEIGHT = 0.1
DISTANCE_SCALE = 2.4


def compute_multiresolution_histogram(gray: Array) -> Array:
    """Return the (5 * 32,) signature of an (H, W) uint8 image.

    The base level's histogram comes first, followed by the differences from fine to coarse.
    """
    cumulative = []
    for _ in range(LEVEL_COUNT):
        counts = cv2.calcHist([gray], [0], None, [BIN_COUNT], [0, 256]).ravel()
        cumulative.append(counts.cumsum() / gray.size)
        gray = cv2.pyrDown(gray)
    return np.concatenate([BASE_LEVEL_WEIGHT * cumulative[0], *np.diff(cumulative, axis=0)])


MULTIRESOLUTION_HISTOGRAM = Descriptor(
    name="multiresolution-histogram",
    version=1,
    family="texture",
    summary="How the grey histogram changes as the image is blurred; ignores rotation",
    size=SIGNATURE_SIZE,
    extract=lambda image: compute_multiresolution_histogram(image.texture_gray),
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE),
)
