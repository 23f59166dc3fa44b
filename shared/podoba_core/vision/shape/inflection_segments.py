"""A descriptor that matches convex and concave outline segments by dynamic programming.

Petrakis, Diplaros and Milios, "Matching and retrieval of distorted and occluded shapes using
dynamic programming", PAMI 24, 2002.

A cubic B-spline is split where its curvature changes sign. A run of 1, 3 or 5 segments is matched
to a run of the same convexity by turning angle, length and area, with a penalty for the segments
that it merges away. The query may be an open curve: see `match_open`.

Differences from the paper:

- The area is divided by the squared length, which makes it invariant to occlusion elsewhere.
- The three relative differences are summed instead of taking their maximum.
- The merge cost depends on the turning angle only.
- A pair of runs costs at most `UNMATCHED_COST` per unit of length, so an outline that is closed by
  the edge of an occluding object does not have to be opened first.
- The scale of an open curve is found by search instead of being estimated, and its two incomplete
  end segments are dropped if at least three others remain.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.shape.segment_matching import SegmentMatcher
from podoba_core.vision.shape.silhouette import (
    POSE_AND_NOISE_INVARIANCES,
    build_shape_descriptor,
    build_shape_extractor,
    pad_signature,
)
from podoba_core.vision.shape.silhouette_geometry import Silhouette

CONTROL_POINT_COUNT = 72
# The number of curve points averaged into one control point, and of spline points that it yields.
SAMPLES_PER_CONTROL_POINT = 4
MAX_SEGMENTS = 24
COLUMN_COUNT = 6
# The minimum turning angle of a segment, and the maximum turning angle of a nearly straight arc.
MIN_TURNING_ANGLE_RADIANS = 0.1
MAX_FLAT_ANGLE_RADIANS = 0.3
RUN_LENGTHS = (1, 3, 5)
MERGE_COST = 0.05
UNMATCHED_COST = 0.25
# The fractions of an outline's length at which an open curve is tried, from 1 to about 0.25.
OPEN_CURVE_FRACTIONS = tuple(0.87**step for step in range(11))
# Added to the denominators of relative differences, so that much smaller values count as equal.
TURNING_ANGLE_OFFSET_RADIANS = 0.5
AREA_OFFSET = 0.05

# The sign change of each column of a segment table when the curve is mirrored or reversed.
# Reversing a curve swaps convex and concave.
_MIRROR_SIGNS = (1, 1, 1, 1, -1, 1)
_REVERSAL_SIGNS = (1, -1, -1, -1, -1, 1)


def _evaluate_spline(control_points: Array) -> Array:
    """Return 4c - 9 points of the uniform cubic B-spline of c control points, by subdivision."""
    points = control_points
    for _ in range(2):
        points = np.convolve(np.repeat(points, 2), [1 / 8, 3 / 8, 3 / 8, 1 / 8], "valid")
    return points


def _center_segment_starts(
    starts: Array, turning_angles: Array, segment_angles: Array, closed: bool
) -> Array:
    """Move each start to the middle of the nearly straight arc around it, to reduce noise.

    `segment_angles` holds the absolute turning angle of each segment. The starts are returned
    unchanged if centering would reorder them.
    """
    point_count, centered = len(turning_angles), starts.copy()
    bounds = np.concatenate([starts[-1:] - point_count, starts, starts[:1] + point_count])
    for i in range(0 if closed else 1, len(starts)):
        window = np.arange(bounds[i], bounds[i + 2]) + 1
        headings = turning_angles[(window - 1) % point_count].cumsum()
        tolerance = min(MAX_FLAT_ANGLE_RADIANS, segment_angles[i - 1] / 2, segment_angles[i] / 2)
        weights = np.maximum(tolerance - np.abs(headings - headings[starts[i] - window[0]]), 0)
        centered[i] = round(np.average(window, weights=weights))
    is_increasing = (np.diff(centered, append=centered[0] + point_count) > 0).all()
    return centered if is_increasing else starts


def _find_segment_starts(turning_angles: Array, closed: bool) -> Array:
    """Return the start index of each convex or concave segment.

    The segment with the smallest turning angle is merged into its neighbors until
    `MIN_TURNING_ANGLE_RADIANS` and `MAX_SEGMENTS` are both met.
    """
    point_count = len(turning_angles)
    is_convex = turning_angles > 0
    while True:
        is_start = is_convex != np.roll(is_convex, 1)
        is_start[0] |= not closed
        starts = np.flatnonzero(is_start)
        if len(starts) < 2:
            # A closed curve needs an even segment count, so its flattest point counts as concave.
            return (turning_angles.argmin() + np.arange(2)) if closed else starts
        segment_angles = np.abs(
            np.add.reduceat(np.roll(turning_angles, -starts[0]), starts - starts[0])
        )
        flattest = segment_angles.argmin()
        if segment_angles[flattest] > MIN_TURNING_ANGLE_RADIANS and len(starts) <= MAX_SEGMENTS:
            return _center_segment_starts(starts, turning_angles, segment_angles, closed)
        end = np.append(starts, starts[0] + point_count)[flattest + 1]
        is_convex[np.arange(starts[flattest], end) % point_count] ^= True


def compute_segments(points: Array, closed: bool = True, curve_length: float = 1) -> Array:
    """Split a curve at its inflection points.

    Parameters
    ----------
    points
        Evenly spaced complex points. Their count must be a multiple of `SAMPLES_PER_CONTROL_POINT`.
    closed
        Whether the last point connects to the first.
    curve_length
        The length to which the curve is scaled.

    Returns
    -------
    An (s, 6) table with one row per segment: its length, its turning angle in radians, the area
    between it and its chord, the x and y of the chord, and its start as a fraction of the curve.
    The angle and the area of a convex segment are positive.
    """
    control_points = points.reshape(-1, SAMPLES_PER_CONTROL_POINT).mean(1)
    if closed:
        spline = _evaluate_spline(np.pad(control_points, (2, 2), "wrap"))
        edges = np.diff(spline)[2 : len(points) + 3]
    else:
        spline = _evaluate_spline(np.pad(control_points, 1, "reflect", reflect_type="odd"))
        edges = np.diff(spline)
    turning_angles, edges = np.angle(edges[1:] * edges[:-1].conj()), edges[1:]
    edges *= curve_length / np.abs(edges).sum()
    starts = _find_segment_starts(turning_angles, closed)
    turning_angles, edges = np.roll(turning_angles, -starts[0]), np.roll(edges, -starts[0])
    vertices, rolled_starts = edges.cumsum() - edges, starts - starts[0]
    lengths, segment_angles, chords, shoelace_sums = (
        np.add.reduceat(values, rolled_starts)
        for values in (np.abs(edges), turning_angles, edges, vertices.conj() * edges)
    )
    areas = (shoelace_sums - vertices[rolled_starts].conj() * chords).imag / 2
    if closed and len(starts) == 2:
        segment_angles[segment_angles.argmin()] = min(segment_angles.min(), 0)
    positions = starts / len(turning_angles) % 1
    return np.column_stack(
        [lengths.clip(1e-4), segment_angles, areas, chords.real, chords.imag, positions]
    )


def extract_inflection_segments_signature(silhouette: Silhouette) -> Array:
    """Return the flattened (MAX_SEGMENTS, 6) segment table. See `compute_segments`."""
    outline = silhouette.sample_outline(CONTROL_POINT_COUNT * SAMPLES_PER_CONTROL_POINT)
    return pad_signature(compute_segments(outline), MAX_SEGMENTS)


def _compute_run_features(tables: Array, segment_count: int) -> Array:
    """Return the length, turning angle, normalized area, merge cost and convexity of each run."""
    offsets = np.arange(RUN_LENGTHS[-1])[:, None]
    segment_indices = (np.arange(segment_count) + offsets) % segment_count
    lengths, angles, areas, chord_x, chord_y, _ = np.moveaxis(tables[:, segment_indices], -1, 0)
    chords = chord_x + 1j * chord_y
    # The area of a run is that of its segments plus that of the polygon of their chords.
    run_areas = (areas + (chords.cumsum(1).conj() * chords).imag / 2).cumsum(1)
    run_lengths = lengths.cumsum(1)
    # Merging removes every second segment, whose convexity is opposite to that of the run.
    removed_angles = (np.abs(angles) * (offsets % 2)).cumsum(1)
    merge_costs = MERGE_COST * removed_angles * run_lengths
    is_convex = np.broadcast_to(angles[:, :1] > 0, angles.shape)
    return np.stack(
        [run_lengths, angles.cumsum(1), run_areas / run_lengths**2, merge_costs, is_convex]
    )


def _compute_relative_difference(first: Array, second: Array, offset: float) -> Array:
    return np.asarray(np.abs(first - second) / (np.abs(first) + offset + np.abs(second)))


def _compute_run_costs(query_runs: Array, candidate_runs: Array) -> Array:
    """Return the cost of each pair of runs from the features of `_compute_run_features`."""
    query_lengths, query_angles, query_areas, query_merge_costs, query_is_convex = query_runs
    lengths, angles, areas, merge_costs, is_convex = candidate_runs
    costs = _compute_relative_difference(query_lengths, lengths, 0)
    costs += _compute_relative_difference(query_angles, angles, TURNING_ANGLE_OFFSET_RADIANS)
    costs += _compute_relative_difference(query_areas, areas, AREA_OFFSET)
    costs *= np.maximum(query_lengths / 2, lengths / 2)
    costs += query_merge_costs + merge_costs
    costs += query_is_convex != is_convex
    return np.asarray(np.minimum(costs, UNMATCHED_COST * query_lengths + UNMATCHED_COST * lengths))


_MATCHER = SegmentMatcher(
    moves=[(k, n) for k in RUN_LENGTHS for n in RUN_LENGTHS],
    compute_run_features=_compute_run_features,
    compute_costs=_compute_run_costs,
    max_distance=2 * UNMATCHED_COST,
)


def _compute_open_run_costs(query_runs: Array, candidate_runs: Array) -> Array:
    """Return the run costs plus a penalty for the difference in length.

    Nothing else constrains the matched length of an open curve, so its runs would otherwise match
    very short segments.
    """
    length_penalties = 1.5 * UNMATCHED_COST * np.abs(query_runs[0] - candidate_runs[0])
    return np.asarray(_compute_run_costs(query_runs, candidate_runs) + length_penalties)


def _build_variants(table: Array) -> list[Array]:
    """Return the original and the mirrored segment table, without padding."""
    table = table[table[:, 0] > 0]
    return [table, table[::-1] * _MIRROR_SIGNS]


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) costs of matching the segments of signatures, minimized over mirroring."""
    query_tables, candidate_tables = (
        signatures.reshape(len(signatures), MAX_SEGMENTS, COLUMN_COUNT)
        for signatures in (queries, candidates)
    )
    return np.array(
        [
            _MATCHER.match_curves(_build_variants(table), candidate_tables)[0]
            for table in query_tables
        ]
    )


