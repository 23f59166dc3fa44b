"""Tests of the texture descriptors that are based on statistics of pixels and blocks."""

import cv2
import numpy as np
import pytest
from skimage import feature

from podoba_core.vision.image import Picture
from podoba_core.vision.texture import edge_histogram, fractal, haralick, lbp, markov_blocks
from podoba_core.vision.texture.statistical_descriptors import STATISTICAL_TEXTURE_DESCRIPTORS
from podoba_core.vision.texture.tamura import FEATURE_NAMES, compute_tamura_features
from podoba_core.vision.texture.tensor_scale import TENSOR_SCALE, compute_orientation_histogram
from tests.support.images import load_photo
from tests.support.signatures import compute_scaled_distances


def generate_noise(blur_sigma=1.0, side=128):
    """Return blurred Gaussian noise with a mean of 128 and a standard deviation of 40."""
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(side, side)), (0, 0), blur_sigma)
    return np.clip(128 + 40 * noise / noise.std(), 0, 255).astype(np.uint8)


def generate_stripes(degrees, period=12, side=128):
    """Return sinusoidal stripes that are rotated `degrees` clockwise from horizontal."""
    y, x = np.indices((side, side))
    phase = y * np.cos(np.radians(degrees)) - x * np.sin(np.radians(degrees))
    return (128 + 100 * np.sin(2 * np.pi * phase / period)).astype(np.uint8)


def generate_checkerboard(cell_side, side=128):
    return (np.indices((side, side)) // cell_side).sum(0).astype(np.uint8) % 2 * np.uint8(200)


def compare_textures(descriptor, *gray_images, alpha=None):
    """Return the scaled distances from the first grayscale image to each of the others."""
    images = [Picture(np.dstack([gray] * 3), alpha) for gray in gray_images]
    return compute_scaled_distances(descriptor, *images)


def compute_named_tamura_features(gray):
    return dict(zip(FEATURE_NAMES, compute_tamura_features(gray), strict=True))


def compute_entropy(*counts):
    return -sum(count / sum(counts) * np.log2(count / sum(counts)) for count in counts)


@pytest.mark.parametrize(
    "descriptor", STATISTICAL_TEXTURE_DESCRIPTORS, ids=lambda descriptor: descriptor.name
)
def test_extract_with_mask_ignores_pixels_outside_it(descriptor):
    alpha = cv2.circle(np.zeros((128, 128), np.uint8), (64, 64), 50, 255, -1)
    on_stripes = np.where(alpha, generate_noise(), generate_stripes(30))
    on_black = np.where(alpha, generate_noise(), 0)
    assert compare_textures(descriptor, on_stripes, on_black, alpha=alpha) < 1e-3


@pytest.mark.parametrize(
    "descriptor", [lbp.LBP, haralick.HARALICK], ids=lambda descriptor: descriptor.name
)
def test_distance_to_rotated_texture_is_small(descriptor):
    texture = cv2.resize(
        generate_noise(side=256)[:, :86], (256, 256), interpolation=cv2.INTER_CUBIC
    )
    rotated = cv2.warpAffine(texture, cv2.getRotationMatrix2D((128, 128), 40, 1), (256, 256))
    center = np.s_[48:-48, 48:-48]
    right_angle_distance, oblique_distance, unrelated_distance = compare_textures(
        descriptor, texture[center], np.rot90(texture[center]), rotated[center], generate_noise(3)
    )
    assert right_angle_distance < 0.01
    assert oblique_distance < unrelated_distance / 2


def test_lbp_of_edge_returns_arc_lengths():
    edge = np.array([[9, 9, 9], [5, 5, 5], [4, 4, 4]])
    # An arc of five neighbors is not darker, and the three above differ by more than the mean.
    assert np.ravel(lbp.compute_local_patterns(edge, 1)).tolist() == [5, 3]


def test_lbp_of_line_returns_non_uniform_code():
    line = np.array([[0, 9, 0], [0, 9, 0], [0, 9, 0]])
    assert lbp.compute_local_patterns(line, 1)[0] == 9


def test_lbp_of_uniform_patch_returns_full_arc():
    assert lbp.compute_local_patterns(np.full((3, 3), 201), 1)[0] == 8


@pytest.mark.parametrize("radius", lbp.RADII)
def test_lbp_sign_codes_match_scikit_image(radius):
    gray = generate_noise()
    expected = feature.local_binary_pattern(gray, 8, radius, "uniform")
    sign_codes, _ = lbp.compute_local_patterns(gray, radius)
    # In scikit-image, rounding errors break ties.
    assert (sign_codes == expected[radius:-radius, radius:-radius]).mean() > 0.995


def test_lbp_histograms_are_invariant_to_gain_and_offset():
    gray = generate_noise()
    expected = lbp.compute_lbp_histograms(gray)
    assert lbp.compute_lbp_histograms(gray / 2 + 30) == pytest.approx(expected, abs=1e-3)


def test_haralick_features_match_example_in_paper():
    levels = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [0, 2, 2, 2], [2, 2, 3, 3]], np.uint8)
    matrices = haralick.compute_cooccurrence_matrices(levels, 1, 4)
    counts = np.array([[4, 2, 1, 0], [2, 4, 0, 0], [1, 0, 6, 1], [0, 0, 1, 2]])
    assert matrices[0] * 24 == pytest.approx(counts)

    features = haralick.compute_haralick_features(matrices)[0]
    marginal_entropy = compute_entropy(7, 6, 8, 3)
    mutual_information = 2 * marginal_entropy - compute_entropy(*counts[counts > 0])
    expected = {
        "angular second moment": 84 / 576,
        "contrast": 14 / 24,
        "sum average": 62 / 24,
        "sum variance": 246 / 24 - (62 / 24) ** 2,
        "sum entropy": compute_entropy(4, 4, 6, 6, 2, 2),
        "difference variance": 14 / 24 - (10 / 24) ** 2,
        "difference entropy": compute_entropy(16, 6, 2),
        "information correlation 1": -mutual_information / marginal_entropy,
        "information correlation 2": np.sqrt(1 - np.exp(-2 * mutual_information)),
    }
    actual = {
        feature_name: features[haralick.FEATURE_NAMES.index(feature_name)]
        for feature_name in expected
    }
    assert actual == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("offset", haralick.PIXEL_OFFSETS)
