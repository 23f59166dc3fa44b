"""A descriptor that represents an outline by its points of highest curvature.

Mehrotra and Gary, "Similar-shape retrieval in shape data management", IEEE Computer 28, 1995.

A feature is a short sequence of consecutive corners, translated, rotated and scaled so that the
first is at 0 and the second at 1. Features are compared by the Euclidean distance between their
remaining points. They are independent of each other, so the visible part of an occluded shape
still matches.

Šilhán's survey selects the points with the largest change of curvature. This is implemented as the
peaks of the curvature magnitude, that is, the corners. The peaks of its derivative lie on both
sides of each corner and give much worse retrieval results.

Unlike in the paper, distances from the first point are compressed logarithmically, because a short
first edge amplifies every error. Features are also taken in both directions to match mirror images,
and their position and scale are not stored.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Embedding
from podoba_core.vision.distance.sets import compute_nearest_costs, compute_squared_member_distances
from podoba_core.vision.shape import contour
from podoba_core.vision.shape.silhouette import (
    POSE_AND_NOISE_INVARIANCES,
    build_shape_descriptor,
    build_shape_extractor,
    pad_signature,
)
from podoba_core.vision.shape.silhouette_geometry import Silhouette

POINT_COUNT = 256
SMOOTHING_SIGMA = 4  # in outline points
MAX_CORNERS = 16
# A circle of the same RMS radius as the outline has a curvature of 1.
MIN_CURVATURE = 1.3
POINTS_PER_FEATURE = 5
# Added to a squared distance before taking its fourth root, which would amplify rounding errors.
_ROOT_OFFSET = 1e-3


def find_corners(outline: Array) -> Array:
    """Return the points of highest absolute curvature, in outline order.

    If there are fewer than three, return four evenly spaced points that start at the maximum.
    """
    curvature = np.abs(contour.compute_curvature(outline, SMOOTHING_SIGMA))
    is_peak = (curvature > np.roll(curvature, 1)) & (curvature >= np.roll(curvature, -1))
    peak_indices = np.flatnonzero(is_peak & (curvature > MIN_CURVATURE))
    if len(peak_indices) < 3:
        return np.roll(outline, -curvature.argmax())[:: len(outline) // 4]
    strongest_indices = peak_indices[np.argsort(-curvature[peak_indices])[:MAX_CORNERS]]
    return np.asarray(outline[np.sort(strongest_indices)])


def extract_curvature_points_signature(silhouette: Silhouette) -> Array:
    """Return the flattened (MAX_CORNERS, 2) coordinates of the corners."""
    # The offset avoids a corner at the origin, which would be mistaken for padding.
    corners = find_corners(silhouette.sample_outline(POINT_COUNT)) + 0.01j
    return pad_signature(contour.to_xy(corners), MAX_CORNERS)


def compute_corner_features(signatures: Array) -> Array:
    """Return the (n, 2 * MAX_CORNERS, 6) features of signatures, with zero rows for padding.

    The first half run forward from each corner. The second half run backward and are mirrored.
    """
    corners = np.ascontiguousarray(signatures, np.float32).view(np.complex64)
    corner_counts = np.count_nonzero(corners, axis=1)[:, None, None]
    starts, steps = np.arange(MAX_CORNERS)[:, None], np.arange(POINTS_PER_FEATURE)
    rows = np.arange(len(corners))[:, None, None]
    forward = corners[rows, (starts + steps) % corner_counts]
    backward = corners[rows, (starts - steps) % corner_counts].conj()
    is_corner = starts < corner_counts
    offsets = np.concatenate(
        [(sequence - sequence[..., :1]) * is_corner for sequence in (forward, backward)], axis=1
    )
    normalized = offsets[..., 2:] / (offsets[..., 1:2] + 1e-6)
    radii = np.abs(normalized) + 1e-6
    return np.asarray((normalized * (np.log1p(radii) / radii)).view(np.float32))


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) mean square root of each feature's distance to its nearest match.

    The mean is over the features of both shapes. The square root makes a few close matches outweigh
    many mediocre ones.
    """
    candidate_features = compute_corner_features(candidates)
    is_present = np.asarray(candidate_features.any(2))
    distances = []
    for padded_features in compute_corner_features(queries):
        query_features = padded_features[padded_features.any(1)]
        nearest_costs = compute_nearest_costs(
            compute_squared_member_distances(query_features, candidate_features),
            query_features.any(1),
            is_present,
        )
        forward, backward = (
            (costs + _ROOT_OFFSET) ** 0.25 - _ROOT_OFFSET**0.25 for costs in nearest_costs
        )
        distances.append((forward.mean(1) + backward.sum(1) / is_present.sum(1)) / 2)
    return np.array(distances)


CURVATURE_POINTS = build_shape_descriptor(
    name="curvature-points",
    version=1,
    summary="Short runs of the outline's sharpest corners; a part may be hidden",
    size=MAX_CORNERS * 2,
    extract=build_shape_extractor(extract_curvature_points_signature),
    compute_distances=compute_distances,
    distance_scale=0.78,
    embedding=Embedding(
        size=2 * (POINTS_PER_FEATURE - 2),
        metric="euclidean",
        distance_scale=0.97,
        embed=compute_corner_features,
        is_multivector=True,
    ),
    invariant_to=(*POSE_AND_NOISE_INVARIANCES, "occlusion"),
)
