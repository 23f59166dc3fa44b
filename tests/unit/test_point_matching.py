"""Tests for `ContourAligner` and for the shape descriptors that match outlines point by point."""

import numpy as np
import pytest

from podoba_core.vision.shape import bas, contour, idsc, shape_context, visualization, warp
from podoba_core.vision.shape.alignment import ContourAligner
from podoba_core.vision.shape.shape_context_kernels import (
    compute_chi_squared_costs,
    compute_log_polar_histograms,
)
from podoba_core.vision.shape.silhouette_geometry import Silhouette
from tests.support import shapes


def build_features(*values):
    """Return a (p, 1) array with one feature per point."""
    return np.array(values, np.float32)[:, None]


def compute_reference_cost(costs, aligner):
    """Return the cost per point of the textbook banded alignment from the first points."""
    point_count, band_radius = len(costs), aligner.band_radius
    table = np.full((point_count + 1, point_count + 1), np.inf)
    leading_gap_costs = np.arange(band_radius + 1) * aligner.gap_cost
    table[0, : band_radius + 1] = table[: band_radius + 1, 0] = leading_gap_costs
    for i, j in np.ndindex(point_count, point_count):
        if abs(i - j) <= band_radius:
            skip_cost = min(aligner.gap_cost, costs[i, j] + aligner.stretch_cost)
            off_diagonal = min(table[i, j + 1], table[i + 1, j]) + skip_cost
            table[i + 1, j + 1] = min(table[i, j] + costs[i, j], off_diagonal)
    return table[-1, -1] / point_count


@pytest.fixture(scope="module")
def degenerate_silhouettes():
    """A disk, a square, two lines, a dot, a ring, two separate bars, and random pixels."""
    y, x = np.mgrid[-40:41, -40:41]
    radius, noise = np.hypot(x, y), np.random.default_rng(0).random(x.shape)
    masks = [
        radius < 30,
        radius < 99,
        y == 0,
        x == y,
        radius == 0,
        abs(radius - 30) < 5,
        abs(x) > 20,
        noise > 0.35,
    ]
    return [Silhouette.from_mask(mask) for mask in masks]


@pytest.mark.parametrize("band_radius", [0, 2, 12])
@pytest.mark.parametrize(
    "step_costs", [{"gap_cost": 0.2}, {"stretch_cost": 0}, {"gap_cost": 0.4, "stretch_cost": 0.1}]
)
def test_alignment_cost_matches_reference_implementation(band_radius, step_costs):
    aligner = ContourAligner(band_radius, start_count=0, **step_costs)
    costs = np.random.default_rng(0).random((5, 2, 12, 12))
    expected = [
        min(compute_reference_cost(variant_costs, aligner) for variant_costs in candidate_costs)
        for candidate_costs in costs
    ]
    assert aligner.compute_min_costs(costs) == pytest.approx(expected, rel=1e-5)


def test_alignment_finds_start_and_variant_and_skips_outliers():
    query, candidate = build_features(5, 4, 30, 3, 2, 1), build_features(4, 5, -30, 1, 2, 3)
    variants = np.stack([query, query[::-1]])
    aligner = ContourAligner(band_radius=3, gap_cost=0.3, start_count=12)
    assert aligner.compute_distances(variants[None], candidate[None]) == pytest.approx(2 * 0.3 / 6)
    variant_index, pairs = aligner.find_matched_pairs(variants, candidate)
    assert variant_index == 1
    assert sorted(pairs.tolist()) == [[0, 3], [1, 4], [2, 5], [4, 0], [5, 1]]


@pytest.mark.parametrize(("take_square_root", "expected_distance"), [(False, 4 / 4), (True, 2 / 4)])
def test_time_warping_matches_points_more_than_once(take_square_root, expected_distance):
    variants, candidate = build_features(0, 0, 1, 5)[None], build_features(0, 1, 1, 3)
    aligner = ContourAligner(
        band_radius=1, stretch_cost=0, start_count=0, take_square_root=take_square_root
    )
    distances = aligner.compute_distances(variants[None], candidate[None])
    assert distances == pytest.approx(expected_distance)
    _, pairs = aligner.find_matched_pairs(variants, candidate)
    assert pairs.tolist() == [[0, 0], [1, 0], [2, 1], [2, 2], [3, 3]]


def test_inner_distances_follow_path_around_notch():
    polygon = np.array([0, 6, 6 + 5j, 3 + 1j, 5j])
    distances, angles = idsc.compute_inner_polar_coordinates(polygon)
    assert distances[2, 4] == pytest.approx(10)
    assert distances[0, 2] == pytest.approx(np.hypot(3, 1) + 5)
    assert angles[2, 4] == angles[2, 3]
    assert angles[0, 1] == pytest.approx(np.arctan2(5, 6))


def test_idsc_distance_to_bent_bar_is_less_than_to_shorter_bar():
    def build_bar(bend_radians, length):
        headings = bend_radians * np.clip(np.linspace(-3, 4, length), 0, 1)
        centerline = np.cumsum(np.exp(1j * headings))
        normals = 4j * np.gradient(centerline)
        return Silhouette([np.concatenate([centerline - normals, (centerline + normals)[::-1]])])

    bars = [build_bar(0, 100), build_bar(1.5, 100), build_bar(0, 25)]
    signatures = np.array([idsc.extract_idsc_signature(bar) for bar in bars])
    _, bent_distance, shorter_distance = idsc.compute_distances(signatures[:1], signatures)[0]
    assert bent_distance < shorter_distance


