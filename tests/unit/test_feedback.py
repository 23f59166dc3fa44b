"""Relevance feedback and semantic templates, on synthetic signatures."""

import numpy as np
import pytest

from podoba.gateway.search.presets import PRESET_PLANS
from podoba_core.contracts.errors import Invalid
from podoba_core.vision import registry
from podoba_core.vision.distance.vectors import normalize_rows
from podoba_core.vision.feedback.methods import (
    DEFAULT_FEEDBACK_METHOD,
    FEEDBACK_METHODS,
    FeedbackRanking,
    Judgments,
    select_feedback_descriptors,
    select_informative_rows,
)
from podoba_core.vision.feedback.template import (
    compute_template_confidences,
    compute_template_distances,
    compute_template_threshold,
    fit_template,
)
from podoba_core.vision.feedback.vector_spaces import (
    build_point_set,
    compute_rocchio_signature,
    get_global_embedding,
)
from podoba_core.vision.image import Picture

DESCRIPTORS = registry.get_current_descriptors()
DINO, PATCHES, BIC, LAB, SHAPE = (
    DESCRIPTORS[name] for name in ("dinov2", "dinov2-patches", "bic", "fuzzy-lab", "shape-vector")
)
STORED_NAMES = {descriptor.stored_name for descriptor in DESCRIPTORS.values()}
BASIS = np.eye(DINO.size, dtype=np.float32)
parametrize_methods = pytest.mark.parametrize(
    "method", FEEDBACK_METHODS.values(), ids=FEEDBACK_METHODS
)


@pytest.fixture
def rng():
    return np.random.default_rng(8)


def sample_near(rng, center, count, noise=0.4, size=DINO.size):
    """Return `count` unit vectors scattered around `center`."""
    signatures = center[:size] + noise * rng.normal(size=(count, size)) / size**0.5
    return normalize_rows(signatures).astype(np.float32)


def sample_signatures(rng, descriptor, count):
    """Return `count` valid, mutually unrelated signatures."""
    if descriptor in (BIC, LAB):
        return rng.integers(1, 9, (count, descriptor.size)).astype(np.float32)
    return sample_near(rng, np.zeros(descriptor.size), count, size=descriptor.size)


def build_judgments(relevant, irrelevant=BASIS[:0], has_query=False):
    signatures = np.vstack([relevant, irrelevant])
    return Judgments(
        {DINO: signatures}, np.arange(len(signatures)) < len(relevant), {DINO: 1}, has_query
    )


def rank_without_prior(method, judgments, signatures):
    return method.rank_candidates(judgments, {DINO: signatures}, np.full(len(signatures), np.nan))


@pytest.mark.parametrize("available", [STORED_NAMES, *registry.PROFILES.values()])
def test_descriptor_selection_for_any_plan_is_global_and_adds_no_model(available):
    plans = [
        {name: weight for stage in plan.stages for name, weight in stage.using.items()}
        for plan in PRESET_PLANS.values()
    ]
    for plan in [{}, *plans, *({name: 1} for name in DESCRIPTORS)]:
        weights = select_feedback_descriptors(plan, available)
        selected = [DESCRIPTORS[name] for name in weights]
        assert set(weights) <= set(available)
        assert sum(weights.values()) == pytest.approx(1)
        assert all(map(get_global_embedding, selected))
        assert any(descriptor.embedding for descriptor in selected)
        if plan and not any(DESCRIPTORS[name].model for name in plan if name in DESCRIPTORS):
            assert not any(descriptor.model for descriptor in selected)


def test_descriptor_selection_for_multivector_plan_uses_global_substitute():
    assert "dinov2-patches" in select_feedback_descriptors({"dinov2-parts": 1}, STORED_NAMES)


def test_descriptor_selection_for_text_search_includes_siglip2():
    assert "siglip2" in select_feedback_descriptors({}, STORED_NAMES)


def test_descriptor_selection_for_shape_plan_keeps_most_weight_on_shape():
    assert select_feedback_descriptors({"idsc": 1}, STORED_NAMES)["shape-vector"] > 0.7


