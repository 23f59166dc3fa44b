"""Retrieval metrics of a plan, with labels or assessors' judgments as the ground truth."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from podoba.evaluation.measurement.dataset import METRIC_DECIMALS, EvaluationDataset
from podoba.gateway.progress import ProgressCallback, track_progress
from podoba.gateway.search import planner
from podoba_core.contracts.api.evaluation import Evaluate, Evaluation, Figures, JudgedHit, Outcome
from podoba_core.contracts.api.jobs import Failure
from podoba_core.contracts.errors import Invalid
from podoba_core.vision.arrays import Array
from podoba_core.vision.ranking import retrieval_metrics
from podoba_core.vision.ranking.judgments import merge_judgments

MAX_WORST_QUERIES = 8
MAX_REPORTED_HITS = 8
MAX_TIMED_QUERIES = 10
PRECISION_CURVE_DEPTHS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 40, 50, 70, 100, 150, 200)


@dataclass(frozen=True)
class _GroundTruth:
    """The queries of an evaluation, and which images are relevant to each.

    Attributes
    ----------
    relevant_counts
        The number of relevant images, by query id.
    is_relevant
        Takes a query id and an image id.
    excluded_images
        The images that were judged but are not searchable.
    """

    description: str
    relevant_counts: dict[str, int]
    is_relevant: Callable[[str, str], bool]
    excluded_images: list[Failure] = field(default_factory=list)


@dataclass(frozen=True)
class _QueryResult:
    """The ranking for one query. `relevance` is (n,) bool, with one value for each rank."""

    query_id: str
    top_ids: list[str]
    relevance: Array
    relevant_count: int

    @property
    def average_precision(self) -> float:
        return retrieval_metrics.compute_average_precision(self.relevance, self.relevant_count)


def _build_label_ground_truth(labels_by_id: Mapping[str, frozenset[str]]) -> _GroundTruth:
    """Return a ground truth in which images that share a label are relevant to each other."""
    label_set_sizes = Counter(labels_by_id.values())
    match_counts = {
        labels: sum(size for other_labels, size in label_set_sizes.items() if labels & other_labels)
        for labels in label_set_sizes
    }
    relevant_counts = {
        query_id: match_counts[labels] - 1  # the query matches itself
        for query_id, labels in labels_by_id.items()
        if match_counts[labels] > 1
    }
    if not relevant_counts or len(frozenset().union(*label_set_sizes)) < 2:
        raise Invalid(
            "evaluation needs at least two classes, and two images in one of them: "
            "put each class in its own directory"
        )

    def is_relevant(query_id: str, image_id: str) -> bool:
        return not labels_by_id[query_id].isdisjoint(labels_by_id.get(image_id, ()))

    return _GroundTruth("labels", relevant_counts, is_relevant)


def _build_judgment_ground_truth(request: Evaluate, searchable_ids: set[str]) -> _GroundTruth:
    """Return the ground truth of the request's merged judgments, limited to `searchable_ids`."""
    judgments = merge_judgments(request.judgements, request.merge, request.strong)
    relevant_ids = {
        query_id: (judgments[query_id] & searchable_ids) - {query_id}
        for query_id in sorted(searchable_ids & judgments.keys())
    }
    relevant_counts = {query_id: len(ids) for query_id, ids in relevant_ids.items() if ids}
    unknown_ids = sorted(set(judgments).union(*judgments.values()) - searchable_ids)
    assessor_count = len(request.judgements)
    assessors = (
        f"{assessor_count} assessors, {request.merge}" if assessor_count > 1 else "1 assessor"
    )
    description = f"{assessors}, {'strong' if request.strong else 'weak'}"
    if not relevant_counts:
        hint = ""
        if unknown_ids:
            hint = f"; {unknown_ids[0]!r} is not the id of a searchable image"
        elif request.strong:
            hint = "; only the highest grade in all the files counts as strong"
        raise Invalid(
            f"by these judgements ({description}), "
            f"no image of the collection is relevant to another{hint}"
        )
    return _GroundTruth(
        description,
        relevant_counts,
        lambda query_id, image_id: image_id in relevant_ids[query_id],
        [Failure(source=image_id, error="judged, but not searchable") for image_id in unknown_ids],
    )


def _compute_mean(values: Iterable[float]) -> float:
    return round(float(np.mean(list(values))), METRIC_DECIMALS)


def _compute_mean_precisions(
    results: Sequence[_QueryResult], depths: Iterable[int]
) -> dict[int, float]:
    return {
        k: _compute_mean(
            retrieval_metrics.compute_precision_at_k(result.relevance, k) for result in results
        )
        for k in depths
    }


