"""Tests of the texture descriptors that are based on filter banks, wavelets or the DCT."""

import cv2
import numpy as np
import pytest
import pywt
from scipy import fft, integrate, stats
from skimage import data

from podoba_core.vision.filters import split_into_tiles
from podoba_core.vision.image import Picture
from podoba_core.vision.texture import gabor, steerable_pyramid, wavelet_ggd, wavelets, wbiis
from podoba_core.vision.texture.dct_texture import compute_dct_band_moments
from podoba_core.vision.texture.gist import compute_gist
from podoba_core.vision.texture.spectrum import compute_spectrum
from podoba_core.vision.texture.texture_browsing import (
    compute_browsing_code,
    extract_browsing_signature,
)
from podoba_core.vision.texture.transform_descriptors import TRANSFORM_TEXTURE_DESCRIPTORS
from podoba_core.vision.texture.wavelet_classes import BLOCK_CLASSES, classify_blocks
from podoba_core.vision.texture.wavelet_energy import extract_wavelet_energies
from tests.support.images import load_photo
from tests.support.signatures import compute_scaled_distance


def build_gray_image(gray):
    return Picture(np.dstack([np.rint(gray).clip(0, 255).astype(np.uint8)] * 3))


def generate_stripes(frequency, degrees=0, amplitude=60):
    """Return a 128 x 128 cosine of `frequency` cycles per pixel; 0 degrees is vertical stripes."""
    y, x = np.indices((128, 128)) + 0.5
    positions = x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    return 128 + amplitude * np.cos(2 * np.pi * frequency * positions)


def generate_noise(side=128):
    return np.random.default_rng(0).uniform(0, 255, (side, side))


def build_rotated_image(gray, degrees):
    """Return the central 256 x 256 pixels of a rotated 512 x 512 texture."""
    matrix = cv2.getRotationMatrix2D((256, 256), degrees, 1)
    rotated = cv2.warpAffine(gray, matrix, (512, 512), flags=cv2.INTER_CUBIC)
    return build_gray_image(rotated[128:384, 128:384])


def extract_browsing_code(gray):
    return compute_browsing_code(extract_browsing_signature(build_gray_image(gray)))


@pytest.mark.parametrize(
    "descriptor", TRANSFORM_TEXTURE_DESCRIPTORS, ids=lambda descriptor: descriptor.name
)
def test_extract_with_mask_ignores_pixels_outside_it(descriptor):
    rgb = np.asarray(load_photo())[:96, :128]
    alpha = cv2.circle(np.zeros((96, 128), np.uint8), (60, 50), 40, 255, -1)
    inverted_outside = np.where(alpha[..., None] > 0, rgb, 255 - rgb)
    images = Picture(rgb, alpha), Picture(inverted_outside, alpha)
    assert compute_scaled_distance(descriptor, *images) < 1e-3


def test_spectrum_of_periodic_image_matches_numpy():
    periodic = np.pad(generate_noise(30), 1).astype(np.float32)
    expected = np.fft.fft2(periodic - periodic.mean()) / periodic.size
    assert compute_spectrum(periodic) == pytest.approx(expected, abs=1e-3)


def test_spectrum_of_ramp_omits_border_discontinuity():
    ramp = np.tile(np.arange(64, dtype=np.float32), (64, 1))
    assert abs(compute_spectrum(ramp)[0, 16]) < 0.02 * abs(np.fft.fft2(ramp)[0, 16]) / ramp.size


def test_gabor_signature_of_cosine_matches_filter_gains():
    signature = gabor.extract_homogeneous_texture(build_gray_image(generate_stripes(3 / 16)))
    energies, deviations = np.expm1(gabor.get_channel_moments(signature[None])[0])
    assert signature[:2] == pytest.approx([2, np.log1p(60 / 2**0.5)], abs=0.01)
    # The filter passes one of the cosine's two complex exponentials, whose magnitude is constant.
    assert energies[1, 0] == pytest.approx(30, abs=0.2)
    assert deviations[1, 0] < 0.2
    assert energies[1, [1, 3, 5]] == pytest.approx([30 / 16, 0, 30 / 16], abs=0.1)


