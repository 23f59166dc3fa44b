"""Assignment of a query's regions to a candidate's regions, whose symbols need not be unique.

In array shapes, Q is the number of query regions, n the number of candidates, and R the number of
regions per candidate.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.spatial.layout import LayoutBatch, SpatialRelation, move_coordinates_first
from podoba_core.vision.spatial.symbols import compute_symbol_similarity

# The part of a score that comes from single regions. The rest comes from pairs of regions.
_REGION_SCORE_FRACTION = 0.2
# In a sentence query, affinity nearly stops growing once a region has this fraction of the image.
_SATURATION_AREA_FRACTION = 0.1
_AREA_EXPONENT = 0.25
# Rates at which affinity decays with displacement. The weak rate only breaks ties.
_STRONG_POSITION_DECAY, _WEAK_POSITION_DECAY = 2.0, 0.2
_MIN_MATCH_AFFINITY = 0.2
# The beam width is R for small queries, and `_NARROW_BEAM_WIDTH` for the others.
_MAX_WIDE_BEAM_REGIONS = 3
_NARROW_BEAM_WIDTH = 4

# For query regions i < j, the (n, R, R) agreement of each pair of candidate regions with (i, j).
type _PairAgreements = dict[tuple[int, int], Array]


@dataclass(frozen=True)
class LayoutMatch:
    """The best assignment of the query's regions in each of n candidates.

    Attributes
    ----------
    score
        (n,) scores in 0..1.
    region_indices
        (n, Q) index of the candidate region that is assigned to each query region.
    affinity
        (n, Q) similarity of each query region to its assigned region.
    """

    score: Array
    region_indices: Array
    affinity: Array

    @property
    def is_matched(self) -> Array:
        """An (n, Q) mask that is False where the assigned region is too dissimilar to count."""
        return self.affinity > _MIN_MATCH_AFFINITY

    def select_boxes(self, candidates: LayoutBatch) -> Array:
        """Return the (n, Q, 4) boxes of the assigned regions."""
        return np.take_along_axis(candidates.boxes, self.region_indices[..., None], 1)


@dataclass(frozen=True)
class LayoutMatcher:
    """One method of comparing layouts.

    Relations alone leave many ties, so each relation is weighted by the affinity of its regions to
    the query's, in symbol, area and position. In sentence queries, the touching, inside and
    in-front relations are evaluated in the same way by every method.

    Attributes
    ----------
    compute_pair_features
        Returns (F, n, R, R) features of each pair of regions.
    compute_agreement
        Compares the (F, 1, 1, 1) features of one query pair with those of the candidates, and
        returns (n, R, R) values in 0..1.
    compute_precedence
        Returns the (2, n, R, R) degrees, in 0..1, to which region i is left of, and above, region
        j. Used for sentence queries.
    is_position_sensitive
        Whether absolute position affects the affinity strongly. Otherwise it only breaks ties.
    rescore_match
        Takes the query, the candidates and their match, and returns (n,) scores in 0..1. For
        methods that score the matched regions as a whole.
    """

    compute_pair_features: Callable[[LayoutBatch], Array]
    compute_agreement: Callable[[Array, Array], Array]
    compute_precedence: Callable[[LayoutBatch], Array]
    is_position_sensitive: bool = False
    rescore_match: Callable[[LayoutBatch, LayoutBatch, LayoutMatch], Array] | None = None

    def compute_distances(self, queries: Array, candidates: Array) -> Array:
        """Compute the (m, n) distances, in 0..1, from m query signatures to n candidates."""
        layouts = LayoutBatch.from_signatures(candidates)
        scores = [
            self.match_layouts(LayoutBatch.from_query(query), layouts).score for query in queries
        ]
        return np.maximum(1 - np.array(scores, np.float32), 0)

    def locate_matches(self, query: Array, candidates: Array) -> Array:
        """Return (n, 4) bounding boxes of the matched regions; the whole image if none matched."""
        layouts = LayoutBatch.from_signatures(candidates)
        match = self.match_layouts(LayoutBatch.from_query(query), layouts)
        boxes, is_matched = match.select_boxes(layouts), match.is_matched[..., None]
        starts = boxes[..., :2].min(1, where=is_matched, initial=1)
        ends = boxes[..., 2:].max(1, where=is_matched, initial=0)
        return np.where(is_matched.any(1), np.hstack([starts, ends]), [0, 0, 1, 1])

    def match_layouts(self, query: LayoutBatch, candidates: LayoutBatch) -> LayoutMatch:
        """Assign the regions of `query`, a batch of one layout, in each candidate."""
        query_weights, weights = query.weights[0], candidates.weights
        affinity = compute_symbol_similarity(query.symbols[0], candidates.symbols)
        if not query.has_positions[0]:
            saturated_areas = (
                weights * (1 + _SATURATION_AREA_FRACTION) / (weights + _SATURATION_AREA_FRACTION)
            )
            affinity *= saturated_areas**_AREA_EXPONENT
            agreements = self._score_stated_relations(query, candidates)
            return _assign_regions(query_weights, affinity, agreements)
        areas = query_weights[:, None, None], weights
        affinity *= (np.minimum(*areas) / np.maximum(*areas).clip(1e-9)) ** _AREA_EXPONENT
        # A query of one region has no relations, so its position is the only spatial evidence.
        uses_position = self.is_position_sensitive or query.weights.size == 1
        decay = _STRONG_POSITION_DECAY if uses_position else _WEAK_POSITION_DECAY
        affinity *= np.exp(-decay * _compute_displacements(query, candidates))
        agreements = self._score_pair_features(query, candidates)
        match = _assign_regions(query_weights, affinity, agreements)
        if self.rescore_match:
            return replace(match, score=self.rescore_match(query, candidates, match))
        return match

    def _score_pair_features(self, query: LayoutBatch, candidates: LayoutBatch) -> _PairAgreements:
        """Compute the agreements with every pair of a query whose regions have positions."""
        query_features = self.compute_pair_features(query)
        candidate_features = self.compute_pair_features(candidates)
        return {
            (i, j): self.compute_agreement(
                query_features[:, :, i, j, None, None], candidate_features
            )
            for i, j in combinations(range(query.weights.size), 2)
        }

    def _score_stated_relations(
        self, query: LayoutBatch, candidates: LayoutBatch
    ) -> _PairAgreements:
        """Compute the agreements with the pairs that a sentence query relates."""
        precedence = self.compute_precedence(candidates)
        agreements: _PairAgreements = {}
        for relation in SpatialRelation:
            is_direction = relation <= SpatialRelation.ABOVE
            degrees = precedence[relation] if is_direction else candidates.has_relation(relation)
            for i, j in np.argwhere(query.has_relation(relation)[0]).tolist():
                pair = min(i, j), max(i, j)
                pair_degrees = degrees if i < j else degrees.mT
                agreements[pair] = agreements.get(pair, np.float32(1)) * pair_degrees
        return agreements


def _compute_displacements(query: LayoutBatch, candidates: LayoutBatch) -> Array:
    """Compute the (Q, n, R) mean of box and centroid errors, in fractions of the image size."""
    query_coordinates, candidate_coordinates = (
        move_coordinates_first(np.dstack([layouts.boxes, layouts.centroids]))
        for layouts in (query, candidates)
    )
    errors = np.abs(candidate_coordinates[:, None] - query_coordinates[:, 0, :, None, None])
    return np.asarray((errors[:4].mean(0) + errors[4:].mean(0)) / 2)


def _assign_regions(
    query_weights: Array, affinity: Array, agreements: _PairAgreements
) -> LayoutMatch:
    """Assign a distinct candidate region to each query region, by beam search.

    `query_weights` is (Q,) and `affinity` is (Q, n, R). The search is vectorized over the
    candidates, and is exact for up to two query regions.
    """
    query_count, candidate_count, region_count = affinity.shape
    beam_width = region_count if query_count <= _MAX_WIDE_BEAM_REGIONS else _NARROW_BEAM_WIDTH
    weights = np.sqrt(query_weights) + 1e-9
    region_weights = weights / weights.sum() * (_REGION_SCORE_FRACTION if agreements else 1)
    pair_weight_sum = sum(weights[i] * weights[j] for i, j in agreements)
    pair_normalizer = pair_weight_sum / (1 - _REGION_SCORE_FRACTION)
    sqrt_affinity = np.sqrt(affinity)
    rows = np.arange(candidate_count)[:, None]
    # The beam: (n, beam) scores, and (n, beam, j) regions assigned to the first j query regions.
    scores = np.zeros((candidate_count, 1), np.float32)
    assignments = np.zeros((candidate_count, 1, 0), np.intp)
    for j in range(query_count):
        extended_scores = scores[..., None] + region_weights[j] * affinity[j][:, None]
        for i in range(j):
            if (i, j) in agreements:
                assigned = rows, assignments[..., i]
                scale = sqrt_affinity[i][assigned] * (weights[i] * weights[j] / pair_normalizer)
                extended_scores += (
                    scale[..., None] * agreements[i, j][assigned] * sqrt_affinity[j][:, None]
                )
        np.put_along_axis(extended_scores, assignments, -1, axis=2)  # No region is assigned twice.
        extended_scores = extended_scores.reshape(candidate_count, scores.shape[1] * region_count)
        best = np.argsort(-extended_scores, 1)[:, :beam_width]
        scores = extended_scores[rows, best]
        assignments = np.dstack([assignments[rows, best // region_count], best % region_count])
    region_indices = assignments[:, 0]
    return LayoutMatch(
        scores[:, 0], region_indices, affinity[np.arange(query_count), rows, region_indices]
    )
