"""Learning a plan within a latency budget, and testing it by cross-validation."""

from functools import partial
from typing import NamedTuple

import numpy as np

from podoba.evaluation.measurement.dataset import METRIC_DECIMALS, EvaluationDataset
from podoba.evaluation.measurement.tuning_examples import build_tuning_examples
from podoba.gateway.progress import ProgressCallback, track_progress
from podoba.gateway.search import planner
from podoba_core.contracts.api.plans import PREVIOUS, Plan, Stage
from podoba_core.contracts.api.search import RankingOptions
from podoba_core.contracts.api.tuning import Tried, Tune, Tuning
from podoba_core.contracts.errors import Invalid
from podoba_core.pipeline.active_descriptors import resolve_descriptor
from podoba_core.vision.arrays import Array
from podoba_core.vision.ranking import forward_selection, retrieval_metrics
from podoba_core.vision.ranking.forward_selection import TuningExamples

FOLD_COUNT = 5
MAX_TEST_QUERIES = 300
# The number of candidates that each stage of a learned plan keeps.
CANDIDATE_COUNT = 300
# The number of searches that measure a plan's latency: during selection, and for the result.
SELECTION_TIMING_SEARCH_COUNT = 6
FINAL_TIMING_SEARCH_COUNT = 22
# A plan's weights are percentages.
MIN_PLAN_WEIGHT = 0.1
MANIFOLD_WEIGHT = 100.0

type _LatencyKey = tuple[frozenset[str], bool]


class _Configuration(NamedTuple):
    """Descriptor weights by name, and whether the `manifold` re-ranker follows."""

    weights: dict[str, float]
    uses_manifold: bool

    @property
    def latency_key(self) -> _LatencyKey:
        """The properties that the plan's latency depends on."""
        return frozenset(self.weights), self.uses_manifold


def _has_single_vector(descriptor_name: str) -> bool:
    embedding = resolve_descriptor(descriptor_name).embedding
    return embedding is not None and not embedding.is_multivector


class _Tuner:
    """Select plans whose searches by `image_ids` take at most `budget_ms`, if that is set."""

    def __init__(
        self, dataset: EvaluationDataset, image_ids: list[str], budget_ms: float | None
    ) -> None:
        self._dataset = dataset
        self._image_ids = image_ids
        self._budget_ms = budget_ms
        self._latencies_ms: dict[_LatencyKey, float] = {}

    def build_plan(self, configuration: _Configuration) -> Plan:
        """Return the plan that ranks by `configuration`.

        Only single-vector descriptors retrieve and build the graph. The others are too slow.
        """
        weights = {
            name: max(MIN_PLAN_WEIGHT, round(100 * weight, 1))
            for name, weight in configuration.weights.items()
        }
        vector_weights = {name: weights[name] for name in weights if _has_single_vector(name)}
        other_weights = {name: weights[name] for name in weights if name not in vector_weights}
        first_descriptor_plan = planner.resolve_plan(
            RankingOptions(using=next(iter(weights))), self._dataset.collection
        )
        retrieval_weights = vector_weights or first_descriptor_plan.stages[0].weights
        rerank_weights = []
        if configuration.uses_manifold and vector_weights:
            rerank_weights.append(vector_weights | {"manifold": MANIFOLD_WEIGHT})
            if other_weights:
                previous_weight = round(MANIFOLD_WEIGHT + sum(vector_weights.values()), 1)
                rerank_weights.append(other_weights | {PREVIOUS: previous_weight})
        elif other_weights or not all(
            resolve_descriptor(name).signature_is_vector for name in vector_weights
        ):
            rerank_weights.append(weights)
        stages = [
            Stage(op="retrieve", using=retrieval_weights, keep=CANDIDATE_COUNT),
            *(Stage(op="rerank", using=using, keep=CANDIDATE_COUNT) for using in rerank_weights),
        ]
        return Plan(summary=f"Learned from {len(self._image_ids)} labelled images", stages=stages)

    def measure_latency(
        self, options: RankingOptions, search_count: int = FINAL_TIMING_SEARCH_COUNT
    ) -> float:
        """Return the median milliseconds of `search_count` searches by evenly spaced images."""
        indices = forward_selection.select_evenly_spaced(
            np.arange(len(self._image_ids)), search_count
        )
        query_ids = [self._image_ids[index] for index in indices]
        return self._dataset.measure_search_milliseconds(options, query_ids)

    def _update_latency(self, configuration: _Configuration, search_count: int) -> float:
        """Measure, cache and return the latency of `configuration` in milliseconds."""
        options = RankingOptions(plan=self.build_plan(configuration))
        latency_ms = self.measure_latency(options, search_count)
        self._latencies_ms[configuration.latency_key] = latency_ms
        return latency_ms

    def _is_within_budget(self, weights: dict[str, float], uses_manifold: bool) -> bool:
        if self._budget_ms is None:
            return True
        configuration = _Configuration(weights, uses_manifold)
        if configuration.latency_key not in self._latencies_ms:
            self._update_latency(configuration, SELECTION_TIMING_SEARCH_COUNT)
        return self._latencies_ms[configuration.latency_key] <= self._budget_ms

    def learn_configuration(self, examples: TuningExamples) -> _Configuration:
        """Return the configuration within the budget that has the best estimated mAP.

        `manifold` takes time too, so a configuration with it may have fewer descriptors.
        """
        fits_without_manifold = partial(self._is_within_budget, uses_manifold=False)
        fits_with_manifold = partial(self._is_within_budget, uses_manifold=True)
        plain_weights = forward_selection.learn_weights(examples, fits_without_manifold)
        if not plain_weights:
            raise Invalid(
                f"no plan searches within {self._budget_ms:g} ms on this machine; "
                f"the fastest took {min(self._latencies_ms.values()):g} ms"
            )
        if fits_with_manifold(plain_weights):
            manifold_weights = plain_weights
        else:
            manifold_weights = forward_selection.learn_weights(examples, fits_with_manifold)
        if any(map(_has_single_vector, manifold_weights)):
            estimate_map = partial(forward_selection.estimate_mean_average_precision, examples)
            if estimate_map(manifold_weights, CANDIDATE_COUNT) > estimate_map(plain_weights):
                return _Configuration(manifold_weights, uses_manifold=True)
        return _Configuration(plain_weights, uses_manifold=False)

    def select_configuration(self, examples: TuningExamples) -> tuple[_Configuration, float]:
        """Return a configuration whose latency a longer measurement confirms, and that latency.

        The loop ends because a latency over the budget is cached, which excludes its
        configuration from the next attempt.
        """
        while True:
            configuration = self.learn_configuration(examples)
            latency_ms = self._update_latency(configuration, FINAL_TIMING_SEARCH_COUNT)
            if self._budget_ms is None or latency_ms <= self._budget_ms:
                return configuration, latency_ms


