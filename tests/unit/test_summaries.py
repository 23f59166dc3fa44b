"""Tests of the descriptors in `podoba_core.vision.summary`."""

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from podoba_core.vision.image import Picture
from podoba_core.vision.summary import cluster, color_signature, tangent_distance, visual_words
from podoba_core.vision.summary.codebooks import load_codebook
from podoba_core.vision.summary.descriptors import SUMMARY_DESCRIPTORS
from podoba_core.vision.summary.mixture_histogram import (
    compute_log_density_coefficients,
    compute_mixture_histogram,
    compute_monomials,
)
from podoba_core.vision.summary.multiresolution_histogram import (
    MULTIRESOLUTION_HISTOGRAM,
    compute_multiresolution_histogram,
)
from podoba_core.vision.summary.tangent_distance import TANGENT_DISTANCE
from podoba_core.vision.summary.visual_words import VISUAL_WORDS
from tests.support.images import SCENE_NAMES, load_photo
from tests.support.signatures import compute_scaled_distance, extract_signatures

RED, BLUE = (200, 30, 30), (30, 30, 200)


@pytest.fixture(scope="module")
def photo():
    """A 320 x 320 RGB photo."""
    return np.asarray(load_photo("astronaut"))


@pytest.fixture(scope="module")
def color_signature_distances():
    """The pairwise distances among four uniform grays, followed by the sample photos."""
    grays = [np.full((8, 8, 3), level, np.uint8) for level in (127, 128, 160, 220)]
    photos = [load_photo(scene_name) for scene_name in SCENE_NAMES]
    signatures = extract_signatures(color_signature.COLOR_SIGNATURE, *grays, *photos)
    return color_signature.compute_distances(signatures, signatures)


@pytest.mark.parametrize("descriptor", SUMMARY_DESCRIPTORS, ids=lambda descriptor: descriptor.name)
@pytest.mark.parametrize("radius", [0, 70])
def test_extract_with_mask_ignores_pixels_outside_it(descriptor, radius, photo):
    rgb = photo[:256, :256]  # `Picture.texture_gray` would resample a larger image
    alpha = cv2.circle(np.zeros(rgb.shape[:2], np.uint8), (150, 120), radius, 255, -1)
    inverted_outside = np.where(alpha[..., None], rgb, 255 - rgb)
    signatures = extract_signatures(
        descriptor, Picture(rgb, alpha), Picture(inverted_outside, alpha)
    )
    assert np.isfinite(signatures).all()
    assert np.array_equal(*signatures)


def test_multiresolution_histogram_of_fine_stripes_changes_only_at_first_level():
    stripes = np.zeros((64, 64), np.uint8)
    stripes[::2] = 200
    base_histogram, *differences = compute_multiresolution_histogram(stripes).reshape(5, 32)
    # Half of the pixels are in bin 0 and half in bin 25. The first blur moves all to bin 12.
    assert base_histogram == pytest.approx([0.05] * 25 + [0.1] * 7)
    assert differences[0] == pytest.approx([-0.5] * 12 + [0.5] * 13 + [0] * 7)
    assert not np.any(differences[1:])


def test_multiresolution_distance_to_shuffled_pixels_is_large(photo):
    rgb = photo[:256, :256]
    shuffled = np.random.default_rng(0).permutation(rgb.reshape(-1, 3)).reshape(rgb.shape)
    assert compute_scaled_distance(MULTIRESOLUTION_HISTOGRAM, rgb, shuffled) > 1


def test_multiresolution_distance_to_rotated_photo_is_small(photo):
    assert compute_scaled_distance(MULTIRESOLUTION_HISTOGRAM, photo, np.rot90(photo)) < 0.25


def test_mixture_log_densities_match_scipy():
    rng = np.random.default_rng(0)
    points, mean, factor = rng.normal(size=(9, 3)), rng.normal(size=3), rng.random((3, 3))
    covariance = factor @ factor.T + np.eye(3)
    scores = compute_monomials(points) @ compute_log_density_coefficients(0.3, mean, covariance)
    expected = np.log(0.3) + multivariate_normal(mean, covariance).logpdf(points)
    assert scores - 1.5 * np.log(2 * np.pi) == pytest.approx(expected)


def test_mixture_histogram_assigns_points_beyond_narrow_component_to_wide_one():
    wide = compute_log_density_coefficients(1, np.array([0]), np.array([[9]]))
    narrow = compute_log_density_coefficients(1, np.array([2]), np.array([[0.01]]))
    points = np.array([[0], [1.5], [2], [4]])
    assert compute_mixture_histogram(points, np.array([wide, narrow])).tolist() == [0.75, 0.25]


def test_color_signature_distance_is_moved_fraction_times_ground_distance():
    mostly_red = color_signature.extract_color_signature(np.array([RED] * 3 + [BLUE], np.uint8))
    mostly_blue = color_signature.extract_color_signature(np.array([RED] + [BLUE] * 3, np.uint8))
    assert mostly_red[:, 3].tolist() == [0.75, 0.25] + [0] * 10
    lab_distance = np.linalg.norm((mostly_red[0, :3] - mostly_red[1, :3]) * (0.6, 1, 1))
    expected = (1 - np.exp(-lab_distance / 20)) / 2  # half of the weight moves from red to blue
    distances = color_signature.compute_distances(
        mostly_red.reshape(1, -1), mostly_blue.reshape(1, -1)
    )
    assert distances[0, 0] == pytest.approx(expected, abs=1e-4)


