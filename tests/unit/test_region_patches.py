"""Tests of the methods that convert a masked region to rectangular patches."""

import itertools

import numpy as np
import pytest

from podoba_core.vision import region_patches
from tests.support.images import load_photo

DISK_MASK = np.hypot(*(np.indices((48, 48)) - 23.5)) < 24


@pytest.fixture(params=region_patches.FILL_METHODS)
def fill_method(request):
    return region_patches.FILL_METHODS[request.param]


@pytest.fixture
def image():
    return np.asarray(load_photo())[:48, :48]


def test_fill_ignores_pixels_outside_the_mask(fill_method, image):
    patches = fill_method(image, DISK_MASK)
    assert np.array_equal(patches, fill_method(image * DISK_MASK[..., None], DISK_MASK))
    assert patches.shape[3] == 3


def test_fill_of_one_gray_pixel_returns_that_pixel(fill_method, image):
    assert fill_method(image[:1, :1, 0], np.ones((1, 1), bool)).tolist() == [[[image[0, 0, 0]]]]


def test_fill_with_an_empty_mask_raises(fill_method, image):
    with pytest.raises(ValueError, match="no pixels"):
        fill_method(image, np.zeros_like(DISK_MASK))


def test_extract_interior_blocks_skips_a_partly_masked_block():
    image, mask = np.arange(64).reshape(8, 8), np.ones((8, 8), bool)
    mask[0, 7] = False
    assert region_patches.extract_interior_blocks(image, mask, 4)[:, 0, 0].tolist() == [0, 32, 36]


@pytest.mark.parametrize("seed", range(5))
def test_inscribed_rectangle_matches_exhaustive_search(seed):
    mask = np.random.default_rng(seed).random((8, 9)) < 0.8
    intervals = [list(itertools.combinations(range(side + 1), 2)) for side in mask.shape]
    crops = (mask[slice(*rows), slice(*columns)] for rows, columns in itertools.product(*intervals))
    rectangle = region_patches.crop_inscribed_rectangle(mask, mask)
    assert rectangle.all()
    assert rectangle.size == max(crop.size for crop in crops if crop.all())


def test_projection_extrapolates_a_sinusoid_better_than_mean_padding():
    y, x = np.indices(DISK_MASK.shape)
    sinusoid = 100 + 50 * np.sin(0.8 * x + 0.5 * y)
    projected = region_patches.fill_by_projection(sinusoid, DISK_MASK)[0]
    padded = region_patches.pad_with_mean(sinusoid, DISK_MASK)[0]
    assert projected[DISK_MASK] == pytest.approx(sinusoid[DISK_MASK], abs=1e-3)
    assert np.abs(projected - sinusoid).mean() < 0.5 * np.abs(padded - sinusoid).mean()
