"""Blobworld segmentation: a Gaussian mixture over color, texture and position.

Carson, Belongie, Greenspan and Malik, "Blobworld: Image segmentation using
expectation-maximization and its application to image querying", PAMI 24, 2002. A pixel's scale is
the one at which the polarity of its gradients stops changing, and minimum description length
selects among 2 to 5 components.

Differences from the paper: EM is initialized by k-means and runs on a sample of the pixels,
polarity is the magnitude of the mean gradient divided by the mean gradient magnitude, and a
watershed aligns the boundaries with edges.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.filters import apply_gaussian_blur, compute_gradients
from podoba_core.vision.resize import resize_to_fit
from podoba_core.vision.segment import pixel_features
from podoba_core.vision.segment.region_graph import merge_similar_regions
from podoba_core.vision.segment.watershed import finalize_labels

WORKING_SIDE_PIXELS = 100
TEXTURE_SIDE_PIXELS = 200
SCALE_SIGMAS = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5)
# A pixel moves on to the next scale while its polarity change and its contrast exceed these.
MIN_POLARITY_CHANGE, MIN_CONTRAST = 0.02, 0.05
COMPONENT_COUNTS = (2, 3, 4, 5)
EM_ITERATIONS = 12
TARGET_SAMPLE_SIZE = 2000
TEXTURE_WEIGHT = 30.0
POSITION_WEIGHT = 30.0
# Its square is added to every variance, so that no component collapses onto a uniform area.
REGULARIZATION_STD = 3.0
MERGE_THRESHOLD = 6.0
MIN_REGION_FRACTION = 0.01


def segment_blobworld(rgb: Array) -> Array:
    """Segment an (H, W, 3) uint8 image, and return (H, W) labels 0..n-1."""
    features = _extract_color_and_texture(rgb_to_lab(resize_to_fit(rgb, TEXTURE_SIDE_PIXELS)))
    features = pixel_features.resize_like(features, resize_to_fit(rgb, WORKING_SIDE_PIXELS))
    positions = POSITION_WEIGHT * pixel_features.compute_pixel_coordinates(features)
    points = np.dstack([features, positions]).reshape(-1, features.shape[2] + 2)
    sample = pixel_features.subsample_points(points, TARGET_SAMPLE_SIZE).astype(float)
    mixtures = (_fit_mixture(sample, component_count) for component_count in COMPONENT_COUNTS)
    _, responsibilities = min(mixtures, key=lambda mixture: mixture[0])
    log_densities = _compute_log_densities(points, sample, responsibilities)
    components = log_densities.argmax(0).reshape(features.shape[:2])
    votes = apply_gaussian_blur(pixel_features.encode_one_hot(components), 1)
    labels = np.atleast_3d(votes).argmax(2)
    labels = merge_similar_regions(labels, features, MERGE_THRESHOLD, MIN_REGION_FRACTION)
    return finalize_labels(labels, rgb)


def _extract_color_and_texture(lab: Array) -> Array:
    """Return (H, W, 6) smoothed L*a*b*, anisotropy, polarity and contrast at each pixel's scale."""
    dx, dy = compute_gradients(lab[..., 0] / 100)
    moments = np.dstack([dx**2, dy**2, dx * dy, dx, dy, np.hypot(dx, dy)])
    features = np.zeros((*dx.shape, 6), np.float32)
    needs_larger_scale = np.ones(dx.shape, bool)
    previous_polarity = np.full(dx.shape, np.inf)
    for sigma in SCALE_SIGMAS:
        xx, yy, xy, x, y, mean_magnitude = apply_gaussian_blur(moments, sigma).transpose(2, 0, 1)
        contrast = 2 * np.sqrt(xx + yy)
        eigenvalue_difference = np.hypot(xx - yy, 2 * xy)
        anisotropy = 2 * eigenvalue_difference / (xx + yy + eigenvalue_difference + 1e-9)
        polarity = apply_gaussian_blur(np.hypot(x, y) / (mean_magnitude + 1e-6), 2 * sigma)
        texture = TEXTURE_WEIGHT * np.dstack([anisotropy * contrast, polarity * contrast, contrast])
        scale_features = np.dstack([apply_gaussian_blur(lab, sigma), texture])
        np.copyto(features, scale_features, where=needs_larger_scale[..., None])
        polarity_change = np.abs(polarity - previous_polarity)
        needs_larger_scale &= (polarity_change > MIN_POLARITY_CHANGE) & (contrast > MIN_CONTRAST)
        previous_polarity = polarity
    return features


def _fit_mixture(sample: Array, component_count: int) -> tuple[float, Array]:
    """Run EM on (N, d) points, and return the description length and (K, N) responsibilities."""
    clusters = pixel_features.quantize_pixels(sample[None], component_count)
    responsibilities = pixel_features.encode_one_hot(clusters)[0].T
    for _ in range(EM_ITERATIONS):
        log_densities = _compute_log_densities(sample, sample, responsibilities)
        log_likelihoods = np.logaddexp.reduce(log_densities)
        responsibilities = np.exp(log_densities - log_likelihoods)
    n, d = sample.shape
    parameter_count = len(responsibilities) * (1 + d + d * (d + 1) / 2) - 1
    return parameter_count / 2 * np.log(n) - log_likelihoods.sum(), responsibilities


def _compute_log_densities(points: Array, sample: Array, responsibilities: Array) -> Array:
    """Compute the (K, len(points)) log densities under the components, up to a constant.

    Each component's weight, mean and covariance are estimated from `sample` and its (K, N)
    `responsibilities`.
    """
    log_densities = []
    for weights in responsibilities + 1e-9:
        mean = weights @ sample / weights.sum()
        covariance = (weights * (sample - mean).T) @ (sample - mean) / weights.sum()
        cholesky = np.linalg.cholesky(covariance + REGULARIZATION_STD**2 * np.eye(len(mean)))
        whitened = np.linalg.inv(cholesky) @ (points - mean).T
        log_peak = np.log(weights.mean()) - np.log(cholesky.diagonal()).sum()
        log_densities.append(log_peak - np.square(whitened).sum(0) / 2)
    return np.array(log_densities)
