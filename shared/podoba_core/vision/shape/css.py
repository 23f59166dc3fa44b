"""The curvature scale space (CSS) descriptor.

Mokhtarian and Abbasi, "Shape similarity retrieval under affine transforms", Pattern Recognition 35,
2002.

As the outline is smoothed, its inflection points merge in pairs and vanish. Each merge is a peak
with a position on the outline and a height, which is the sigma of the Gaussian. Peaks are matched
in order of decreasing height. A pair costs its Euclidean distance, and an unmatched peak its
height.

A convex shape has no peaks, so the aspect ratio and the circularity are compared too, as in the
MPEG-7 contour shape descriptor. Unlike in the paper, positions use Euclidean instead of affine arc
length, and the cost is divided by the square root of the total peak height, because complex shapes
would otherwise be far from all others.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.distance.vectors import compute_manhattan_distances
from podoba_core.vision.shape import contour
from podoba_core.vision.shape.shape_stats import compute_shape_properties
from podoba_core.vision.shape.silhouette import (
    build_shape_descriptor,
    build_shape_extractor,
    pad_signature,
)
from podoba_core.vision.shape.silhouette_geometry import Silhouette

POINT_COUNT = 256
SCALE_LEVEL_COUNT = 96
MAX_PEAKS = 20
# Rasterization alone causes peaks of about this height. It is subtracted from the stored heights,
# so that a peak that crosses the threshold changes the signature continuously.
MIN_PEAK_HEIGHT = 0.008
# The cost of a position difference of one outline length, in units of height.
POSITION_WEIGHT = 0.4
ANCHOR_COUNT = 4
# The weights of the log aspect ratio and the log circularity.
GLOBAL_FEATURE_WEIGHTS = (0.08, 0.06)
GLOBAL_FEATURE_COUNT = len(GLOBAL_FEATURE_WEIGHTS)


def find_scale_space_peaks(outline: Array) -> Array:
    """Return (k, 2) peak positions and heights as fractions of the length, the highest first."""
    point_count = len(outline)
    heights = np.geomspace(MIN_PEAK_HEIGHT, 1 / 4, SCALE_LEVEL_COUNT)
    is_convex = contour.compute_curvature(outline, heights[:, None] * point_count) > 0
    is_inflection = is_convex != np.roll(is_convex, 1, axis=1)
    # An arc persists if the next level has the same curvature sign within one point of it.
    point_persists = np.any(
        [is_convex[:-1] == np.roll(is_convex[1:], shift, axis=1) for shift in (-1, 0, 1)], axis=0
    )
    peaks = []
    for level in np.flatnonzero(np.diff(is_inflection.sum(1)) < 0)[::-1]:
        starts = np.flatnonzero(is_inflection[level])
        midpoints = starts + (np.diff(starts, append=starts[0] + point_count) - 1) / 2
        arc_persists = np.logical_or.reduceat(
            np.roll(point_persists[level], -starts[0]), starts - starts[0]
        )
        peaks += [
            (midpoint / point_count % 1, heights[level]) for midpoint in midpoints[~arc_persists]
        ]
    return np.reshape(peaks, (-1, 2))


def extract_css_signature(silhouette: Silhouette) -> Array:
    """Return the two global features, then flattened (MAX_PEAKS, 2) positions and heights."""
    properties = compute_shape_properties(silhouette)
    aspect_ratio = np.sqrt(max(1 - properties.eccentricity**2, 0))
    log_features = np.log(np.add([aspect_ratio, properties.circularity], 0.01))
    # Adding 1 distinguishes the signature of a disk, which has no peaks, from an empty signature.
    global_features = 1 + log_features * GLOBAL_FEATURE_WEIGHTS
    peaks = find_scale_space_peaks(silhouette.sample_outline(POINT_COUNT))[:MAX_PEAKS]
    return np.append(global_features, pad_signature(peaks - [0, MIN_PEAK_HEIGHT], MAX_PEAKS))


def _to_landmarks(signatures: Array) -> Array:
    """Convert signatures to (n, MAX_PEAKS, 3) landmarks whose value and weight are the height."""
    peaks = signatures[:, GLOBAL_FEATURE_COUNT:].reshape(len(signatures), MAX_PEAKS, 2)
    return np.take(peaks, [0, 1, 1], axis=2).astype(np.float32)


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return (m, n) normalized peak matching costs plus the L1 distances of the global features."""
    from podoba_core.vision.shape.landmark_matching import compute_min_matching_costs

    query_peaks, candidate_peaks = _to_landmarks(queries), _to_landmarks(candidates)
    total_heights = query_peaks[..., 1].sum(1)[:, None] + candidate_peaks[..., 1].sum(1)
    peak_costs = compute_min_matching_costs(
        query_peaks, candidate_peaks, POSITION_WEIGHT, ANCHOR_COUNT, use_weighted_l1=False
    )
    global_distances = compute_manhattan_distances(
        queries[:, :GLOBAL_FEATURE_COUNT], candidates[:, :GLOBAL_FEATURE_COUNT]
    )
    return np.asarray(peak_costs / np.sqrt(total_heights + 0.03) + global_distances)


CSS = build_shape_descriptor(
    name="css",
    version=1,
    summary="Curvature scale space: where the outline's bends are, and how much blur they survive",
    size=GLOBAL_FEATURE_COUNT + MAX_PEAKS * 2,
    extract=build_shape_extractor(extract_css_signature),
    compute_distances=compute_distances,
    distance_scale=0.38,
)
