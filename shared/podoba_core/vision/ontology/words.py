"""Attribute words: fuzzy predicates on a region's color, position, size, shape and texture.

Mezaris, Kompatsiaris and Strintzis, "An ontology approach to object-based image retrieval" (2003).
The paper's words are overlapping intervals. Here the intervals have soft ends, so that regions can
be ranked by membership.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import inf

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.names import BASIC_COLOR_NAMES, compute_name_memberships
from podoba_core.vision.segment.regions import Regions, decode_region_field

# A word applies to a region whose membership is at least this.
MEMBERSHIP_THRESHOLD = 0.5
# A color name applies while its score is at least this fraction of the best other name's.
_MIN_COLOR_SCORE_RATIO = 0.6


class RegionAttributes:
    """The word memberships of m regions, computed lazily and cached.

    `get_field` returns the (m, ...) values of a `Regions` field, given its name.
    """

    def __init__(self, get_field: Callable[[str], Array]) -> None:
        self.get_field = cache(get_field)
        self._membership_cache: dict[str, Array] = {}

    @classmethod
    def from_regions(cls, regions: Regions) -> RegionAttributes:
        """Create the attributes of one image's regions."""
        return cls(lambda field_name: getattr(regions, field_name))

    @classmethod
    def from_signatures(cls, signatures: Array, mask: Array) -> RegionAttributes:
        """Create the attributes of the regions that an (n, MAX_REGIONS) `mask` selects."""
        return cls(lambda field_name: decode_region_field(signatures, field_name)[mask])

    @cached_property
    def color_memberships(self) -> Array:
        """The (11, m) memberships in the basic color names."""
        scores = np.ascontiguousarray(compute_name_memberships(self.get_field("color")).T)
        best_scores = scores.max(0)
        is_best = scores == best_scores
        second_best_scores = np.where(is_best, 0, scores).max(0)
        best_other_scores = np.where(is_best, second_best_scores, best_scores)
        return np.asarray(scores / (scores + _MIN_COLOR_SCORE_RATIO * best_other_scores))

    def compute_membership(self, word: str) -> Array:
        """Compute the (m,) memberships, in 0..1, in an attribute word."""
        if word not in self._membership_cache:
            self._membership_cache[word] = (
                self.color_memberships[BASIC_COLOR_NAMES.index(word)]
                if word in BASIC_COLOR_NAMES
                else _WORD_INTERVALS[word].compute_membership(self)
            )
        return self._membership_cache[word]


@dataclass(frozen=True)
class _FuzzyInterval:
    """The condition that a measurement lies between `low` and `high`.

    The membership is 0.5 at either end, and 0.85 at the distance `softness` inside it.
    """

    category: str
    measure: Callable[[RegionAttributes], Array]
    low: float
    high: float
    softness: float

    def compute_membership(self, attributes: RegionAttributes) -> Array:
        values = self.measure(attributes)
        margins = np.minimum(values - self.low, self.high - values) / self.softness
        # This sigmoid saturates more slowly than a logistic curve, which avoids ties at 1.
        return np.asarray(0.5 + margins / (2 * np.sqrt(1 + np.square(margins))))


def _make_column_getter(field_name: str, index: int) -> Callable[[RegionAttributes], Array]:
    return lambda attributes: attributes.get_field(field_name)[:, index]


_get_lightness = _make_column_getter("color", 0)
_get_centroid_x = _make_column_getter("centroid", 0)
_get_centroid_y = _make_column_getter("centroid", 1)
_get_compactness = _make_column_getter("shape", 0)
# From -1 for a vertical line to 1 for a horizontal line.
_get_horizontal_elongation = _make_column_getter("shape", 1)


def _compute_chroma(attributes: RegionAttributes) -> Array:
    return np.asarray(np.hypot(*attributes.get_field("color").T[1:]))


def _compute_center_distance(attributes: RegionAttributes) -> Array:
    """Compute the Chebyshev distance from each centroid to the center of the image."""
    return np.asarray(np.maximum(*np.abs(attributes.get_field("centroid").T - 0.5)))


def _compute_linear_size(attributes: RegionAttributes) -> Array:
    """Compute the square root of each region's fraction of the image area."""
    return np.sqrt(attributes.get_field("weight"))


def _compute_elongation(attributes: RegionAttributes) -> Array:
    return np.asarray(np.hypot(*attributes.get_field("shape").T[1:]))


def _compute_texture_energy(attributes: RegionAttributes) -> Array:
    """Compute the mean of the six wavelet bands."""
    band_weights = np.array([1 / 6] * 6 + [0] * 3, np.float32)
    return np.asarray(attributes.get_field("texture") @ band_weights)


def _compute_texture_direction(attributes: RegionAttributes) -> Array:
    """Compute a value from -1 for purely vertical detail to 1 for purely horizontal detail."""
    bands = attributes.get_field("texture").T
    horizontal, vertical = bands[0] + bands[3], bands[1] + bands[4]
    return np.asarray((horizontal - vertical) / (horizontal + vertical + 0.5))


