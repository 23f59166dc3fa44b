"""A texture descriptor from the fractions of smooth, horizontal, vertical and complex blocks.

Chen, Pappas, Mojsilović and Rogowitz, "Adaptive image segmentation based on color and texture",
ICIP 2002. A block is classified by whether its median energy is high in neither, one or both of the
two oriented bands of the 9/7 wavelet. The median keeps an isolated edge from counting as texture.

Differences from the paper: blocks do not overlap, the threshold is fixed, and three levels are
classified instead of one.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances
from podoba_core.vision.filters import split_into_tiles
from podoba_core.vision.image import Picture
from podoba_core.vision.texture import wavelets

BLOCK_CLASSES = ("smooth", "horizontal", "vertical", "complex")
LEVEL_COUNT = 3
BLOCK_SIDE = 4  # in coefficients, which is 8 pixels at the first level
HIGH_ENERGY_THRESHOLD = 3.0  # gray levels
SIGNATURE_SIZE = LEVEL_COUNT * len(BLOCK_CLASSES)
DISTANCE_SCALE = 1.9


def classify_blocks(gray: Array) -> list[Array]:
    """Return, for each level, a (rows, columns) array of indices into `BLOCK_CLASSES`.

    `gray` is (h, w), at least 32 x 32.
    """
    class_maps = []
    for bands in wavelets.compute_detail_bands(gray, wavelets.CDF_9_7, LEVEL_COUNT):
        # The median exceeds the threshold if more than half of the values do.
        is_horizontal, is_vertical = (
            split_into_tiles(band > HIGH_ENERGY_THRESHOLD, BLOCK_SIDE).sum((2, 3))
            > BLOCK_SIDE**2 / 2
            for band in bands[:2]
        )
        class_maps.append(is_horizontal + 2 * is_vertical)
    return class_maps


def extract_class_fractions(image: Picture) -> Array:
    """Return the (12,) fractions of blocks in each class, by level from fine to coarse."""
    return np.concatenate(
        [
            np.bincount(class_map.ravel(), minlength=len(BLOCK_CLASSES)) / class_map.size
            for class_map in classify_blocks(image.texture_gray)
        ]
    )


WAVELET_CLASSES = Descriptor(
    name="wavelet-classes",
    version=1,
    family="texture",
    summary="Shares of smooth, horizontal, vertical and complex blocks, at three scales",
    size=SIGNATURE_SIZE,
    extract=lambda image: np.sqrt(extract_class_fractions(image)),
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE),
)
