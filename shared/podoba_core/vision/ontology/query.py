"""Concept queries, which state the regions that an image must and must not contain."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from podoba_core.contracts.errors import Invalid
from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.formula import (
    And,
    Formula,
    Not,
    Or,
    Phrase,
    evaluate_formula,
    evaluate_formula_with_boxes,
    exceeds_atom_count,
    iter_atoms,
    join_terms,
)
from podoba_core.vision.ontology.concepts import (
    MAX_EXPANDED_WORDS,
    Vocabulary,
    validate_formula_length,
)
from podoba_core.vision.ontology.probes import build_probes
from podoba_core.vision.ontology.tokenizer import parse_formula
from podoba_core.vision.ontology.words import (
    MEMBERSHIP_THRESHOLD,
    WORD_CATEGORIES,
    RegionAttributes,
)
from podoba_core.vision.segment.regions import decode_region_field

MAX_REGION_DESCRIPTIONS = 16
MAX_QUERY_WORDS = 5 * MAX_EXPANDED_WORDS


def _collect_categories(formula: Formula, is_positive: bool) -> set[str]:
    """Return the categories of the positive words in `formula`, or of the negated words.

    A concept counts as a "hue", because it identifies a region as a color does.
    """
    return {
        WORD_CATEGORIES.get(word, "hue")
        for word, is_word_positive in iter_atoms(formula)
        if is_word_positive == is_positive
    }


def _split_phrase(formula: Formula) -> list[Formula]:
    """Split a phrase after each concept but the last: `blue sky green grass` is two regions."""
    if not isinstance(formula, Phrase):
        return [formula]
    terms = list(formula.terms)
    concept_ends = [
        end
        for end, term in enumerate(terms, 1)
        if any(word not in WORD_CATEGORIES for word, _ in iter_atoms(term))
    ]
    boundaries = [0, *concept_ends[:-1], None]
    return [join_terms(Phrase, terms[start:end]) for start, end in pairwise(boundaries)]


def _describes_one_region(formula: Formula) -> bool:
    """Return whether no AND joins words of one category, and no NOT excludes a hue or concept."""
    if isinstance(formula, Phrase | str):
        return len(_split_phrase(formula)) == 1
    if isinstance(formula, Not):
        excludes_hue = "hue" in _collect_categories(formula, is_positive=False)
        return not excludes_hue and _describes_one_region(formula.term)
    if isinstance(formula, And):
        categories = [
            category
            for term in formula.terms
            for category in _collect_categories(term, is_positive=True)
        ]
        repeats_category = len(set(categories)) < len(categories)
        if repeats_category or len(_split_phrase(Phrase(formula.terms))) > 1:
            return False
    return all(map(_describes_one_region, formula.terms))


def _group_terms_by_region(terms: tuple[Formula, ...]) -> list[Formula]:
    """Join the consecutive terms of a conjunction that describe the same region into phrases."""
    groups: list[list[Formula]] = []
    for term in terms:
        for part in _split_phrase(term):
            if groups and _describes_one_region(And((*groups[-1], part))):
                groups[-1].append(part)
            else:
                groups.append([part])
    grouped_terms: list[Formula] = []
    for group in groups:
        if _collect_categories(And(tuple(group)), is_positive=True):
            grouped_terms.append(join_terms(Phrase, group))
        else:  # Negations alone apply to the image, not to one region.
            grouped_terms.extend(group)
    return grouped_terms


def _build_image_formula(formula: Formula, descriptions: list[Formula]) -> Formula:
    """Return `formula` with each region description replaced by its index in `descriptions`.

    Descriptions that are not yet in the list are appended to it.
    """
    if isinstance(formula, Not):
        return Not(_build_image_formula(formula.term, descriptions))
    if isinstance(formula, Or):
        return Or(tuple(_build_image_formula(term, descriptions) for term in formula.terms))
    if isinstance(formula, str) or (isinstance(formula, Phrase) and _describes_one_region(formula)):
        if formula not in descriptions:
            descriptions.append(formula)
        return str(descriptions.index(formula))
    terms = _group_terms_by_region((formula,) if isinstance(formula, Phrase) else formula.terms)
    return join_terms(And, [_build_image_formula(term, descriptions) for term in terms])


def _weight_by_area(memberships: Array, area_fractions: Array) -> Array:
    """Lower the memberships of small matching regions, but not below `MEMBERSHIP_THRESHOLD`."""
    margins = (memberships - MEMBERSHIP_THRESHOLD).clip(0)
    return np.asarray(
        np.minimum(memberships, MEMBERSHIP_THRESHOLD + margins * area_fractions**0.25)
    )


@dataclass(frozen=True)
class ConceptQuery:
    """A parsed concept query.

    Attributes
    ----------
    formula
        The condition on a whole image. Its atoms are indices into `region_descriptions`.
    region_descriptions
        Formulas over attribute words, each of which describes one region.
    """

    formula: Formula
    region_descriptions: tuple[Formula, ...]

    @classmethod
    def parse(cls, text: str, custom_concepts: Mapping[str, str]) -> ConceptQuery:
        """Parse a query such as "sky and not grass". Raise `Invalid` if it is malformed."""
        vocabulary = Vocabulary(custom_concepts)
        parsed_formula = parse_formula(
            validate_formula_length(text), "the concept query", "sky and not grass"
        )
        descriptions: list[Formula] = []
        formula = _build_image_formula(vocabulary.resolve_formula(parsed_formula), descriptions)
        if len(descriptions) > MAX_REGION_DESCRIPTIONS:
            raise Invalid(
                f"the concept query describes {len(descriptions)} regions; "
                f"name at most {MAX_REGION_DESCRIPTIONS}"
            )
        expanded_descriptions = tuple(map(vocabulary.expand_formula, descriptions))
        if exceeds_atom_count(And(expanded_descriptions), MAX_QUERY_WORDS):
            raise Invalid(f"the concept query expands to more than {MAX_QUERY_WORDS:,} words")
        return cls(formula, expanded_descriptions)

    def build_probes(self) -> list[tuple[Descriptor, Array]]:
        """Return (descriptor, signature) pairs whose nearest neighbors are likely to match."""
        return build_probes(self.formula, self.region_descriptions)

    def compute_distances(self, signatures: Array) -> tuple[Array, Array]:
        """Score images by their (n, size) `regions` signatures.

        Returns
        -------
        distances
            (n,) values of 1 - membership. An image matches if its distance is at most 0.5.
        boxes
            (n, 4) bounding boxes of the matched regions.
        """
        weights = decode_region_field(signatures, "weight")
        boxes = decode_region_field(signatures, "box")
        is_present = weights > 0
        attributes = RegionAttributes.from_signatures(signatures, is_present)
        image_indices = np.arange(len(signatures))
        best_matches = []
        for description in self.region_descriptions:
            memberships = np.zeros(is_present.shape, np.float32)
            memberships[is_present] = _weight_by_area(
                evaluate_formula(description, attributes.compute_membership), weights[is_present]
            )
            best_regions = image_indices, memberships.argmax(1)
            best_matches.append((memberships[best_regions], boxes[best_regions]))
        scores, match_boxes = evaluate_formula_with_boxes(
            self.formula, lambda atom: best_matches[int(atom)]
        )
        return 1 - scores, match_boxes