def _cross_validate(
    dataset: EvaluationDataset,
    tuner: _Tuner,
    image_ids: list[str],
    examples: TuningExamples,
    report_progress: ProgressCallback,
) -> tuple[Array, Array]:
    """Return each test query's average precision with a learned plan, and with the default plan.

    A query's plan is learned without the images of its fold, and then runs as any search does.
    """

    def measure_average_precision(options: RankingOptions, query_index: int) -> float:
        relevant_indices = np.flatnonzero(examples.relevance_matrix[query_index])
        relevant_ids = {image_ids[index] for index in relevant_indices}
        ranked_ids = dataset.rank_images(options, image_ids[query_index], candidate_ids=image_ids)
        relevance = np.array([image_id in relevant_ids for image_id in ranked_ids])
        return retrieval_metrics.compute_average_precision(relevance, len(relevant_ids))

    folds = forward_selection.assign_folds(examples.relevance_matrix, FOLD_COUNT)
    query_indices = examples.select_queries(MAX_TEST_QUERIES)
    options_by_fold = []
    for fold in track_progress(report_progress, "cross-validating", range(FOLD_COUNT)):
        training_examples = examples.select_subset(np.flatnonzero(folds != fold))
        plan = tuner.build_plan(tuner.learn_configuration(training_examples))
        options_by_fold.append(RankingOptions(plan=plan))
    tuned_scores, default_scores = [], []
    for index in track_progress(report_progress, "testing the plan", query_indices):
        tuned_scores.append(measure_average_precision(options_by_fold[folds[index]], index))
        default_scores.append(measure_average_precision(RankingOptions(), index))
    return np.array(tuned_scores), np.array(default_scores)


def tune_plan(
    dataset: EvaluationDataset, request: Tune, report_progress: ProgressCallback
) -> Tuning:
    """Learn a plan from the collection's labels, and compare it with the default plan."""
    default_plan_name = planner.resolve_plan(RankingOptions(), dataset.collection).name
    image_ids, examples, skip_reasons = build_tuning_examples(
        dataset, request.using, report_progress
    )
    tuner = _Tuner(dataset, image_ids, request.budget_ms)
    report_progress("selecting descriptors", 0, None)
    configuration, latency_ms = tuner.select_configuration(examples)
    tuned_scores, default_scores = _cross_validate(
        dataset, tuner, image_ids, examples, report_progress
    )
    gain, margin = forward_selection.compute_paired_gain(tuned_scores, default_scores)
    gain, margin = round(gain, METRIC_DECIMALS), round(margin, METRIC_DECIMALS)
    return Tuning(
        plan=tuner.build_plan(configuration),
        weights={name: round(weight, 3) for name, weight in configuration.weights.items()},
        tuned=Tried(
            name=request.name or "custom",
            map=round(tuned_scores.mean(), METRIC_DECIMALS),
            search_milliseconds=latency_ms,
        ),
        default=Tried(
            name=default_plan_name,
            map=round(default_scores.mean(), METRIC_DECIMALS),
            search_milliseconds=tuner.measure_latency(RankingOptions()),
        ),
        gain=gain,
        margin=margin,
        better=gain > margin,
        images=len(image_ids),
        classes=len({label for image_id in image_ids for label in dataset.labels_by_id[image_id]}),
        queries=len(tuned_scores),
        candidates=list(examples.distances),
        skipped=skip_reasons,
    )
