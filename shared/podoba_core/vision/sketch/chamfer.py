"""The directional chamfer distance between two `edges` signatures.

Each full-strength cell of the query has a cost, up to a limit, that grows with the distance to a
candidate edge, with the angle between the two, and with the weakness of that edge. Candidate edges
that are absent from the query cost nothing, so the distance is asymmetric. The query is tried at
all translations and scales, and each of its parts may then shift by one cell. The cost is divided
by its mean over all those placements, so that a cluttered image, which matches any query somewhere,
has no advantage.
"""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.segment.pixel_features import encode_one_hot, quantize_pixels

GRID_SIZE = 36
ORIENTATION_COUNT = 8
MAX_EDGE_STRENGTH = 31

MAX_QUERY_POINTS = 160
PART_COUNT = 6
SCALE_STEP = 1.14
MIN_SPAN_CELLS = 12
# The costs of a point, in units of edge strength.
DISTANCE_COST_PER_CELL = 12
ORIENTATION_COST_PER_STEP = 12
PART_SHIFT_COST_PER_CELL = 2
MAX_POINT_COST = 36
# The penalties of a placement, as fractions of the mean cost. Without the second, any query would
# match at a small enough scale.
TRANSLATION_PENALTY_PER_CELL = 0.004
DOWNSCALE_PENALTY = 0.25

# A cost map has a border of one cell, to which points outside the grid are clipped.
_PADDED_GRID_SIZE = GRID_SIZE + 2


def _build_cost_maps(candidates: Array) -> Array:
    """Return the uint8 cost of a query point for each of n candidates.

    The result has n columns, and one row per combination of padded grid cell and orientation.
    """
    codes = np.ascontiguousarray(candidates.T, np.uint8)
    shape = (_PADDED_GRID_SIZE, _PADDED_GRID_SIZE, ORIENTATION_COUNT, len(candidates))
    costs = np.full(shape, MAX_POINT_COST, np.uint8)
    strengths, orientations = np.divmod(np.arange(256), ORIENTATION_COUNT)
    for query_orientation in range(ORIENTATION_COUNT):
        angle_steps = np.minimum(
            (orientations - query_orientation) % ORIENTATION_COUNT,
            (query_orientation - orientations) % ORIENTATION_COUNT,
        )
        edge_costs = MAX_EDGE_STRENGTH - strengths + ORIENTATION_COST_PER_STEP * angle_steps**2
        cost_by_code = np.where(strengths, edge_costs, MAX_POINT_COST).clip(0, MAX_POINT_COST)
        cell_costs = cv2.LUT(codes, cost_by_code.astype(np.uint8))
        costs[1:-1, 1:-1, query_orientation] = cell_costs.reshape(GRID_SIZE, GRID_SIZE, -1)
    # An L1 distance transform, in place, with one pass in each of the four directions.
    transposed = costs.swapaxes(0, 1)
    for view in (costs, costs[::-1], transposed, transposed[::-1]):
        for row in range(1, len(view)):
            np.minimum(view[row], view[row - 1] + DISTANCE_COST_PER_CELL, out=view[row])
    return costs.reshape(-1, len(candidates))


def _to_cost_map_rows(points: Array, orientations: Array) -> Array:
    """Return the cost map row of each complex point with its orientation."""
    x, y = (
        np.rint(coordinates).clip(-1, GRID_SIZE).astype(np.int32) + 1
        for coordinates in (points.real, points.imag)
    )
    return np.asarray((y * _PADDED_GRID_SIZE + x) * ORIENTATION_COUNT + orientations)


def _generate_placements(points: Array) -> tuple[Array, Array]:
    """Return (k, p) scaled and translated copies of (p,) points, and their (k,) penalties.

    At each scale, the translations are two cells apart and keep the points roughly on the grid.
    """
    coordinates = np.array([points.real, points.imag])
    box_center = (coordinates.min(1) + coordinates.max(1)) / 2
    box_size = np.ptp(coordinates, axis=1) + 1
    center, offsets = complex(*box_center), np.arange(-GRID_SIZE, GRID_SIZE + 1, 2)
    placements, penalties = [], []
    for scale in SCALE_STEP ** np.arange(-4.0, 12):
        if scale != 1 and not MIN_SPAN_CELLS < scale * box_size.max() < 1.25 * GRID_SIZE:
            continue
        max_offsets = np.maximum(GRID_SIZE - scale * box_size, 0) / 2 + 3
        x, y = (
            offsets[np.abs(box_center[axis] + offsets - (GRID_SIZE - 1) / 2) <= max_offsets[axis]]
            for axis in (0, 1)
        )
        translations = (x + 1j * y[:, None]).ravel()
        placements.append((points - center) * scale + center + translations[:, None])
        penalties.append(
            TRANSLATION_PENALTY_PER_CELL * np.abs(translations).clip(0, 10)
            - DOWNSCALE_PENALTY * min(0, np.log(scale))
        )
    return np.vstack(placements), np.concatenate(penalties).astype(np.float32)


def _compute_query_distances(query: Array, cost_maps: Array) -> Array:
    """Return the (n,) distances from one signature to the candidates of `cost_maps`."""
    candidate_count = cost_maps.shape[1]
    cells = np.flatnonzero(query >= MAX_EDGE_STRENGTH * ORIENTATION_COUNT)
    if not len(cells):
        # A query without edges matches only the candidates without edges.
        return np.asarray(cost_maps.min(0) < MAX_POINT_COST, np.float32)
    cells = cells[np.linspace(0, len(cells) - 1, min(MAX_QUERY_POINTS, len(cells))).astype(int)]
    points = cells % GRID_SIZE + 1j * (cells // GRID_SIZE)
    orientations = query[cells].astype(np.int32) % ORIENTATION_COUNT

    # Find the best rigid placement for each candidate.
    placements, penalties = _generate_placements(points)
    placement_costs = np.zeros((len(placements), candidate_count), np.uint16)
    for point_rows in _to_cost_map_rows(placements, orientations).T:
        placement_costs += cost_maps[point_rows]
    mean_costs = placement_costs.mean(0, dtype=np.float32) + 1e-3
    best_placements = (placement_costs / mean_costs + penalties[:, None]).argmin(0)

    # Refine it by shifting each part of the query independently within a 3 x 3 neighborhood.
    shifts = (np.arange(-1, 2) + 1j * np.arange(-1, 2)[:, None]).reshape(-1, 1)
    shift_penalties = PART_SHIFT_COST_PER_CELL * np.abs(shifts).astype(np.float32)
    unique_placements, inverse = np.unique(best_placements, return_inverse=True)
    rows = _to_cost_map_rows(placements[unique_placements, None] + shifts, orientations)[inverse]
    point_costs = cost_maps[rows, np.arange(candidate_count)[:, None, None]] + shift_penalties
    part_labels = quantize_pixels(np.dstack([points.real, points.imag]), PART_COUNT)[0]
    part_costs = point_costs @ encode_one_hot(part_labels)
    return np.asarray(part_costs.min(1).sum(1) / mean_costs + penalties[best_placements])


def compute_chamfer_distances(queries: Array, candidates: Array) -> Array:
    """Return (m, n) distances: near 0 if all query edges are present, and about 1 if none is."""
    cost_maps = _build_cost_maps(candidates)
    return np.array([_compute_query_distances(query, cost_maps) for query in queries])
