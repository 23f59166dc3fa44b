"""The discrete curve evolution (DCE) descriptor, which matches arcs by their tangent functions.

Latecki and Lakämper, "Shape similarity measure based on correspondence of visual parts", PAMI 22,
2000.

The outline is simplified to a polygon, which is split into convex and concave arcs. Each arc is
matched to one or more consecutive arcs of the other polygon.

Differences from the paper:

- The evolution stops at a fixed relevance, not at a distance from the original outline.
- Two adjacent arcs meet at the midpoint of their common edge instead of overlapping on it.
- Long edges also separate arcs. Otherwise a straight side would do so only if noise made it
  concave, and a convex shape would never be split.
- Tangent functions are averaged over `TANGENT_SAMPLE_COUNT` equal intervals.
"""

import cmath

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.shape import contour
from podoba_core.vision.shape.segment_matching import SegmentMatcher
from podoba_core.vision.shape.silhouette import (
    build_shape_descriptor,
    build_shape_extractor,
    pad_signature,
)
from podoba_core.vision.shape.silhouette_geometry import Silhouette

POINT_COUNT = 200
# With 4 to 24 arcs per polygon, runs of up to 6 arcs always allow a match.
MIN_VERTICES = 4
MAX_VERTICES = 24
MAX_RUN_LENGTH = 6
MIN_RELEVANCE = 0.004
LONG_EDGE_FRACTION = 0.05
TANGENT_SAMPLE_COUNT = 8


def compute_relevance(previous_vertex: complex, vertex: complex, next_vertex: complex) -> float:
    """Return the relevance of a vertex by eq. 3.14 of Šilhán's survey.

    It is the turning angle times the product of the two edge lengths, divided by their sum.
    """
    incoming, outgoing = vertex - previous_vertex, next_vertex - vertex
    turning_angle = abs(cmath.phase(outgoing * incoming.conjugate()))
    return turning_angle * abs(incoming) * abs(outgoing) / (abs(incoming) + abs(outgoing) + 1e-12)


def simplify_polygon(
    polygon: Array, min_relevance: float = MIN_RELEVANCE, max_vertices: int = MAX_VERTICES
) -> Array:
    """Remove the least relevant vertex until `min_relevance` and `max_vertices` are both met.

    Relevance is measured relative to the initial perimeter. `MIN_VERTICES` vertices always remain.
    """
    vertices = polygon.tolist()
    threshold = min_relevance * contour.compute_perimeter(polygon)

    def compute_relevance_at(i: int) -> float:
        return compute_relevance(vertices[i - 1], vertices[i], vertices[(i + 1) % len(vertices)])

    relevances = [compute_relevance_at(i) for i in range(len(vertices))]
    while len(vertices) > MIN_VERTICES:
        lowest_relevance = min(relevances)
        if lowest_relevance >= threshold and len(vertices) <= max_vertices:
            break
        i = relevances.index(lowest_relevance)
        del vertices[i], relevances[i]
        i %= len(vertices)
        relevances[i - 1], relevances[i] = compute_relevance_at(i - 1), compute_relevance_at(i)
    return np.array(vertices)


def encode_arcs(polygon: Array) -> Array:
    """Return a flattened (MAX_VERTICES, 3) table with one row per polygon edge.

    The columns are 1 if the edge separates two arcs, its fraction of the perimeter, and the turning
    angle at its start in radians.
    """
    edges = contour.compute_edge_vectors(polygon)
    # A zero-length edge would be mistaken for padding.
    lengths = np.maximum(np.abs(edges) / contour.compute_perimeter(polygon), 1e-4)
    turning_angles = np.angle(edges * np.roll(edges, 1).conj())
    is_convex = turning_angles > 0
    is_boundary = (is_convex != np.roll(is_convex, -1)) | (lengths > LONG_EDGE_FRACTION)
    is_boundary[np.argsort(-(lengths + is_boundary))[:MIN_VERTICES]] = True
    return pad_signature(np.column_stack([is_boundary, lengths, turning_angles]), MAX_VERTICES)


