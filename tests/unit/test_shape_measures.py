"""Tests for moments, spectra, influence zones and tensor scale.

The expected values are closed forms or come from other libraries.
"""

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.special import eval_jacobi
from skimage import measure

from podoba_core.vision.shape import contour
from podoba_core.vision.shape.affine_moments import (
    AFFINE_MOMENTS,
    compute_first_invariant,
    render_whitened_mask,
)
from podoba_core.vision.shape.contour_saliences import (
    CONTOUR_SALIENCES,
    extract_contour_saliences_signature,
)
from podoba_core.vision.shape.fourier import (
    FOURIER,
    HARMONIC_COUNT,
    compute_coordinate_spectrum,
    compute_distance_spectrum,
)
from podoba_core.vision.shape.hu import HU, extract_hu_signature
from podoba_core.vision.shape.influence_zones import compute_influence_zones
from podoba_core.vision.shape.moments import (
    MASK_SIZE_PIXELS,
    compute_centroid,
    compute_complex_moments,
    compute_covariance,
)
from podoba_core.vision.shape.segment_saliences import (
    SEGMENT_SALIENCES,
    extract_segment_saliences_signature,
)
from podoba_core.vision.shape.shape_stats import SHAPE_STATS, compute_shape_properties
from podoba_core.vision.shape.silhouette_geometry import Silhouette
from podoba_core.vision.shape.tensor_scale import compute_tensor_scale
from podoba_core.vision.shape.tensor_scale_zones import (
    TENSOR_SCALE_ZONES,
    compute_zone_orientations,
)
from podoba_core.vision.shape.zernike import ZERNIKE, compute_zernike_moments, list_zernike_indices
from tests.support import shapes
from tests.support.shapes import UNIT_SQUARE

REGION_DESCRIPTORS = [SHAPE_STATS, HU, ZERNIKE, AFFINE_MOMENTS]
OUTLINE_DESCRIPTORS = [FOURIER, CONTOUR_SALIENCES, SEGMENT_SALIENCES, TENSOR_SCALE_ZONES]
UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(240) / 240)
BAR = np.array([0, 400, 400 + 100j, 100j])
L_SHAPE = 200 * np.array([0, 2, 2 + 1j, 1 + 1j, 1 + 2j, 2j])


def build_silhouette(shape_name):
    return shapes.trace_silhouette(shapes.build_outline(shape_name))


def compute_relative_distance(descriptor, first, second):
    """Return the distance between two silhouettes, divided by the descriptor's distance scale."""
    query, candidate = shapes.extract_signatures(descriptor, [first, second])
    distance = descriptor.compute_distances(query[None], candidate[None])[0, 0]
    return distance / descriptor.distance_scale


def test_properties_of_rotated_bar_match_closed_form():
    properties = compute_shape_properties(Silhouette([BAR * np.exp(0.5j)]))
    expected = {
        "area": 4 / 17,
        "perimeter": 10 / 17**0.5,
        "circularity": 16 * np.pi / 100,
        "eccentricity": (1 - 1 / 16) ** 0.5,
        "orientation": 0.5,
        "solidity": 1,
    }
    assert properties._asdict() == pytest.approx(expected, abs=0.003)


def test_properties_of_frame_account_for_hole():
    hole = 200 * UNIT_SQUARE[::-1] + 100 + 100j
    properties = compute_shape_properties(Silhouette([400 * UNIT_SQUARE, hole]))
    assert (properties.solidity, properties.circularity) == pytest.approx((0.75, np.pi / 12))


@pytest.mark.parametrize("shape_name", ["key", "hand", "hook"])
def test_properties_match_scikit_image(shape_name):
    mask = shapes.rasterize_outline(shapes.build_outline(shape_name))
    (expected,) = measure.regionprops(mask.astype(int))
    actual = compute_shape_properties(Silhouette.from_mask(mask))
    assert actual.eccentricity == pytest.approx(expected.eccentricity, abs=0.01)
    assert actual.solidity == pytest.approx(expected.solidity, abs=0.02)
    # scikit-image measures the orientation from the vertical, in the opposite direction.
    assert abs(np.cos(actual.orientation + expected.orientation)) < 0.02


