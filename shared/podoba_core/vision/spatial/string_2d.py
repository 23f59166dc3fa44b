"""Layout matching by 2-D strings.

Chang, Shi and Yan, "Iconic indexing by 2-D strings" (1987). Centroids are quantized to a grid, and
the string of an axis lists the symbols cell by cell. The paper only tests whether the query is a
type-1 subsequence of the candidate. To rank candidates, this module counts the pairs of symbols
that meet that condition on each axis.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.spatial.layout import LayoutBatch, move_coordinates_first
from podoba_core.vision.spatial.matching import LayoutMatcher

_CELLS_PER_AXIS = 3


def compute_symbol_ranks(layouts: LayoutBatch) -> Array:
    """Compute (2, n, R) ranks: 1 + the number of `<` before each symbol in each axis's string."""
    positions = move_coordinates_first(layouts.centroids) * _CELLS_PER_AXIS
    cells = np.minimum(positions, _CELLS_PER_AXIS - 1).astype(np.intp)
    is_in_cell = cells[..., None] == np.arange(_CELLS_PER_AXIS)
    is_occupied = (is_in_cell & (layouts.weights[..., None] > 0)).any(2)
    return np.take_along_axis(is_occupied.cumsum(2, dtype=np.int8), cells, 2)


def _compute_rank_differences(layouts: LayoutBatch) -> Array:
    """Compute the (2, n, R, R) rank of region j minus the rank of region i."""
    ranks = compute_symbol_ranks(layouts)
    return np.asarray(ranks[:, :, None] - ranks[..., None])


def _compute_agreement(query_differences: Array, candidate_differences: Array) -> Array:
    """Compute the fraction of axes on which a pair meets the type-1 condition.

    Symbols of equal rank must stay equal. Others must keep their order and at least their distance.
    """
    keeps_order = np.sign(candidate_differences) == np.sign(query_differences)
    keeps_distance = np.abs(candidate_differences) >= np.abs(query_differences)
    return np.asarray((keeps_order & keeps_distance).mean(0, dtype=np.float32))


MATCHER = LayoutMatcher(
    compute_pair_features=_compute_rank_differences,
    compute_agreement=_compute_agreement,
    compute_precedence=lambda layouts: _compute_rank_differences(layouts) > 0,
)
