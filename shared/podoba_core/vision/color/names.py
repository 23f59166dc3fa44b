"""Classification of colors by the eleven basic color names of Berlin and Kay.

The examples are chosen for the mean colors of regions in photos.
"""

from functools import cache

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.distance.sets import compute_squared_member_distances

# Averaging desaturates a region, so most examples are much grayer than on a color chart.
_EXAMPLES_BY_NAME = {
    "black": "000000 1c1c1c 14181f 1f1a17 171c17",
    "grey": "484848 686868 888888 a8a8a8 c0c0c0 85807a a8a39a 666a70 5c5852",
    "white": "ffffff e4e4e4 f0ece0 e8eef2",
    "red": "ff0000 c82020 8c1c1c 601418 c04844 b02040",
    "orange": "ff8000 e06820 f0a040 c87828 f09060",
    "yellow": "ffff00 f0d020 d0b030 e8dc80 c8c040 e8d8a0",
    "green": "00ff00 008000 50a040 687c38 8c9c50 384c24 243420 5c6c50 a0c088 308060 747440 a0c040",
    "blue": "0000ff 2050c0 4888d0 88b4e0 b4d0ec c8dcf0 90a4bc 586c8c 203060 304860 00ffff 308ca0 "
    "8890d8 b8d8e0 000080",
    "purple": "800080 8040c0 503060 a080c0 805880 c020e0 4b0082",
    "pink": "ffc0cb f080b0 e04090 d898a0 ff40e0 e8b8d8",
    "brown": "8b4513 604028 402c1c 886848 a88860 c0a47c 786448 985840 c09078 603830",
}
BASIC_COLOR_NAMES = tuple(_EXAMPLES_BY_NAME)
# The index of each name's first example in the concatenated examples.
_START_INDICES = np.cumsum([0, *(len(codes.split()) for codes in _EXAMPLES_BY_NAME.values())])[:-1]
# An example whose squared distance exceeds the nearest one's by this much has 1 / e of its weight.
_SOFTMAX_TEMPERATURE = 130.0


def convert_hex_to_lab(hex_codes: str) -> Array:
    """Convert sRGB colors written as `rrggbb rrggbb ...` to (n, 3) CIE L*a*b*."""
    return rgb_to_lab(np.frombuffer(bytes.fromhex(hex_codes), np.uint8).reshape(-1, 3))


def _convert_to_naming_space(lab: Array) -> Array:
    """Compress the chroma of (n, 3) Lab colors to about its square root.

    A small chroma is enough to change a color's name, whereas a large one can double without
    changing it.
    """
    chroma = np.hypot(lab[:, 1:2], lab[:, 2:])
    return np.hstack([0.7 * lab[:, :1], lab[:, 1:] * 6 / np.sqrt(chroma + 10)])


@cache  # not computed at import time, since OpenCV's first Lab conversion takes 50 ms
def _compute_example_points() -> Array:
    return _convert_to_naming_space(convert_hex_to_lab(" ".join(_EXAMPLES_BY_NAME.values())))


def compute_name_memberships(lab: Array) -> Array:
    """Return the (n, 11) memberships of (n, 3) Lab colors in `BASIC_COLOR_NAMES`.

    Each row is a softmax over the distances to the nearest example of each name.
    """
    points, examples = _convert_to_naming_space(lab), _compute_example_points()
    squared_distances = compute_squared_member_distances(points, examples[None])[0]
    name_distances = np.minimum.reduceat(squared_distances, _START_INDICES, axis=1)
    weights = np.exp((name_distances.min(1, keepdims=True) - name_distances) / _SOFTMAX_TEMPERATURE)
    return np.asarray(weights / weights.sum(1, keepdims=True))


def classify_colors(lab: Array) -> list[str]:
    """Return the basic color name of each of (n, 3) Lab colors."""
    return [BASIC_COLOR_NAMES[index] for index in compute_name_memberships(lab).argmax(1)]
