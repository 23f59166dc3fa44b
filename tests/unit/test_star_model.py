"""Tests of deformable keypoint matching with the star model."""

import cv2
import numpy as np
import pytest

from podoba_core.vision.local.keypoints import Keypoints, detect_keypoints, match_keypoints
from podoba_core.vision.local.star_model import match_star_model
from tests.support.images import SCENE_NAMES, load_photo


def load_rgb(scene_name):
    return np.asarray(load_photo(scene_name))


def apply_sine_warp(rgb, amplitude):
    """Displace the pixels sinusoidally along both axes, by up to `amplitude` pixels."""
    y, x = np.indices(rgb.shape[:2], np.float32)
    map_x = x + amplitude * np.sin(2 * np.pi * y / 260)
    map_y = y + amplitude * np.sin(2 * np.pi * x / 260)
    return cv2.remap(rgb, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@pytest.fixture(scope="module")
def astronaut_keypoints():
    return detect_keypoints(load_rgb("astronaut"))


def test_match_of_six_identical_parts_has_support_six(astronaut_keypoints):
    _, unique_indices = np.unique(astronaut_keypoints.pixel_positions, return_index=True)
    records = astronaut_keypoints.records[unique_indices[::20][:6]]
    keypoints = Keypoints(astronaut_keypoints.image_size, records)
    distance, box = match_star_model(keypoints, keypoints)
    assert distance == pytest.approx(4 / (4 + 6 - 2))
    assert box == pytest.approx((0, 0, 1, 1), abs=1e-3)


@pytest.mark.parametrize("scene_name", ["astronaut", "chelsea", "coffee"])
def test_match_of_warped_image_is_closer_than_affine_match(scene_name):
    rgb = load_rgb(scene_name)
    query, candidate = detect_keypoints(rgb), detect_keypoints(apply_sine_warp(rgb, 14))
    # Both methods give an exact copy about the same distance, so their scales are comparable.
    copy_distance, _ = match_star_model(query, query)
    assert copy_distance == pytest.approx(match_keypoints(query, query).distance, abs=0.02)

    affine_match = match_keypoints(query, candidate)
    distance, box = match_star_model(query, candidate)
    assert distance < 0.5 * (affine_match.distance if affine_match else 1)
    assert box == pytest.approx((0, 0, 1, 1), abs=0.05)


@pytest.mark.parametrize("transform", [np.asarray, np.fliplr, np.rot90])
def test_match_locates_mirrored_or_rotated_crop(transform, astronaut_keypoints):
    crop = np.ascontiguousarray(transform(load_rgb("astronaut")[32:192, 64:256]))
    distance, box = match_star_model(detect_keypoints(crop), astronaut_keypoints)
    assert distance < 0.3
    assert box == pytest.approx((0.2, 0.1, 0.8, 0.6), abs=0.03)


def test_match_with_shuffled_positions_is_weak(astronaut_keypoints):
    records = astronaut_keypoints.records.copy()
    records["point"] = np.random.default_rng(0).permutation(records["point"])
    shuffled_keypoints = Keypoints(astronaut_keypoints.image_size, records)
    shuffled_distance, _ = match_star_model(astronaut_keypoints, shuffled_keypoints)
    copy_distance, _ = match_star_model(astronaut_keypoints, astronaut_keypoints)
    assert shuffled_distance > 5 * copy_distance


def test_match_with_unrelated_or_blank_image_returns_no_box():
    query, *unrelated = (detect_keypoints(load_rgb(scene_name)) for scene_name in SCENE_NAMES)
    blank = detect_keypoints(np.zeros((64, 64, 3), np.uint8))
    for candidate in (*unrelated, blank):
        assert match_star_model(query, candidate) == match_star_model(candidate, query) == (1, None)
