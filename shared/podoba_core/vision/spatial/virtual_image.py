"""Layout matching by the interval relations of virtual images.

Petraglia, Sebillo, Tucci and Tortora, "Virtual images for similarity retrieval in image databases"
(2001). On each axis, two boxes have one of seven interval relations, or its inverse. A relation is
encoded as the zones of A in which B starts and ends: 0 before A, 1 at its start, 2 within it, 3 at
its end, 4 after it.

    A < B  4 4      A | B  3 4      A / B  2 4      A = B  1 3
    A ( B  1 2      A ) B  2 3      A % B  2 2

Instead of using a similarity table, the distance between two relations is the number of zones that
B's edges must cross to turn one into the other.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.spatial.layout import POSITION_TOLERANCE, LayoutBatch
from podoba_core.vision.spatial.matching import LayoutMatcher

# The zone distance, summed over both axes, at which the agreement reaches 0.
_MAX_ZONE_DISTANCE = 8
# The degree to which A precedes B, indexed by the sum of the two zones: 1 for `<` and `|`, 0.9 for
# `/`, and 0.3 for `)` and the inverse of `(`.
_PRECEDENCE_BY_ZONE_SUM = np.array([0, 0, 0, 0, 0, 0.3, 0.9, 1, 1], np.float32)


def compute_interval_zones(layouts: LayoutBatch) -> Array:
    """Compute the zones of region i in which region j starts and ends.

    The result is (2, 2, n, R, R) int8, indexed by start or end, axis, layout, i and j.
    """
    edges = np.array(layouts.compute_box_intervals())
    zones = np.zeros((*edges.shape, edges.shape[-1]), np.int8)
    for reference_edge in edges:
        offsets = edges[..., None, :] - reference_edge[..., None]
        zones += offsets >= -POSITION_TOLERANCE
        zones += offsets > POSITION_TOLERANCE
    return zones


def _compute_agreement(query_zones: Array, candidate_zones: Array) -> Array:
    zone_distances = np.abs(candidate_zones - query_zones).sum(0, dtype=np.int8)
    return np.asarray(np.maximum(1 - zone_distances / np.float32(_MAX_ZONE_DISTANCE), 0))


def _compute_precedence(layouts: LayoutBatch) -> Array:
    return np.asarray(_PRECEDENCE_BY_ZONE_SUM[compute_interval_zones(layouts).sum(0)])


MATCHER = LayoutMatcher(
    compute_pair_features=lambda layouts: np.concatenate(compute_interval_zones(layouts)),
    compute_agreement=_compute_agreement,
    compute_precedence=_compute_precedence,
)
