"""The segment saliences descriptor.

Torres and Falcão, "Contour salience descriptors for effective image retrieval and analysis", Image
and Vision Computing 25, 2007.

The outline is split into segments of equal length. The salience of a segment is the area of its
outer influence zone minus that of its inner one, within a band around the outline. Two outlines are
aligned by optimal correspondence. The paper uses a narrow band. Here its width is the RMS radius of
the shape, so that a salience also reflects the thickness of a protrusion and the width of a
concavity. Areas are compared by their signed square roots.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.shape.alignment import ContourAligner
from podoba_core.vision.shape.influence_zones import (
    OUTLINE_RADIUS_PIXELS,
    compute_silhouette_zones,
    pool_by_segment,
)
from podoba_core.vision.shape.silhouette import build_shape_descriptor, build_shape_extractor
from podoba_core.vision.shape.silhouette_geometry import Silhouette

SEGMENT_COUNT = 60
POOLING_SIGMA = 0.6  # in segments
ALIGNER = ContourAligner(band_radius=6, gap_cost=0.25, take_square_root=True)


def extract_segment_saliences_signature(silhouette: Silhouette) -> Array:
    """Return the (SEGMENT_COUNT,) saliences, which are positive where the outline is convex."""
    point_areas = compute_silhouette_zones(silhouette).compute_saliences(OUTLINE_RADIUS_PIXELS)
    areas = pool_by_segment(point_areas, POOLING_SIGMA, SEGMENT_COUNT).real
    return np.asarray(np.sign(areas) * np.sqrt(np.abs(areas)) / OUTLINE_RADIUS_PIXELS)


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) alignment costs of signatures, minimized over mirroring."""
    variants = np.stack([queries, queries[:, ::-1]], axis=1)
    return ALIGNER.compute_distances(variants[..., None], candidates[..., None])


SEGMENT_SALIENCES = build_shape_descriptor(
    name="segment-saliences",
    version=1,
    summary="How much more room each stretch of the outline has outside than inside",
    size=SEGMENT_COUNT,
    extract=build_shape_extractor(extract_segment_saliences_signature),
    compute_distances=compute_distances,
    distance_scale=0.18,
)
