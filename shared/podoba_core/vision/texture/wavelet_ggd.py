"""A texture descriptor that fits a generalized Gaussian density (GGD) to each wavelet band.

Do and Vetterli, "Wavelet-based texture retrieval using generalized Gaussian density and
Kullback-Leibler distance", IEEE TIP 11(2), 2002. The density is proportional to
exp(-(|x| / scale) ^ shape). The distance is the square root of the Kullback-Leibler divergence,
which grows linearly with a small difference.

Differences from the paper: there are four levels instead of three; the parameters match the first
two absolute moments, without refinement by maximum likelihood; and the divergence is symmetrized.
"""

import math
from functools import cache

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.image import Picture
from podoba_core.vision.texture import wavelets

LEVEL_COUNT = 4
BAND_COUNT = 3 * LEVEL_COUNT
SIGNATURE_SIZE = 2 * BAND_COUNT
MIN_SHAPE, MAX_SHAPE = 0.2, 2.5


@cache
def _build_shape_table() -> tuple[Array, Array]:
    """Return ascending ratios of mean magnitude to root mean square, and the shape of each."""
    shapes = np.geomspace(MIN_SHAPE, MAX_SHAPE, 128)
    gamma_1, gamma_2, gamma_3 = ([math.gamma(n / shape) for shape in shapes] for n in (1, 2, 3))
    return gamma_2 / np.sqrt(np.multiply(gamma_1, gamma_3)), shapes


def fit_densities(means: Array, deviations: Array) -> Array:
    """Fit a density to the (k,) means and standard deviations of the bands' magnitudes.

    Returns the k log means followed by the k log shapes. The mean is stored instead of the scale,
    which is very sensitive to small errors in the shape.
    """
    means = means + wavelets.NOISE_FLOOR
    ratios = means / np.hypot(means, deviations + wavelets.NOISE_FLOOR)
    return np.asarray(np.log(np.r_[means, np.interp(ratios, *_build_shape_table())]))


def compute_divergences(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) symmetric Kullback-Leibler divergences, summed over the bands.

    `queries` and `candidates` are (m, 2 * k) and (n, 2 * k) results of `fit_densities`.
    """
    from scipy.special import gammaln  # slow to import

    def compute_parameters(signatures: Array) -> Array:
        """Return the (3, n, k) log scales, shapes and values of log(gamma(1 / shape))."""
        log_means, log_shapes = np.split(signatures.astype(float), 2, 1)
        shapes = np.exp(log_shapes)
        log_gammas = gammaln(1 / shapes)
        return np.stack([log_means + log_gammas - gammaln(2 / shapes), shapes, log_gammas])

    def compute_directed_divergence(p: Array, q: Array) -> Array:
        """Return KL(p || q) without the normalization term, which cancels in the symmetric sum."""
        (p_log_scale, p_shape, p_log_gamma), (q_log_scale, q_shape, _) = p, q
        log_scale_term = q_shape * (p_log_scale - q_log_scale)
        log_moment = log_scale_term + gammaln((q_shape + 1) / p_shape) - p_log_gamma
        return np.asarray(np.exp(log_moment) - 1 / p_shape)

    candidate_parameters = compute_parameters(candidates)
    rows = []
    for query_parameters in compute_parameters(queries).swapaxes(0, 1):
        forward = compute_directed_divergence(query_parameters, candidate_parameters)
        backward = compute_directed_divergence(candidate_parameters, query_parameters)
        rows.append((forward + backward).sum(1))
    return np.asarray(np.maximum(rows, 0))


def _extract_signature(image: Picture) -> Array:
    bands = wavelets.compute_detail_bands(image.texture_gray, wavelets.DAUBECHIES_8, LEVEL_COUNT)
    return fit_densities(*wavelets.compute_band_moments(bands))


WAVELET_GGD = Descriptor(
    name="wavelet-ggd",
    version=1,
    family="texture",
    summary="Width and peakedness of each wavelet band's histogram, by Kullback-Leibler divergence",
    size=SIGNATURE_SIZE,
    extract=_extract_signature,
    compute_distances=lambda queries, candidates: np.sqrt(compute_divergences(queries, candidates)),
    distance_scale=1.7,
    # For similar densities, the divergence is close to the squared Euclidean distance. An explicit
    # identity `embed` marks that as an approximation, so that its results are re-ranked.
    embedding=Embedding(SIGNATURE_SIZE, "euclidean", 2.1, lambda signatures: signatures),
)
