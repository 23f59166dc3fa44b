"""The MPEG-7 color layout descriptor.

Manjunath, Ohm, Vasudevan and Yamada, "Color and texture descriptors", IEEE TCSVT 11(6), 2001.
The signature holds the first DCT coefficients, in zigzag order, of the mean YCbCr colors of an
8 x 8 grid. The distance is the sum of the three channels' weighted Euclidean distances, which the
embedding approximates by one Euclidean distance over all channels.

The result is not bit-exact with the standard: a signed square root replaces the non-linear
quantization of the AC coefficients, and the weights were fitted for this implementation. A masked
region is cropped, and the rest of its bounding box is filled with its mean color.
"""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.pixels import fill_outside_mask, sample_pixels
from podoba_core.vision.color.spaces import rgb_to_ycbcr
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_euclidean_distances

SAMPLE_SIDE = 128
GRID_SIDE = 8
COEFFICIENT_COUNTS = (15, 6, 6)  # of Y, Cb and Cr
SIGNATURE_SIZE = sum(COEFFICIENT_COUNTS)
# Flat indices into the 8 x 8 DCT coefficients.
ZIGZAG_ORDER = (0, 1, 8, 16, 9, 2, 3, 10, 17, 24, 32, 25, 18, 11, 4)
# The weights of the DC and of the AC coefficients, for Y, Cb and Cr.
CHANNEL_WEIGHTS = ((0.07, 1), (0.28, 2), (0.42, 3))
# Smaller coefficients are scaled almost linearly, so that noise around zero is not amplified.
LINEAR_THRESHOLD = 16


def compute_color_layout(rgb: Array, mask: Array) -> Array:
    """Return the (27,) weighted DCT coefficients of (h, w, 3) uint8 `rgb` inside `mask`."""
    ycbcr = rgb_to_ycbcr(fill_outside_mask(rgb, mask)).astype(np.float32)
    cell_means = cv2.resize(ycbcr, (GRID_SIDE, GRID_SIDE), interpolation=cv2.INTER_AREA)
    coefficients = []
    for channel, coefficient_count, (dc_weight, ac_weight) in zip(
        cv2.split(cell_means - 128), COEFFICIENT_COUNTS, CHANNEL_WEIGHTS, strict=True
    ):
        dc, ac = np.split(cv2.dct(channel).take(ZIGZAG_ORDER[:coefficient_count]), [1])
        coefficients += [dc_weight * dc, ac_weight * ac / np.sqrt(np.abs(ac) + LINEAR_THRESHOLD)]
    return np.concatenate(coefficients)


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) sums of the Euclidean distances in the Y, Cb and Cr channels."""
    channel_starts = np.cumsum(COEFFICIENT_COUNTS[:-1])
    query_channels = np.split(queries, channel_starts, axis=1)
    candidate_channels = np.split(candidates, channel_starts, axis=1)
    distances = map(compute_euclidean_distances, query_channels, candidate_channels, strict=True)
    return np.asarray(np.sum(list(distances), axis=0))


COLOR_LAYOUT = Descriptor(
    name="color-layout",
    version=1,
    family="color",
    summary="MPEG-7: where the colours lie, as the lowest frequencies of an 8 x 8 thumbnail",
    size=SIGNATURE_SIZE,
    extract=lambda image: compute_color_layout(*sample_pixels(image, SAMPLE_SIDE)),
    compute_distances=compute_distances,
    distance_scale=128,
    embedding=Embedding(SIGNATURE_SIZE, "euclidean", 82),
)