def test_descriptor_selection_without_global_descriptor_is_rejected():
    with pytest.raises(Invalid, match="whole images"):
        select_feedback_descriptors({"regions": 1}, ["regions"])


@parametrize_methods
@pytest.mark.parametrize(
    ("relevant_count", "irrelevant_count"), [(0, 0), (0, 1), (0, 6), (1, 0), (1, 1), (9, 0), (5, 7)]
)
@pytest.mark.parametrize("candidate_count", [0, 1, 130])
def test_feedback_round_with_any_input_sizes_gives_valid_result(
    method, relevant_count, irrelevant_count, candidate_count, rng
):
    weights = {DINO: 2, PATCHES: 3, BIC: 1, LAB: 1, SHAPE: 1}
    features = {
        descriptor: sample_signatures(rng, descriptor, relevant_count + irrelevant_count)
        for descriptor in weights
    }
    candidates = {
        descriptor: sample_signatures(rng, descriptor, candidate_count) for descriptor in weights
    }
    features[SHAPE][::2] = candidates[SHAPE][::3] = 0
    judgments = Judgments(
        features, np.arange(relevant_count + irrelevant_count) < relevant_count, weights, False
    )
    probes = method.build_probes(judgments)
    assert bool(probes) == bool(relevant_count)
    assert len(probes) <= 4
    assert sum(probe.neighbor_count for probe in probes) <= 404
    for descriptor, signature, _ in probes:
        assert descriptor.embedding
        assert signature.any()
        assert np.array_equal(descriptor.unpack([descriptor.pack(signature)])[0], signature)
    initial_distances = np.where(
        np.arange(candidate_count) % 2, np.nan, rng.random(candidate_count)
    )
    ranking = method.rank_candidates(judgments, candidates, initial_distances)
    for values in (ranking.distances, ranking.informativeness):
        assert values.shape == (candidate_count,)
        assert (np.isfinite(values) & (values >= 0)).all()
    assert sum(ranking.weights.values()) == pytest.approx(1)
    assert len(set(select_informative_rows(ranking, candidates, 5))) == min(candidate_count, 5)


@parametrize_methods
def test_judgments_separate_classes_equidistant_from_query(method, rng):
    relevant_center, irrelevant_center = BASIS[0] + BASIS[1], BASIS[0] + BASIS[2]
    judgments = build_judgments(
        np.vstack([BASIS[:1], sample_near(rng, relevant_center, 4)]),
        sample_near(rng, irrelevant_center, 4),
        True,
    )
    candidates = np.vstack(
        [sample_near(rng, center, 20) for center in (relevant_center, irrelevant_center, BASIS[9])]
    )
    distances = rank_without_prior(method, judgments, candidates).distances
    assert distances[:20].max() < min(distances[20:].min(), 0.6)
    assert distances[40:].mean() == pytest.approx(1, abs=0.2)
    (probe,) = method.build_probes(judgments)
    assert set(np.argsort(-candidates @ probe.signature)[:20]) == set(range(20))


@parametrize_methods
def test_only_irrelevant_judgments_demote_similar_images_and_keep_prior(method, rng):
    candidates = np.vstack([sample_near(rng, BASIS[0], 5), BASIS[1:11]])
    judgments = build_judgments(BASIS[:0], sample_near(rng, BASIS[0], 3))
    ranking = method.rank_candidates(judgments, {DINO: candidates}, np.linspace(0, 1, 15))
    order = ranking.distances.argsort()
    assert set(order[:10]) == set(range(5, 15))
    assert order[0] < 8 < order[9]


@parametrize_methods
def test_ranking_with_conflicting_judgments_ignores_candidate_order(method, rng):
    signatures, candidates = sample_near(rng, BASIS[0], 3), sample_near(rng, BASIS[0], 40, noise=1)
    candidates[1] = candidates[0]
    judgments = build_judgments(signatures, signatures[:2])
    distances = rank_without_prior(method, judgments, candidates).distances
    assert distances == pytest.approx(
        rank_without_prior(method, judgments, candidates[::-1]).distances[::-1], abs=2e-3
    )
    assert distances[0] == pytest.approx(distances[1], abs=1e-4)


