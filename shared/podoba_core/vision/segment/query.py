"""Region queries: selected regions of an example image, combined by fuzzy AND, OR and NOT.

Carson, Belongie, Greenspan and Malik, "Blobworld", IEEE TPAMI 24(8), 2002. A selected region scores
exp(-d / 2) against the candidate's most similar region, where d is the weighted squared distance
(the survey's eq. 6.9 lacks the minus sign).
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from podoba_core.contracts.errors import Invalid
from podoba_core.vision.arrays import Array
from podoba_core.vision.distance.sets import compute_squared_member_distances
from podoba_core.vision.formula import Formula, Grammar, evaluate_formula_with_boxes, iter_atoms
from podoba_core.vision.segment.features import FEATURE_EXTRACTORS, compute_presence_mask
from podoba_core.vision.segment.regions import Regions, decode_region_field

DEFAULT_WEIGHTS = {"color": 1.0, "texture": 0.5, "shape": 0.1, "position": 0.0}

# With these factors and equal weights, each feature contributes about equally to the squared
# distance between unrelated regions.
_FEATURE_SCALES = {"color": 2.0, "texture": 2.5, "shape": 90.0, "position": 30.0}
_GRAMMAR = Grammar(
    subject="the choice of regions",
    atom_description="a region's number (from 1)",
    example="(1 or 2) and not 4",
    is_atom=lambda token: re.fullmatch(r"0?[1-9][0-9]{0,5}", token),
)


def _normalize_weights(weights: Mapping[str, float]) -> dict[str, float]:
    """Validate `weights`, add the defaults, and scale them so that the largest is 1."""
    for feature, weight in weights.items():
        if feature not in DEFAULT_WEIGHTS:
            raise Invalid(f"unknown feature {feature!r}; choose from {', '.join(DEFAULT_WEIGHTS)}")
        if not 0 <= weight < math.inf:
            raise Invalid(f"the weight of {feature} must be finite and at least 0; got {weight}")
    all_weights = {**DEFAULT_WEIGHTS, **weights}
    if not (max_weight := max(all_weights.values())):
        raise Invalid("at least one feature's weight must be above 0")
    return {feature: weight / max_weight for feature, weight in all_weights.items()}


@dataclass(frozen=True)
class RegionQuery:
    """A parsed region query.

    Attributes
    ----------
    expression
        A formula whose atoms are region numbers. Regions are numbered from 1, largest first.
    weights
        The relative weight of each feature in `DEFAULT_WEIGHTS`.
    """

    expression: Formula
    weights: Mapping[str, float]

    @classmethod
    def parse(cls, text: str, weights: Mapping[str, float] | None = None) -> RegionQuery:
        """Parse a query such as "(1 or 2) and not 4". Raise `Invalid` on bad text or weights."""
        tokens = re.findall(r"[0-9]+|[a-z]+|\S", text.lower())
        return cls(_GRAMMAR.parse(tokens), _normalize_weights(weights or {}))

    def _validate_region_numbers(self, region_count: int) -> None:
        max_number = max(int(number) for number, _ in iter_atoms(self.expression))
        if max_number > region_count:
            raise Invalid(
                f"there is no region {max_number}: the image's last region is {region_count}"
            )

    def _extract_weighted_features(self, signatures: Array) -> Array:
        return np.dstack(
            [
                FEATURE_EXTRACTORS[feature](signatures)
                * math.sqrt(_FEATURE_SCALES[feature] * weight)
                for feature, weight in self.weights.items()
            ]
        )

    def compute_distances(self, query: Array, candidates: Array) -> tuple[Array, Array]:
        """Score (n, size) candidate signatures against the (size,) signature of the example image.

        Returns
        -------
        distances
            (n,) values in 0..1.
        boxes
            (n, 4) bounding boxes of the positive matches that determined each distance, or the
            whole image if there are none.
        """
        self._validate_region_numbers(compute_presence_mask(query[None]).sum())
        squared_distances = compute_squared_member_distances(
            self._extract_weighted_features(query[None])[0],
            self._extract_weighted_features(candidates),
        )
        # In float32, the distances of all poor matches would round to 1.
        squared_distances = np.where(
            compute_presence_mask(candidates)[:, None], squared_distances.astype(float), np.inf
        )
        # These three are indexed by query region, then by candidate.
        best_regions = squared_distances.argmin(2).T
        region_scores = np.exp(-squared_distances.min(2).T / 2)
        region_boxes = decode_region_field(candidates, "box")[
            np.arange(len(candidates)), best_regions
        ]

        def evaluate_region(number: str) -> tuple[Array, Array]:
            index = int(number) - 1
            return region_scores[index], region_boxes[index]

        scores, boxes = evaluate_formula_with_boxes(self.expression, evaluate_region)
        return 1 - scores, boxes

    def list_positive_regions(self, region_count: int) -> list[int]:
        """Return the sorted zero-based indices of the regions that are not negated.

        Raise `Invalid` if there are none, or if a region number exceeds `region_count`.
        """
        self._validate_region_numbers(region_count)
        atoms = iter_atoms(self.expression)
        indices = sorted({int(number) - 1 for number, is_positive in atoms if is_positive})
        if not indices:
            raise Invalid("choose at least one region that is not negated, as in '1 and not 2'")
        return indices

    def build_retrieval_signature(self, query: Array) -> Array:
        """Return the signature `query` with only its positive regions, for candidate retrieval."""
        regions = Regions.from_signature(query)
        return regions.select_regions(self.list_positive_regions(len(regions))).to_signature()
