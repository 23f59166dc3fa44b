"""The GIST scene descriptor: Gabor energy on a coarse spatial grid.

Oliva and Torralba, "Modeling the shape of the scene", IJCV 42, 2001, in the pyramid form of
Pimenov's section 2, which specifies neither the filter bank nor the color space. Here the levels
have 8, 8 and 4 orientations, the channels are Lab, and local contrast is normalized first, as in
Oliva and Torralba. The signature holds the square roots of the energies, so that a few strong edges
do not dominate the distance.
"""

from functools import cache

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_euclidean_distances
from podoba_core.vision.filters import apply_gaussian_blur
from podoba_core.vision.resize import resize_image
from podoba_core.vision.texture.spectrum import build_polar_grid

PYRAMID_LEVELS = ((64, 8), (32, 8), (16, 4))  # side in pixels, orientation count
GRID_SIDE = 4
SIGNATURE_SIZE = 3 * GRID_SIDE * GRID_SIDE * sum(count for _, count in PYRAMID_LEVELS)
PEAK_FREQUENCY = 0.3  # cycles per pixel
DISTANCE_SCALE = 2.7


@cache
def build_gabor_bank(side: int, orientation_count: int) -> Array:
    """Return (orientation_count, side, side) frequency gains; filter 0 passes vertical stripes."""
    frequencies, angle_offsets = build_polar_grid((side, side), orientation_count)
    radial_term = 3.5 * (frequencies / PEAK_FREQUENCY - 1) ** 2
    gains = np.exp(-radial_term - 2 * np.pi * (orientation_count * angle_offsets / 8) ** 2)
    gains[:, 0, 0] = 0
    return np.asarray(gains, np.float32)


def _normalize_local_contrast(rgb: Array) -> Array:
    """Return the high-pass filtered Lab channels, divided by their local contrast."""
    lab = rgb_to_lab(rgb) / np.array([100, 50, 50], np.float32)
    detail = lab - apply_gaussian_blur(lab, 3)
    contrast = np.sqrt(apply_gaussian_blur(np.square(detail).sum(2), 3))
    return np.asarray(detail / (0.05 + contrast[..., None]))


def compute_gist(rgb: Array) -> Array:
    """Return the (960,) signature of an (H, W, 3) uint8 image.

    The values are ordered by level, channel, orientation, row and column.
    """
    base_level = _normalize_local_contrast(resize_image(rgb, 64, 64))
    energies = []
    for side, orientation_count in PYRAMID_LEVELS:
        spectra = np.fft.fft2(resize_image(base_level, side, side).transpose(2, 0, 1))
        responses = np.ascontiguousarray(
            spectra[:, None] * build_gabor_bank(side, orientation_count)
        )
        for response in responses.view(np.float32).reshape(-1, side, side, 2):
            # In place, and twice as fast as NumPy's inverse transform.
            cv2.dft(response, response, cv2.DFT_INVERSE | cv2.DFT_SCALE)
        stacked_magnitudes = np.abs(responses).reshape(-1, side)
        cell_means = resize_image(stacked_magnitudes, GRID_SIDE, 3 * orientation_count * GRID_SIDE)
        energies.append(cell_means.ravel())
    return np.asarray(np.sqrt(np.concatenate(energies)))


GIST = Descriptor(
    name="gist",
    version=1,
    family="texture",
    summary="Layout of edges and texture: Gabor energy on a 4 x 4 grid",
    size=SIGNATURE_SIZE,
    extract=lambda image: compute_gist(image.rgb),
    compute_distances=compute_euclidean_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "euclidean", DISTANCE_SCALE),
    quantization_step=1 / 255,
)