@parametrize_methods
def test_ranking_treats_empty_signature_as_unrelated(method, rng):
    signatures, candidates = (sample_near(rng, BASIS[0], 3, size=SHAPE.size) for _ in range(2))
    signatures[0] = candidates[0] = 0
    judgments = Judgments({SHAPE: signatures}, np.ones(3, bool), {SHAPE: 1}, True)
    distances = method.rank_candidates(judgments, {SHAPE: candidates}, np.full(3, np.nan)).distances
    assert distances[1:].max() < 0.6 < 0.85 < distances[0]


def test_default_method_ranks_two_relevant_classes_above_their_midpoint(rng):
    midpoint = BASIS[0] + BASIS[1]
    relevant = np.vstack([sample_near(rng, BASIS[class_index], 4) for class_index in (0, 1)])
    judgments = build_judgments(relevant, sample_near(rng, midpoint, 3))
    candidates = np.vstack(
        [sample_near(rng, center, 5) for center in (BASIS[0], BASIS[1], midpoint)]
    )
    method = FEEDBACK_METHODS[DEFAULT_FEEDBACK_METHOD]
    distances = rank_without_prior(method, judgments, candidates).distances
    assert distances[:10].max() < distances[10:].min()


def test_reweighting_favors_descriptor_that_separates_judgments(rng):
    separable = np.vstack([sample_near(rng, BASIS[class_index], 6) for class_index in (0, 1)])
    features = {DINO: separable, PATCHES: sample_signatures(rng, PATCHES, 12)}
    judgments = Judgments(features, np.arange(12) < 6, {DINO: 1, PATCHES: 1}, True)
    ranking = FEEDBACK_METHODS["re-weighting"].rank_candidates(judgments, features, np.zeros(12))
    assert ranking.weights["dinov2"] > 0.9


def test_reweighting_discounts_dimension_in_which_relevant_images_vary():
    color = DESCRIPTORS["mean-color"]
    signatures = np.array([(x, y, 50) for y in (50, 70) for x in range(20, 81, 15)], np.float32)
    judgments = Judgments({color: signatures}, np.arange(10) < 5, {color: 1}, False)
    candidates = {color: np.array([(70, 50, 50), (50, 65, 50)], np.float32)}
    varying_axis_distance, constant_axis_distance = (
        FEEDBACK_METHODS["re-weighting"]
        .rank_candidates(judgments, candidates, np.zeros(2))
        .distances
    )
    assert varying_axis_distance < constant_axis_distance


def test_rocchio_signature_of_non_averageable_descriptor_is_medoid():
    descriptor = DESCRIPTORS["color-signature"]
    images = [Picture(np.full((32, 32, 3), gray_level, np.uint8)) for gray_level in (90, 130, 110)]
    signatures = np.array([descriptor.extract_quantized(image) for image in images])
    assert np.array_equal(
        compute_rocchio_signature(descriptor, signatures, np.ones(3) / 3), signatures[2]
    )


def test_point_set_distances_match_embedding_distances(rng):
    for descriptor in (BIC, LAB, DINO):
        signatures, embedding = sample_signatures(rng, descriptor, 6), descriptor.embedding
        points = build_point_set(descriptor, signatures)
        assert points.compute_distances(points) == pytest.approx(
            embedding.compute_distances(signatures, signatures) / embedding.distance_scale, abs=1e-3
        )


def test_select_informative_rows_skips_near_duplicates(rng):
    candidates = {DINO: np.vstack([sample_near(rng, BASIS[0], 4, noise=0.05), BASIS[1:3]])}
    informativeness = np.array([0.8, 0.9, 0.8, 0.8, 0.5, 0.4])
    ranking = FeedbackRanking(np.zeros(6), informativeness, {"dinov2": 1})
    assert select_informative_rows(ranking, candidates, 3).tolist() == [1, 4, 5]


