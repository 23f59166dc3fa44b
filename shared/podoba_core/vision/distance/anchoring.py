"""Vector embeddings for an arbitrary distance function, by anchoring.

Natsev and Smith, "A study of image retrieval by anchoring", ICME 2002. The vector of an item holds
its distances to a few fixed items, the anchors. For a metric, the triangle inequality makes the
Euclidean distance between two such vectors a lower bound on the true distance, so a range search
has no false negatives. For any other distance function, recall must be measured.
"""

from collections.abc import Callable

import numpy as np

from podoba_core.vision.arrays import Array

DistanceFunction = Callable[[Array, Array], Array]


def embed_by_anchors(
    signatures: Array, anchors: Array, distance_function: DistanceFunction
) -> Array:
    """Return the (n, k) float32 vectors of (n, size) `signatures` for (k, size) `anchors`."""
    return np.asarray(distance_function(signatures, anchors) / np.sqrt(len(anchors)), np.float32)


def select_anchors(
    signatures: Array, anchor_count: int, distance_function: DistanceFunction
) -> Array:
    """Select (anchor_count, size) anchors by farthest-point sampling from the first signature."""
    anchor_indices = [0]
    nearest_distances = np.full(len(signatures), np.inf)
    while len(anchor_indices) < anchor_count:
        distances = distance_function(signatures[anchor_indices[-1:]], signatures)[0]
        nearest_distances = np.minimum(nearest_distances, distances)
        anchor_indices.append(int(nearest_distances.argmax()))
    return signatures[anchor_indices]
