"""Label transfer: an image gets a label if it is close enough to that label's examples.

Pimenov, "Simple methods for content-based image retrieval", section 4. The paper does not define
the distance to a set; here it is the mean over the three nearest members. The paper sets the
threshold manually; here it is calibrated. There is one deviation: a set's distance is increased by
its excess over the nearest set's, since an image would otherwise also get the labels of all similar
classes.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.labels.base import Learner
from podoba_core.vision.labels.calibration import LabelScorer
from podoba_core.vision.labels.examples import compute_class_indices

NEIGHBOR_COUNT = 3
# With `dinov2`, most pairs of one class are closer than this, and under 1% of unrelated pairs.
SAME_CLASS_RADIUS = 0.66


def compute_set_distances(distances: Array, label_matrix: Array) -> Array:
    """Reduce (m, n) example distances to (m, labels) means over each label's nearest examples.

    Infinite distances are skipped. A label without any other example has distance 1.
    """
    means = np.ones((len(distances), label_matrix.shape[1]), np.float32)
    for column, is_member in enumerate(label_matrix.T):
        nearest = np.sort(distances[:, is_member])[:, :NEIGHBOR_COUNT]
        is_finite = np.isfinite(nearest)
        counts = is_finite.sum(1)
        np.divide(nearest.sum(1, where=is_finite), counts, out=means[:, column], where=counts > 0)
    return means


def compute_proximity_scores(distances: Array) -> Array:
    """Map distances linearly to scores: 0 for unrelated photos, and 1 at `SAME_CLASS_RADIUS`."""
    return np.asarray(np.maximum(1 - distances, 0) / (1 - SAME_CLASS_RADIUS))


def train_scorer(pairwise_distances: Array, label_matrix: Array) -> LabelScorer:
    """Build the scorer, with its leave-out scores from the (n, n) distances among the examples."""
    # The examples without labels form an extra set, whose score is then dropped.
    membership = np.column_stack([label_matrix, ~label_matrix.any(1)])

    def compute_scores(distances: Array) -> Array:
        set_distances = compute_set_distances(distances, membership)
        excess = set_distances - set_distances.min(1, keepdims=True)
        return compute_proximity_scores(set_distances + excess)[:, :-1]

    class_indices = compute_class_indices(label_matrix)
    is_same_example = np.eye(len(label_matrix), dtype=bool)
    is_same_class = class_indices[:, None] == class_indices
    return LabelScorer(
        compute_scores,
        leave_one_out_scores=compute_scores(np.where(is_same_example, np.inf, pairwise_distances)),
        leave_class_out_scores=compute_scores(np.where(is_same_class, np.inf, pairwise_distances)),
    )


TRANSFER = Learner(
    "Pimenov's: the labels whose examples are near enough", train_scorer, use_exact_distances=True
)
