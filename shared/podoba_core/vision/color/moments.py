"""The color moments descriptor.

Stricker and Orengo, "Similarity of color images", SPIE 2420, 1995. The signature holds the mean,
the standard deviation and the cube root of the third central moment of hue, saturation and value,
and is compared by a weighted Manhattan distance. Hue is treated as linear, as in the paper, but it
wraps at purple instead of red, where skin, wood and soil colors would be split between both ends.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.pixels import sample_colors
from podoba_core.vision.color.spaces import rgb_to_hsv
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances

SAMPLE_SIDE = 128
HUE_OFFSET = 48  # the full hue circle is 256
# One row per moment. The cube root is unstable near zero, so it has the smallest weight.
MOMENT_WEIGHTS = np.array([[2, 2, 1], [2, 2, 2], [0.5, 0.5, 0.5]], np.float32).ravel()
DISTANCE_SCALE = 1.45


def compute_channel_moments(channels: Array) -> Array:
    """Return the (3 * c,) means, standard deviations and skews of (c, n) `channels`."""
    means = channels.mean(1)
    deviations = channels - means[:, None]
    squared_deviations = np.square(deviations)
    skews = np.cbrt((squared_deviations * deviations).mean(1))
    return np.concatenate([means, np.sqrt(squared_deviations.mean(1)), skews])


def compute_color_moments(rgb: Array) -> Array:
    """Return the (9,) moments of (n, 3) uint8 pixels, with the HSV channels scaled to 0..1."""
    channels = np.ascontiguousarray(rgb_to_hsv(rgb).T)
    channels[0] += np.uint8(HUE_OFFSET)  # wraps modulo 256
    return compute_channel_moments(channels / 255)


def _apply_weights(signatures: Array) -> Array:
    return np.asarray(signatures * MOMENT_WEIGHTS)


COLOR_MOMENTS = Descriptor(
    name="color-moments",
    version=1,
    family="color",
    summary="Mean, spread and skew of hue, saturation and value: nine numbers",
    size=9,
    extract=lambda image: compute_color_moments(sample_colors(image, SAMPLE_SIDE)),
    compute_distances=lambda queries, candidates: compute_manhattan_distances(
        _apply_weights(queries), _apply_weights(candidates)
    ),
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(9, "manhattan", DISTANCE_SCALE, _apply_weights),
)
