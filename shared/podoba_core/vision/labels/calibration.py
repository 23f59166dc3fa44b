"""Calibration of label scores to confidences, with a threshold chosen by cross-validation.

Each example is scored twice by a model that was not trained on it: once left out alone, to simulate
a new image of a known class, and once left out with its whole class, to simulate an unknown class.
The threshold maximizes true positives minus false positives. Pseudo-examples from a Gaussian prior
are added, and dominate when there are few real examples.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.labels.examples import compute_class_indices

SCORE_STEP = 0.01
SCORE_GRID = np.arange(0, 400) * SCORE_STEP
# Unrelated photos must be rejected, however well the examples are separated.
MIN_THRESHOLD = 0.6
# Scores this close to a threshold count fractionally, so that no single example determines it.
THRESHOLD_SMOOTHING_WIDTH = 0.06
LOGISTIC_WIDTH_GRID = np.geomspace(0.08, 1, 24)

# The number of positive and of negative pseudo-examples. Alone, they would give a threshold of 1.
PRIOR_PSEUDOCOUNT = 10
PRIOR_POSITIVE_MEAN, PRIOR_NEGATIVE_MEAN, PRIOR_STD = 1.6, 0.4, 0.5
# A class weighs at most as much as this many examples, so that a large one does not dominate.
MAX_EFFECTIVE_CLASS_SIZE = 20
# The expected number of images of unknown classes per image of a known class.
UNKNOWN_CLASS_WEIGHT = 0.75
# Discounts the leave-class-out scores if there are few classes, since one pair of similar classes
# says little about unknown classes in general.
CLASS_PSEUDOCOUNT = 4


@dataclass(frozen=True)
class LabelScorer:
    """An uncalibrated model. An unrelated photo scores 0, and the nominal threshold is 1.

    Attributes
    ----------
    compute_scores : callable
        Maps (m, n) distances to the examples to (m, labels) scores.
    leave_one_out_scores : (n, labels) array
        Each example's scores from a model trained without it.
    leave_class_out_scores : (n, labels) array
        Each example's scores from a model trained without its class.
    """

    compute_scores: Callable[[Array], Array]
    leave_one_out_scores: Array
    leave_class_out_scores: Array


@dataclass(frozen=True)
class Calibration:
    """A logistic function of the score that is 0.5 at `threshold` and has the scale `width`."""

    threshold: float
    width: float

    def compute_confidences(self, scores: Array) -> Array:
        """Map scores to confidences from 0 to 1."""
        return compute_logistic((scores - self.threshold) / self.width)


def compute_logistic(values: Array) -> Array:
    """Compute the logistic function in float64, without overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(values / 2, dtype=np.float64))


def _build_score_histogram(scores: Array, mask: Array, weights: Array) -> Array:
    """Bin the (n, labels) scores that `mask` selects on `SCORE_GRID`, with (n,) row weights."""
    rows, columns = np.nonzero(mask)
    bins = np.clip(np.rint(scores[rows, columns] / SCORE_STEP), 0, len(SCORE_GRID) - 1).astype(int)
    return np.bincount(bins, weights[rows], len(SCORE_GRID))


def _build_prior_histogram(mean: float) -> Array:
    """Return the probability of each bin of `SCORE_GRID` under a Gaussian prior."""
    densities = np.exp(-0.5 * np.square((SCORE_GRID - mean) / PRIOR_STD))
    return np.asarray(densities * SCORE_STEP / PRIOR_STD / np.sqrt(2 * np.pi))


def _build_class_histograms(scorer: LabelScorer, label_matrix: Array) -> tuple[Array, Array]:
    """Return the weighted score histograms of the true labels and of the false labels."""
    _, class_indices, class_sizes = np.unique(
        compute_class_indices(label_matrix), return_inverse=True, return_counts=True
    )
    known_weights = np.minimum(1, MAX_EFFECTIVE_CLASS_SIZE / class_sizes)[class_indices]
    unknown_weights = (
        known_weights
        * label_matrix.any(1)
        * UNKNOWN_CLASS_WEIGHT
        * (len(class_sizes) - 1)
        / (len(class_sizes) + CLASS_PSEUDOCOUNT)
    )
    # Leaving out a label's only example removes the label, so a pseudo-example replaces it.
    is_only_example = label_matrix & (label_matrix.sum(0) == 1)
    # A label that other classes have too remains known when the example's class is left out.
    is_shared_label = label_matrix & (label_matrix.sum(0) > class_sizes[class_indices, None])
    positives = (
        _build_score_histogram(
            scorer.leave_one_out_scores, label_matrix & ~is_only_example, known_weights
        )
        + _build_score_histogram(scorer.leave_class_out_scores, is_shared_label, unknown_weights)
        + (PRIOR_PSEUDOCOUNT + is_only_example.sum()) * _build_prior_histogram(PRIOR_POSITIVE_MEAN)
    )
    negatives = (
        _build_score_histogram(scorer.leave_one_out_scores, ~label_matrix, known_weights)
        + _build_score_histogram(scorer.leave_class_out_scores, ~label_matrix, unknown_weights)
        + PRIOR_PSEUDOCOUNT * _build_prior_histogram(PRIOR_NEGATIVE_MEAN)
    )
    return positives, negatives


def fit_calibration(scorer: LabelScorer, label_matrix: Array) -> Calibration:
    """Choose the threshold and the logistic width from the scorer's cross-validation scores."""
    positives, negatives = _build_class_histograms(scorer, label_matrix)
    thresholds = SCORE_GRID[SCORE_GRID >= MIN_THRESHOLD]
    acceptance = compute_logistic((SCORE_GRID - thresholds[:, None]) / THRESHOLD_SMOOTHING_WIDTH)
    gains = acceptance @ (positives - negatives)
    threshold = float(thresholds[gains.argmax()])
    # Choose the maximum-likelihood width, ignoring scores far below the threshold.
    logits = (SCORE_GRID - threshold) / LOGISTIC_WIDTH_GRID[:, None]
    losses = np.logaddexp(0, -logits) * positives + np.logaddexp(0, logits) * negatives
    total_losses = losses[:, threshold / 3 < SCORE_GRID].sum(1)
    return Calibration(threshold, float(LOGISTIC_WIDTH_GRID[total_losses.argmin()]))
