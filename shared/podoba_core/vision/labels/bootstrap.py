"""An ensemble that averages several classifiers trained on the same examples.

After Feng and Chua, "A bootstrapping approach to annotating large image collection", MIR 2003.
Their classifiers also co-train on unlabeled images. These use only the examples, so that an image's
labels do not depend on the rest of the collection.
"""

from functools import partial

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.labels.base import Learner
from podoba_core.vision.labels.classifiers import (
    ArrayTransform,
    fit_naive_bayes,
    fit_neural_network,
    fit_svm,
    train_scorer,
)


def fit_ensemble(points: Array, label_matrix: Array) -> ArrayTransform:
    """Fit an SVM, naive Bayes and a neural network, and return the mean of their predictions."""
    predictors = [
        fit_classifier(points, label_matrix)
        for fit_classifier in (fit_svm, fit_naive_bayes, fit_neural_network)
    ]
    return lambda new_points: np.mean([predict(new_points) for predict in predictors], axis=0)


BOOTSTRAP = Learner(
    "The SVM, Bayes and the network decide together", partial(train_scorer, fit_ensemble)
)
