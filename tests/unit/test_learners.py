"""Label learners on synthetic classes, and their default settings on photos."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from podoba.extraction.models.runner import OnnxModelRunner
from podoba_core.runtime.settings import Settings
from podoba_core.vision import registry
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import (
    compute_cosine_distances,
    compute_manhattan_distances,
)
from podoba_core.vision.image import Picture
from podoba_core.vision.labels import ridge, transfer
from podoba_core.vision.labels.calibration import LabelScorer, fit_calibration
from podoba_core.vision.labels.examples import TrainingExamples
from podoba_core.vision.labels.learners import DEFAULT_DESCRIPTOR_WEIGHTS, DEFAULT_LEARNER, LEARNERS
from tests.support.images import SCENE_NAMES, build_scene_view

pytestmark = pytest.mark.filterwarnings("error")
parametrize_learners = pytest.mark.parametrize("learner", LEARNERS)

DIMENSION_COUNT = 384
COSINE_DESCRIPTOR = Descriptor(
    "cosine", 1, "test", "", DIMENSION_COUNT, np.asarray, compute_cosine_distances, distance_scale=1
)
SCALAR_DESCRIPTOR = Descriptor(
    "line", 1, "test", "", 1, np.asarray, compute_manhattan_distances, distance_scale=10
)
CLASS_CENTERS = np.random.default_rng(0).normal(size=(30, DIMENSION_COUNT))
EMPTY_FEATURES = {COSINE_DESCRIPTOR: np.zeros((0, DIMENSION_COUNT), np.float32)}
MODEL_RUNNER = OnnxModelRunner(Settings(), thread_count=1)


def generate_features(classes, seed=1, noise_std=0.8):
    """Generate one image per item of `classes`, which is a class index or a tuple of them.

    By default, two images of one class are 0.4 apart, and unrelated ones are 1 apart.
    """
    rows = np.array(
        [CLASS_CENTERS[np.atleast_1d(class_indices)].sum(0) for class_indices in classes]
    )
    rows += np.random.default_rng(seed).normal(0, noise_std, rows.shape)
    return {
        COSINE_DESCRIPTOR: (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)
    }


def build_label_matrix(labels, label_count):
    return np.array([np.isin(np.arange(label_count), image_labels) for image_labels in labels])


def fit_model(learner, classes, label_count, labels=None, **options):
    """Fit to synthetic images, labeled by class unless `labels` is given.

    Labels from `label_count` up are dropped.
    """
    label_matrix = build_label_matrix(labels or classes, label_count)
    return LEARNERS[learner].fit(
        generate_features(classes, **options), {COSINE_DESCRIPTOR: 1}, label_matrix
    )


def predict_labels(model, features):
    confidences = model.predict_confidences(features)
    assert ((confidences >= 0) & (confidences <= 1)).all()
    return [np.flatnonzero(row >= 0.5).tolist() for row in confidences]


def generate_unseen_features(*classes):
    return generate_features(classes, seed=2)


@parametrize_learners
@pytest.mark.parametrize(
    ("label_count", "examples_per_label"), [(1, 1), (1, 2), (1, 12), (2, 1), (4, 1), (4, 6)]
)
def test_predict_labels_known_classes_and_rejects_unknown_ones(
    learner, label_count, examples_per_label
):
    model = fit_model(learner, [*range(label_count)] * examples_per_label, label_count)
    expected = [[label] for label in range(label_count)] + [[]] * 10
    assert (
        predict_labels(model, generate_unseen_features(*range(label_count), *range(20, 30)))
        == expected
    )


@parametrize_learners
@pytest.mark.parametrize("noise_std", [0, 0.05])
def test_fit_to_near_identical_examples_generalizes_to_class(learner, noise_std):
    first_images, burst = (
        generate_features([0, 1])[COSINE_DESCRIPTOR],
        generate_features([0, 1] * 8, noise_std=noise_std)[COSINE_DESCRIPTOR],
    )
    burst += np.tile(
        first_images - generate_features([0, 1], noise_std=0)[COSINE_DESCRIPTOR], (8, 1)
    )
    burst /= np.linalg.norm(burst, axis=1, keepdims=True)
    model = LEARNERS[learner].fit(
        {COSINE_DESCRIPTOR: burst}, {COSINE_DESCRIPTOR: 1}, build_label_matrix([0, 1] * 8, 2)
    )
    assert predict_labels(model, generate_unseen_features(0, 1, 2)) == [[0], [1], []]


@parametrize_learners
def test_fit_to_imbalanced_classes_predicts_rare_label(learner):
    model = fit_model(learner, [0] * (500 if learner == DEFAULT_LEARNER else 200) + [1] * 3, 2)
    assert predict_labels(model, generate_unseen_features(0, 1, 2, 3)) == [[0], [1], [], []]


@parametrize_learners
def test_predict_for_mixed_classes_returns_multiple_labels(learner):
    model = fit_model(learner, [0, 1, 2, (0, 1), (1, 2)] * 6, 3)
    assert predict_labels(model, generate_unseen_features((0, 1), (1, 2), 0, 5)) == [
        [0, 1],
        [1, 2],
        [0],
        [],
    ]


@parametrize_learners
def test_predict_returns_universal_label_and_never_unused_label(learner):
    model = fit_model(learner, [0, 1] * 5, 4, labels=[(0, 2), (1, 2)] * 5)
    assert predict_labels(model, generate_unseen_features(0, 1, 5)) == [[0, 2], [1, 2], []]


def test_label_of_many_classes_is_not_predicted_for_unknown_ones():
    model = fit_model(DEFAULT_LEARNER, [*range(20)] * 5, 1, labels=[0] * 100)
    assert predict_labels(model, generate_unseen_features(3, *range(20, 30))) == [[0]] + [[]] * 10


@parametrize_learners
def test_negative_examples_exclude_similar_class(learner):
    similar_class = (0, 0, 1)
    baseline_model = fit_model(learner, [0] * 8, 1)
    assert predict_labels(baseline_model, generate_unseen_features(similar_class)) == [[0]]
    model = fit_model(learner, [0, similar_class] * 8, 1, labels=[0, ()] * 8)
    features = generate_unseen_features(similar_class, 0)
    similar_confidence, labeled_confidence = model.predict_confidences(features)[:, 0]
    assert similar_confidence < 0.5 < labeled_confidence


@parametrize_learners
def test_image_identical_to_example_gets_exactly_its_labels(learner):
    labels = [0] * 8 + [1, (), (0, 1)]
    model = fit_model(learner, [0] * 11, 2, labels=labels)
    assert predict_labels(model, generate_features([0] * 11)) == [[0]] * 8 + [[1], [], [0, 1]]


@parametrize_learners
def test_image_identical_to_several_examples_gets_union_of_labels(learner):
    model = fit_model(learner, [0, 0], 2, labels=[0, 1], noise_std=0)
    assert predict_labels(model, generate_features([0, 5], noise_std=0)) == [[0, 1], []]


@parametrize_learners
@pytest.mark.parametrize("label_count", [0, 2])
def test_fit_without_labeled_examples_predicts_nothing(learner, label_count):
    assert predict_labels(fit_model(learner, [5, 6], label_count), generate_unseen_features(5)) == [
        []
    ]


@parametrize_learners
def test_fit_without_examples_predicts_nothing(learner):
    model = LEARNERS[learner].fit(EMPTY_FEATURES, {COSINE_DESCRIPTOR: 1}, np.zeros((0, 2), bool))
    assert predict_labels(model, generate_unseen_features(5)) == [[]]


@parametrize_learners
def test_predict_without_images_returns_empty_results(learner):
    model = fit_model(learner, [0], 1)
    assert model.predict_confidences(EMPTY_FEATURES).shape == (0, 1)
    assert model.find_nearest_examples(EMPTY_FEATURES, np.zeros((0, 1), bool), 3) == []


@parametrize_learners
def test_confidence_decreases_with_distance_deterministically(learner):
    signatures = np.concatenate(
        [
            generate_features([0], seed=2, noise_std=noise_std)[COSINE_DESCRIPTOR]
            for noise_std in (0.5, 1.2, 2, 9)
        ]
    )
    confidences, refitted_confidences = (
        fit_model(learner, [0, 1] * 4, 2).predict_confidences({COSINE_DESCRIPTOR: signatures})
        for _ in range(2)
    )
    assert np.array_equal(confidences, refitted_confidences)
    assert (np.diff(confidences[:, 0]) < 0).all()


def build_scalar_features(*positions):
    return {SCALAR_DESCRIPTOR: np.array(positions, np.float32)[:, None]}


def test_transfer_scores_match_worked_example():
    label_matrix = build_label_matrix([0, 0, 0, 0, 1], 2)
    examples = TrainingExamples(
        build_scalar_features(0, 1, 2, 30, 8),
        {SCALAR_DESCRIPTOR: 5},
        label_matrix,
        use_exact_distances=True,
    )
    distances = examples.compute_distances(build_scalar_features(3))
    # The nearest examples of label 0 are 0.1, 0.2 and 0.3 away; the one of label 1 is 0.5 away.
    assert transfer.compute_set_distances(distances, label_matrix)[0] == pytest.approx([0.2, 0.5])
    scorer = transfer.train_scorer(examples.compute_distances(examples.features), label_matrix)
    # Label 1 is 0.3 farther than label 0, so it counts as 0.8 away. Scores are (1 - d) / 0.34.
    assert scorer.compute_scores(distances)[0] == pytest.approx([0.8 / 0.34, 0.2 / 0.34])
    # Leaving out the example at 8 leaves none of label 1, and label 0 is 0.7 away.
    assert scorer.leave_one_out_scores[4] == pytest.approx([0.3 / 0.34, 0])


def test_transfer_uses_exact_distance_instead_of_embedding():
    descriptor = replace(SCALAR_DESCRIPTOR, embedding=Embedding(1, "manhattan", 1, np.zeros_like))
    model = LEARNERS["transfer"].fit(
        {descriptor: build_scalar_features(0)[SCALAR_DESCRIPTOR]},
        {descriptor: 1},
        build_label_matrix([0], 1),
    )
    assert predict_labels(model, {descriptor: build_scalar_features(6, 7)[SCALAR_DESCRIPTOR]}) == [
        [0],
        [],
    ]


def test_example_distance_is_weighted_mean_of_calibrated_distances():
    wide_descriptor = replace(SCALAR_DESCRIPTOR, name="wide", distance_scale=100)
    features = {
        SCALAR_DESCRIPTOR: build_scalar_features(0)[SCALAR_DESCRIPTOR],
        wide_descriptor: build_scalar_features(0)[SCALAR_DESCRIPTOR],
    }
    examples = TrainingExamples(
        features,
        {SCALAR_DESCRIPTOR: 3, wide_descriptor: 1},
        build_label_matrix([0], 1),
        use_exact_distances=True,
    )
    distance = examples.compute_distances(
        {
            SCALAR_DESCRIPTOR: build_scalar_features(2)[SCALAR_DESCRIPTOR],
            wide_descriptor: build_scalar_features(60)[SCALAR_DESCRIPTOR],
        }
    )
    assert distance[0, 0] == pytest.approx((3 * 0.2 + 0.6) / 4)


def test_find_nearest_examples_returns_label_members_by_distance():
    label_matrix = build_label_matrix([0, 0, 0, 1, ()], 3)
    model = LEARNERS[DEFAULT_LEARNER].fit(
        build_scalar_features(0, 1, 2, 8, 3), {SCALAR_DESCRIPTOR: 1}, label_matrix
    )
    label_mask = build_label_matrix([(0, 1, 2), (), 0], 3)
    assert model.find_nearest_examples(build_scalar_features(3, 4, 0), label_mask, 2) == [
        {0: [2, 1], 1: [3], 2: []},
        {},
        {0: [0, 1]},
    ]


def test_ridge_closed_form_leave_out_scores_match_refitting():
    classes = np.array([0, 1, (0, 1), 2] * 3, object)
    label_matrix = build_label_matrix(classes, 3)
    features = generate_features(classes, noise_std=0.5)
    examples = TrainingExamples(
        features, {COSINE_DESCRIPTOR: 1}, label_matrix, use_exact_distances=False
    )
    pairwise_distances = examples.compute_distances(features) * 0.6
    scorer = ridge.train_scorer(pairwise_distances, label_matrix)

    def score_left_out(rows):
        training_rows = np.setdiff1d(np.arange(len(label_matrix)), rows)
        refitted_scorer = ridge.train_scorer(
            pairwise_distances[np.ix_(training_rows, training_rows)], label_matrix[training_rows]
        )
        return refitted_scorer.compute_scores(pairwise_distances[np.ix_(rows, training_rows)])

    assert scorer.leave_one_out_scores[[2]] == pytest.approx(score_left_out([2]), abs=1e-4)
    assert scorer.leave_class_out_scores[[3, 7, 11]] == pytest.approx(
        score_left_out([3, 7, 11]), abs=1e-4
    )


def test_ridge_with_indefinite_kernel_predicts_correct_labels():
    def compute_erratic_distances(queries, candidates):
        distances = compute_cosine_distances(queries, candidates)
        return distances * (1 + 0.4 * np.sin(5000 * distances))

    descriptor, classes = (
        replace(COSINE_DESCRIPTOR, compute_distances=compute_erratic_distances),
        [0, 1, 2] * 60,
    )
    features = {descriptor: generate_features(classes)[COSINE_DESCRIPTOR]}
    model = LEARNERS["ridge"].fit(features, {descriptor: 1}, build_label_matrix(classes, 3))
    assert (
        predict_labels(
            model, {descriptor: generate_unseen_features(*[0, 1, 2] * 5)[COSINE_DESCRIPTOR]}
        )
        == [[0], [1], [2]] * 5
    )


def test_calibration_threshold_rises_when_unknown_classes_score_high():
    label_matrix = build_label_matrix([*range(20)] * 5, 20)
    confused_labels = np.roll(label_matrix, 1, axis=1)
    distinct_calibration, similar_calibration = (
        fit_calibration(LabelScorer(abs, label_matrix * 2, confused_labels * score), label_matrix)
        for score in (0.3, 1.4)
    )
    assert distinct_calibration.threshold == pytest.approx(1, abs=0.05)
    assert 1.4 < similar_calibration.threshold < 2


@cache
def extract_scene_signatures(descriptor_name, view_index):
    descriptor = registry.named(descriptor_name)
    images = (Picture(np.asarray(build_scene_view(scene, view_index))) for scene in SCENE_NAMES)
    return descriptor.unpack(
        [MODEL_RUNNER.extract_signatures(image, [descriptor])[descriptor.key] for image in images]
    )


@pytest.mark.parametrize("descriptor_name", ["bic", "fuzzy-lab", "fuzzy-lab-mean", "gist"])
@pytest.mark.parametrize("learner", [DEFAULT_LEARNER, "transfer"])
def test_classic_descriptor_labels_unseen_view_of_scene(learner, descriptor_name):
    descriptor, label_matrix = registry.named(descriptor_name), np.eye(len(SCENE_NAMES), dtype=bool)
    model = LEARNERS[learner].fit(
        {descriptor: extract_scene_signatures(descriptor_name, 0)}, {descriptor: 1}, label_matrix
    )
    assert predict_labels(model, {descriptor: extract_scene_signatures(descriptor_name, 1)}) == [
        [0],
        [1],
        [2],
        [3],
    ]


@pytest.mark.parametrize("weights_by_name", DEFAULT_DESCRIPTOR_WEIGHTS, ids="+".join)
def test_default_weights_with_one_example_per_label_match_only_its_scene(weights_by_name):
    weights = {registry.named(name): weight for name, weight in weights_by_name.items()}
    examples = {
        descriptor: extract_scene_signatures(descriptor.name, 0)[[1, 3]] for descriptor in weights
    }
    model = LEARNERS[DEFAULT_LEARNER].fit(examples, weights, build_label_matrix([0, 1], 2))
    features = {descriptor: extract_scene_signatures(descriptor.name, 1) for descriptor in weights}
    assert predict_labels(model, features) == [[], [0], [], [1]]


def test_every_profile_has_default_descriptors():
    for names in registry.PROFILES.values():
        assert any(
            weights_by_name.keys() <= set(names) for weights_by_name in DEFAULT_DESCRIPTOR_WEIGHTS
        )


def test_default_learner_imports_neither_scikit_learn_nor_scipy():
    script = """
import sys, numpy as np
from podoba_core.vision.color.bic import BIC
from podoba_core.vision.labels.learners import DEFAULT_LEARNER, LEARNERS
features = {BIC: np.eye(2, BIC.size)}
model = LEARNERS[DEFAULT_LEARNER].fit(features, {BIC: 1}, np.eye(2, dtype=bool))
model.predict_confidences(features)
assert not {"sklearn", "scipy"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
