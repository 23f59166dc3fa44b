"""Fit the codebooks of `podoba_core.vision.summary`, and overwrite their files.

Usage: python -m tests.benchmarks.fit_codebooks DATA_DIRECTORY

The training images are those of bsds and msrc, on which none of these descriptors is evaluated.
Stored signatures depend on the codebooks, so increment the descriptors' versions after any change.
"""

import sys
from pathlib import Path

import numpy as np

from podoba_core.vision.image import Picture
from podoba_core.vision.segment.pixel_features import compute_group_means
from podoba_core.vision.summary import cluster, mixture_histogram, visual_words
from podoba_core.vision.summary.codebooks import find_nearest_codewords, get_codebook_path
from tests.benchmarks.common import list_image_files, load_rgb_image

KMEANS_ITERATION_COUNT = 12
MIXTURE_ITERATION_COUNT = 6
SAMPLES_PER_IMAGE = 120
CROPS_PER_IMAGE = 6
CROP_SIDE_FRACTION = 0.6
# Added to each variance, so that no component collapses onto one uniform color. It corresponds to
# a standard deviation of two Lab units.
COVARIANCE_REGULARIZATION = (2 / 50) ** 2


def fit_kmeans(points, cluster_count, mirror=None):
    """Return the (cluster_count, d) centroids of (n, d) `points`. Empty clusters are reseeded.

    `mirror` maps rows of features to those of their mirror images. If it is passed, a point may
    also be assigned to a centroid in its mirrored form.
    """
    rng = np.random.default_rng(0)
    centroids = points[:0]
    for _ in range(KMEANS_ITERATION_COUNT):
        seeds = points[rng.choice(len(points), cluster_count - len(centroids), replace=False)]
        centroids = np.vstack([centroids, seeds])
        if mirror:
            assignments = find_nearest_codewords(points, np.vstack([centroids, mirror(centroids)]))
            aligned_points = np.where(assignments[:, None] < cluster_count, points, mirror(points))
            centroids = compute_group_means(assignments % cluster_count, aligned_points)
        else:
            centroids = compute_group_means(find_nearest_codewords(points, centroids), points)
    assert len(centroids) == cluster_count
    return centroids


def _fit_component(points):
    """Return the log-density coefficients of a Gaussian that is fitted to (n, d) `points`."""
    covariance = np.cov(points.T) + COVARIANCE_REGULARIZATION * np.eye(points.shape[1])
    # All components have weight 1, or those of common colors would absorb the others.
    return mixture_histogram.compute_log_density_coefficients(1, points.mean(0), covariance)


def fit_gaussian_mixture(points, component_count):
    """Return a row of log-density coefficients for each component, fitted to (n, d) `points`.

    This is Lloyd's algorithm, with the most likely component instead of the nearest centroid.
    """
    assignments = find_nearest_codewords(points, fit_kmeans(points, component_count))
    monomials = mixture_histogram.compute_monomials(points)
    for _ in range(MIXTURE_ITERATION_COUNT):
        coefficients = np.array(
            [_fit_component(points[assignments == index]) for index in range(component_count)],
            np.float32,
        )
        assignments = (monomials @ coefficients.T).argmax(1)
    return coefficients


def _sample_features(feature_grids):
    """Return `SAMPLES_PER_IMAGE` random vectors of each (..., d) grid, as one (n, d) array."""
    rng = np.random.default_rng(0)
    return np.vstack(
        [
            rng.choice(grid.reshape(-1, grid.shape[-1]), SAMPLES_PER_IMAGE, replace=False)
            for grid in feature_grids
        ]
    )


def write_visual_word_codebooks(images):
    """Fit and save the vocabularies of `visual-words`, and their inverse document frequencies."""
    features_per_image = [visual_words.extract_patch_features(image.rgb) for image in images]
    for vocabulary in visual_words.VOCABULARIES:
        is_mirror_invariant = vocabulary in visual_words.MIRROR_INVARIANT_VOCABULARIES
        codewords = fit_kmeans(
            _sample_features(features[vocabulary] for features in features_per_image),
            visual_words.WORDS_PER_VOCABULARY,
            mirror=visual_words.mirror_patches if is_mirror_invariant else None,
        )
        np.save(get_codebook_path(f"words_{vocabulary}"), codewords.astype(np.float16))
    document_counts = sum(visual_words.count_visual_words(image) > 0 for image in images)
    idf = 1 + np.log((1 + len(images)) / (1 + document_counts))
    np.save(get_codebook_path("words_idf"), idf.astype(np.float16))


def write_mixture_codebook(images):
    """Fit and save the Gaussian mixture of `mixture-histogram`."""
    points = _sample_features(map(mixture_histogram.extract_lab_blocks, images))
    coefficients = fit_gaussian_mixture(points, mixture_histogram.COMPONENT_COUNT)
    np.save(get_codebook_path("mixture"), coefficients)


def write_cluster_codebook(images):
    """Fit and save the centroids of `cluster`. Random crops augment the training images."""
    rng = np.random.default_rng(0)
    corners_per_image = rng.uniform(0, 1 - CROP_SIDE_FRACTION, (len(images), CROPS_PER_IMAGE, 2))
    points = [
        cluster.extract_cluster_features(image.crop((*corner, *(corner + CROP_SIDE_FRACTION))))
        for image, corners in zip(images, corners_per_image, strict=True)
        for corner in corners
    ]
    centroids = fit_kmeans(np.array(points), cluster.CLUSTER_COUNT)
    np.save(get_codebook_path("clusters"), centroids.astype(np.float16))


def main(data_directory):
    images = [
        Picture(load_rgb_image(path))
        for dataset in ("bsds", "msrc")
        for path in list_image_files(data_directory / dataset / "images")
    ]
    write_visual_word_codebooks(images)
    write_mixture_codebook(images)
    write_cluster_codebook(images)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
