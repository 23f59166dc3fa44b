"""Probes: synthetic signatures whose nearest neighbors are likely to match a concept query.

Probes of different descriptors retrieve mostly the same images, so each alternative in the formula
gets one probe, for the descriptor that best represents the words in that alternative.
"""

from collections.abc import Sequence
from itertools import chain, islice, product

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.palette import MAX_COLORS, PALETTE, build_palette_signature
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.formula import And, Formula, Not, iter_atoms
from podoba_core.vision.ontology.synthetic_regions import (
    compute_sample_weights,
    find_likely_shades,
    generate_synthetic_regions,
    score_color_names,
)
from podoba_core.vision.ontology.words import WORD_CATEGORIES, WORDS_BY_ASPECT
from podoba_core.vision.segment.descriptors import REGIONS
from podoba_core.vision.segment.regions import OUTLINE_POINT_COUNT, Regions
from podoba_core.vision.spatial.descriptors import RELATIONS
from podoba_core.vision.spatial.layout import encode_layout

MAX_PROBES = 3
_MAX_ALTERNATIVES = 12
# The weight of specific shades in a palette probe, which also holds color names.
_SHADE_WEIGHT = 0.3

# A conjunction of literals. A literal is a region description's index, and whether it is positive.
type _Alternative = list[tuple[int, bool]]


def _list_alternatives(formula: Formula, is_positive: bool = True) -> list[_Alternative]:
    """Return the first `_MAX_ALTERNATIVES` conjunctions of the disjunctive normal form."""
    if isinstance(formula, str):
        return [[(int(formula), is_positive)]]
    if isinstance(formula, Not):
        return _list_alternatives(formula.term, not is_positive)
    alternatives_by_term = [_list_alternatives(term, is_positive) for term in formula.terms]
    if isinstance(formula, And) == is_positive:  # De Morgan's laws
        combinations = islice(product(*alternatives_by_term), _MAX_ALTERNATIVES)
        return [list(chain.from_iterable(combination)) for combination in combinations]
    return list(islice(chain.from_iterable(alternatives_by_term), _MAX_ALTERNATIVES))


def _compute_field_means(descriptions: Sequence[Formula], field_name: str, power: int = 1) -> Array:
    """Compute, per description, the mean of `field ** power` over matching synthetic regions."""
    values = generate_synthetic_regions().get_field(field_name) ** power
    return np.array(
        [
            np.average(values, axis=0, weights=compute_sample_weights(description))
            for description in descriptions
        ]
    )


def _build_palette_probe(descriptions: Sequence[Formula]) -> Array:
    areas = _compute_field_means(descriptions, "weight")
    shade_count = MAX_COLORS // len(descriptions)
    shades = [find_likely_shades(description, shade_count) for description in descriptions]
    rgb, fractions = map(np.array, zip(*shades, strict=True))
    name_weights = areas @ np.array(list(map(score_color_names, descriptions)))
    shade_weights = fractions * areas[:, None] * _SHADE_WEIGHT
    return build_palette_signature(
        rgb.reshape(-1, 3), shade_weights.ravel(), name_weights, is_text_query=True
    )


def _build_relations_probe(descriptions: Sequence[Formula]) -> Array:
    centroids = _compute_field_means(descriptions, "centroid")
    variances = _compute_field_means(descriptions, "centroid", power=2) - centroids**2
    half_sizes = 2 * np.sqrt(np.abs(variances))
    return encode_layout(
        symbols=np.array(list(map(score_color_names, descriptions))),
        weights=_compute_field_means(descriptions, "weight"),
        boxes=np.hstack([centroids - half_sizes, centroids + half_sizes]),
        centroids=centroids,
        relation_bits=np.zeros((len(descriptions), len(descriptions))),
    )


def _build_regions_probe(descriptions: Sequence[Formula]) -> Array:
    region_count = len(descriptions)
    field_names = ("weight", "color", "texture", "shape", "centroid")
    return Regions(
        **{name: _compute_field_means(descriptions, name) for name in field_names},
        box=np.zeros((region_count, 4)),
        touches=np.zeros((region_count, region_count), bool),
        outline=np.zeros((region_count, OUTLINE_POINT_COUNT, 2)),
    ).to_signature()


def _build_probe(descriptions: Sequence[Formula], has_exclusions: bool) -> tuple[Descriptor, Array]:
    """Choose the descriptor that best represents `descriptions`, and build its signature."""
    atoms = list(iter_atoms(And(tuple(descriptions))))
    aspects = {
        aspect
        for aspect, aspect_words in WORDS_BY_ASPECT.items()
        if any(word in aspect_words for word, _ in atoms)
    }
    if "color" not in aspects:
        if "texture" in aspects:
            return REGIONS, _build_regions_probe(descriptions)
        return RELATIONS, _build_relations_probe(descriptions)
    # `RELATIONS` encodes positions but not shades. For a single region, a negated position such as
    # "not bottom" is too weak a constraint to count.
    has_position = any(
        word in WORDS_BY_ASPECT["position"] and (is_positive or len(descriptions) > 1)
        for word, is_positive in atoms
    )
    has_shade = len(descriptions) == 1 and any(
        WORD_CATEGORIES[word] in ("lightness", "chroma") for word, _ in atoms
    )
    # A palette query cannot exclude colors. The cosine similarity of `RELATIONS` does fall when
    # an image has other content.
    if has_exclusions or (has_position and not has_shade):
        return RELATIONS, _build_relations_probe(descriptions)
    return PALETTE, _build_palette_probe(descriptions)


def build_probes(
    formula: Formula, descriptions: Sequence[Formula]
) -> list[tuple[Descriptor, Array]]:
    """Return up to `MAX_PROBES` (descriptor, signature) pairs for a concept query.

    The atoms of `formula` are indices into `descriptions`. If the formula has more alternatives
    than `MAX_PROBES`, they are assigned to the probes round-robin.
    """
    alternatives = _list_alternatives(formula)
    probes: list[tuple[Descriptor, Array]] = []
    for probe_index in range(min(len(alternatives), MAX_PROBES)):
        literals = dict(chain.from_iterable(alternatives[probe_index::MAX_PROBES]))
        required = [descriptions[index] for index in literals if literals[index]]
        excluded = [Not(descriptions[index]) for index in literals if not literals[index]]
        probe_descriptions = required[:MAX_COLORS] or [And(tuple(excluded))]
        probes.append(_build_probe(probe_descriptions, has_exclusions=bool(excluded)))
    return probes
