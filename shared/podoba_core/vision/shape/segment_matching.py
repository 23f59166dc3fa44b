"""Order-preserving matching of the segments of two curves, where consecutive segments may merge.

A curve is a table with a fixed number of rows, padded with zeros. Each row whose first value is
nonzero counts as one segment. A run is a sequence of consecutive segments. The minimum cost is
exact, over all start positions on both curves.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from podoba_core.vision.arrays import Array

# Small enough that the costs of a batch fit in the CPU cache.
_CANDIDATE_BATCH_SIZE = 32


def _count_segments(tables: Array) -> Array:
    return np.asarray(np.count_nonzero(tables[..., 0], axis=-1))


@dataclass(frozen=True)
class SegmentMatcher:
    """Matches segment tables under a given set of moves and costs.

    Attributes
    ----------
    moves
        The allowed pairs of run lengths. (k, l) matches k query segments to l candidate segments.
    compute_run_features
        Takes n tables of s segments each, and s. Returns an (f, n, max run length, s) array: the f
        features of the runs of 1, 2, ... segments from each start.
    compute_costs
        Takes the run features of a query with a segments, (f, 1, moves, a, 1), and of candidates
        with b segments, (f, n, moves, 1, b). Returns (n, moves, a, b) costs.
    max_distance
        The upper limit of the distance, and the distance between curves that cannot be matched.
    """

    moves: Sequence[tuple[int, int]]
    compute_run_features: Callable[[Array, int], Array]
    compute_costs: Callable[[Array, Array], Array]
    max_distance: float = np.inf

    def match_curves(
        self, query_variants: Sequence[Array], candidates: Array, closed: bool = True
    ) -> tuple[Array, Array]:
        """Match one query curve against closed candidate curves.

        Parameters
        ----------
        query_variants
            One or more tables of the query, such as the original and its mirror image.
        candidates
            (n, rows, columns) tables.
        closed
            Whether the query is closed. Only an open query may match part of a candidate.

        Returns
        -------
        min_costs
            (n,) costs, minimized over the variants.
        spans
            (n, 2) index of the first matched candidate segment, and number of matched segments.
        """
        from podoba_core.vision.shape.segment_matching_kernels import update_min_costs

        moves, segment_counts = np.array(self.moves), _count_segments(candidates)
        variant_features = [
            self._compute_move_features(table[None], int(_count_segments(table)), moves[:, 0])
            for table in query_variants
        ]
        min_costs, spans = np.empty(len(candidates)), np.empty((len(candidates), 2), np.int64)
        for segment_count in np.unique(segment_counts):
            indices = np.flatnonzero(segment_counts == segment_count)
            for start in range(0, len(indices), _CANDIDATE_BATCH_SIZE):
                batch = indices[start : start + _CANDIDATE_BATCH_SIZE]
                candidate_features = self._compute_move_features(
                    candidates[batch], segment_count, moves[:, 1]
                )[..., None, :]
                batch_costs = np.full(len(batch), self.max_distance)
                batch_spans = np.zeros((len(batch), 2), np.int64)
                for query_features in variant_features:
                    costs = np.ascontiguousarray(
                        self.compute_costs(query_features[..., None], candidate_features),
                        np.float32,
                    )
                    update_min_costs(costs, moves, closed, batch_costs, batch_spans)
                min_costs[batch], spans[batch] = batch_costs, batch_spans
        return min_costs, spans

    def _compute_move_features(
        self, tables: Array, segment_count: int, run_lengths: Array
    ) -> Array:
        """Return the (f, n, moves, segment_count) features of the run that each move consumes."""
        features = self.compute_run_features(tables, segment_count).astype(np.float32)
        return np.take(features, run_lengths - 1, axis=2)
