"""Fit the projection of `shape-vector` and the anchors of `anchoring`, and overwrite their files.

Usage: python -m tests.benchmarks.fit_shapes

Both are fitted on synthetic silhouettes only. Stored signatures depend on them, so increment the
two descriptors' versions after any change.
"""

import numpy as np
from scipy.linalg import eigh

from podoba_core.vision.distance.anchoring import select_anchors
from podoba_core.vision.shape import anchoring, contour_views, vector
from tests.benchmarks.synthetic_shapes import generate_synthetic_shape

CLASS_COUNT = 3000
ANCHOR_CLASS_COUNT = 400
SHRINKAGE = 0.2


def fit_discriminant(feature_pairs):
    """Fit Fisher's linear discriminant to (class count, 2, d) features of two members a class.

    Return a (d + 1, LAYER_SIZE) array: the directions as columns, padded with zeros if d is less
    than LAYER_SIZE, and a last row with the offset that centers the projected features.
    """
    features = feature_pairs.reshape(-1, feature_pairs.shape[-1])
    within_covariance = np.cov((feature_pairs[:, 0] - feature_pairs[:, 1]).T) / 2
    mean_variance = within_covariance.diagonal().mean()
    within_covariance += SHRINKAGE * mean_variance * np.eye(len(within_covariance))
    _, eigenvectors = eigh(np.cov(features.T), within_covariance)
    directions = eigenvectors[:, ::-1][:, : vector.LAYER_SIZE]
    directions = np.pad(directions, [(0, 0), (0, vector.LAYER_SIZE - directions.shape[1])])
    return np.vstack([directions, -features.mean(0) @ directions])


def fit_projection():
    """Return the discriminants of all layers of `shape-vector`, stacked vertically."""
    features_per_shape = [
        vector.compute_layer_features(generate_synthetic_shape(class_index, member_index))
        for class_index in range(CLASS_COUNT)
        for member_index in (0, 1)
    ]
    return np.vstack(
        [
            fit_discriminant(np.reshape(layer_features, (CLASS_COUNT, 2, -1)))
            for layer_features in zip(*features_per_shape, strict=True)
        ]
    )


def fit_anchors():
    """Return the `contour-views` signatures of the shapes that are selected as anchors."""
    silhouettes = map(generate_synthetic_shape, range(ANCHOR_CLASS_COUNT))
    signatures = np.array(list(map(contour_views.extract_contour_views_signature, silhouettes)))
    return select_anchors(signatures, anchoring.ANCHOR_COUNT, contour_views.compute_distances)


def main():
    np.save(vector.PROJECTION_FILE, fit_projection().astype("<f2"))
    np.save(anchoring.ANCHORS_FILE, fit_anchors().astype("<f2"))


if __name__ == "__main__":
    main()
