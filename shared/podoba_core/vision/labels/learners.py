"""The registry of label learners, and their defaults."""

from podoba_core.vision.labels.base import FittedLabelModel, Learner
from podoba_core.vision.labels.bootstrap import BOOTSTRAP
from podoba_core.vision.labels.classifiers import BAYES, NETWORK, SVM, TREE
from podoba_core.vision.labels.examples import Features
from podoba_core.vision.labels.ridge import RIDGE
from podoba_core.vision.labels.transfer import TRANSFER

__all__ = [
    "DEFAULT_DESCRIPTOR_WEIGHTS",
    "DEFAULT_LEARNER",
    "LEARNERS",
    "MAX_TRAINING_EXAMPLES",
    "Features",
    "FittedLabelModel",
    "Learner",
]

LEARNERS: dict[str, Learner] = {
    "ridge": RIDGE,
    "transfer": TRANSFER,
    "svm": SVM,
    "bayes": BAYES,
    "network": NETWORK,
    "tree": TREE,
    "bootstrap": BOOTSTRAP,
}
DEFAULT_LEARNER = "ridge"

# In order of preference. The first set that the collection has completely is used.
DEFAULT_DESCRIPTOR_WEIGHTS: list[dict[str, float]] = [
    {"dinov2": 3, "dinov2-patches": 1},
    {"dinov2": 1},
    {"bic": 1, "fuzzy-lab": 1, "gist": 1},
]

# The default learner takes cubic time and quadratic memory in the number of examples.
MAX_TRAINING_EXAMPLES = 2500
