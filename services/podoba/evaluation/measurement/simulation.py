"""Scoring of relevance feedback with a simulated user who judges hits by their labels."""

import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from podoba.evaluation.measurement.dataset import EvaluationDataset
from podoba.gateway.progress import ProgressCallback, track_progress
from podoba.gateway.search.feedback_ranker import FeedbackRanker, resolve_feedback_method
from podoba_core.contracts.api.evaluation import Assess, Assessment
from podoba_core.contracts.api.search import Search
from podoba_core.contracts.errors import Invalid

ERROR_COUNT_DECIMALS = 3


def _count_page_errors(
    pages: list[list[str]], relevant_ids: set[str], page_size: int
) -> list[tuple[int, int]]:
    """Return (misses, false positives) for each page.

    Misses are the relevant images that the page had room for, and that neither it nor an earlier
    page contains.
    """
    error_counts = []
    remaining_count = len(relevant_ids)
    for page in pages:
        correct_count = len(relevant_ids.intersection(page))
        miss_count = min(page_size, remaining_count) - correct_count
        error_counts.append((miss_count, len(page) - correct_count))
        remaining_count -= correct_count
    return error_counts


def _simulate_session(
    ranker: FeedbackRanker, relevant_ids: set[str], request: Assess
) -> tuple[list[list[str]], list[float]]:
    """Judge every hit of each page, and request the next page with all judgments so far.

    Returns the ids on each page, starting with the initial ranking's, and the latency of each
    round in milliseconds.
    """
    pages = [[hit.id for hit in ranker.initial_query.initial_ranking[: request.shown]]]
    latencies = []
    for _ in range(request.rounds):
        judged_ids = [image_id for page in pages for image_id in page]
        round_ranker = replace(
            ranker,
            relevant_ids=[image_id for image_id in judged_ids if image_id in relevant_ids],
            irrelevant_ids=[image_id for image_id in judged_ids if image_id not in relevant_ids],
        )
        start_time = time.perf_counter()
        ranking = round_ranker.rank_candidates(request.shown)
        latencies.append(1000 * (time.perf_counter() - start_time))
        pages.append([candidate.id for candidate in ranking[: request.shown]])
    return pages, latencies


def _summarize_errors(
    baseline_errors: Sequence[list[tuple[int, int]]],
    feedback_errors: Sequence[list[tuple[int, int]]],
) -> dict[str, float]:
    """Return each round's mean error counts, from those of each session's pages."""
    baseline_means = np.mean(baseline_errors, axis=0).tolist()
    feedback_means = np.mean(feedback_errors, axis=0).tolist()
    metrics = {"first_misses": baseline_means[0][0]}
    for number in range(1, len(baseline_means)):
        baseline_misses, baseline_false_positives = baseline_means[number]
        misses, false_positives = feedback_means[number]
        metrics[f"round_{number}_misses_without"] = baseline_misses
        metrics[f"round_{number}_misses"] = misses
        if baseline_misses:
            metrics[f"round_{number}_fewer"] = 1 - misses / baseline_misses
        metrics[f"round_{number}_wrong_without"] = baseline_false_positives
        metrics[f"round_{number}_wrong"] = false_positives
    return {name: round(value, ERROR_COUNT_DECIMALS) for name, value in metrics.items()}


def assess_feedback(
    dataset: EvaluationDataset, request: Assess, report_progress: ProgressCallback
) -> Assessment:
    """Simulate one session for each query and target label, and return its mean errors.

    A page has only images that are not judged yet. Its baseline is the same page of the ranking
    without feedback.
    """
    method_name = resolve_feedback_method(request.feedback)
    labels_by_id, page_size = dataset.labels_by_id, request.shown
    ids_by_label = defaultdict(set)
    for image_id, labels in labels_by_id.items():
        for label in labels:
            ids_by_label[label].add(image_id)
    depth = page_size * (request.rounds + 1)
    queries = (labels_by_id if request.wanted is None else request.wanted).items()
    baseline_errors, feedback_errors, latencies = [], [], []
    for query_id, query_labels in track_progress(report_progress, "simulating feedback", queries):
        target_labels = sorted(
            label for label in query_labels if 1 < len(ids_by_label[label]) < len(labels_by_id)
        )
        if not (target_labels and query_id in labels_by_id):
            continue
        search = Search(
            id=query_id, plan=request.plan, using=request.using, feedback=method_name, limit=depth
        )
        ranker = dataset.build_feedback_ranker(search)
        initial_ids = [hit.id for hit in ranker.initial_query.initial_ranking]
        baseline_pages = [
            initial_ids[start : start + page_size] for start in range(0, depth, page_size)
        ]
        for label in target_labels:
            relevant_ids = ids_by_label[label] - {query_id}
            feedback_pages, round_latencies = _simulate_session(ranker, relevant_ids, request)
            baseline_errors.append(_count_page_errors(baseline_pages, relevant_ids, page_size))
            feedback_errors.append(_count_page_errors(feedback_pages, relevant_ids, page_size))
            latencies += round_latencies
    if not feedback_errors:
        raise Invalid("scoring feedback needs at least two classes, and two images in one of them")
    metrics = {
        "queries": len(feedback_errors),
        **_summarize_errors(baseline_errors, feedback_errors),
        "round_milliseconds": round(statistics.median(latencies), 1),
    }
    return Assessment(
        task="feedback", method=method_name, images=len(labels_by_id), figures=metrics
    )
