"""The separable 2-D wavelet transform and the band statistics that wavelet descriptors share."""

import numpy as np

from podoba_core.vision.arrays import Array

# Wavelet names in PyWavelets, which numbers a Daubechies filter by half of its length.
HAAR, DAUBECHIES_4, DAUBECHIES_8, CDF_9_7 = "haar", "db2", "db4", "bior4.4"
NOISE_FLOOR = 0.25  # gray levels; weaker bands are rounding noise


def decompose_along_axis(signal: Array, wavelet: str, axis: int) -> tuple[Array, Array]:
    """Return the low-pass and high-pass coefficients along `axis`, with periodic extension."""
    import pywt

    low_pass, high_pass = pywt.dwt(signal, wavelet, "periodization", axis)
    return low_pass, high_pass


def compute_detail_bands(gray: Array, wavelet: str, level_count: int) -> list[Array]:
    """Return the float32 magnitudes of the detail bands of an (h, w) image, finest level first.

    Level i, from 1, is a (3, h / 2^i, w / 2^i) array of the horizontal, vertical and diagonal
    bands. Each level is divided by its gain, so that all magnitudes are in gray levels.
    """
    approximation = gray.astype(np.float32)
    levels = []
    for _ in range(level_count):
        low_pass, high_pass = decompose_along_axis(approximation / 2, wavelet, 0)
        approximation, vertical = decompose_along_axis(low_pass, wavelet, 1)
        horizontal, diagonal = decompose_along_axis(high_pass, wavelet, 1)
        levels.append(np.abs([horizontal, vertical, diagonal]))
    return levels


def compute_band_moments(levels: list[Array]) -> Array:
    """Return the (2, bands) means and standard deviations of a `compute_detail_bands` result."""
    return np.hstack([(bands.mean((1, 2)), bands.std((1, 2))) for bands in levels])