def match_open(
    curve: Array, candidates: Array, length_fractions: Sequence[float] = OPEN_CURVE_FRACTIONS
) -> tuple[Array, Array]:
    """Find the arc of each candidate outline that best matches an open curve.

    Parameters
    ----------
    curve
        (k,) complex points, in either direction.
    candidates
        (n, size) signatures.
    length_fractions
        The fractions of an outline's length at which the curve is tried.

    Returns
    -------
    distances
        (n,) matching costs per unit of length.
    spans
        (n, 2) start and length of the matched arc, as fractions of `Silhouette.sample_outline`. The
        arc consists of whole segments, so it does not reach the ends of the curve.
    """
    arc_lengths = np.append(0, np.abs(np.diff(curve)).cumsum())
    if not arc_lengths[-1] > 0:
        raise ValueError(
            f"`curve` needs at least two different points; got a length of {arc_lengths[-1]}"
        )
    candidate_tables = candidates.reshape(len(candidates), MAX_SEGMENTS, COLUMN_COUNT)
    costs_by_fraction, spans_by_fraction = [], []
    for fraction in length_fractions:
        point_count = max(4, round(CONTROL_POINT_COUNT * fraction)) * SAMPLES_PER_CONTROL_POINT
        points = np.interp(np.linspace(0, arc_lengths[-1], point_count), arc_lengths, curve)
        table = compute_segments(points, closed=False, curve_length=fraction)
        if len(table) > 4:
            table = table[1:-1]  # The two end segments are incomplete.
        variants = _build_variants(table) + _build_variants(table[::-1] * _REVERSAL_SIGNS)
        length = table[:, 0].sum()
        matcher = replace(
            _MATCHER,
            compute_costs=_compute_open_run_costs,
            max_distance=_MATCHER.max_distance * length,
        )
        costs, segment_spans = matcher.match_curves(variants, candidate_tables, closed=False)
        costs_by_fraction.append(costs / length)
        spans_by_fraction.append(segment_spans)

    rows = np.arange(len(candidate_tables))
    best_fractions = np.argmin(costs_by_fraction, axis=0)
    first_segments, matched_counts = np.array(spans_by_fraction)[best_fractions, rows].T
    segment_lengths = candidate_tables[..., 0]
    segment_counts = np.count_nonzero(segment_lengths, axis=1)
    offsets = (np.arange(MAX_SEGMENTS) - first_segments[:, None]) % segment_counts[:, None]
    is_matched = offsets < matched_counts[:, None]
    spans = np.column_stack(
        [candidate_tables[rows, first_segments, -1], (segment_lengths * is_matched).sum(1)]
    )
    return np.min(costs_by_fraction, axis=0), spans


INFLECTION_SEGMENTS = build_shape_descriptor(
    name="inflection-segments",
    version=1,
    summary="Convex and concave segments matched in order; a part may be hidden",
    size=MAX_SEGMENTS * COLUMN_COUNT,
    extract=build_shape_extractor(extract_inflection_segments_signature),
    compute_distances=compute_distances,
    distance_scale=0.3,
    invariant_to=(*POSE_AND_NOISE_INVARIANCES, "occlusion"),
)
