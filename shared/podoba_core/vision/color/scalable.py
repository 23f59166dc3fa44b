"""The MPEG-7 scalable color descriptor, a Haar-transformed HSV histogram.

Manjunath, Ohm, Vasudevan and Yamada, "Color and texture descriptors", IEEE TCSVT 11(6), 2001.
The histogram has 16 hues, 4 saturations and 4 values. Its coefficients are ordered from coarse to
fine, so the first 16, 32, 64 or 128 of them represent a histogram with that many bins. They are
compared directly by the Manhattan distance.

The result is not bit-exact with the standard: a square root replaces the non-linear quantization
table, the transform is orthonormal, and the coefficients are not truncated to a few bits.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.pixels import compute_bin_fractions, sample_colors
from podoba_core.vision.color.spaces import HSV_256
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances

SAMPLE_SIDE = 128
SIGNATURE_SIZE = 128
HUE_AXIS, SATURATION_AXIS, VALUE_AXIS = range(3)
# The axis along which each level of the transform merges adjacent bins, finest level first.
LEVEL_AXES = (
    SATURATION_AXIS,
    VALUE_AXIS,
    HUE_AXIS,
    HUE_AXIS,
    SATURATION_AXIS,
    VALUE_AXIS,
    HUE_AXIS,
    HUE_AXIS,
)
DISTANCE_SCALE = 6.4


def apply_haar_transform(histogram: Array) -> Array:
    """Return the (256,) Haar coefficients of a (16, 4, 4) histogram.

    The overall sum comes first, followed by the differences of each level from coarse to fine.
    """
    sums, differences = histogram, []
    for axis in LEVEL_AXES:
        leading_axes = (slice(None),) * axis
        even = sums[(*leading_axes, slice(0, None, 2))]
        odd = sums[(*leading_axes, slice(1, None, 2))]
        sums = (even + odd) / 2**0.5
        differences.append((even - odd) / 2**0.5)
    return np.concatenate([sums, *reversed(differences)], axis=None)


def compute_scalable_color(rgb: Array, coefficient_count: int = SIGNATURE_SIZE) -> Array:
    """Return the first `coefficient_count` of the 256 coefficients of (n, 3) uint8 pixels."""
    histogram = compute_bin_fractions(HSV_256.assign_bins(rgb), 256)
    return apply_haar_transform(np.sqrt(histogram).reshape(16, 4, 4))[:coefficient_count]


SCALABLE_COLOR = Descriptor(
    name="scalable-color",
    version=1,
    family="color",
    summary="MPEG-7: a Haar-coded HSV histogram, which can be cut short",
    size=SIGNATURE_SIZE,
    extract=lambda image: compute_scalable_color(sample_colors(image, SAMPLE_SIDE)),
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE),
)