def test_color_signature_distance_increases_gradually_with_gray_level(color_signature_distances):
    distances = color_signature_distances[0]
    assert distances[1] < 0.02 < distances[2] < distances[3]


def test_color_signature_distance_satisfies_triangle_inequality(color_signature_distances):
    distances = color_signature_distances
    assert (distances[:, None] <= distances[:, :, None] + distances + 1e-5).all()


def test_orientation_cells_of_horizontal_gradient_fill_first_bin():
    _, x = np.indices((12, 12), np.float32)
    assert visual_words.compute_orientation_cells(3 * x)[1, 1] == pytest.approx([6] + [0] * 7)


def test_orientation_cells_split_gradient_between_two_nearest_bins():
    y, x = np.indices((12, 12), np.float32)
    ramp = np.cos(np.pi / 8) * x + np.sin(np.pi / 8) * y  # 22.5 degrees, midway between two bins
    cell = visual_words.compute_orientation_cells(ramp.astype(np.float32))[1, 1]
    assert cell == pytest.approx([1, 1] + [0] * 6, abs=0.01)


def test_visual_words_distance_is_smaller_for_shared_rare_word():
    idf = load_codebook("words_idf")[: visual_words.WORDS_PER_VOCABULARY]
    rare_word, common_word = idf.argmax(), idf.argmin()
    signatures = np.zeros((3, visual_words.SIGNATURE_SIZE), np.float32)
    signatures[:, visual_words.WORDS_PER_VOCABULARY :] = 1
    signatures[[0, 1], rare_word] = signatures[[0, 2], common_word] = 1
    rare_distance, common_distance = VISUAL_WORDS.compute_distances(signatures[:1], signatures[1:])[
        0
    ]
    cosine = idf[rare_word] / np.hypot(idf[rare_word], idf[common_word])
    assert rare_distance == pytest.approx((1 - cosine) / 4, rel=1e-2)
    assert rare_distance < common_distance


def test_visual_word_counts_of_narrow_image_sum_to_document_length(photo):
    counts = visual_words.count_visual_words(Picture(photo[:40]))
    assert counts.reshape(4, -1).sum(1) == pytest.approx([visual_words.DOCUMENT_LENGTH] * 4)


def test_visual_words_distance_to_mirrored_or_resized_photo_is_small(photo):
    assert compute_scaled_distance(VISUAL_WORDS, photo, photo[:, ::-1]) < 0.25
    assert compute_scaled_distance(VISUAL_WORDS, photo, cv2.resize(photo, (400, 400))) < 0.25


def test_tangent_distance_of_uniform_images_is_their_difference():
    thumbnails = np.array([[0.2], [0.7]], np.float32).repeat(32 * 32, 1)
    distances = tangent_distance.compute_distances(thumbnails, thumbnails)
    assert distances == pytest.approx(0.5 - 0.5 * np.eye(2), abs=1e-6)


@pytest.mark.parametrize(("degrees", "scale", "shift"), [(12, 1, 0), (0, 1.15, 0), (0, 1, 20)])
def test_tangent_distance_with_pyramid_aligns_better_than_single_step(
    monkeypatch, photo, degrees, scale, shift
):
    matrix = cv2.getRotationMatrix2D((160, 160), degrees, scale) + np.array([0, 0, shift])
    warped = cv2.warpAffine(photo, matrix, (320, 320), borderMode=cv2.BORDER_REPLICATE)
    pyramid_distance = compute_scaled_distance(TANGENT_DISTANCE, photo, warped)
    monkeypatch.setattr(tangent_distance, "PYRAMID_LEVELS", ((32, 1),))
    single_step_distance = compute_scaled_distance(TANGENT_DISTANCE, photo, warped)
    assert pyramid_distance < 0.75 * single_step_distance


def test_tangent_distances_over_several_batches_match_single_batch():
    thumbnails = extract_signatures(TANGENT_DISTANCE, *map(load_photo, SCENE_NAMES))
    expected = np.tile(tangent_distance.compute_distances(thumbnails[:1], thumbnails), 70)
    distances = tangent_distance.compute_distances(thumbnails[:1], np.tile(thumbnails, (70, 1)))
    assert distances == pytest.approx(expected, abs=1e-3)


def test_cluster_signature_is_index_of_nearest_center(photo):
    image = Picture(photo)
    center_distances = cdist([cluster.extract_cluster_features(image)], load_codebook("clusters"))
    assert cluster.CLUSTER.extract_quantized(image) == center_distances.argmin()


def test_cluster_distance_is_equal_within_cluster_and_zero_for_query_cluster(photo):
    query = cluster.CLUSTER.extract_quantized(Picture(photo))
    candidates = np.arange(cluster.CLUSTER_COUNT).repeat(2)[:, None]  # two per cluster
    distances = cluster.CLUSTER.compute_distances(query[None], candidates).reshape(-1, 2)
    assert distances[:, 0] == pytest.approx(distances[:, 1], abs=1e-5)
    assert np.flatnonzero(distances[:, 0] < 0.01) == query