def extract_dce_signature(silhouette: Silhouette) -> Array:
    """Return the edge table of the simplified outline. See `encode_arcs`."""
    return encode_arcs(simplify_polygon(silhouette.sample_outline(POINT_COUNT)))


def _mirror_edge_table(table: Array) -> Array:
    edges = table[table[:, 1] > 0]
    return np.column_stack([edges[:, :2], np.roll(edges[:, 2], -1)])[::-1]


def _compute_run_features(tables: Array, arc_count: int) -> Array:
    """Return the length and the zero-mean tangent function of each run of arcs.

    Subtracting the mean corresponds to the optimal rotation.
    """
    # All polygons are concatenated, each repeated three times, so that one `interp` call suffices.
    repeated_tables = np.tile(tables.astype(float), (1, 3, 1))
    is_boundary, edge_lengths, turning_angles = repeated_tables.transpose(2, 0, 1)
    arc_lengths = np.append(0, edge_lengths.cumsum())
    tangent_integral = np.append(0, (edge_lengths * turning_angles.cumsum(1)).cumsum())
    edge_midpoints = arc_lengths[1:] - edge_lengths.ravel() / 2
    boundaries = edge_midpoints[is_boundary.ravel() > 0].reshape(len(tables), -1)
    run_starts = boundaries[:, None, :arc_count]
    end_indices = np.arange(arc_count) + np.arange(1, MAX_RUN_LENGTH + 1)[:, None]
    run_lengths = boundaries[:, end_indices] - run_starts
    fractions = np.linspace(0, 1, TANGENT_SAMPLE_COUNT + 1)
    positions = run_starts[..., None] + run_lengths[..., None] * fractions
    integrals = np.interp(positions, arc_lengths, tangent_integral)
    tangents = np.diff(np.moveaxis(integrals, -1, 0), axis=0)
    tangents *= TANGENT_SAMPLE_COUNT / run_lengths
    return np.concatenate([run_lengths[None], tangents - tangents.mean(0)])


def _compute_run_costs(query_runs: Array, candidate_runs: Array) -> Array:
    """Return the cost of each pair of runs by eq. 3.15 of Šilhán's survey.

    It is the mean squared difference of the tangent functions, times the greater length, times the
    ratio of the lengths.
    """
    query_lengths, query_tangents = query_runs[0], query_runs[1:]
    candidate_lengths, candidate_tangents = candidate_runs[0], candidate_runs[1:]
    query_rows = np.moveaxis(-2 * query_tangents[..., 0], 0, -1)
    squared_differences = query_rows @ np.moveaxis(candidate_tangents[..., 0, :], 0, -2)
    squared_differences += np.square(query_tangents).sum(0)
    squared_differences += np.square(candidate_tangents).sum(0)
    length_factors = np.maximum(
        np.square(query_lengths) / TANGENT_SAMPLE_COUNT / candidate_lengths,
        np.square(candidate_lengths) / TANGENT_SAMPLE_COUNT / query_lengths,
    )
    return np.asarray(np.abs(squared_differences) * length_factors)


_RUN_LENGTHS = range(1, MAX_RUN_LENGTH + 1)
_MATCHER = SegmentMatcher(
    moves=[(k, n) for k in _RUN_LENGTHS for n in _RUN_LENGTHS if 1 in (k, n)],
    compute_run_features=_compute_run_features,
    compute_costs=_compute_run_costs,
)


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) costs of matching the arcs of signatures, minimized over mirroring."""
    query_tables, candidate_tables = (
        signatures.reshape(len(signatures), MAX_VERTICES, 3) for signatures in (queries, candidates)
    )
    return np.array(
        [
            _MATCHER.match_curves([table, _mirror_edge_table(table)], candidate_tables)[0]
            for table in query_tables
        ]
    )


DCE = build_shape_descriptor(
    name="dce",
    version=1,
    summary="The outline simplified to a polygon, matched arc by arc",
    size=MAX_VERTICES * 3,
    extract=build_shape_extractor(extract_dce_signature),
    compute_distances=compute_distances,
    distance_scale=0.63,
)
