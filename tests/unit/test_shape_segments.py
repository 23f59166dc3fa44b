"""Tests for the curvature-based shape descriptors, and for landmark and segment matching."""

from functools import cache

import numpy as np
import pytest

from podoba_core.vision.shape import (
    contour,
    css,
    curvature_points,
    curvature_tokens,
    dce,
    inflection_segments,
)
from podoba_core.vision.shape.landmark_matching import compute_min_matching_costs
from podoba_core.vision.shape.segment_matching import SegmentMatcher
from podoba_core.vision.shape.silhouette import pad_signature
from podoba_core.vision.shape.silhouette_geometry import Silhouette
from tests.support import shapes
from tests.support.shapes import UNIT_SQUARE

DESCRIPTORS = [
    css.CSS,
    dce.DCE,
    inflection_segments.INFLECTION_SEGMENTS,
    curvature_tokens.CURVATURE_TOKENS,
    curvature_points.CURVATURE_POINTS,
]


def build_lobed_outline(lobe_count, amplitude, point_count=256):
    """Return the curve r = 1 + amplitude * cos(lobe_count * θ), starting at the tip of a lobe."""
    angles = np.linspace(0, 2 * np.pi, 2048, endpoint=False)
    radii = 1 + amplitude * np.cos(lobe_count * angles)
    return contour.resample_contour(radii * np.exp(1j * angles), point_count)


def build_landmarks(*rows):
    """Return a (1, 4, 3) landmark set from (position, value, weight) rows."""
    return pad_signature(np.array(rows, np.float32), 4).reshape(1, 4, 3)


CIRCLE = build_lobed_outline(1, 0)
QUERY_LANDMARKS = build_landmarks((0.9, 1, 1), (0.1, 0.5, 0.5), (0.4, 0.2, 0.2))


def test_euclidean_landmark_cost_adds_distances_and_unmatched_weights():
    candidate = build_landmarks((0.5, 1, 1), (0.73, 0.1, 0.1))
    costs = compute_min_matching_costs(QUERY_LANDMARKS, candidate, 10.0, 1, use_weighted_l1=False)
    # The first pair coincides, the second differs by (0.3, 0.4), and a weight of 0.2 is unmatched.
    assert costs == pytest.approx(0.5 + 0.2)


def test_weighted_l1_landmark_cost_matches_mirrored_candidate():
    candidate = build_landmarks((0.5, 1, 1), (0.29, 0.3, 0.4))
    costs = compute_min_matching_costs(QUERY_LANDMARKS, candidate, 10.0, 1, use_weighted_l1=True)
    second_pair_cost = (0.1 + 0.2) * 2 * 0.4 + 0.1
    assert costs == pytest.approx(second_pair_cost + 0.2)


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize(("row_count", "column_count"), [(1, 2), (4, 4), (5, 7), (7, 3), (1, 5)])
def test_segment_matching_cost_equals_exhaustive_search(row_count, column_count, closed):
    moves = [(1, 1), (1, 2), (2, 1), (3, 1), (1, 3), (2, 3)]
    candidate_count, max_distance = 20, 99.0
    rng = np.random.default_rng(row_count + column_count)
    costs = rng.random((candidate_count, len(moves), row_count, column_count)).astype(np.float32)

    @cache
    def compute_remaining_cost(candidate, i, j, rows_left, columns_left):
        if rows_left < 0 or columns_left < 0:
            return np.inf
        if rows_left == 0:
            return np.inf if closed and columns_left else 0
        return min(
            costs[candidate, move, i, j]
            + compute_remaining_cost(
                candidate,
                (i + row_step) % row_count,
                (j + column_step) % column_count,
                rows_left - row_step,
                columns_left - column_step,
            )
            for move, (row_step, column_step) in enumerate(moves)
        )

    starts = list(np.ndindex(row_count if closed else 1, column_count))
    expected = [
        min(
            max_distance,
            *(compute_remaining_cost(candidate, i, j, row_count, column_count) for i, j in starts),
        )
        for candidate in range(candidate_count)
    ]
    matcher = SegmentMatcher(
        moves,
        compute_run_features=lambda _, segment_count: np.zeros((1, 1, 3, segment_count)),
        compute_costs=lambda *_: costs,
        max_distance=max_distance,
    )
    query, candidates = np.ones((row_count, 1)), np.ones((candidate_count, column_count, 1))
    min_costs, _ = matcher.match_curves([query], candidates, closed)
    assert min_costs == pytest.approx(expected, rel=1e-5)


