"""Texture descriptors from the energy of each wavelet band.

Li and Tian, "Wavelet energy signature: comparison and analysis", ICONIP 2006; SIMPLIcity computes
the same features per block. Here there are four levels, and each band contributes the mean and the
standard deviation of its magnitudes. Their logarithms are compared, so that weak bands have as much
influence as strong ones.
"""

from functools import partial

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances
from podoba_core.vision.image import Picture
from podoba_core.vision.texture import wavelets

LEVEL_COUNT = 4
SIGNATURE_SIZE = 2 * 3 * LEVEL_COUNT
DISTANCE_SCALE = 9.4


def extract_wavelet_energies(wavelet: str, image: Picture) -> Array:
    """Return (24,) log moments: the means of the 12 bands, finest first, then their deviations."""
    bands = wavelets.compute_detail_bands(image.texture_gray, wavelet, LEVEL_COUNT)
    moments = wavelets.compute_band_moments(bands)
    return np.asarray(np.log1p(moments.ravel() / wavelets.NOISE_FLOOR))


def _build_descriptor(descriptor_name: str, wavelet: str, title: str) -> Descriptor:
    return Descriptor(
        name=descriptor_name,
        version=1,
        family="texture",
        summary=f"Energy of horizontal, vertical and diagonal detail at 4 scales: {title} wavelet",
        size=SIGNATURE_SIZE,
        extract=partial(extract_wavelet_energies, wavelet),
        compute_distances=compute_manhattan_distances,
        distance_scale=DISTANCE_SCALE,
        embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE),
        quantization_step=1 / 40,
    )


WAVELET_ENERGY_DESCRIPTORS = [
    _build_descriptor("wavelet-energy", wavelets.CDF_9_7, "9/7"),
    _build_descriptor("wavelet-energy-haar", wavelets.HAAR, "Haar"),
    _build_descriptor("wavelet-energy-d4", wavelets.DAUBECHIES_4, "Daubechies-4"),
]
