"""A texture descriptor from the 8 x 8 block discrete cosine transform (DCT).

Huang, "A fast method for textural analysis of DCT-based image", Journal of Information Science and
Engineering 21(1), 2005. The coefficients are grouped into the ten bands of a three-level wavelet
transform, and each band contributes the mean and the standard deviation of its magnitudes.

Differences from the paper: the DCT is computed from the decoded pixels, so any file format works;
and the L1 distance is normalized by logarithms instead of each feature's spread over the images.
"""

from functools import cache

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances
from podoba_core.vision.filters import split_into_tiles

BLOCK_SIDE, BAND_COUNT = 8, 10
SIGNATURE_SIZE = 2 * BAND_COUNT
DISTANCE_SCALE = 7.2


@cache
def _build_dct_matrices() -> tuple[Array, Array]:
    """Return the (64, 64) DCT of a flattened block, and (64, 10) weights that average each band."""
    basis = cv2.dct(np.eye(BLOCK_SIDE, dtype=np.float32), flags=cv2.DCT_ROWS)
    band_weights = np.zeros((BLOCK_SIDE, BLOCK_SIDE, BAND_COUNT), np.float32)
    band_weights[0, 0, 0] = 1
    for level, side in enumerate((1, 2, 4)):
        low, high = slice(side), slice(side, 2 * side)
        for band, (rows, columns) in enumerate([(high, low), (low, high), (high, high)], 1):
            band_weights[rows, columns, 3 * level + band] = 1 / side**2
    return np.kron(basis, basis), band_weights.reshape(-1, BAND_COUNT)


def compute_dct_band_moments(gray: Array) -> Array:
    """Return the (2, 10) means and standard deviations of the bands of an (h, w) image.

    The DC band comes first, followed by the horizontal, vertical and diagonal band of each level
    from coarse to fine.
    """
    dct_matrix, band_weights = _build_dct_matrices()
    blocks = split_into_tiles(gray, BLOCK_SIDE).reshape(-1, BLOCK_SIDE**2).astype(np.float32)
    magnitudes = np.abs(blocks @ dct_matrix)
    means = magnitudes.mean(0, dtype=float) @ band_weights
    mean_squares = np.square(magnitudes).mean(0, dtype=float) @ band_weights
    return np.array([means, np.sqrt(np.maximum(mean_squares - means**2, 0))])


DCT_TEXTURE = Descriptor(
    name="dct-texture",
    version=1,
    family="texture",
    summary="Energy in ten bands of JPEG's 8 x 8 cosine transform",
    size=SIGNATURE_SIZE,
    extract=lambda image: np.log1p(compute_dct_band_moments(image.texture_gray).ravel()),
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE),
)
