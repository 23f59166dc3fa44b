"""The shape context descriptor.

Belongie, Malik and Puzicha, "Shape matching and object recognition using shape contexts", PAMI 24,
2002.

Each point has a log-polar histogram of the other points. The points of two outlines are matched, in
any order, by solving the assignment problem on chi-squared costs. A thin-plate spline then warps
the query points toward their matches, and both steps are repeated. The distance is the mean cost
from each point to its best match, summed over both directions. Only the query is warped, so the
distance is not symmetric.

The signature is the flattened (POINT_COUNT, 2) outline, because the histograms are 30 times larger
and fast to compute.

Differences from the paper:

- Rotation and mirroring are removed beforehand by the best rigid alignment of the two outlines.
- The spline is strongly regularized. Its bending energy is not part of the distance, because it did
  not improve retrieval.
- The target of an unmatched point is its current position, so that one spline matrix can be reused
  for all candidates of a query.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.shape.contour import compute_tangents, mirror_contour, to_xy
from podoba_core.vision.shape.silhouette import build_shape_descriptor, build_shape_extractor
from podoba_core.vision.shape.silhouette_geometry import Silhouette

POINT_COUNT = 100
ITERATION_COUNT = 2
SPLINE_STIFFNESS = 10.0
# A pair with at least this cost is unmatched. This corresponds to the paper's dummy points.
OUTLIER_COST = 0.5
# The additional cost of a pair whose tangents point in opposite directions.
OPPOSITE_TANGENT_COST = 0.1
# The polar angle of the first point, chosen so that no side of a square or of a thin bar is
# parallel to a sector boundary.
_FIRST_POINT_ANGLE_RADIANS = np.pi / 24


def extract_shape_context_signature(silhouette: Silhouette) -> Array:
    """Return the flattened (POINT_COUNT, 2) outline in a canonical rotation."""
    points = silhouette.sample_outline(POINT_COUNT)
    return to_xy(points * np.exp(1j * (_FIRST_POINT_ANGLE_RADIANS - np.angle(points[0])))).ravel()


def build_spline_matrix(points: Array, stiffness: float) -> Array:
    """Return the (p, p) matrix that maps targets for `points` to their thin-plate spline fit.

    `points` is (p,) complex, and `stiffness` is the regularization weight of the spline.
    """
    point_count = len(points)
    squared_distances = np.square(np.abs(points[:, None] - points))
    kernel = squared_distances * np.log(np.maximum(squared_distances, 1e-30))
    affine_basis = np.column_stack([np.ones(point_count), to_xy(points)])
    # The lower right block is slightly nonzero, so that collinear points are not singular.
    system = np.block(
        [
            [kernel + stiffness * np.eye(point_count), affine_basis],
            [affine_basis.T, -1e-12 * np.eye(3)],
        ]
    )
    weights = np.linalg.inv(system)[:point_count, :point_count]
    return np.asarray(np.eye(point_count) - stiffness * weights)


def _align_rigidly(query: Array, candidates: Array) -> Array:
    """Rotate and possibly mirror each (n, p) candidate to best fit the query, from any start."""
    variants = np.stack([candidates, mirror_contour(candidates)], 1)
    correlations = np.fft.ifft(np.fft.fft(query) * np.fft.fft(variants).conj())
    correlations = correlations.reshape(len(variants), -1)
    rows, best_indices = np.arange(len(variants)), np.abs(correlations).argmax(1)
    rotations = np.exp(1j * np.angle(correlations[rows, best_indices]))
    return np.asarray(variants[rows, best_indices // len(query)] * rotations[:, None])


def _compute_query_distances(query: Array, candidates: Array) -> list[float]:
    """Return the distances from one (p,) complex outline to (n, p) complex outlines."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    from podoba_core.vision.shape.shape_context_kernels import (
        compute_chi_squared_costs,
        compute_log_polar_histograms,
    )

    spline_matrix = build_spline_matrix(query, SPLINE_STIFFNESS)
    query_histograms = compute_log_polar_histograms(query)
    distances = []
    for candidate in _align_rigidly(query, candidates):
        candidate_histograms = compute_log_polar_histograms(candidate)
        candidate_tangents = to_xy(compute_tangents(candidate)).T
        warped = query
        context_costs = compute_chi_squared_costs(query_histograms, candidate_histograms)
        for _ in range(ITERATION_COUNT):
            tangent_cosines = to_xy(compute_tangents(warped)) @ candidate_tangents
            costs = context_costs + OPPOSITE_TANGENT_COST / 2 * (1 - tangent_cosines)
            costs = np.minimum(costs, OUTLIER_COST)
            # Subtracting the column minima keeps the optimal assignment and speeds up the solver.
            rows, columns = linear_sum_assignment(costs - costs.min(0))
            targets = np.where(costs[rows, columns] < OUTLIER_COST, candidate[columns], warped)
            warped = (spline_matrix @ to_xy(targets)).view(complex).ravel()
            context_costs = compute_chi_squared_costs(
                compute_log_polar_histograms(warped), candidate_histograms
            )
        distances.append(max(0.0, context_costs.min(0).mean() + context_costs.min(1).mean()))
    return distances


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) shape context distances between signatures."""
    query_outlines, candidate_outlines = (
        signatures.astype(float, order="C").view(complex) for signatures in (queries, candidates)
    )
    return np.array(
        [_compute_query_distances(outline, candidate_outlines) for outline in query_outlines]
    )


SHAPE_CONTEXT = build_shape_descriptor(
    name="shape-context",
    version=1,
    summary="Where the outline lies from each of its points, once one is bent onto the other",
    size=2 * POINT_COUNT,
    extract=build_shape_extractor(extract_shape_context_signature),
    compute_distances=compute_distances,
    distance_scale=0.31,
)
