"""The MPEG-7 texture browsing descriptor: regularity, two dominant directions and their scales.

Manjunath, Ohm, Vasudevan and Yamada, "Color and texture descriptors", IEEE TCSVT 11(6), 2001.
Directions and scales are derived from the channels of the `gabor` descriptor.

Differences from the standard: regularity is the height of the highest off-center autocorrelation
peak, whereas the standard searches for such peaks in projections of each filtered image; and the
signature keeps the values unquantized and adds each direction's prominence, since the few standard
codes would leave most images tied. `compute_browsing_code` quantizes them.
"""

from typing import NamedTuple

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances
from podoba_core.vision.image import Picture
from podoba_core.vision.texture import gabor
from podoba_core.vision.texture.spectrum import get_texture_spectrum

SIGNATURE_SIZE = 7
REGULARITY_THRESHOLDS = (0.2, 0.4, 0.6)
MIN_PROMINENCE = 0.15
# Lower frequencies, in cycles per pixel, are shading and would mask the autocorrelation peaks.
MAX_SHADING_FREQUENCY = 1 / 32
NOISE_FLOOR = 0.1  # gray levels; weaker responses are rounding noise
DISTANCE_SCALE = 1.3


class BrowsingCode(NamedTuple):
    """The quantized form of the descriptor, as the standard defines it.

    Attributes
    ----------
    regularity
        From 0 (random) to 3 (periodic).
    directions
        Two codes: 0 for no direction, 1 for vertical stripes, and 2 to 6 for further steps of 30
        degrees clockwise.
    scales
        The scale of each direction, from 0 (fine) to 3 (coarse).
    """

    regularity: int
    directions: tuple[int, ...]
    scales: tuple[int, ...]


def compute_regularity(spectrum: Array) -> float:
    """Return the highest autocorrelation outside the central peak, in 0..1."""
    squared_y, squared_x = (
        np.square(np.fft.fftfreq(side), dtype=np.float32) for side in spectrum.shape
    )
    squared_frequencies = squared_y[:, None] + squared_x
    power = (
        np.square(np.abs(spectrum))
        * squared_frequencies
        / (squared_frequencies + MAX_SHADING_FREQUENCY**2)
    )
    # The power spectrum is real and even, so its forward and inverse transforms are proportional.
    autocorrelation = cv2.dft(power, flags=cv2.DFT_COMPLEX_OUTPUT)[..., 0]
    autocorrelation = np.fft.fftshift(autocorrelation / (autocorrelation[0, 0] + 1))
    peak_mask = autocorrelation > REGULARITY_THRESHOLDS[0] / 4
    _, peak_labels = cv2.connectedComponents(peak_mask.view(np.uint8))
    central_label = peak_labels[spectrum.shape[0] // 2, spectrum.shape[1] // 2]
    return float(autocorrelation.max(where=peak_labels != central_label, initial=0))


def _find_dominant_directions(energies: Array) -> Array:
    """Return the two most prominent directions in (scales, orientations) Gabor `energies`.

    Each row of the (2, 3) result holds a prominence, an angle in radians and a mean scale.
    """
    profile = energies.sum(0)
    previous, following = np.roll(profile, 1), np.roll(profile, -1)
    prominences = (profile - profile.min()) / (profile + NOISE_FLOOR)
    prominences *= (profile >= previous) & (profile > following)
    # Refine each angle to the vertex of the parabola through it and its two neighbors.
    offsets = (following - previous) / np.maximum(4 * profile - 2 * (previous + following), 1e-6)
    angles = (np.arange(len(profile)) + offsets.clip(-0.5, 0.5)) * np.pi / len(profile)
    # Scale each prominence by its energy relative to the strongest direction.
    prominences *= profile / (profile.max() + NOISE_FLOOR)
    powers = np.square(energies) + NOISE_FLOOR**2
    scales = np.arange(len(energies)) @ powers / powers.sum(0)
    first, second = np.argsort(-prominences, kind="stable")[:2]
    if not prominences[second]:
        return np.array([[prominences[first], angles[first], scales[first]], [0, 0, scales[first]]])
    return np.array([prominences, angles, scales]).T[[first, second]]


def extract_browsing_signature(image: Picture) -> Array:
    """Return (7,) values: regularity, then the prominence, angle and scale of two directions.

    The more prominent direction comes first.
    """
    gabor_signature = gabor.GABOR.extract_quantized(image)
    log_energies, _ = gabor.get_channel_moments(gabor_signature[None])[0]
    directions = _find_dominant_directions(np.expm1(log_energies))
    return np.append(compute_regularity(get_texture_spectrum(image)), directions)


def compute_browsing_code(signature: Array) -> BrowsingCode:
    """Quantize a signature to the standard's five integers, which fit in 12 bits."""
    prominences, angles, scales = signature[1:].reshape(2, 3).T
    orientation_count = gabor.ORIENTATION_COUNT
    orientations = np.rint(angles / np.pi * orientation_count).astype(int) % orientation_count
    return BrowsingCode(
        regularity=int(np.digitize(signature[0], REGULARITY_THRESHOLDS)),
        directions=tuple(np.where(prominences < MIN_PROMINENCE, 0, orientations + 1).tolist()),
        scales=tuple(np.minimum(np.rint(scales), 3).astype(int).tolist()),
    )


def _embed_signatures(signatures: Array) -> Array:
    """Return (n, 7) vectors that are invariant to the order of directions and to angle wrapping."""
    prominences, angles, scales = signatures[:, 1:].reshape(-1, 2, 3).transpose(2, 0, 1)
    harmonics = [
        (prominences * sinusoid(order * angles)).sum(1)
        for order in (2, 4)
        for sinusoid in (np.cos, np.sin)
    ]
    mean_scales = np.average(scales, axis=1, weights=prominences + 0.01)
    scale_ranges = prominences.min(1) * np.ptp(scales, 1)
    return np.column_stack([signatures[:, 0], *harmonics, mean_scales, scale_ranges])


TEXTURE_BROWSING = Descriptor(
    name="texture-browsing",
    version=1,
    family="texture",
    summary="MPEG-7 texture browsing: regularity, two directions and their coarseness",
    size=SIGNATURE_SIZE,
    extract=extract_browsing_signature,
    compute_distances=lambda queries, candidates: compute_manhattan_distances(
        _embed_signatures(queries), _embed_signatures(candidates)
    ),
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE, _embed_signatures),
)