def test_shape_stats_distinguish_vertical_from_horizontal_bar():
    horizontal, vertical = Silhouette([BAR]), Silhouette([BAR * 1j + 100])
    assert compute_relative_distance(SHAPE_STATS, horizontal, vertical) > 0.1


def test_hu_signature_of_bar_matches_closed_form():
    # The ratio of its second-order moments is 16 to 1, and its third-order moments are 0.
    expected = [0.75 * np.log(17 / 48), 15 / 17, 0, 0, 0, 0, 0]
    assert extract_hu_signature(Silhouette([BAR])) == pytest.approx(expected, abs=0.015)


def test_complex_moments_reproduce_hu_invariants_of_scikit_image():
    mask = build_silhouette("hook").render_mask(MASK_SIZE_PIXELS)
    c = compute_complex_moments(mask, compute_centroid(mask), mask.sum() ** 0.5, 3)
    actual = [c[1, 1], *np.abs([c[2, 0], c[3, 0], c[2, 1]]) ** 2, c[3, 0] * c[1, 2] ** 3]
    expected = measure.moments_hu(measure.moments_normalized(measure.moments_central(mask)))
    assert np.real(actual) == pytest.approx(expected[:5])


def test_hu_distance_is_stable_under_rotation_of_symmetric_shape():
    outline = (0.7 + 0.3 * (UNIT_CIRCLE**4).real) * UNIT_CIRCLE
    cross, rotated = map(shapes.trace_silhouette, (outline, outline * np.exp(0.4j)))
    unrelated_distance = compute_relative_distance(HU, cross, build_silhouette("fish"))
    assert compute_relative_distance(HU, cross, rotated) < 0.05 * unrelated_distance


def test_zernike_moments_of_disk_match_closed_form():
    # The mean of r² is 1 / 4. The nonzero moments are the means of 2r² - 1 and 6r⁴ - 6r² + 1.
    nonzero_moments = {(2, 0): 2 / 4 - 1, (4, 0): 6 / 12 - 6 / 4 + 1}
    expected = [nonzero_moments.get(index, 0) for index in list_zernike_indices(4)]
    mask = Silhouette([200 * UNIT_CIRCLE]).render_mask(MASK_SIZE_PIXELS)
    assert compute_zernike_moments(mask, 4) == pytest.approx(expected, abs=0.002)