def test_haralick_features_match_scikit_image(offset):
    levels = np.asarray(load_photo().convert("L")) // 8
    expected_matrices = feature.graycomatrix(
        levels, [offset], np.arange(4) * np.pi / 4, 32, symmetric=True, normed=True
    )
    matrices = haralick.compute_cooccurrence_matrices(levels, offset)
    assert np.allclose(matrices, expected_matrices[:, :, 0].T, atol=1e-7)

    features = haralick.compute_haralick_features(matrices)
    for feature_name, property_name, conversion_factor in [
        ("angular second moment", "ASM", 1),
        ("contrast", "contrast", 1),
        ("correlation", "correlation", 1),
        ("variance", "variance", 1),
        ("inverse difference moment", "homogeneity", 1),
        ("sum average", "mean", 0.5),
        ("entropy", "entropy", np.log(2)),
    ]:
        actual = features[:, haralick.FEATURE_NAMES.index(feature_name)] * conversion_factor
        expected = feature.graycoprops(expected_matrices, property_name)[0]
        assert actual == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("block", "expected_type"),
    [
        ([[0, 90], [0, 90]], "vertical"),
        ([[0, 0], [90, 90]], "horizontal"),
        ([[0, 45], [45, 90]], "rising"),
        ([[45, 0], [90, 45]], "falling"),
        ([[0, 90], [90, 0]], "undirected"),
        ([[0, 5], [0, 5]], None),
    ],
)
def test_edge_histogram_counts_block_in_its_cell_and_edge_type(block, expected_type):
    gray = np.zeros((64, 64), np.uint8)
    gray[:8, 16:32] = np.tile(block, (4, 8))  # half of the second cell
    expected = np.zeros((4, 4, 5))
    if expected_type:
        expected[0, 1, edge_histogram.EDGE_TYPES.index(expected_type)] = 0.5
    histogram = edge_histogram.compute_edge_histogram(gray)
    assert np.array_equal(histogram, expected)

    # The terms are the cell; its row, column and corner; and the global histogram.
    expected_distance = 0.5 * (1 + 3 / 4 + 5 / 16) if expected_type else 0
    distances = edge_histogram.EDGE_HISTOGRAM.compute_distances(
        histogram.reshape(1, -1), np.zeros((1, 80))
    )
    assert distances == pytest.approx(expected_distance)


def test_tamura_features_of_horizontal_stripes_match_formulas():
    features = compute_named_tamura_features(generate_stripes(0, period=16))
    assert features["directionality"] == pytest.approx(15 / 16)
    assert features["line-likeness"] == pytest.approx(1)
    assert features["regularity"] > 0.98
    assert features["roughness"] == features["coarseness"] + features["contrast"]


def test_tamura_contrast_of_checkerboard_equals_standard_deviation():
    # The kurtosis of two equally frequent gray levels is 1.
    assert compute_named_tamura_features(generate_checkerboard(8))["contrast"] == pytest.approx(100)


