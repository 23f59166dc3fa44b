"""The elastic distance of `contour-views`, made indexable by anchoring to generated figures.

That distance is no metric, so the vectors' distance is not always a lower bound on it.
"""

from functools import cache
from pathlib import Path

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Embedding
from podoba_core.vision.distance.anchoring import embed_by_anchors
from podoba_core.vision.distance.vectors import compute_euclidean_distances
from podoba_core.vision.shape import contour_views
from podoba_core.vision.shape.silhouette import build_shape_descriptor, build_shape_extractor
from podoba_core.vision.shape.silhouette_geometry import Silhouette

ANCHOR_COUNT = 48
DISTANCE_SCALE = 0.48
# Signatures of `contour-views`. Made by tests/benchmarks/fit_shapes.py.
ANCHORS_FILE = Path(__file__).with_suffix(".npy")


@cache
def _anchors() -> Array:
    return np.asarray(np.load(ANCHORS_FILE), np.float32)


def extract_anchoring_signature(figure: Silhouette) -> Array:
    signature = contour_views.extract_contour_views_signature(figure)[None]
    return embed_by_anchors(signature, _anchors(), contour_views.compute_distances).ravel()


ANCHORING = build_shape_descriptor(
    name="anchoring",
    version=1,
    summary="Elastic distances from the outline to a fixed set of figures",
    size=ANCHOR_COUNT,
    extract=build_shape_extractor(extract_anchoring_signature),
    compute_distances=compute_euclidean_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(ANCHOR_COUNT, "euclidean", DISTANCE_SCALE),
)
