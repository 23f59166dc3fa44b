"""Labeled training examples, and the distances from images to them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor

# For each descriptor, (images, size) unpacked signatures.
type Features = dict[Descriptor, Array]


@dataclass(frozen=True, eq=False)
class TrainingExamples:
    """The n examples that a model is fitted to.

    `label_matrix` is (n, labels) bool. With `use_exact_distances`, each descriptor's own distance
    is used even if it has an embedding.
    """

    features: Features
    weights: dict[Descriptor, float]
    label_matrix: Array
    use_exact_distances: bool

    def compute_distances(self, features: Features) -> Array:
        """Compute (m, n) weighted means of calibrated distances from m images to the examples."""
        total_weight = sum(self.weights.values())
        mean_distances = np.zeros((count_images(features), len(self.label_matrix)), np.float32)
        if not mean_distances.size:
            return mean_distances
        # In a fixed order, so that every process rounds identically.
        for descriptor in sorted(self.weights, key=lambda descriptor: descriptor.key):
            measure = descriptor if self.use_exact_distances else descriptor.embedding or descriptor
            distances = measure.compute_distances(features[descriptor], self.features[descriptor])
            factor = self.weights[descriptor] / total_weight / measure.distance_scale
            mean_distances += distances * factor
        return mean_distances


def count_images(features: Features) -> int:
    """Return the number of images in `features`."""
    return len(next(iter(features.values())))


def compute_class_indices(label_matrix: Array) -> Array:
    """Return each example's class: the column of its rarest label, or -1 if it has no label."""
    label_frequencies = np.where(label_matrix, label_matrix.sum(0), len(label_matrix) + 1)
    return np.where(label_matrix.any(1), label_frequencies.argmin(1), -1)


def group_rows_by_class(class_indices: Array) -> Iterator[Array]:
    """Yield the row indices of each class."""
    return (np.flatnonzero(class_indices == index) for index in np.unique(class_indices))
