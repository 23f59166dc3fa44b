"""Tests of the color spaces and color descriptors."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import ndimage, stats
from scipy.fft import dctn
from skimage import color, feature

from podoba_core.vision.color import fuzzy_lab, layout
from podoba_core.vision.color.bic import BIC, compute_bic_histogram
from podoba_core.vision.color.coherence import COLOR_COHERENCE, compute_coherence_vector
from podoba_core.vision.color.correlogram import (
    CORRELOGRAM,
    compute_correlogram,
    compute_relative_distances,
)
from podoba_core.vision.color.descriptors import COLOR_DESCRIPTORS
from podoba_core.vision.color.dominant import (
    DOMINANT_BIN,
    DOMINANT_COLOR,
    MEAN_COLOR,
    SIMILARITY_RADIUS,
    compute_quadratic_distances,
)
from podoba_core.vision.color.fuzzy_lab import FUZZY_LAB, FUZZY_LAB_MEAN
from podoba_core.vision.color.histogram import COLOR_HISTOGRAM, compute_color_histogram
from podoba_core.vision.color.moments import compute_channel_moments
from podoba_core.vision.color.palette import PALETTE, list_palette_colors
from podoba_core.vision.color.scalable import apply_haar_transform
from podoba_core.vision.color.spaces import QUANTIZERS_BY_SPACE, rgb_to_hmmd, rgb_to_hsv
from podoba_core.vision.color.structure import COLOR_STRUCTURE, compute_structure_histogram
from podoba_core.vision.image import Picture
from podoba_core.vision.qualities import QUALITIES
from tests.support.colors import (
    BLUE,
    GRASS_GREEN,
    RED,
    WHITE,
    build_color_bands,
    generate_random_bytes,
)
from tests.support.images import load_photo
from tests.support.signatures import compute_scaled_distance


@pytest.fixture
def red_and_blue_image():
    """An image that is 30% red and 70% blue."""
    return Picture(build_color_bands((RED, 15), (BLUE, 35)))


@pytest.mark.parametrize(
    "descriptor", [*COLOR_DESCRIPTORS, QUALITIES], ids=lambda descriptor: descriptor.name
)
def test_extract_with_mask_ignores_pixels_outside_it(descriptor):
    rgb = np.asarray(load_photo())
    disk_alpha = cv2.circle(np.zeros(rgb.shape[:2], np.uint8), (150, 100), 80, 255, -1)
    sparse_alpha = np.zeros_like(disk_alpha)
    sparse_alpha[0, 1] = sparse_alpha[1, 0] = sparse_alpha[-1, -2] = 255
    # `qualities` reads `Picture.texture_gray`, for which three pixels are too few.
    alphas = [disk_alpha] if descriptor is QUALITIES else [disk_alpha, sparse_alpha]
    for alpha in alphas:
        rgb_on_noise = np.where(alpha[..., None], rgb, generate_random_bytes(*rgb.shape))
        signature = descriptor.extract(Picture(rgb, alpha))
        assert signature.shape == (descriptor.size,)
        assert signature == pytest.approx(
            descriptor.extract(Picture(rgb_on_noise, alpha)), abs=1e-2
        )


def test_rgb_to_hmmd_of_green_returns_hue_difference_and_sum():
    assert rgb_to_hmmd(np.array([[20, 220, 20]], np.uint8)).tolist() == [[85, 200, 120]]


def test_rgb_to_hsv_matches_scikit_image():
    rgb = generate_random_bytes(200, 3)
    circular_errors = (rgb_to_hsv(rgb) / 255 - color.rgb2hsv(rgb) + 0.5) % 1 - 0.5
    assert np.abs(circular_errors).max() < 0.01


@pytest.mark.parametrize("space", QUANTIZERS_BY_SPACE)
def test_histogram_holds_color_fractions_regardless_of_position(space):
    rgb = build_color_bands((RED, 10), (BLUE, 40))
    histogram = compute_color_histogram(rgb, space)
    assert sorted(histogram[histogram > 0]) == [0.2, 0.8]
    assert np.array_equal(histogram, compute_color_histogram(np.rot90(rgb), space))


@pytest.mark.parametrize("space", QUANTIZERS_BY_SPACE)
def test_assign_bins_returns_indices_below_bin_count(space):
    quantizer = QUANTIZERS_BY_SPACE[space]
    assert quantizer.assign_bins(generate_random_bytes(5000, 3)).max() < quantizer.bin_count


def test_rgb_histogram_matches_numpy():
    rgb = generate_random_bytes(500, 3)
    expected = np.histogramdd(rgb, 6, [(0, 256)] * 3)[0].ravel() / 500
    assert compute_color_histogram(rgb, "rgb") == pytest.approx(expected)


@pytest.mark.parametrize(
    "descriptor",
    [CORRELOGRAM, COLOR_COHERENCE, COLOR_STRUCTURE],
    ids=lambda descriptor: descriptor.name,
)
def test_distance_to_shuffled_pixels_is_positive_despite_equal_histogram(descriptor):
    rgb = build_color_bands((RED, 15), (BLUE, 35))
    shuffled = np.random.default_rng(0).permutation(rgb.reshape(-1, 3)).reshape(rgb.shape)
    assert compute_scaled_distance(COLOR_HISTOGRAM, rgb, shuffled) == 0
    assert compute_scaled_distance(descriptor, rgb, shuffled) > 0.02


def test_correlogram_of_single_row_excludes_pixels_outside_region():
    correlogram = compute_correlogram(np.array([[0, 0, 1, 2]]), 2, (1,))[0]
    assert correlogram == pytest.approx(np.array([[2 / 3, 1 / 3], [1, 0]]))


def test_correlogram_matches_scikit_image():
    color_indices = generate_random_bytes(20, 30, upper_bound=4)
    pair_counts = feature.graycomatrix(color_indices, [1], np.arange(8) * np.pi / 4, 4).sum((2, 3))
    expected = pair_counts / pair_counts.sum(1, keepdims=True)
    assert compute_correlogram(color_indices, 4, (1,))[0] == pytest.approx(expected)


def test_relative_distance_matches_formula():
    distances = compute_relative_distances(np.array([[0.5, 0]]), np.array([[0, 1]]))
    assert distances == pytest.approx(5 / 6)


def test_coherence_vector_separates_large_components_from_isolated_pixels():
    color_indices = np.array([[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0]])
    mask = np.ones((3, 4), bool)
    pixel_counts = compute_coherence_vector(color_indices, mask, min_patch_fraction=0.25) * 12
    assert pixel_counts[[0, 1, 64, 65]] == pytest.approx([0, 1, 8, 3])


def test_channel_moments_match_scipy():
    channels = generate_random_bytes(3, 100) / 255
    skews = np.cbrt(stats.moment(channels, 3, axis=1))
    expected = np.r_[channels.mean(1), channels.std(1), skews]
    assert compute_channel_moments(channels) == pytest.approx(expected)


def test_haar_transform_starts_with_sum_and_preserves_norm():
    histogram = generate_random_bytes(16, 4, 4) / 255
    coefficients = apply_haar_transform(histogram)
    assert coefficients[0] == pytest.approx(histogram.sum() / 16)
    assert np.linalg.norm(coefficients) == pytest.approx(np.linalg.norm(histogram))


def test_haar_transform_of_coarsened_histogram_keeps_only_leading_coefficients():
    histogram = generate_random_bytes(16, 4, 4) / 255
    coarsened = histogram.reshape(16, 2, 2, 2, 2).mean((2, 4)).repeat(2, 1).repeat(2, 2)
    expected = np.r_[apply_haar_transform(histogram)[:64], np.zeros(192)]
    assert apply_haar_transform(coarsened) == pytest.approx(expected)


def test_structure_histogram_matches_maximum_filter():
    color_indices = generate_random_bytes(20, 30, upper_bound=128)
    has_color = ndimage.maximum_filter(color_indices == np.arange(128)[:, None, None], (1, 8, 8))
    expected = has_color[:, 4:-3:2, 4:-3:2].mean((1, 2))
    histogram = compute_structure_histogram(color_indices, np.ones((20, 30), bool))
    assert histogram == pytest.approx(expected)


def test_color_layout_of_gray_image_matches_scipy_dct():
    gray = generate_random_bytes(8, 8)
    signature = layout.compute_color_layout(np.dstack([gray] * 3), np.ones((8, 8), bool))
    ac_coefficients = dctn(gray - 128.0, norm="ortho")[[0, 1, 2, 1, 0], [1, 0, 0, 1, 2]]
    expected = ac_coefficients / np.sqrt(abs(ac_coefficients) + layout.LINEAR_THRESHOLD)
    assert signature[1:6] == pytest.approx(expected, abs=1e-3)
    assert not signature[layout.COEFFICIENT_COUNTS[0] :].any()


def test_color_layout_distance_to_mirror_image_is_large():
    rgb = build_color_bands((RED, 25), (BLUE, 25))
    assert compute_scaled_distance(layout.COLOR_LAYOUT, rgb, rgb[:, ::-1]) > 1


def test_dominant_color_returns_luv_colors_by_descending_fraction(red_and_blue_image):
    table = DOMINANT_COLOR.extract(red_and_blue_image).reshape(8, 4)
    assert table[:2, :3] == pytest.approx(color.rgb2luv(np.array([BLUE, RED]) / 255), abs=0.5)
    assert table[:, 3] == pytest.approx([0.7, 0.3, 0, 0, 0, 0, 0, 0])


def test_dominant_bin_returns_most_frequent_color_in_lab(red_and_blue_image):
    expected = color.rgb2lab(np.array(BLUE) / 255)
    assert DOMINANT_BIN.extract(red_and_blue_image) == pytest.approx(expected, abs=0.5)


def test_mean_color_returns_rgb_mean_in_lab(red_and_blue_image):
    expected = color.rgb2lab([0.7, 0.3] @ np.array([BLUE, RED]) / 255)
    assert MEAN_COLOR.extract(red_and_blue_image) == pytest.approx(expected, abs=0.5)


def test_quadratic_distance_saturates_beyond_similarity_radius():
    signatures = np.array([[factor * SIMILARITY_RADIUS, 0, 0, 1] for factor in (0, 0.5, 2)])
    distances = compute_quadratic_distances(signatures[:1], signatures)[0]
    assert distances == pytest.approx([0, 1, 2**0.5])


def test_palette_lists_named_colors_including_small_area():
    image = Picture(build_color_bands((RED, 1), (GRASS_GREEN, 39), (WHITE, 10)))
    assert list_palette_colors(PALETTE.extract_quantized(image)) == [
        ("#608038", "green", 0.78),
        ("#ffffff", "white", 0.2),
        ("#c81e1e", "red", 0.02),
    ]


def test_bic_histogram_of_small_image_holds_log_counts():
    rgb = np.zeros((4, 4, 3), np.uint8)
    rgb[0, 1] = 255
    nonzero_bins = {index: value for index, value in enumerate(compute_bic_histogram(rgb)) if value}
    # Black: 12 border pixels (191 of 255) and 3 interior (48). White: 1 border pixel (16).
    assert nonzero_bins == {0: 9, 63: 5, 64: 7}


def test_bic_histogram_has_interior_pixels_for_flat_areas_but_not_for_fine_stripes():
    halves, stripes = np.zeros((2, 64, 64, 3), np.uint8)
    halves[:32], stripes[::2] = 255, 255
    assert compute_bic_histogram(halves)[64:].sum() > 0
    assert compute_bic_histogram(stripes)[64:].sum() == 0


def compute_midpoint_histogram(combine):
    """Return the (3, 5, 5) fuzzy histogram of a color midway between two L and two b centers."""
    lab = np.full((6, 6, 3), (32.5, 0, 30), np.float32)
    return fuzzy_lab.compute_fuzzy_histograms(lab, combine)[:75].reshape(3, 5, 5)


def test_fuzzy_product_histogram_splits_midpoint_color_among_four_bins():
    histogram = compute_midpoint_histogram(fuzzy_lab._combine_by_product)
    assert histogram[:2, 2, 3:] == pytest.approx(np.full((2, 2), 0.25))
    assert histogram.sum() == pytest.approx(1)


def test_fuzzy_mean_histogram_averages_channel_memberships():
    histogram = compute_midpoint_histogram(fuzzy_lab._combine_by_mean)
    bins = histogram[0, 2, 3], histogram[2, 2, 0], histogram[2, 0, 0]
    assert bins == pytest.approx((2 / 3, 1 / 3, 0))


@pytest.mark.parametrize(
    "descriptor", [FUZZY_LAB, FUZZY_LAB_MEAN], ids=lambda descriptor: descriptor.name
)
def test_fuzzy_distance_ignores_mirroring_but_not_vertical_flip(descriptor):
    photo = load_photo("rocket")
    assert compute_scaled_distance(descriptor, photo, ImageOps.mirror(photo)) < 0.005
    assert compute_scaled_distance(descriptor, photo, ImageOps.flip(photo)) > 0.05


def test_fuzzy_distance_across_hard_bin_edge_is_small():
    below_edge, above_edge = (Image.new("RGB", (9, 9), (level,) * 3) for level in (127, 128))
    assert compute_scaled_distance(FUZZY_LAB, below_edge, above_edge) < 0.02
    assert compute_scaled_distance(BIC, below_edge, above_edge) > 0.02
