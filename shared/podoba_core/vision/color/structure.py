"""The MPEG-7 color structure descriptor.

Manjunath, Ohm, Vasudevan and Yamada, "Color and texture descriptors", IEEE TCSVT 11(6), 2001.
An 8 x 8 window slides over the image, and the bin of each HMMD color is the fraction of window
positions that contain that color. A scattered color therefore scores higher than a compact one.

The result is not bit-exact with the standard: the image is sampled to a fixed size instead of
scaling the window by powers of two, the window has a stride of two pixels, and a square root
replaces the non-linear quantization of the fractions.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.pixels import sample_pixels
from podoba_core.vision.color.spaces import HMMD_128
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances

SAMPLE_SIDE = 128
COLOR_COUNT = 128
DISTANCE_SCALE = 16.8


def _union_row_windows(bitsets: Array) -> Array:
    """Return the bitwise OR of every eight consecutive rows that start at an even row."""
    if len(bitsets) < 8:
        return np.asarray(np.bitwise_or.reduce(bitsets, keepdims=True))
    two_row_unions = bitsets[:-1:2] | bitsets[1::2]
    four_row_unions = two_row_unions[:-1] | two_row_unions[1:]
    return np.asarray(four_row_unions[:-2] | four_row_unions[2:])


def compute_structure_histogram(color_indices: Array, mask: Array) -> Array:
    """Return, for each of the 128 colors, the fraction of the windows that contain it.

    `color_indices` and `mask` are (h, w). Only windows that overlap the mask are counted.
    """
    # A set of colors is a bitset of two 64-bit words, so the set of a window takes a few ORs.
    # The extra last row is the empty set, for pixels outside the mask.
    one_hot = np.eye(COLOR_COUNT + 1, COLOR_COUNT, dtype=bool)
    color_bitsets = np.packbits(one_hot, axis=1).view(np.uint64)
    pixel_bitsets = color_bitsets.take(np.where(mask, color_indices, COLOR_COUNT), axis=0)
    column_bitsets = np.ascontiguousarray(_union_row_windows(pixel_bitsets).swapaxes(0, 1))
    window_bitsets = _union_row_windows(column_bitsets).reshape(-1, 2)
    has_color = np.unpackbits(window_bitsets.view(np.uint8).ravel()).reshape(-1, COLOR_COUNT)
    window_count = int(np.count_nonzero(window_bitsets[:, 0] | window_bitsets[:, 1]))
    return np.asarray(has_color.sum(0, np.uint32) / max(1, window_count))


def compute_color_structure(rgb: Array, mask: Array) -> Array:
    """Return the (128,) signature, in 0..1, of (h, w, 3) uint8 `rgb` inside the (h, w) `mask`."""
    return np.asarray(np.sqrt(compute_structure_histogram(HMMD_128.assign_bins(rgb), mask)))


COLOR_STRUCTURE = Descriptor(
    name="color-structure",
    version=1,
    family="color",
    summary="MPEG-7: in how many small windows each colour is seen",
    size=COLOR_COUNT,
    extract=lambda image: compute_color_structure(*sample_pixels(image, SAMPLE_SIDE)),
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(COLOR_COUNT, "manhattan", DISTANCE_SCALE),
    quantization_step=1 / 255,
)
