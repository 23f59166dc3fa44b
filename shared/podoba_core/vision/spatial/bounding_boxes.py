"""Layout matching by bounding boxes and centroids.

After Mezaris, Kompatsiaris and Strintzis, "An ontology approach to object-based image retrieval"
(2003). Each region should have the position of its query region, and each pair of centroids should
have the offset of the query's pair. Positions are compared as numbers, without first being
converted to words such as "high" or "left".
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.spatial.layout import LayoutBatch
from podoba_core.vision.spatial.matching import LayoutMatcher

# The offset error, as a fraction of the image size, at which the agreement falls to 1 / e.
_OFFSET_SCALE = 0.6
# The centroid distance, as a fraction of the image size, below which precedence is reduced.
_FULL_PRECEDENCE_DISTANCE = 0.3


def _compute_agreement(query_offsets: Array, candidate_offsets: Array) -> Array:
    squared_errors = np.square(candidate_offsets - query_offsets).sum(0)
    return np.asarray(np.exp(-squared_errors / _OFFSET_SCALE**2))


def compute_centroid_precedence(layouts: LayoutBatch) -> Array:
    """Compute the (2, n, R, R) degrees to which region i is left of, and above, region j.

    The degree is the cosine between the centroid offset and the axis, reduced for close centroids.
    """
    offsets = layouts.compute_centroid_offsets()
    distances = np.sqrt(np.square(offsets).sum(0))
    return np.asarray(offsets.clip(0) / distances.clip(_FULL_PRECEDENCE_DISTANCE))


MATCHER = LayoutMatcher(
    compute_pair_features=LayoutBatch.compute_centroid_offsets,
    compute_agreement=_compute_agreement,
    compute_precedence=compute_centroid_precedence,
    is_position_sensitive=True,
)