_WORD_INTERVALS = {
    "light": _FuzzyInterval("lightness", _get_lightness, 62, inf, 10),
    "dark": _FuzzyInterval("lightness", _get_lightness, -inf, 35, 10),
    "vivid": _FuzzyInterval("chroma", _compute_chroma, 40, inf, 10),
    "dull": _FuzzyInterval("chroma", _compute_chroma, -inf, 22, 6),
    "top": _FuzzyInterval("y", _get_centroid_y, -inf, 0.35, 0.1),
    "middle": _FuzzyInterval("y", _get_centroid_y, 0.35, 0.65, 0.1),
    "bottom": _FuzzyInterval("y", _get_centroid_y, 0.65, inf, 0.1),
    "left": _FuzzyInterval("x", _get_centroid_x, -inf, 0.35, 0.1),
    "center": _FuzzyInterval("x", _compute_center_distance, -inf, 0.15, 0.1),
    "right": _FuzzyInterval("x", _get_centroid_x, 0.65, inf, 0.1),
    "tiny": _FuzzyInterval("size", _compute_linear_size, -inf, 0.02**0.5, 0.04),
    "small": _FuzzyInterval("size", _compute_linear_size, -inf, 0.06**0.5, 0.06),
    "medium": _FuzzyInterval("size", _compute_linear_size, 0.06**0.5, 0.18**0.5, 0.06),
    "large": _FuzzyInterval("size", _compute_linear_size, 0.18**0.5, inf, 0.08),
    "huge": _FuzzyInterval("size", _compute_linear_size, 0.45**0.5, inf, 0.08),
    "round": _FuzzyInterval("elongation", _get_compactness, 0.75, inf, 0.1),
    "compact": _FuzzyInterval("elongation", _compute_elongation, -inf, 0.6, 0.15),
    "elongated": _FuzzyInterval("elongation", _compute_elongation, 0.6, inf, 0.15),
    "wide": _FuzzyInterval("elongation", _get_horizontal_elongation, 0.6, inf, 0.15),
    "tall": _FuzzyInterval("elongation", _get_horizontal_elongation, -inf, -0.6, 0.15),
    "uniform": _FuzzyInterval("texture", _compute_texture_energy, -inf, 1.2, 0.3),
    "textured": _FuzzyInterval("texture", _compute_texture_energy, 1.2, inf, 0.3),
    "rough": _FuzzyInterval("texture", _compute_texture_energy, 2.2, inf, 0.3),
    "rippled": _FuzzyInterval("direction", _compute_texture_direction, 0.1, inf, 0.06),
    "ribbed": _FuzzyInterval("direction", _compute_texture_direction, -inf, -0.1, 0.06),
}
# The category of every attribute word. Two words of one category seldom describe the same region.
WORD_CATEGORIES = dict.fromkeys(BASIC_COLOR_NAMES, "hue") | {
    word: interval.category for word, interval in _WORD_INTERVALS.items()
}
# Aspects are the coarser groups in which the words are shown to users.
_CATEGORIES_BY_ASPECT = {
    "color": ("hue", "lightness", "chroma"),
    "position": ("y", "x"),
    "size": ("size",),
    "elongation": ("elongation",),
    "texture": ("texture", "direction"),
}
WORDS_BY_ASPECT: dict[str, tuple[str, ...]] = {
    aspect: tuple(word for word, category in WORD_CATEGORIES.items() if category in categories)
    for aspect, categories in _CATEGORIES_BY_ASPECT.items()
}
SYNONYMS = {
    "gray": "grey",
    "violet": "purple",
    "pale": "light",
    "bright": "light",
    "upper": "top",
    "lower": "bottom",
    "centre": "center",
    "big": "large",
    "long": "elongated",
    "horizontal": "wide",
    "vertical": "tall",
    "smooth": "uniform",
}
# Where one of these applies, it takes priority over the more general word that applies with it.
_SPECIFIC_WORDS = ("tiny", "huge", "round", "wide", "tall", "rough", "center", "left", "right")


def _select_best_words(attributes: RegionAttributes, words: Sequence[str]) -> list[str]:
    """Return, for each region, the one of `words` that describes it best."""
    memberships = np.array([attributes.compute_membership(word) for word in words])
    has_priority = np.isin(words, _SPECIFIC_WORDS)[:, None] & (memberships >= MEMBERSHIP_THRESHOLD)
    return [words[index] for index in (memberships + has_priority).argmax(0)]


def find_region_words(regions: Regions) -> list[dict[str, str]]:
    """Return, for each region, a mapping from each aspect to the word that describes it best."""
    attributes = RegionAttributes.from_regions(regions)
    candidates_by_aspect = WORDS_BY_ASPECT | {
        "color": BASIC_COLOR_NAMES,
        "texture": ("uniform", "textured", "rough"),
    }
    best_words = [_select_best_words(attributes, words) for words in candidates_by_aspect.values()]
    return [
        dict(zip(candidates_by_aspect, region_words, strict=True))
        for region_words in zip(*best_words, strict=True)
    ]