@pytest.mark.parametrize(("scale", "orientation"), [(0, 1), (1, 5), (2, 3), (3, 2), (4, 4)])
def test_gabor_energy_peaks_in_channel_of_stripes(scale, orientation):
    gray = generate_stripes(gabor.MAX_PEAK_FREQUENCY / 2**scale, 30 * orientation)
    signature = gabor.extract_homogeneous_texture(build_gray_image(gray))
    energies, _ = gabor.get_channel_moments(signature[None])[0]
    assert divmod(energies.argmax(), 6) == (scale, orientation)


@pytest.mark.parametrize(
    "descriptor",
    [gabor.GABOR_ROTATED, steerable_pyramid.STEERABLE_PYRAMID],
    ids=lambda descriptor: descriptor.name,
)
@pytest.mark.parametrize("degrees", [15, 20, 45, 90])
def test_distance_to_rotated_texture_is_small(descriptor, degrees):
    brick = build_rotated_image(data.brick(), 0)
    rotated_brick = build_rotated_image(data.brick(), degrees)
    gravel = build_rotated_image(data.gravel(), 0)
    distance = compute_scaled_distance(descriptor, brick, rotated_brick)
    # Midway between two Gabor channels, as at 15 degrees, the invariance is only approximate.
    assert distance < 0.5 * compute_scaled_distance(gabor.GABOR, brick, rotated_brick)
    assert distance < 0.4 * compute_scaled_distance(descriptor, brick, gravel)


def test_gist_energy_peaks_at_orientation_and_position_of_stripes():
    rgb = np.full((64, 64, 3), 128, np.uint8)
    rgb[:16] = np.where(np.arange(64) % 3, 0, 255)[:, None]  # vertical stripes in the top row
    # The lightness channel of the finest level, by orientation, row and column.
    energies = compute_gist(rgb)[: 8 * 16].reshape(8, 4, 4)
    transposed_energies = compute_gist(rgb.swapaxes(0, 1).copy())[: 8 * 16].reshape(8, 4, 4)
    assert energies.sum((1, 2)).argmax() == 0
    assert energies[0].sum(1).argmax() == 0
    assert transposed_energies.sum((1, 2)).argmax() == 4


def test_pyramid_filter_powers_sum_to_one_across_passband():
    high_pass_power, level_filters = steerable_pyramid.build_filter_bank(64, 64)
    half_plane_power = np.zeros((64, 64))
    for filters in level_filters:
        half_plane_power.flat[filters.bin_indices[0]] += np.square(filters.gains).sum(0)
    # Over both half-planes, the tenth powers of the six cosines sum to 189 / 128.
    band_power = half_plane_power + np.roll(half_plane_power[::-1, ::-1], 1, (0, 1))
    frequencies = np.fft.fftfreq(64)
    passband = np.hypot(*np.meshgrid(frequencies, frequencies)) >= 1 / 32
    assert (high_pass_power + band_power * 128 / 189)[passband] == pytest.approx(1, abs=1e-4)


def test_pyramid_phase_correlation_changes_sign_for_inverted_lines():
    lines = np.zeros((128, 128))
    lines[:, 16::32] = 255
    bright_correlations, dark_correlations = (
        steerable_pyramid.extract_pyramid_statistics(build_gray_image(gray))[-9:].reshape(3, 3)[
            :, 1
        ]
        for gray in (lines, 255 - lines)
    )
    assert (bright_correlations > 0.1).all()
    assert dark_correlations == pytest.approx(-bright_correlations, abs=1e-3)


@pytest.mark.parametrize("wavelet", [wavelets.HAAR, wavelets.DAUBECHIES_4, wavelets.CDF_9_7])
def test_detail_bands_match_pywavelets(wavelet):
    gray = generate_noise()
    expected = pywt.wavedec2(gray, wavelet, "periodization", 3)[:0:-1]
    for level, bands in enumerate(wavelets.compute_detail_bands(gray, wavelet, 3)):
        assert np.allclose(bands, np.abs(expected[level]) / 2 ** (level + 1), atol=1e-3)


def test_haar_energy_of_alternating_columns_is_in_finest_vertical_band():
    image = build_gray_image(np.tile([100, 140], (32, 16)))
    energies = np.expm1(extract_wavelet_energies(wavelets.HAAR, image)) * wavelets.NOISE_FLOOR
    assert energies == pytest.approx(20 * np.eye(24)[1], abs=1e-3)