def test_css_has_one_peak_per_concavity_that_grows_with_depth():
    shallow_peaks = css.find_scale_space_peaks(build_lobed_outline(3, 0.2))
    deep_peaks = css.find_scale_space_peaks(build_lobed_outline(3, 0.4))
    assert sorted(deep_peaks[:, 0]) == pytest.approx([1 / 6, 3 / 6, 5 / 6], abs=0.01)
    assert len(shallow_peaks) == 3
    assert shallow_peaks[:, 1].max() < deep_peaks[:, 1].min()


def test_css_peak_height_is_sigma_that_removes_concavity():
    # The curve has the frequencies 1 and 4. It is convex once their amplitude ratio exceeds 16.
    angles = np.linspace(0, 2 * np.pi, 256, endpoint=False)
    peaks = css.find_scale_space_peaks(np.exp(1j * angles) + 0.2 * np.exp(4j * angles))
    sigma = np.sqrt(2 * np.log(0.2 * 16) / (4**2 - 1)) / (2 * np.pi)
    assert peaks[:, 1] == pytest.approx([sigma] * 3, rel=0.04)


def test_css_distinguishes_convex_shapes_without_peaks():
    assert len(css.find_scale_space_peaks(CIRCLE)) == 0
    ellipse = CIRCLE - 0.5 * CIRCLE.real
    signatures = shapes.extract_outline_signatures(css.CSS, [CIRCLE, ellipse])
    assert css.CSS.compute_distances(signatures[:1], signatures[1:]) > 0.05


def test_dce_relevance_of_right_angle_matches_closed_form():
    assert dce.compute_relevance(0, 3, 3 + 6j) == pytest.approx(np.pi / 2 * 18 / 9)


def test_simplify_polygon_removes_noise_and_keeps_corners():
    corners = np.array([0, 4, 4 + 1j, 1 + 1j, 1 + 3j, 3j])
    noise = np.random.default_rng(0).normal(0, 0.01, (140, 2)) @ [1, 1j]
    simplified = dce.simplify_polygon(contour.resample_contour(corners, 140) + noise)
    assert simplified == pytest.approx(corners, abs=0.04)


def test_dce_distance_from_square_to_rhombus_matches_closed_form():
    rhombus = np.array([0, 1, 1 + np.exp(1j * np.pi / 3), np.exp(1j * np.pi / 3)])
    query, candidate = dce.encode_arcs(UNIT_SQUARE)[None], dce.encode_arcs(rhombus)[None]
    # At the best rotation, the tangents of four arcs of length 1 / 4 differ by 15 degrees.
    assert dce.DCE.compute_distances(query, candidate) == pytest.approx((np.pi / 12) ** 2, rel=1e-4)


def test_inflection_segments_alternate_and_cover_closed_outline():
    table = inflection_segments.compute_segments(build_lobed_outline(5, 0.3, 288))
    lengths, turning_angles, areas, *_ = table.T
    assert len(table) == 10
    assert (turning_angles * np.roll(turning_angles, 1) < 0).all()
    assert (turning_angles * areas > 0).all()
    assert (lengths.sum(), turning_angles.sum()) == pytest.approx((1, 2 * np.pi))


def test_inflection_segments_of_semicircle_are_one_segment():
    semicircle = np.exp(1j * np.linspace(0, np.pi, 288))
    (segment,) = inflection_segments.compute_segments(semicircle, closed=False)
    length, turning_angle, area, chord_x, chord_y, _ = segment
    actual = [length, turning_angle, area, np.hypot(chord_x, chord_y)]
    assert actual == pytest.approx([1, np.pi, 1 / (2 * np.pi), 2 / np.pi], rel=0.03)