def _compute_macro_metrics(
    results: Sequence[_QueryResult], depths: Sequence[int], max_relevant_count: int
) -> Figures:
    """Return each metric's mean over `results`. ANMRR depends on `max_relevant_count`."""

    def average_metric(compute_metric: Callable[..., float], *arguments: int) -> float:
        return _compute_mean(
            compute_metric(result.relevance, result.relevant_count, *arguments)
            for result in results
        )

    return Figures(
        queries=len(results),
        map=average_metric(retrieval_metrics.compute_average_precision),
        precision_at=_compute_mean_precisions(results, depths),
        recall_at={k: average_metric(retrieval_metrics.compute_recall_at_k, k) for k in depths},
        f1_at={k: average_metric(retrieval_metrics.compute_f1_at_k, k) for k in depths},
        anmrr=average_metric(retrieval_metrics.compute_nmrr, max_relevant_count),
        ns=_compute_mean(
            retrieval_metrics.compute_ns_score(result.relevance) for result in results
        ),
        bulls_eye=average_metric(retrieval_metrics.compute_bulls_eye_score),
    )


def _compute_micro_metrics(results: Sequence[_QueryResult], k: int) -> dict[str, float]:
    """Return the precision, recall and F1 of the first `k` hits of all queries together."""
    correct_count = sum(int(result.relevance[:k].sum()) for result in results)
    relevant_count = sum(result.relevant_count for result in results)
    metrics = retrieval_metrics.compute_precision_recall_f1(
        correct_count, k * len(results), relevant_count
    )
    return {name: round(value, METRIC_DECIMALS) for name, value in metrics.items()}


def _build_outcome(dataset: EvaluationDataset, result: _QueryResult) -> Outcome:
    sources = dataset.fetch_sources([result.query_id, *result.top_ids])
    return Outcome(
        id=result.query_id,
        source=sources[result.query_id],
        average_precision=round(result.average_precision, METRIC_DECIMALS),
        hits=[
            JudgedHit(id=image_id, source=sources[image_id], relevant=is_relevant)
            for image_id, is_relevant in zip(
                result.top_ids, result.relevance.tolist(), strict=False
            )
        ],
    )


def _run_query(
    dataset: EvaluationDataset, request: Evaluate, truth: _GroundTruth, query_id: str
) -> _QueryResult:
    ranked_ids = dataset.rank_images(request, query_id)
    relevance = np.array([truth.is_relevant(query_id, image_id) for image_id in ranked_ids], bool)
    return _QueryResult(
        query_id, ranked_ids[:MAX_REPORTED_HITS], relevance, truth.relevant_counts[query_id]
    )


def evaluate_plan(
    dataset: EvaluationDataset, request: Evaluate, report_progress: ProgressCallback
) -> Evaluation:
    """Rank the collection for each query of the ground truth, and return metrics and latencies."""
    plan_name = planner.resolve_plan(request, dataset.collection).name
    labels_by_id = dataset.labels_by_id
    if request.judgements:
        truth = _build_judgment_ground_truth(request, set(labels_by_id))
    else:
        truth = _build_label_ground_truth(labels_by_id)
    query_ids = list(truth.relevant_counts)

    # The first report of a stage is stored synchronously, so it precedes the timer.
    report_progress("ranking", 0, len(query_ids))
    start_time = time.perf_counter()
    results = [
        _run_query(dataset, request, truth, query_id)
        for query_id in track_progress(report_progress, "ranking", query_ids)
    ]
    milliseconds_per_query = (time.perf_counter() - start_time) * 1000 / len(results)

    results_by_label = defaultdict(list)
    for result in results:
        for label in labels_by_id[result.query_id]:
            results_by_label[label].append(result)
    max_relevant_count = max(truth.relevant_counts.values())
    metrics_by_label = {
        label: _compute_macro_metrics(results_by_label[label], request.k, max_relevant_count)
        for label in sorted(results_by_label)
    }
    class_maps = [metrics.map for metrics in metrics_by_label.values()]
    micro_metrics = {k: _compute_micro_metrics(results, k) for k in request.k}
    precision_curves = [
        retrieval_metrics.compute_interpolated_precision(result.relevance, result.relevant_count)
        for result in results
    ]
    curve_depths = [k for k in PRECISION_CURVE_DEPTHS if k < len(labels_by_id)]
    worst_results = sorted(results, key=lambda result: result.average_precision)[:MAX_WORST_QUERIES]
    timed_ids = track_progress(report_progress, "timing searches", query_ids[:MAX_TIMED_QUERIES])
    return Evaluation(
        **dict(_compute_macro_metrics(results, request.k, max_relevant_count)),
        plan=plan_name,
        truth=truth.description,
        images=len(labels_by_id),
        classes=len(frozenset().union(*labels_by_id.values())),
        micro_recall_at={k: metrics["recall"] for k, metrics in micro_metrics.items()},
        micro_f1_at={k: metrics["f1"] for k, metrics in micro_metrics.items()},
        map_over_classes=_compute_mean(class_maps) if class_maps else None,
        precision_by_recall=np.mean(precision_curves, axis=0).round(METRIC_DECIMALS).tolist(),
        precision_by_scope=_compute_mean_precisions(results, curve_depths),
        by_class=metrics_by_label,
        worst=[
            _build_outcome(dataset, result)
            for result in worst_results
            if result.average_precision < 1
        ],
        milliseconds_per_query=round(milliseconds_per_query, 1),
        search_milliseconds=dataset.measure_search_milliseconds(request, timed_ids),
        left_out=truth.excluded_images,
    )
