"""A nearly rotation-invariant texture descriptor from a complex steerable pyramid.

Portilla and Simoncelli, "A parametric texture model based on joint statistics of complex wavelet
coefficients", IJCV 40(1), 2000, on the pyramid of Simoncelli and Freeman, ICIP 1995. Their model
has about 700 statistics, for texture synthesis. This descriptor keeps the pixel moments, the
high-pass energy, the moments of the magnitudes, their correlation with neighbors and with parents,
and the phase relative to the parent. Each is averaged over the orientations. The distribution of
energy over the orientations is described by the amplitudes of its circular harmonics.
"""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances
from podoba_core.vision.image import Picture
from podoba_core.vision.texture.spectrum import (
    FILTER_BANK_CACHE_SIZE,
    WindowedFilters,
    build_polar_grid,
    get_texture_spectrum,
)

# With the paper's four orientations, the second harmonic would depend on the texture's rotation.
LEVEL_COUNT, ORIENTATION_COUNT = 4, 6
NOISE_FLOOR = 0.05  # gray levels; weaker responses are rounding noise
# In samples. Closer samples are correlated in any texture, because the filters overlap.
NEIGHBOR_OFFSET = 2
# In the order of `extract_pyramid_statistics`. Tuned on the odd-numbered Brodatz classes.
STATISTIC_WEIGHTS = np.array(
    [0.5, 2, 0.25, 0.5, 3, *[1, 1, 2, 2, 2, 1.5] * LEVEL_COUNT, *[2, 1, 4] * (LEVEL_COUNT - 1)]
)
SIGNATURE_SIZE = len(STATISTIC_WEIGHTS)
DISTANCE_SCALE = 10.0


@lru_cache(FILTER_BANK_CACHE_SIZE)
def build_filter_bank(height: int, width: int) -> tuple[Array, tuple[WindowedFilters, ...]]:
    """Return the squared gains of the high-pass residual, and the filters of each level.

    Each level has half the height and width of the previous one.
    """
    frequencies, angle_offsets = build_polar_grid((height, width), ORIENTATION_COUNT)
    octaves = np.log2(np.maximum(4 * frequencies, 1e-9))
    # Passing only one half-plane makes the responses complex.
    angular_gains = np.maximum(np.cos(angle_offsets), 0) ** (ORIENTATION_COUNT - 1)
    level_filters = tuple(
        WindowedFilters.from_gains(
            np.cos(np.pi / 2 * np.clip(octaves + level, -1, 1)) * angular_gains,
            (height >> level, width >> level),
            np.zeros(1),
        )
        for level in range(LEVEL_COUNT)
    )
    return np.sin(np.pi / 2 * np.clip(octaves, 0, 1), dtype=np.float32) ** 2, level_filters


def _compute_mean_products(a: Array, b: Array) -> Array:
    """Return the (k,) means of conj(a) * b over the pixels of two (k, h, w) arrays."""
    return np.asarray(np.vecdot(a, b).sum(1) / a[0].size)


class _PyramidLevel:
    """The (orientations, h, w) complex responses of one level, with their basic statistics."""

    def __init__(self, responses: Array) -> None:
        self.responses = responses
        self.magnitudes = np.abs(responses)
        means = self.magnitudes.mean((1, 2))
        self.centered_magnitudes = self.magnitudes - means[:, None, None]
        variances = _compute_mean_products(self.centered_magnitudes, self.centered_magnitudes)
        self.deviations = np.sqrt(variances) + NOISE_FLOOR
        self.energies = variances + means**2 + 4 * NOISE_FLOOR**2
        self.log_magnitude = np.log(means.mean() + NOISE_FLOOR)


def _compute_pixel_statistics(gray: Array) -> list[float]:
    """Return the scaled mean, and the standard deviation, skewness and kurtosis on a log scale."""
    histogram = np.bincount(gray.ravel(), minlength=256) / gray.size
    mean = float(histogram @ np.arange(256))
    offsets = np.arange(256) - mean
    deviation = math.sqrt(histogram @ offsets**2) + 0.5
    skewness, kurtosis = (histogram @ (offsets / deviation) ** power for power in (3, 4))
    return [mean / 64, math.log(deviation), math.asinh(skewness), math.log1p(kurtosis)]


def _compute_level_statistics(level: _PyramidLevel, finer_log_magnitude: float) -> list[float]:
    """Return six statistics of the magnitudes of `level`.

    They are the log mean, the log coefficient of variation, two circular harmonics of the energy,
    the correlation between neighbors, and the log ratio of the mean to that of the finer band.
    """
    log_variation = np.log(level.deviations.mean()) - level.log_magnitude
    harmonics = np.abs(np.fft.rfft(level.energies)[1:3]) / level.energies.sum()
    centered, offset = level.centered_magnitudes, NEIGHBOR_OFFSET
    vertical_covariances = _compute_mean_products(centered[:, offset:], centered[:, :-offset])
    horizontal_covariances = _compute_mean_products(centered[..., offset:], centered[..., :-offset])
    correlation = np.mean((vertical_covariances + horizontal_covariances) / level.deviations**2) / 2
    log_ratio = level.log_magnitude - finer_log_magnitude
    return [level.log_magnitude, log_variation, *harmonics, correlation, log_ratio]


def _compute_cross_scale_statistics(level: _PyramidLevel, parent: _PyramidLevel) -> list[float]:
    """Return the correlation of magnitudes with `parent`, and two correlations of phase.

    The real phase correlation responds to lines, and the imaginary one to edges.
    """
    parent_grid = np.s_[:, ::2, ::2]
    covariances = _compute_mean_products(
        level.centered_magnitudes[parent_grid], parent.centered_magnitudes
    )
    # The parent's phase advances at half the rate, so it is doubled.
    phase_doubled = np.square(parent.responses) * (1 / (parent.magnitudes + NOISE_FLOOR))
    phase_correlations = _compute_mean_products(phase_doubled, level.responses[parent_grid])
    phase_correlations /= np.sqrt(level.energies * parent.energies)
    magnitude_correlation = np.mean(covariances / (level.deviations * parent.deviations))
    return [
        float(magnitude_correlation),
        phase_correlations.real.mean(),
        np.abs(phase_correlations.imag).mean(),
    ]


def extract_pyramid_statistics(image: Picture) -> Array:
    """Return the (38,) unweighted statistics of `image`.

    There are 4 of the pixels, 1 of the high-pass residual, 6 per level, and 3 per pair of
    adjacent levels.
    """
    spectrum = get_texture_spectrum(image)
    high_pass_gains, level_filters = build_filter_bank(*spectrum.shape)
    levels = [_PyramidLevel(filters.compute_responses(spectrum)) for filters in level_filters]
    high_pass_energy = np.vdot(spectrum, high_pass_gains * spectrum).real
    log_magnitude = np.log(high_pass_energy + 2 * NOISE_FLOOR) / 2
    statistics = [*_compute_pixel_statistics(image.texture_gray), log_magnitude]
    for level in levels:
        statistics += _compute_level_statistics(level, log_magnitude)
        log_magnitude = level.log_magnitude
    for level, parent in pairwise(levels):
        statistics += _compute_cross_scale_statistics(level, parent)
    return np.array(statistics)


STEERABLE_PYRAMID = Descriptor(
    name="steerable-pyramid",
    version=1,
    family="texture",
    summary="Joint statistics of a steerable pyramid, nearly invariant to rotation",
    size=SIGNATURE_SIZE,
    extract=lambda image: STATISTIC_WEIGHTS * extract_pyramid_statistics(image),
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE),
)
