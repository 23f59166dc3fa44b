"""A label learner that uses kernel ridge regression on 0/1 label targets.

Saunders, Gammerman and Vovk, "Ridge regression learning algorithm in dual variables", ICML 1998.
One matrix inverse serves all labels, and also gives the scores with any examples left out
(An, Liu and Venkatesh, "Fast cross-validation algorithms for least squares support vector
machine and kernel ridge regression", Pattern Recognition 40, 2007).
"""

from contextlib import suppress

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.labels.base import Learner
from podoba_core.vision.labels.calibration import LabelScorer
from podoba_core.vision.labels.examples import compute_class_indices, group_rows_by_class

UNRELATED_KERNEL_VALUE = float(np.exp(-1))
RIDGE_PENALTY = 0.03
UNCALIBRATED_THRESHOLD = 0.42
# A label's breadth, y'K⁻¹y, is about 1.5 for one example or a burst, and grows with diversity.
MIN_LABEL_BREADTH, MAX_LABEL_BREADTH = 1.0, 2.7


def compute_kernel(distances: Array) -> Array:
    """Compute the Laplacian kernel exp(-d) of calibrated distances."""
    return np.asarray(np.exp(-distances))


def _invert_regularized_kernel(pairwise_distances: Array) -> Array:
    """Return the float64 inverse of the kernel matrix plus a ridge penalty.

    Not every distance gives a positive definite kernel, so the penalty is increased until it does.
    """
    kernel, penalty = compute_kernel(pairwise_distances), RIDGE_PENALTY
    while penalty < len(pairwise_distances):  # this much suffices for any distance
        # Test with half of the penalty, so that the final matrix is not nearly singular.
        np.fill_diagonal(kernel, 1 + penalty / 2)
        with suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(kernel)
            break
        penalty *= 3
    np.fill_diagonal(kernel, 1 + penalty)
    return np.linalg.inv(kernel.astype(np.float64))


def _invert_offset_kernel(pairwise_distances: Array) -> tuple[Array, float]:
    """Return the inverse of the regularized kernel minus a constant offset, and that offset.

    The offset makes the kernel 0 between unrelated photos, so they score 0 even for a label that
    most examples have. The matrix stays positive definite while `offset * total` is below 1.
    """
    inverse = _invert_regularized_kernel(pairwise_distances)
    row_sums = inverse.sum(1)
    total = float(row_sums.sum())
    offset = min(UNRELATED_KERNEL_VALUE, 0.9 / total)
    # The Sherman-Morrison formula for subtracting a constant from every entry.
    inverse += np.outer(row_sums * (offset / (1 - offset * total)), row_sums)
    return inverse, offset


def _scale_by_breadth(predictions: Array, breadth: Array) -> Array:
    """Scale regression outputs so that the nominal threshold is 1.

    Few examples contribute to the output for a narrow label, so its threshold is lower.
    """
    clipped_breadth = np.clip(breadth, MIN_LABEL_BREADTH, MAX_LABEL_BREADTH)
    return np.asarray(predictions * (MAX_LABEL_BREADTH / UNCALIBRATED_THRESHOLD / clipped_breadth))


def train_scorer(pairwise_distances: Array, label_matrix: Array) -> LabelScorer:
    """Fit the regression to (n, n) distances, with the leave-out scores in closed form."""
    inverse, offset = _invert_offset_kernel(pairwise_distances)
    dual_coefficients = inverse @ label_matrix.astype(np.float64)
    breadth = dual_coefficients.sum(0, where=label_matrix)

    residuals = dual_coefficients / inverse.diagonal()[:, None]
    leave_one_out_scores = _scale_by_breadth(
        label_matrix - residuals, breadth - dual_coefficients * residuals
    )
    leave_class_out_scores = np.empty_like(leave_one_out_scores)
    for rows in group_rows_by_class(compute_class_indices(label_matrix)):
        residuals = np.linalg.solve(inverse[np.ix_(rows, rows)], dual_coefficients[rows])
        leave_class_out_scores[rows] = _scale_by_breadth(
            label_matrix[rows] - residuals, breadth - (dual_coefficients[rows] * residuals).sum(0)
        )

    weights = _scale_by_breadth(dual_coefficients, breadth).astype(np.float32)
    return LabelScorer(
        lambda distances: (compute_kernel(distances) - offset) @ weights,
        leave_one_out_scores,
        leave_class_out_scores,
    )


RIDGE = Learner(
    "Kernel ridge regression: weighs the examples for and against a label", train_scorer
)
