"""Layout matching by spatial context.

Ren, Singh and Singh, "Image retrieval using spatial context" (2002). Each pair of regions has a
subset of six relations: left, right, above, below, touching and in front. Directions come from the
centroids, and an oblique direction counts on both axes. The agreement of two pairs is the Jaccard
index of their relation sets.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.spatial.layout import POSITION_TOLERANCE, LayoutBatch, SpatialRelation
from podoba_core.vision.spatial.matching import LayoutMatcher

# An offset counts on an axis if it is within 60 degrees of that axis.
_MIN_OFFSET_RATIO = np.tan(np.pi / 6).item()


def _compute_precedence(layouts: LayoutBatch) -> Array:
    offsets = layouts.compute_centroid_offsets()
    other_axis_offsets = np.abs(offsets[::-1])
    return np.asarray(
        offsets > np.maximum(_MIN_OFFSET_RATIO * other_axis_offsets, POSITION_TOLERANCE)
    )


def compute_relations(layouts: LayoutBatch) -> Array:
    """Compute the (7, n, R, R) boolean relations of region i to region j.

    The order is: left of, above, in front of, right of, below, behind, touching.
    """
    directed = np.concatenate(
        [_compute_precedence(layouts), [layouts.has_relation(SpatialRelation.IN_FRONT_OF)]]
    )
    return np.concatenate([directed, directed.mT, [layouts.has_relation(SpatialRelation.TOUCHING)]])


def _pack_relations(layouts: LayoutBatch) -> Array:
    return np.packbits(compute_relations(layouts), axis=0)


def _compute_agreement(query_bits: Array, candidate_bits: Array) -> Array:
    difference_counts = np.bitwise_count(query_bits ^ candidate_bits)[0]
    union_counts = np.bitwise_count(query_bits | candidate_bits)[0]
    return np.asarray(1 - difference_counts / np.maximum(union_counts, np.float32(1)))


MATCHER = LayoutMatcher(
    compute_pair_features=_pack_relations,
    compute_agreement=_compute_agreement,
    compute_precedence=_compute_precedence,
)
