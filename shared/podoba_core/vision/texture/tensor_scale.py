"""A texture descriptor from the histogram of the tensor scale orientations of a grayscale image.

Miranda, Torres and Falcão, "TSD: a shape descriptor based on a distribution of tensor scale local
orientation", SIBGRAPI 2005. Rotating the image shifts the histogram, so two histograms are compared
by their L1 distance at the best circular shift. Here a grid of pixels is sampled, and each is
weighted by its squared anisotropy, since a circle has no orientation. The embedding holds the
histogram's Fourier amplitudes, which are shift-invariant.

Rays advance in whole pixels, so the thin ellipses of a fine texture are biased by about 10° toward
the axes and the diagonals, and an oblique rotation is only partly compensated.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances
from podoba_core.vision.filters import apply_gaussian_blur
from podoba_core.vision.shape.tensor_scale import compute_tensor_scale

BIN_COUNT = 36
HARMONIC_COUNT = 8
TARGET_SAMPLE_COUNT = 2000
BLUR_SIGMA = 1.0
HOMOGENEITY_TOLERANCE = 0.5  # as a fraction of the image's standard deviation
MAX_RAY_LENGTH = 12  # pixels
DISTANCE_SCALE, EMBEDDING_DISTANCE_SCALE = 0.3, 0.27


def compute_orientation_histogram(gray: Array) -> Array:
    """Return the (36,) orientation histogram of an (h, w) image of at least 25 x 25 pixels.

    The bins are steps of 5° clockwise from horizontal, and sum to the mean squared anisotropy.
    """
    blurred = apply_gaussian_blur(gray.astype(np.float32), BLUR_SIGMA)
    # The image border would clip the ellipses near it and bias them toward its own direction.
    sample_mask = np.zeros(gray.shape, bool)
    interior = sample_mask[MAX_RAY_LENGTH:-MAX_RAY_LENGTH, MAX_RAY_LENGTH:-MAX_RAY_LENGTH]
    stride = max(1, round((interior.size / TARGET_SAMPLE_COUNT) ** 0.5))
    interior[::stride, ::stride] = True
    tolerance = max(HOMOGENEITY_TOLERANCE * blurred.std(), 1)
    ellipses = compute_tensor_scale(blurred, tolerance, MAX_RAY_LENGTH, sample_mask)
    weights = np.square(ellipses.anisotropy[sample_mask]) / sample_mask.sum()
    # Each weight is split linearly between the two nearest bins.
    lower_bins, remainders = np.divmod(ellipses.orientation[sample_mask] * (BIN_COUNT / np.pi), 1)
    bins = np.concatenate([lower_bins, lower_bins + 1]).astype(int) % BIN_COUNT
    bin_weights = np.concatenate([weights * (1 - remainders), weights * remainders])
    return np.bincount(bins, bin_weights, BIN_COUNT)


def compute_aligned_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) minimum L1 distances over all circular shifts of the query."""
    shifted_indices = (np.arange(BIN_COUNT)[:, None] + np.arange(BIN_COUNT)) % BIN_COUNT
    return np.array(
        [
            compute_manhattan_distances(query[shifted_indices], candidates).min(0)
            for query in queries
        ]
    )


def compute_fourier_amplitudes(signatures: Array) -> Array:
    """Return the amplitudes of the first `HARMONIC_COUNT` harmonics of (n, 36) histograms."""
    return np.abs(np.fft.rfft(signatures)[:, :HARMONIC_COUNT])


TENSOR_SCALE = Descriptor(
    name="tensor-scale",
    version=1,
    family="texture",
    summary="How the directions of even patches are spread, at the best turn",
    size=BIN_COUNT,
    extract=lambda image: compute_orientation_histogram(image.texture_gray),
    compute_distances=compute_aligned_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(
        HARMONIC_COUNT, "euclidean", EMBEDDING_DISTANCE_SCALE, compute_fourier_amplitudes
    ),
    is_jit_compiled=True,
)
