"""Label learners based on scikit-learn (Šilhán, "Similarity of bitmap images", section 7).

The classifiers' input is an image's unit vector in kernel PCA space, which exists for any
descriptor (Schölkopf, Smola and Müller, "Nonlinear component analysis as a kernel eigenvalue
problem", 1998). A classifier tells which label fits best, but not whether the image resembles any
example, so its output is multiplied by the image's proximity to that label's examples.

scikit-learn is imported lazily, since the import takes a second.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.labels.base import Learner
from podoba_core.vision.labels.calibration import LabelScorer
from podoba_core.vision.labels.examples import compute_class_indices
from podoba_core.vision.labels.ridge import UNRELATED_KERNEL_VALUE, compute_kernel
from podoba_core.vision.labels.transfer import compute_proximity_scores, compute_set_distances

MAX_PCA_COMPONENTS = 128
FOLD_COUNT = 3

type ArrayTransform = Callable[[Array], Array]
# Takes (n, d) points and an (n, labels) label matrix. Returns a function that maps (m, d) points to
# (m, labels) probabilities.
type ClassifierTrainer = Callable[[Array, Array], ArrayTransform]


def _append_negative_example(points: Array, label_matrix: Array) -> tuple[Array, Array]:
    """Append an unrelated photo at the origin, since the examples may all be of one class."""
    one_row = ((0, 1), (0, 0))
    return np.pad(points, one_row), np.pad(label_matrix, one_row)


def fit_svm(points: Array, label_matrix: Array) -> ArrayTransform:
    """Fit a linear SVM for each label. Its margin from -1 to 1 is mapped to 0 to 1."""
    from sklearn.svm import LinearSVC

    points, label_matrix = _append_negative_example(points, label_matrix)
    models = [
        LinearSVC(C=10, dual=True, random_state=0).fit(points, targets)
        for targets in label_matrix.T
    ]
    coefficients = np.concatenate([model.coef_ for model in models])
    intercepts = np.concatenate([model.intercept_ for model in models])
    return lambda new_points: np.clip((new_points @ coefficients.T + intercepts + 1) / 2, 0, 1)


def fit_neural_network(points: Array, label_matrix: Array) -> ArrayTransform:
    """Fit a multilayer perceptron with one hidden layer."""
    from sklearn.neural_network import MLPClassifier

    points, label_matrix = _append_negative_example(points, label_matrix)
    model = MLPClassifier((128,), learning_rate_init=0.02, max_iter=80, random_state=0)
    model.fit(points, label_matrix if label_matrix.shape[1] > 1 else label_matrix.ravel())
    return lambda new_points: model.predict_proba(new_points)[:, -label_matrix.shape[1] :]


def _fit_label_powerset(model: Any, points: Array, label_matrix: Array) -> ArrayTransform:
    """Fit a multiclass `model` with one class per distinct set of labels.

    A label's probability is the sum over the sets that contain it.
    """
    label_sets, classes = np.unique(label_matrix, axis=0, return_inverse=True)
    model.fit(points, classes.ravel())
    return lambda new_points: model.predict_proba(new_points) @ label_sets


def fit_naive_bayes(points: Array, label_matrix: Array) -> ArrayTransform:
    """Fit Gaussian naive Bayes."""
    from sklearn.naive_bayes import GaussianNB

    # Heavy smoothing, since a few examples give no estimate of a variance.
    return _fit_label_powerset(
        GaussianNB(var_smoothing=1.0), *_append_negative_example(points, label_matrix)
    )


def fit_decision_tree(points: Array, label_matrix: Array) -> ArrayTransform:
    """Fit a decision tree on the leading principal components."""
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline
    from sklearn.tree import DecisionTreeClassifier

    # Keep only as many axes as the classes span, since a minor one may split them by chance.
    component_count = min(
        label_matrix.shape[1], len(np.unique(label_matrix, axis=0)) - 1, points.shape[1]
    )
    model = make_pipeline(
        PCA(max(component_count, 1), svd_solver="full"),
        DecisionTreeClassifier(criterion="entropy", random_state=0),
    )
    return _fit_label_powerset(model, points, label_matrix)


def _fit_kernel_pca(pairwise_distances: Array) -> ArrayTransform:
    """Return a function that maps (m, n) distances to (m, components) unit vectors."""
    from sklearn.utils.extmath import randomized_svd

    component_count = min(MAX_PCA_COMPONENTS, len(pairwise_distances))
    axes, variances, _ = randomized_svd(
        compute_kernel(pairwise_distances) - UNRELATED_KERNEL_VALUE, component_count, random_state=0
    )
    # Drop the axes that contain only noise, which near-identical examples cause.
    axes = (axes / np.sqrt(variances + 0.1))[:, variances > 0.001]

    def project(distances: Array) -> Array:
        points = ((compute_kernel(distances) - UNRELATED_KERNEL_VALUE) @ axes).astype(np.float64)
        return np.asarray(points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9))

    return project


def _fit_score_function(
    fit_classifier: ClassifierTrainer, pairwise_distances: Array, label_matrix: Array
) -> ArrayTransform:
    """Return a function that maps (m, n) distances to (m, labels) scores."""
    project = _fit_kernel_pca(pairwise_distances)
    has_examples = label_matrix.any(0)
    with warnings.catch_warnings(action="ignore"):  # about convergence and small classes
        predict = fit_classifier(project(pairwise_distances), label_matrix[:, has_examples])

    def compute_scores(distances: Array) -> Array:
        scores = compute_proximity_scores(compute_set_distances(distances, label_matrix))
        scores[:, has_examples] *= predict(project(distances))
        return scores

    return compute_scores


def _cross_validate(
    fit_classifier: ClassifierTrainer, pairwise_distances: Array, label_matrix: Array, folds: Array
) -> Array:
    """Return each example's (n, labels) scores from a classifier trained on the other folds."""
    scores = np.zeros(label_matrix.shape)
    for fold in np.unique(folds):
        is_test, is_train = folds == fold, folds != fold
        if label_matrix[is_train].any():
            compute_scores = _fit_score_function(
                fit_classifier,
                pairwise_distances[np.ix_(is_train, is_train)],
                label_matrix[is_train],
            )
            scores[is_test] = compute_scores(pairwise_distances[np.ix_(is_test, is_train)])
    return scores


def train_scorer(
    fit_classifier: ClassifierTrainer, pairwise_distances: Array, label_matrix: Array
) -> LabelScorer:
    """Train a classifier, and approximate the leave-out scores by k-fold cross-validation."""
    class_indices = compute_class_indices(label_matrix)
    stratified_folds = class_indices.argsort(stable=True).argsort() % FOLD_COUNT
    grouped_folds = np.unique(class_indices, return_inverse=True)[1] % FOLD_COUNT
    return LabelScorer(
        _fit_score_function(fit_classifier, pairwise_distances, label_matrix),
        _cross_validate(fit_classifier, pairwise_distances, label_matrix, stratified_folds),
        _cross_validate(fit_classifier, pairwise_distances, label_matrix, grouped_folds),
    )


SVM = Learner("A support vector machine for each label", partial(train_scorer, fit_svm))
BAYES = Learner("Gaussian naive Bayes", partial(train_scorer, fit_naive_bayes))
NETWORK = Learner(
    "A neural network with one hidden layer", partial(train_scorer, fit_neural_network)
)
TREE = Learner("A decision tree", partial(train_scorer, fit_decision_tree))