@pytest.mark.parametrize(
    "generate_texture",
    [generate_noise, lambda scale: generate_stripes(0, period=4 * scale)],
    ids=["noise", "stripes"],
)
def test_tamura_coarseness_increases_with_texture_scale(generate_texture):
    fine, medium, coarse = (
        compute_named_tamura_features(generate_texture(scale))["coarseness"] for scale in (1, 2, 4)
    )
    assert fine < medium < coarse


def test_tamura_contrast_is_proportional_to_gain():
    contrast = compute_named_tamura_features(generate_noise())["contrast"]
    half_gain_contrast = compute_named_tamura_features(generate_noise() // 2)["contrast"]
    assert half_gain_contrast == pytest.approx(contrast / 2, rel=0.01)


def test_tamura_directionality_and_line_likeness_separate_stripes_from_noise():
    noise_features = compute_named_tamura_features(generate_noise())
    stripe_features = compute_named_tamura_features(generate_stripes(30))
    assert noise_features["directionality"] < 0.1 < 0.8 < stripe_features["directionality"]
    assert noise_features["line-likeness"] < 0.2 < 0.9 < stripe_features["line-likeness"]


def test_tamura_regularity_of_two_adjacent_textures_is_lower():
    noise = generate_noise()
    mixed = np.hstack([noise[:, :64], generate_stripes(30)[:, :64]])
    noise_regularity = compute_named_tamura_features(noise)["regularity"]
    assert compute_named_tamura_features(mixed)["regularity"] < noise_regularity - 0.1


def test_fractal_code_of_ramp_has_scaling_one_half_and_no_error():
    ramp = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (64, 1))
    means, scaling_indices, errors = fractal.compute_fractal_code(ramp)
    assert means[:16].tolist() == list(range(6, 256, 16))
    assert {fractal.SCALING_FACTORS[index] for index in scaling_indices} == {0.5}
    assert errors.max() < 1e-3
    assert fractal.compute_fractal_histograms(ramp)[:, 1].tolist() == [1 / 8] * 8 + [1] + [0] * 11


def test_fractal_code_of_finer_noise_has_larger_error():
    _, _, fine_errors = fractal.compute_fractal_code(generate_noise(blur_sigma=0.5))
    _, _, coarse_errors = fractal.compute_fractal_code(generate_noise(blur_sigma=3))
    assert fine_errors.mean() > 4 * coarse_errors.mean()


@pytest.mark.parametrize("degrees", [0, 30, 90, 135])
def test_tensor_scale_histogram_peaks_at_stripe_orientation(degrees):
    peak_degrees = compute_orientation_histogram(generate_stripes(degrees)).argmax() * 5
    assert abs(peak_degrees - degrees) <= 10


def test_tensor_scale_distance_is_invariant_to_circular_shift():
    signatures = np.zeros((3, 36))
    signatures[0, [0, 3]] = signatures[1, [34, 1]] = signatures[2, [5, 6]] = (0.5, 0.2)
    distances = TENSOR_SCALE.compute_distances(signatures[:1], signatures[1:])[0]
    assert distances == pytest.approx([0, 0.4])
    assert TENSOR_SCALE.embedding.compute_distances(signatures[:1], signatures[1:2]) < 1e-6


def test_tensor_scale_distance_to_rotated_stripes_is_small():
    stripes = [generate_stripes(degrees) for degrees in (20, 110, 65)]
    right_angle_distance, oblique_distance, unrelated_distance = compare_textures(
        TENSOR_SCALE, *stripes, generate_noise()
    )
    assert right_angle_distance < unrelated_distance / 5
    assert oblique_distance < unrelated_distance


def test_markov_block_states_encode_detail_and_brightness():
    gray = np.array([[0, 0, 20, 200], [0, 0, 20, 200]], np.uint8)
    assert markov_blocks.compute_block_states(gray, 2).tolist() == [[0, 2, 5]]


def test_markov_transitions_are_indexed_by_upper_left_and_current_state():
    states = np.array([[0, 1, 2], [3, 4, 5]], np.uint8)
    fractions = markov_blocks.compute_transition_fractions(states, 1)
    assert fractions[1, 3, 4] == fractions[2, 4, 5] == 0.5


def test_markov_distance_is_small_for_shifted_and_large_for_rotated_stripes():
    stripes = generate_stripes(0)
    shifted_distance, rotated_distance = compare_textures(
        markov_blocks.MARKOV_BLOCKS, stripes, np.roll(stripes, 5, 0), generate_stripes(90)
    )
    assert shifted_distance < 0.3 < 1 < rotated_distance