def test_inflection_segments_distance_merges_small_concavity():
    original = build_lobed_outline(4, 0.35, 288)
    dented = original * (1 - 0.12 * np.exp(-np.square((np.arange(288) - 144) / 4)))
    outlines = [original, dented, build_lobed_outline(5, 0.35, 288)]
    tables = [inflection_segments.compute_segments(outline) for outline in outlines]
    assert [len(table) for table in tables] == [8, 10, 10]
    signatures = np.array(
        [pad_signature(table, inflection_segments.MAX_SEGMENTS) for table in tables]
    )
    distances = inflection_segments.compute_distances(signatures[1:2], signatures)
    distance_to_original, _, distance_to_five_lobes = distances[0]
    assert distance_to_original < distance_to_five_lobes / 2


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("shape_name", ["hand", "key", "fish"])
def test_match_open_locates_arc_on_source_outline(shape_name, direction):
    outlines = map(shapes.build_outline, shapes.SHAPE_NAMES)
    silhouettes = [shapes.trace_silhouette(outline) for outline in outlines]
    signatures = np.array(
        list(map(inflection_segments.extract_inflection_segments_signature, silhouettes))
    )
    source_index = shapes.SHAPE_NAMES.index(shape_name)
    curve = silhouettes[source_index].sample_outline(100)[20:85][::direction] * (30 + 40j) + 7
    distances, spans = inflection_segments.match_open(curve, signatures)
    assert distances.argmin() == source_index
    start, length = spans[source_index]
    assert 0.18 < start < start + length < 0.87
    assert length > 0.3


def test_match_open_rejects_zero_length_curve():
    candidates = np.ones((1, inflection_segments.INFLECTION_SEGMENTS.size))
    with pytest.raises(ValueError, match="two different points"):
        inflection_segments.match_open(np.ones(3, complex), candidates)


def test_tokens_of_lobed_outline_point_outward_from_each_lobe():
    directions, curvatures, lengths = curvature_tokens.compute_tokens(build_lobed_outline(4, 0.3)).T
    assert sorted((directions + 0.1) % 1) == pytest.approx([0.1, 0.35, 0.6, 0.85], abs=0.01)
    assert lengths == pytest.approx([0.25] * 4, abs=0.01)
    assert (curvatures > 1).all()


def test_tokens_of_disk_are_one_token():
    outline = shapes.trace_silhouette(CIRCLE).sample_outline(256)
    ((_, curvature, length),) = curvature_tokens.compute_tokens(outline)
    assert (curvature, length) == pytest.approx((1, 1), abs=0.1)


def test_corner_features_of_square_match_closed_form():
    corners = curvature_points.find_corners(contour.resample_contour(UNIT_SQUARE, 256))
    assert corners == pytest.approx(UNIT_SQUARE)
    signature = pad_signature(contour.to_xy(corners * (2 + 1j) + 5), curvature_points.MAX_CORNERS)
    (features,) = curvature_points.compute_corner_features(signature[None])
    # Before the logarithmic compression, the remaining points are at 1 + i, i and 0.
    diagonal = np.log1p(2**0.5) / 2**0.5
    expected = np.tile([diagonal, diagonal, 0, np.log(2), 0, 0], (8, 1))
    assert features[features.any(1)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "descriptor",
    [descriptor for descriptor in DESCRIPTORS if "occlusion" in descriptor.invariant_to],
    ids=lambda descriptor: descriptor.name,
)
def test_occluded_shape_is_nearest_to_its_original(descriptor):
    shapes.assert_invariant(descriptor, "occlusion")


@pytest.mark.parametrize("descriptor", DESCRIPTORS, ids=lambda descriptor: descriptor.name)
def test_distances_of_degenerate_shapes_are_symmetric_with_zero_diagonal(descriptor):
    masks = [
        shapes.rasterize_outline(shapes.build_outline("hand")),
        np.ones((1, 1), bool),
        np.ones((1, 300), bool),
        np.eye(80, dtype=bool),
        np.random.default_rng(0).random((60, 60)) > 0.35,
        shapes.rasterize_outline(CIRCLE),
        shapes.rasterize_outline(build_lobed_outline(20, 0.3, 999)),
    ]
    signatures = shapes.extract_signatures(descriptor, map(Silhouette.from_mask, masks))
    distances = descriptor.compute_distances(signatures, signatures)
    assert np.isfinite(distances).all()
    assert distances == pytest.approx(distances.T, abs=1e-3)
    assert distances.diagonal() == pytest.approx(0, abs=1e-3)
