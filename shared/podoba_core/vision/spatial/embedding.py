"""The embedding of a layout as one vector. Components that a query does not specify are zero."""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.distance.vectors import normalize_rows
from podoba_core.vision.spatial.bounding_boxes import compute_centroid_precedence
from podoba_core.vision.spatial.layout import LayoutBatch, SpatialRelation
from podoba_core.vision.spatial.symbols import SYMBOL_SIZE

# Each axis is divided into three equal bands.
_BAND_EDGES = np.linspace(0, 1, 4, dtype=np.float32)
_CHANNEL_PAIRS = np.triu_indices(SYMBOL_SIZE, 1)
EMBEDDING_SIZE = 7 * SYMBOL_SIZE + SYMBOL_SIZE**2 + len(_CHANNEL_PAIRS[0])


def embed_layouts(signatures: Array) -> Array:
    """Embed `relations` signatures as (n, EMBEDDING_SIZE) unit vectors.

    A vector holds the signed square roots of:

    - the area of each color, in total and in each of the three bands of each axis;
    - for each ordered pair of colors, the degree to which the first is above the second;
    - for each unordered pair, the degree to which the first is left of the second, minus the
      reverse.
    """
    layouts = LayoutBatch.from_signatures(signatures)
    color_areas = layouts.symbols * layouts.weights[..., None]
    starts, ends = (edges[..., None] for edges in layouts.compute_box_intervals())
    band_fractions = np.diff(((_BAND_EDGES - starts) / (ends - starts).clip(1e-4)).clip(0, 1))
    band_fractions *= layouts.has_positions[:, None, None]
    stated_precedence = np.array(
        [layouts.has_relation(SpatialRelation.LEFT_OF), layouts.has_relation(SpatialRelation.ABOVE)]
    )
    precedence = compute_centroid_precedence(layouts) + stated_precedence
    left_of, above = color_areas.mT @ precedence @ color_areas
    blocks = [
        color_areas.sum(1),
        *(color_areas.mT @ band_fractions / 2),
        4 * above,
        (left_of - left_of.mT)[:, *_CHANNEL_PAIRS],
    ]
    # The width is explicit because `reshape` cannot infer it when n is 0.
    features = np.hstack([block.reshape(len(block), np.prod(block.shape[1:])) for block in blocks])
    return normalize_rows(np.sign(features) * np.sqrt(np.abs(features)))
