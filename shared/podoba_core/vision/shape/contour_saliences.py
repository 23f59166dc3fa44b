"""The contour saliences descriptor.

Torres and Falcão, "Contour salience descriptors for effective image retrieval and analysis", Image
and Vision Computing 25, 2007.

The salient points are those that the branches of the inner and outer skeletons point to. Each has
a position along the outline and a salience: the area of its outer influence zone minus that of its
inner one. The points are matched greedily, like the peaks of the curvature scale space. The zone of
a short arc around the point is used, because the zone of a single point depends on the sampling of
the outline. Areas are compared by their signed square roots.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.shape.influence_zones import (
    OUTLINE_RADIUS_PIXELS,
    InfluenceZones,
    compute_silhouette_zones,
    pool_by_segment,
)
from podoba_core.vision.shape.silhouette import (
    build_shape_descriptor,
    build_shape_extractor,
    pad_signature,
)
from podoba_core.vision.shape.silhouette_geometry import Silhouette

MAX_SALIENT_POINTS = 20
# The minimum fraction of the outline that a skeleton branch must span.
MIN_ARC_FRACTION = 0.05
SMOOTHING_SIGMA = 3  # in outline points
BAND_WIDTH_PIXELS = 0.4 * OUTLINE_RADIUS_PIXELS
# The cost of a position difference of one outline length, in units of salience.
POSITION_WEIGHT = 3.0
ANCHOR_COUNT = 4


def _find_skeleton_arcs(zones: InfluenceZones, side_mask: Array) -> tuple[Array, Array]:
    """Find the arcs whose two endpoints have adjacent zones within `side_mask`.

    Return their start indices and their lengths in points, sorted by increasing length.
    """
    point_count = zones.point_count
    min_length = MIN_ARC_FRACTION * point_count
    labels = np.where(side_mask, zones.nearest_point_index, -1)
    # The zone labels of all vertically and horizontally adjacent pixel pairs.
    first = np.concatenate([labels[1:].ravel(), labels[:, 1:].ravel()])
    second = np.concatenate([labels[:-1].ravel(), labels[:, :-1].ravel()])
    is_skeleton = (np.minimum(first, second) >= 0) & (np.abs(first - second) >= min_length)
    first, second = first[is_skeleton], second[is_skeleton]
    forward_lengths = (second - first) % point_count
    starts = np.where(2 * forward_lengths <= point_count, first, second)
    lengths = np.minimum(forward_lengths, point_count - forward_lengths)
    arc_codes = np.unique((lengths * point_count + starts)[lengths >= min_length])
    return arc_codes % point_count, arc_codes // point_count


def find_salient_points(zones: InfluenceZones) -> list[int]:
    """Return the outline index of the midpoint of the shortest arc of each skeleton branch."""
    point_indices = []
    for side_mask in (zones.interior_mask, ~zones.interior_mask):
        starts, lengths = _find_skeleton_arcs(zones, side_mask)
        while len(starts):
            midpoint = int(starts[0] + lengths[0] // 2) % zones.point_count
            point_indices.append(midpoint)
            excludes_midpoint = (midpoint - starts) % zones.point_count > lengths
            starts, lengths = starts[excludes_midpoint], lengths[excludes_midpoint]
    return sorted(set(point_indices))


def extract_contour_saliences_signature(silhouette: Silhouette) -> Array:
    """Return flattened (MAX_SALIENT_POINTS, 2) positions and saliences, the strongest first.

    A position is a fraction of the outline length.
    """
    zones = compute_silhouette_zones(silhouette)
    point_areas = zones.compute_saliences(BAND_WIDTH_PIXELS)
    mean_areas = pool_by_segment(point_areas, SMOOTHING_SIGMA, zones.point_count).real
    areas = mean_areas * SMOOTHING_SIGMA * np.sqrt(2 * np.pi)
    # A silhouette that consists of thin lines has no skeleton.
    indices = np.array(find_salient_points(zones) or [np.abs(areas).argmax()])
    indices = indices[np.argsort(-np.abs(areas[indices]), kind="stable")[:MAX_SALIENT_POINTS]]
    signed_roots = np.copysign(np.sqrt(np.abs(areas[indices]) + 1e-3), areas[indices])
    salient_points = np.column_stack(
        [indices / zones.point_count, signed_roots / BAND_WIDTH_PIXELS]
    )
    return pad_signature(salient_points, MAX_SALIENT_POINTS)


def _to_landmarks(signatures: Array) -> Array:
    """Convert signatures to (n, MAX_SALIENT_POINTS, 3) landmarks weighted by absolute salience."""
    positions, saliences = signatures[:, ::2], signatures[:, 1::2]
    return np.stack([positions, saliences, np.abs(saliences)], axis=-1, dtype=float)


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) costs of matching the salient points of signatures."""
    from podoba_core.vision.shape.landmark_matching import compute_min_matching_costs

    query_landmarks, candidate_landmarks = _to_landmarks(queries), _to_landmarks(candidates)
    # Among equally salient points, greedy matching depends on the order of the arguments.
    forward_costs = compute_min_matching_costs(
        query_landmarks, candidate_landmarks, POSITION_WEIGHT, ANCHOR_COUNT, use_weighted_l1=True
    )
    backward_costs = compute_min_matching_costs(
        candidate_landmarks, query_landmarks, POSITION_WEIGHT, ANCHOR_COUNT, use_weighted_l1=True
    )
    return np.asarray(np.minimum(forward_costs, backward_costs.T))


CONTOUR_SALIENCES = build_shape_descriptor(
    name="contour-saliences",
    version=1,
    summary="Where the outline's tips and notches lie, and how far they stand out",
    size=2 * MAX_SALIENT_POINTS,
    extract=build_shape_extractor(extract_contour_saliences_signature),
    compute_distances=compute_distances,
    distance_scale=9.6,
)
