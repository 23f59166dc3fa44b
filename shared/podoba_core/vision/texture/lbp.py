"""The local binary pattern (LBP) texture descriptor.

It uses the rotation-invariant uniform codes of Ojala, Pietikäinen and Mäenpää, "Multiresolution
gray-scale and rotation invariant texture classification with local binary patterns", TPAMI 24,
2002. As in Guo, Zhang and Zhang, "A completed modeling of local binary pattern operator for texture
classification", IEEE TIP 19, 2010, each pixel's sign code is counted jointly with a code of the
magnitudes of its differences, and with whether the pixel is brighter than the mean.

The papers sample more points on larger circles. Here every circle has eight, and the image is
blurred to match their spacing, which keeps the joint histograms small. The signature holds the
square roots of the histograms, so that its Euclidean distance is the Hellinger distance.
"""

from functools import cache

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_euclidean_distances

NEIGHBOR_COUNT = 8
CODE_COUNT = NEIGHBOR_COUNT + 2
RADII = (1, 2, 4, 8)
BLUR_SIGMA_PER_RADIUS = 0.4
SIGNATURE_SIZE = len(RADII) * CODE_COUNT * CODE_COUNT * 2
DISTANCE_SCALE = 0.87
# Smaller differences, in gray levels, are rounding errors of interpolating between equal pixels.
_TIE_TOLERANCE = 1e-3


@cache
def _build_uniform_code_table() -> Array:
    """Return the (256,) rotation-invariant uniform code of each 8-bit pattern.

    It is the number of set bits if they form one arc, and `NEIGHBOR_COUNT + 1` otherwise.
    """
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    transition_counts = (bits != np.roll(bits, 1, axis=1)).sum(1)
    return np.where(transition_counts <= 2, bits.sum(1), NEIGHBOR_COUNT + 1).astype(np.uint8)


def _encode_patterns(neighbor_bits: Array) -> Array:
    """Convert (8, h, w) bool `neighbor_bits` to (h, w) uint8 uniform codes."""
    bit_values = (1 << np.arange(NEIGHBOR_COUNT, dtype=np.uint8))[:, None, None]
    patterns = (neighbor_bits.view(np.uint8) * bit_values).sum(0, dtype=np.uint8)
    return cv2.LUT(patterns, _build_uniform_code_table())


def compute_local_patterns(gray: Array, radius: int) -> tuple[Array, Array]:
    """Return the sign codes and the magnitude codes of an (h, w) image.

    Each is an (h - 2 * radius, w - 2 * radius) uint8 array.
    """
    gray = np.asarray(gray, np.float32)
    centers = gray[radius:-radius, radius:-radius]
    image_center = complex(gray.shape[1] - 1, gray.shape[0] - 1) / 2
    differences = np.empty((NEIGHBOR_COUNT, *centers.shape), np.float32)
    for neighbor_index, difference in enumerate(differences):
        position = image_center + radius * np.exp(2j * np.pi * neighbor_index / NEIGHBOR_COUNT)
        neighbors = cv2.getRectSubPix(gray, centers.shape[::-1], (position.real, position.imag))
        np.subtract(neighbors, centers, out=difference)
    sign_codes = _encode_patterns(differences > -_TIE_TOLERANCE)
    magnitudes = np.abs(differences, out=differences)
    mean_magnitude = cv2.mean(magnitudes.reshape(NEIGHBOR_COUNT, -1))[0]
    return sign_codes, _encode_patterns(magnitudes > mean_magnitude + _TIE_TOLERANCE)


def compute_lbp_histograms(gray: Array) -> Array:
    """Return (4, 10, 10, 2) pixel fractions by radius, sign code, magnitude code and brightness.

    `gray` is (h, w), at least 17 x 17.
    """
    gray = gray.astype(np.float32)
    bin_count = CODE_COUNT * CODE_COUNT * 2
    histograms = []
    for radius in RADII:
        blurred = cv2.GaussianBlur(gray, (2 * radius + 1,) * 2, BLUR_SIGMA_PER_RADIUS * radius)
        sign_codes, magnitude_codes = compute_local_patterns(blurred, radius)
        centers = blurred[radius:-radius, radius:-radius]
        is_bright = centers > cv2.mean(centers)[0] + _TIE_TOLERANCE
        bins = (sign_codes * CODE_COUNT + magnitude_codes) * 2 + is_bright
        histograms.append(cv2.calcHist([bins], [0], None, [bin_count], [0, bin_count]) / bins.size)
    return np.reshape(histograms, (len(RADII), CODE_COUNT, CODE_COUNT, 2))


LBP = Descriptor(
    name="lbp",
    version=1,
    family="texture",
    summary="Local binary patterns at four radii, whatever the turn and the lighting",
    size=SIGNATURE_SIZE,
    extract=lambda image: np.sqrt(compute_lbp_histograms(image.texture_gray)).ravel(),
    compute_distances=compute_euclidean_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "euclidean", DISTANCE_SCALE),
)
