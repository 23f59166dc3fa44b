"""The MPEG-7 homogeneous texture descriptor: Gabor energy in 5 octaves at 6 orientations.

Manjunath, Ohm, Vasudevan and Yamada, "Color and texture descriptors", IEEE TCSVT 11(6), 2001,
after Manjunath and Ma, "Texture features for browsing and retrieval of image data", IEEE TPAMI
18(8), 1996. The channels and the 62 values follow MPEG-7, but are not bit-exact. The two values of
a channel are the logarithms of the mean and the standard deviation of its response magnitude over
the image, as in the earlier paper, whereas the standard sums over the frequency plane. The L1
distance is normalized by constants instead of each feature's spread over the images.
"""

from dataclasses import replace
from functools import lru_cache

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

SCALE_COUNT, ORIENTATION_COUNT = 5, 6
SIGNATURE_SIZE = 2 + 2 * SCALE_COUNT * ORIENTATION_COUNT
MAX_PEAK_FREQUENCY = 3 / 8  # cycles per pixel
MEAN_WEIGHT = 1 / 64
DISTANCE_SCALE = 17.4


@lru_cache(FILTER_BANK_CACHE_SIZE)
def build_filter_bank(height: int, width: int) -> tuple[WindowedFilters, ...]:
    """Return the filters of each scale, finest first, for a spectrum of the given size.

    The filters are Gaussians in polar coordinates. Adjacent ones intersect at half their peak.
    """
    frequencies, angle_offsets = build_polar_grid((height, width), ORIENTATION_COUNT)
    angular_gains = 0.5 ** np.square(angle_offsets * 2 * ORIENTATION_COUNT / np.pi)
    directions = np.exp(1j * np.pi * np.arange(ORIENTATION_COUNT) / ORIENTATION_COUNT)
    filter_bank = []
    for scale in range(SCALE_COUNT):
        peak_frequency = MAX_PEAK_FREQUENCY / 2**scale
        radial_gains = 0.5 ** np.square(3 * (frequencies / peak_frequency - 1))
        window_shape = max(height >> (scale + 1), 8), max(width >> (scale + 1), 8)
        filter_bank.append(
            WindowedFilters.from_gains(
                radial_gains * angular_gains, window_shape, peak_frequency * directions
            )
        )
    return tuple(filter_bank)


def extract_homogeneous_texture(image: Picture) -> Array:
    """Return the (62,) signature of `image`.

    It holds the mean and the standard deviation of the gray levels, then the 30 channel energies
    and the 30 channel deviations, each from fine to coarse.
    """
    spectrum = get_texture_spectrum(image)
    channel_moments = []
    for filters in build_filter_bank(*spectrum.shape):
        magnitudes = np.abs(filters.compute_responses(spectrum))
        channel_moments.append((magnitudes.mean((1, 2)), magnitudes.std((1, 2))))
    gray = image.texture_gray
    gray_moments = MEAN_WEIGHT * gray.mean(), np.log1p(gray.std(dtype=np.float32))
    return np.concatenate(
        [gray_moments, np.log1p(np.array(channel_moments).swapaxes(0, 1).ravel())]
    )


def get_channel_moments(signatures: Array) -> Array:
    """Return the energies and deviations in (n, 62) signatures, as (n, 2, scales, orientations)."""
    return signatures[:, 2:].reshape(-1, 2, SCALE_COUNT, ORIENTATION_COUNT)


def _upsample_orientations(signatures: Array) -> Array:
    """Return (n, 2, scales, 2 * orientations) moments, by periodic cubic interpolation."""
    moments = get_channel_moments(signatures)
    previous, following, second_following = (np.roll(moments, shift, 3) for shift in (1, -1, -2))
    midpoints = (9 * (moments + following) - previous - second_following) / 16
    return np.stack([moments, midpoints], 4).reshape(*moments.shape[:3], -1)


def compute_rotation_invariant_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) minimum L1 distances over query rotations in steps of 15 degrees."""
    query_moments = _upsample_orientations(queries)
    candidate_moments = _upsample_orientations(candidates).reshape(len(candidates), -1)
    rotated_queries = (
        np.roll(query_moments, shift, 3).reshape(len(queries), -1)
        for shift in range(2 * ORIENTATION_COUNT)
    )
    channel_distances = np.min(
        [compute_manhattan_distances(rotated, candidate_moments) for rotated in rotated_queries], 0
    )
    gray_distances = compute_manhattan_distances(queries[:, :2], candidates[:, :2])
    # Halving compensates for the doubled number of orientations.
    return np.asarray(channel_distances / 2 + gray_distances)


GABOR = Descriptor(
    name="gabor",
    version=1,
    family="texture",
    summary="MPEG-7 homogeneous texture: Gabor energy at 5 scales and 6 orientations",
    size=SIGNATURE_SIZE,
    extract=extract_homogeneous_texture,
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE),
    quantization_step=1 / 48,
)

GABOR_ROTATED = replace(
    GABOR,
    name="gabor-rotated",
    summary="Gabor energy, compared at the turn that fits best",
    compute_distances=compute_rotation_invariant_distances,
    embedding=None,
    variant_of=GABOR.name,
    retrieved_by="steerable-pyramid",
)