def test_beam_statistics_of_circle_match_closed_form():
    angles = np.pi - 2 * np.pi * np.arange(1, 6) / 12
    statistics = bas.compute_beam_statistics(np.exp(2j * np.pi * np.arange(12) / 12))
    assert statistics == pytest.approx(np.tile([np.pi / 2, angles.std()], (12, 1)))


def test_warp_normalization_aligns_ellipse_with_x_axis():
    circle = np.exp(1j * (2 * np.pi * np.arange(64) / 64 + 0.4))
    ellipse = (4 * circle + 3 / circle) * np.exp(0.7j) + 5
    coefficients = warp.compute_normalized_coefficients(ellipse)
    assert coefficients[[0, warp.MAX_FREQUENCY]] == pytest.approx([0.8, 0.6])


def test_warp_distinguishes_outlines_that_differ_only_in_phase():
    circle = np.exp(2j * np.pi * np.arange(256) / 256)
    outlines = [circle + 0.3 / circle + 0.15 * sign * circle**-3 for sign in (1, -1)]
    coefficients = np.array([warp.compute_normalized_coefficients(outline) for outline in outlines])
    assert np.abs(coefficients[0]) == pytest.approx(np.abs(coefficients[1]))
    assert warp.compute_distances(*contour.to_xy(coefficients).reshape(2, 1, -1)) > 0.1


def test_log_polar_histogram_of_square_fills_expected_bins():
    # The mean distance is 1.14, so the sides are in the fourth ring and the diagonal in the fifth.
    histograms = compute_log_polar_histograms(shapes.UNIT_SQUARE * np.exp(0.1j))
    first_histogram = histograms[:, 0].reshape(5, 12)
    assert np.argwhere(first_histogram).tolist() == [[3, 0], [3, 3], [4, 1]]
    assert first_histogram.sum() == pytest.approx(1)


def test_chi_squared_costs_match_closed_form():
    query = np.float32([[0.5], [0.5], [0]])
    candidates = np.float32([[0.5, 1, 0], [0.5, 0, 0], [0, 0, 1]])
    expected = [0, (0.25 / 1.5 + 0.5) / 2, 1]
    assert compute_chi_squared_costs(query, candidates)[0] == pytest.approx(expected, abs=1e-6)


def test_stiff_spline_reproduces_affine_map():
    points = contour.resample_contour(shapes.build_outline("fish"), 30)
    sheared = points + 0.4 * points.imag + 2
    assert shape_context.build_spline_matrix(points, 1000) @ sheared == pytest.approx(sheared)


def test_spline_reproduces_bending_only_at_low_stiffness():
    points = contour.resample_contour(shapes.build_outline("fish"), 30)
    bent = points + 0.3j * points.real**2
    assert shape_context.build_spline_matrix(points, 1e-9) @ bent == pytest.approx(bent, abs=1e-6)
    assert np.abs(shape_context.build_spline_matrix(points, 1000) @ bent - bent).max() > 0.05


@pytest.mark.parametrize(
    ("extract_signature", "descriptor"),
    [
        (idsc.extract_idsc_signature, idsc.IDSC),
        (bas.extract_bas_signature, bas.BAS),
        (warp.extract_warp_signature, warp.WARP),
        (shape_context.extract_shape_context_signature, shape_context.SHAPE_CONTEXT),
    ],
    ids=["idsc", "bas", "warp", "shape-context"],
)
def test_distances_of_degenerate_shapes_are_finite_with_zero_diagonal(
    degenerate_silhouettes, extract_signature, descriptor
):
    signatures = np.array(list(map(extract_signature, degenerate_silhouettes)), np.float32)
    distances = descriptor.compute_distances(signatures, signatures)
    assert np.isfinite(distances).all()
    assert distances.diagonal() == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(
    "descriptor", [idsc.IDSC, bas.BAS, warp.WARP], ids=lambda descriptor: descriptor.name
)
def test_distances_between_test_shapes_are_symmetric(descriptor):
    outlines = map(shapes.build_outline, shapes.SHAPE_NAMES)
    signatures = shapes.extract_outline_signatures(descriptor, outlines)
    distances = descriptor.compute_distances(signatures, signatures)
    assert distances == pytest.approx(distances.T, abs=0.002)


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_find_correspondence_returns_points_in_silhouette_coordinates(is_mirrored):
    def transform_points(points):
        return (-points.conj() if is_mirrored else points) * 0.5j + 300 + 200j

    original = shapes.trace_silhouette(shapes.build_outline("hand"))
    transformed_contour = transform_points(original.outer_contour)
    if is_mirrored:
        transformed_contour = transformed_contour[::-1]  # Keeps the signed area positive.
    points, matched_points = idsc.find_correspondence(original, Silhouette([transformed_contour]))
    assert len(points) == idsc.POINT_COUNT
    assert np.abs(transform_points(points) - matched_points).max() < 2
    dense_contour = contour.resample_contour(original.outer_contour, 4000)
    assert np.abs(points[:, None] - dense_contour).min(1).max() < 6


def test_draw_correspondence_colors_both_panels():
    left, right = (
        shapes.trace_silhouette(shapes.build_deformed_outline("fish", seed)) for seed in (1, 2)
    )
    image = visualization.draw_correspondence(left, right)
    panel_size = visualization.PANEL_SIZE_PIXELS
    assert image.shape == (panel_size, 2 * panel_size, 3)
    for panel in np.hsplit(image, 2):
        assert (np.ptp(panel, axis=2) > 150).sum() > 3000


def test_draw_correspondence_accepts_degenerate_shapes(degenerate_silhouettes):
    key_silhouette = shapes.trace_silhouette(shapes.build_outline("key"))
    for silhouette in degenerate_silhouettes:
        assert visualization.draw_correspondence(silhouette, key_silhouette).dtype == np.uint8