def test_informativeness_is_highest_for_promising_image_unlike_judged_ones(rng):
    relevant = sample_near(rng, BASIS[0], 5)
    signatures = np.vstack([relevant[:1], sample_near(rng, BASIS[0], 1, noise=0.7), BASIS[5:6]])
    ranking = rank_without_prior(
        FEEDBACK_METHODS[DEFAULT_FEEDBACK_METHOD], build_judgments(relevant), signatures
    )
    assert ranking.informativeness.argmax() == 1


@pytest.mark.parametrize("relevant_count", [1, 3, 15])
@pytest.mark.parametrize("unrelated_count", [0, 200])
def test_fitted_template_matches_only_its_class(relevant_count, unrelated_count, rng):
    background = np.vstack(
        [sample_signatures(rng, DINO, unrelated_count), sample_near(rng, BASIS[0], 3)]
    )
    centroids, weights, threshold = fit_template(
        build_judgments(sample_near(rng, BASIS[0], relevant_count)), {DINO: background}
    )
    assert np.array_equal(DINO.unpack([DINO.pack(centroids[DINO])])[0], centroids[DINO])
    test_signatures = np.vstack(
        [sample_near(rng, BASIS[0], 20), sample_near(rng, BASIS[0] + 3 * BASIS[1], 20)]
    )
    is_match = compute_template_distances(centroids, weights, {DINO: test_signatures}) <= threshold
    assert is_match.tolist() == [True] * 20 + [False] * 20


def test_template_threshold_with_dense_background_excludes_near_misses(rng):
    template = ({DINO: BASIS[0]}, {DINO: 1})
    no_judgments = build_judgments(BASIS[:0])
    near_misses = sample_near(rng, BASIS[0] + BASIS[1], 50)
    distances = compute_template_distances(*template, {DINO: near_misses})
    default_threshold = compute_template_threshold(*template, no_judgments, {})
    threshold = compute_template_threshold(*template, no_judgments, {DINO: near_misses})
    assert threshold < distances.min() < distances.max() < default_threshold


def test_template_threshold_with_irrelevant_judgments_excludes_near_misses(rng):
    template = ({DINO: BASIS[0]}, {DINO: 1})
    near_misses = sample_near(rng, BASIS[0] + BASIS[1], 50)
    distances = compute_template_distances(*template, {DINO: near_misses})
    judgments = build_judgments(sample_near(rng, BASIS[0], 5), near_misses[:5])
    assert (
        0.1 < compute_template_threshold(*template, judgments, {DINO: BASIS[:0]}) < distances.min()
    )


def test_template_distance_is_weighted_mean_of_calibrated_distances(rng):
    features = {descriptor: sample_signatures(rng, descriptor, 5) for descriptor in (LAB, SHAPE)}
    features[SHAPE][4] = 0
    lab_distances, shape_distances = (
        descriptor.compute_distances(signatures[:1], signatures)[0] / descriptor.distance_scale
        for descriptor, signatures in features.items()
    )
    shape_distances[4] = 1
    distances = compute_template_distances(
        {descriptor: signatures[0] for descriptor, signatures in features.items()},
        {LAB: 3, SHAPE: 1},
        features,
    )
    assert distances == pytest.approx((3 * lab_distances + shape_distances) / 4, abs=1e-5)


def test_fit_template_without_relevant_image_is_rejected():
    with pytest.raises(Invalid, match="at least one"):
        fit_template(build_judgments(BASIS[:0], BASIS[:2]), {})


def test_fit_template_with_only_empty_signatures_is_rejected():
    judgments = Judgments(
        {SHAPE: np.zeros((1, SHAPE.size), np.float32)}, np.ones(1, bool), {SHAPE: 1}
    )
    with pytest.raises(Invalid, match=SHAPE.empty_reason):
        fit_template(judgments, {})


def test_template_confidence_decreases_to_half_at_threshold():
    values = compute_template_confidences(np.linspace(0, 0.4, 9), 0.4)
    assert (np.diff(values) < 0).all()
    assert values[[0, -1]] == pytest.approx([1, 0.5], abs=0.01)
