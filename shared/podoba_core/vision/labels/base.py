"""The interface of label learners: fitting, calibration, outlier rejection and explanations."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.labels.calibration import LabelScorer, compute_logistic, fit_calibration
from podoba_core.vision.labels.examples import Features, TrainingExamples, count_images

# Stored signatures are quantized, so an image can be up to this far from itself.
IDENTICAL_DISTANCE_TOLERANCE = 0.003
# An image beyond the rejection radius of every example gets no label, even one that all have.
# The radius is this quantile of the examples' nearest-neighbor distances, clipped to the bounds.
REJECTION_RADIUS_QUANTILE = 0.99
REJECTION_RADIUS_BOUNDS = (0.7, 0.85)
REJECTION_LOGISTIC_WIDTH = 0.03


@dataclass(frozen=True)
class FittedLabelModel:
    """A fitted multi-label classifier.

    `predict_from_distances` maps the (m, n) distances from m images to the n examples to (m,
    labels) confidences.
    """

    examples: TrainingExamples
    predict_from_distances: Callable[[Array], Array]

    def predict_confidences(self, features: Features) -> Array:
        """Return (m, labels) confidences from 0 to 1. A label applies from 0.5 up.

        An image that is identical to some examples gets exactly their labels.
        """
        label_matrix = self.examples.label_matrix
        if not label_matrix.any() or not count_images(features):
            return np.zeros((count_images(features), label_matrix.shape[1]))
        distances = self.examples.compute_distances(features)
        confidences: Array = self.predict_from_distances(distances) * label_matrix.any(0)
        is_identical = distances < IDENTICAL_DISTANCE_TOLERANCE
        for image_row in np.flatnonzero(is_identical.any(1)):
            confidences[image_row] = label_matrix[is_identical[image_row]].any(0)
        return confidences

    def find_nearest_examples(
        self, features: Features, label_mask: Array, count: int
    ) -> list[dict[int, list[int]]]:
        """Find the `count` nearest examples of each label that the (m, labels) mask selects.

        Returns a dict per image that maps a label's column to example rows, nearest first.
        """
        distances = self.examples.compute_distances(features)
        nearest_rows: list[dict[int, list[int]]] = [{} for _ in distances]
        for image_row, column in np.argwhere(label_mask).tolist():
            rows = np.flatnonzero(self.examples.label_matrix[:, column])
            order = distances[image_row, rows].argsort(stable=True)
            nearest_rows[image_row][column] = rows[order[:count]].tolist()
        return nearest_rows


@dataclass(frozen=True)
class Learner:
    """A method of learning labels.

    Attributes
    ----------
    summary : str
        The description that `podoba methods` shows.
    train_scorer : callable
        Takes the (n, n) distances among the examples and their (n, labels) label matrix.
    use_exact_distances : bool
        See `TrainingExamples`.
    """

    summary: str
    train_scorer: Callable[[Array, Array], LabelScorer]
    use_exact_distances: bool = False

    def fit(
        self, features: Features, weights: dict[Descriptor, float], label_matrix: Array
    ) -> FittedLabelModel:
        """Fit and calibrate a model.

        `label_matrix` is (n, labels) bool. A row without labels is a negative example for all.
        """
        examples = TrainingExamples(features, weights, label_matrix, self.use_exact_distances)
        if not label_matrix.any():
            return FittedLabelModel(examples, np.zeros_like)
        pairwise_distances = examples.compute_distances(features)
        np.fill_diagonal(pairwise_distances, 0)
        scorer = self.train_scorer(pairwise_distances, label_matrix)
        # The closure holds only this function, so that the cross-validation scores can be freed.
        compute_scores = scorer.compute_scores
        calibration = fit_calibration(scorer, label_matrix)
        rejection_radius = _compute_rejection_radius(pairwise_distances)

        def predict_from_distances(distances: Array) -> Array:
            margins = rejection_radius - distances.min(1, keepdims=True)
            max_confidences = compute_logistic(margins / REJECTION_LOGISTIC_WIDTH)
            confidences = calibration.compute_confidences(compute_scores(distances))
            return np.asarray(np.minimum(confidences, max_confidences))

        return FittedLabelModel(examples, predict_from_distances)


def _compute_rejection_radius(pairwise_distances: Array) -> float:
    is_off_diagonal = ~np.eye(len(pairwise_distances), dtype=bool)
    nearest_distances = pairwise_distances.min(1, where=is_off_diagonal, initial=1)
    radius = np.quantile(nearest_distances, REJECTION_RADIUS_QUANTILE)
    return float(np.clip(radius, *REJECTION_RADIUS_BOUNDS))