@pytest.mark.parametrize(
    ("gray", "expected_class"),
    [
        pytest.param(np.tile(np.repeat([0, 255], [61, 67]), (128, 1)), "smooth", id="single-edge"),
        pytest.param(generate_stripes(0.4, 90), "horizontal", id="horizontal-stripes"),
        pytest.param(generate_stripes(0.4), "vertical", id="vertical-stripes"),
        pytest.param(generate_noise(), "complex", id="noise"),
    ],
)
def test_classify_blocks_assigns_most_blocks_to_expected_class(gray, expected_class):
    assert (classify_blocks(gray)[0] == BLOCK_CLASSES.index(expected_class)).mean() > 0.9


@pytest.mark.parametrize("shape", [0.5, 1, 2])
def test_fit_densities_recovers_generalized_gaussian_shape(shape):
    magnitudes = np.abs(stats.gennorm.rvs(shape, scale=80, size=50_000, random_state=0))
    log_parameters = wavelet_ggd.fit_densities(magnitudes.mean()[None], magnitudes.std()[None])
    assert np.exp(log_parameters) == pytest.approx([magnitudes.mean(), shape], rel=0.04)


def test_closed_form_divergence_matches_numerical_integral():
    laplacian, gaussian = stats.gennorm(1, scale=2), stats.gennorm(2, scale=3)
    x = np.linspace(-60, 60, 20_001)
    integrand = (laplacian.pdf(x) - gaussian.pdf(x)) * (laplacian.logpdf(x) - gaussian.logpdf(x))
    divergences = wavelet_ggd.compute_divergences(np.log([[2, 1]]), np.log([[3 / np.pi**0.5, 2]]))
    assert divergences[0, 0] == pytest.approx(integrate.trapezoid(integrand, x), rel=1e-4)


def test_dct_band_means_of_basis_function_are_in_one_band():
    # The fifth horizontal frequency is one of the 16 coefficients of the finest vertical band.
    means, _ = compute_dct_band_moments(generate_stripes(5 / 16, amplitude=16))
    assert means == pytest.approx([8 * 128, *[0] * 7, 16 * 32**0.5 / 16, 0], abs=1e-2)


def test_dct_band_moments_match_scipy():
    gray = generate_noise()
    magnitudes = np.abs(fft.dctn(split_into_tiles(gray, 8), axes=(2, 3), norm="ortho"))
    band = magnitudes[..., 2:4, :2]
    assert compute_dct_band_moments(gray)[:, 4] == pytest.approx(
        [band.mean(), band.std()], rel=1e-4
    )


def test_browsing_code_of_fine_stripes_is_periodic_with_one_direction():
    assert extract_browsing_code(generate_stripes(3 / 8, 60)) == (3, (3, 0), (0, 0))


def test_browsing_code_of_crossed_stripes_has_two_directions_and_scales():
    gray = generate_stripes(3 / 16) + generate_stripes(3 / 64, 90, amplitude=40) - 128
    assert extract_browsing_code(gray) == (3, (1, 4), (1, 3))


def test_browsing_code_of_noise_has_no_regularity_or_direction():
    code = extract_browsing_code(generate_noise())
    assert (code.regularity, code.directions) == (0, (0, 0))


def test_wbiis_intensity_coefficients_match_pywavelets():
    rgb = np.asarray(load_photo())[:128, :128]
    intensity = wbiis.extract_coarse_coefficients(Picture(rgb)).reshape(4, 3, 8, 8)[:, 0]
    approximation, (horizontal, vertical, diagonal), *_ = pywt.wavedec2(
        rgb.mean(2) - 128, "db4", "periodization", 4
    )
    expected = np.array([approximation, vertical, horizontal, diagonal]) / 16
    assert np.allclose(intensity - 128, expected, atol=1e-2)


def test_wbiis_distance_is_small_for_blurred_and_large_for_flipped_photo():
    rgb = np.asarray(load_photo("astronaut"))
    assert compute_scaled_distance(wbiis.WBIIS, rgb, cv2.GaussianBlur(rgb, (0, 0), 3)) < 0.05
    assert compute_scaled_distance(wbiis.WBIIS, rgb, rgb[::-1]) > 0.5