def test_zernike_moments_equal_direct_mean_over_pixels():
    mask = Silhouette([BAR, 30 * UNIT_SQUARE + 480j]).render_mask(64)
    rows, columns = np.nonzero(mask)
    z = columns + 1j * rows - compute_centroid(mask)
    # The farthest pixel, not the RMS radius, determines the unit disk.
    assert np.abs(z).max() > 2 * np.trace(compute_covariance(mask)) ** 0.5
    z /= np.abs(z).max()
    expected = [
        (eval_jacobi((n - m) // 2, 0, m, 2 * np.abs(z) ** 2 - 1) * z.conj() ** m).mean()
        for n, m in list_zernike_indices(14)
    ]
    assert compute_zernike_moments(mask, 14) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("polygon", "expected"),
    [(UNIT_CIRCLE, 1 / 16 / np.pi**2), (UNIT_SQUARE, 1 / 144), (UNIT_SQUARE[:3], 1 / 108)],
    ids=["circle", "square", "triangle"],
)
def test_first_affine_invariant_of_sheared_shape_matches_closed_form(polygon, expected):
    mask = render_whitened_mask(Silhouette([200 * (polygon + 0.7 * polygon.imag)]))
    assert compute_first_invariant(mask) == pytest.approx(expected, rel=0.005)


def test_whitened_moments_reproduce_third_invariant_of_flusser_and_suk():
    silhouette = build_silhouette("boot")
    m = cv2.moments(silhouette.render_mask(MASK_SIZE_PIXELS))
    expected = (
        m["mu20"] * (m["mu21"] * m["mu03"] - m["mu12"] ** 2)
        - m["mu11"] * (m["mu30"] * m["mu03"] - m["mu21"] * m["mu12"])
        + m["mu02"] * (m["mu30"] * m["mu12"] - m["mu21"] ** 2)
    ) / m["m00"] ** 7
    mask = render_whitened_mask(silhouette)
    c = np.abs(compute_complex_moments(mask, compute_centroid(mask), mask.sum() ** 0.5, 3))
    assert c[1, 1] * (c[2, 1] ** 2 - c[3, 0] ** 2) / 16 == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("descriptor", REGION_DESCRIPTORS, ids=lambda descriptor: descriptor.name)
@pytest.mark.parametrize(
    "extra_contour",
    [180 * UNIT_SQUARE[::-1] + 30 + 60j, 100 * UNIT_SQUARE + 400],
    ids=["hole", "component"],
)
def test_region_descriptor_detects_extra_contour(descriptor, extra_contour):
    square = 300 * UNIT_SQUARE
    original, modified = Silhouette([square]), Silhouette([square, extra_contour])
    assert compute_relative_distance(descriptor, original, modified) > 0.15


def test_coordinate_spectrum_of_ellipse_has_only_first_harmonics():
    expected = np.zeros(2 * HARMONIC_COUNT)
    expected[[0, HARMONIC_COUNT]] = 0.8, 0.6
    ellipse = 7 * UNIT_CIRCLE.real + 1j * UNIT_CIRCLE.imag
    assert compute_coordinate_spectrum(ellipse) == pytest.approx(expected)


def test_distance_spectrum_of_five_lobed_outline_has_only_fifth_harmonic():
    outline = (1 + 0.4 * (UNIT_CIRCLE**5).real) * UNIT_CIRCLE
    assert compute_distance_spectrum(outline) == pytest.approx(0.2 * np.eye(HARMONIC_COUNT)[4])


def test_influence_zones_match_nearest_neighbor_search():
    points = 40 * contour.resample_contour(shapes.build_outline("hand"), 100)
    zones = compute_influence_zones(points, 10)
    vertices = contour.to_xy(points) - contour.to_xy(points).min(0) + 12
    pixels = np.indices(zones.nearest_point_index.shape)[::-1].transpose(1, 2, 0)
    expected, _ = KDTree(vertices).query(pixels)
    is_covered = zones.interior_mask | (expected <= 10)
    assert zones.nearest_point_distance[is_covered] == pytest.approx(expected[is_covered], abs=0.01)
    assert zones.interior_mask.sum() == pytest.approx(contour.compute_signed_area(points), rel=0.04)


def test_total_salience_of_disk_matches_closed_form():
    # The outer ring is larger than the inner one by 2π times the squared band width.
    saliences = compute_influence_zones(30 * UNIT_CIRCLE, 10).compute_saliences(10)
    assert saliences.sum() == pytest.approx(200 * np.pi, rel=0.05)


def test_salience_of_right_angle_matches_closed_form():
    # The outer band gains a quarter disk, and the inner band loses a square.
    outline = contour.resample_contour(60 * UNIT_SQUARE, 240)
    saliences = compute_influence_zones(outline, 10).compute_saliences(10)
    assert saliences[30:90].sum() == pytest.approx(25 * np.pi + 100, rel=0.05)


def test_salient_points_of_l_shape_are_its_corners():
    rows = extract_contour_saliences_signature(Silhouette([L_SHAPE])).reshape(-1, 2)
    positions, saliences = rows[rows[:, 1] != 0].T
    assert (saliences > 0).sum() == 5
    (concave_position,) = positions[saliences < 0]
    offsets = np.sort((positions - concave_position) % 1)
    assert offsets * 8 == pytest.approx([0, 1, 2, 4, 6, 7], abs=0.1)


def test_segment_saliences_of_l_shape_are_negative_at_concave_corner():
    silhouette = Silhouette([L_SHAPE])
    saliences = extract_segment_saliences_signature(silhouette)
    radii = np.abs(silhouette.sample_outline(60))
    assert saliences[radii.argmax()] > 0.5
    assert radii[saliences.argmin()] == pytest.approx(radii.min(), abs=0.2)
    assert saliences.min() < 0


@pytest.mark.parametrize("degrees", [0, 30, 100])
def test_tensor_scale_at_ellipse_center_recovers_ellipse(degrees):
    mask = cv2.ellipse(np.zeros((101, 101), np.uint8), (50, 50), (40, 20), degrees, 0, 360, 1, -1)
    ellipses = compute_tensor_scale(mask, mask=mask)
    assert abs(np.sin(ellipses.orientation[50, 50] - np.radians(degrees))) < 0.03
    assert ellipses.anisotropy[50, 50] == pytest.approx(0.75**0.5, abs=0.02)
    assert ellipses.thickness[50, 50] == pytest.approx(20.5, abs=0.7)
    assert not np.array(ellipses)[:, mask == 0].any()


def test_tensor_scale_of_noisy_stripes_recovers_direction_and_width():
    stripes = np.arange(63) // 9 % 2 * 100 + np.random.default_rng(0).uniform(0, 10, (63, 63))
    ellipses = compute_tensor_scale(stripes, tolerance=20, max_radius=25)
    assert ellipses.orientation[25:38] == pytest.approx(np.pi / 2, abs=0.1)
    assert ellipses.anisotropy[31, 31] > 0.9
    assert ellipses.thickness[31, 31] == pytest.approx(4.5, abs=0.5)


def test_tensor_scale_of_constant_image_is_circle_of_max_radius():
    ellipses = compute_tensor_scale(np.zeros((31, 31)), max_radius=8)
    assert ellipses.anisotropy[15, 15] == pytest.approx(0, abs=0.01)
    assert ellipses.thickness[15, 15] == pytest.approx(8, abs=0.01)


def test_tensor_scale_of_single_pixel_is_finite():
    assert np.isfinite(compute_tensor_scale(np.zeros((1, 1)))).all()


def test_zone_orientations_of_bar_follow_long_axis():
    orientations = compute_zone_orientations(Silhouette([BAR * np.exp(0.5j)]))
    is_on_long_side = np.abs(Silhouette([BAR]).sample_outline(60).real) < 0.8
    is_far_from_ends = is_on_long_side & np.roll(is_on_long_side, 6) & np.roll(is_on_long_side, -6)
    assert orientations[is_far_from_ends] == pytest.approx(np.exp(1j), abs=0.1)


def test_tensor_scale_zones_distance_matches_exhaustive_search():
    silhouettes = [build_silhouette("key"), build_silhouette("fish")]
    signatures = shapes.extract_signatures(TENSOR_SCALE_ZONES, silhouettes)
    query, candidate = signatures.astype(float).view(complex)
    rotations = np.exp(1j * np.radians(np.arange(360)))[:, None]
    min_mean_square = min(
        np.square(np.abs(np.roll(variant, start) * rotations - candidate)).mean(1).min()
        for variant in (query, query[::-1].conj())
        for start in range(len(query))
    )
    distance = TENSOR_SCALE_ZONES.compute_distances(signatures, signatures)[0, 1]
    assert distance == pytest.approx(min_mean_square**0.5, abs=1e-4)


@pytest.mark.parametrize(
    "descriptor", REGION_DESCRIPTORS + OUTLINE_DESCRIPTORS, ids=lambda descriptor: descriptor.name
)
def test_distances_of_degenerate_shapes_are_symmetric_with_zero_diagonal(descriptor):
    circle = 200 * UNIT_CIRCLE + 250 + 250j
    silhouettes = [
        Silhouette([circle]),
        Silhouette([circle, circle[::-1]]),
        Silhouette([BAR]),
        Silhouette([np.array([0, 500, 500 + 1j])]),
        Silhouette([UNIT_SQUARE, UNIT_SQUARE + 500 + 500j]),
    ]
    signatures = shapes.extract_signatures(descriptor, silhouettes)
    distances = descriptor.compute_distances(signatures, signatures) / descriptor.distance_scale
    assert signatures.any(1).all()
    assert distances.diagonal() == pytest.approx(0, abs=0.01)
    assert distances == pytest.approx(distances.T, abs=0.01)
