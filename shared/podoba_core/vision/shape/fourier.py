"""Fourier descriptors of an outline's complex coordinates and of its centroid distance.

Kauppinen, Seppänen and Pietikäinen, "An experimental comparison of autoregressive and Fourier-based
descriptors in 2D shape classification", IEEE PAMI 17, 1995.

Both spectra are concatenated into one vector. Their magnitudes decay quickly with frequency, so the
square roots are compared.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Embedding
from podoba_core.vision.distance.vectors import compute_euclidean_distances
from podoba_core.vision.shape.silhouette import build_shape_descriptor, build_shape_extractor
from podoba_core.vision.shape.silhouette_geometry import Silhouette

POINT_COUNT = 256
HARMONIC_COUNT = 16
SIGNATURE_SIZE = 3 * HARMONIC_COUNT
DISTANCE_SCALE = 0.74


def compute_coordinate_spectrum(outline: Array) -> Array:
    """Return (2 * HARMONIC_COUNT,) magnitudes at the frequencies 1, 2, ... and then -1, -2, ...

    They are normalized by the RMS radius. The first harmonic, which is the usual normalizer, can be
    close to zero for a coiled shape.
    """
    magnitudes = np.abs(np.fft.fft(outline)) / (len(outline) * outline.std())
    return np.concatenate(
        [magnitudes[1 : HARMONIC_COUNT + 1], magnitudes[: -HARMONIC_COUNT - 1 : -1]]
    )


def compute_distance_spectrum(outline: Array) -> Array:
    """Return the first `HARMONIC_COUNT` magnitudes of the centroid distance, over its mean."""
    magnitudes = np.abs(np.fft.rfft(np.abs(outline - outline.mean())))
    return np.asarray(magnitudes[1 : HARMONIC_COUNT + 1] / magnitudes[0])


def extract_fourier_signature(silhouette: Silhouette) -> Array:
    """Return the square roots of the coordinate spectrum and of the centroid distance spectrum."""
    outline = silhouette.sample_outline(POINT_COUNT)
    spectra = np.append(compute_coordinate_spectrum(outline), compute_distance_spectrum(outline))
    return np.asarray(np.sqrt(spectra))


FOURIER = build_shape_descriptor(
    name="fourier",
    version=1,
    summary="Spectra of the outline's coordinates and of its distance from the centre",
    size=SIGNATURE_SIZE,
    extract=build_shape_extractor(extract_fourier_signature),
    compute_distances=compute_euclidean_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "euclidean", DISTANCE_SCALE),
)
