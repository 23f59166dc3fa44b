"""Retrieval metrics for one query.

In each function, `is_relevant` is a bool array over the results, best first, without the query
itself. `relevant_count` is the number of relevant images in the whole collection.
"""

import numpy as np

from podoba_core.vision.arrays import Array


def compute_average_precision(is_relevant: Array, relevant_count: int) -> float:
    """Compute the mean precision at the relevant images. One that is not retrieved counts as 0."""
    ranks = np.flatnonzero(is_relevant) + 1
    return float((np.arange(1, len(ranks) + 1) / ranks).sum() / relevant_count)


def compute_precision_at_k(is_relevant: Array, k: int) -> float:
    """Compute the fraction of the top `k` results that is relevant."""
    return float(is_relevant[:k].sum() / k)


def compute_recall_at_k(is_relevant: Array, relevant_count: int, k: int) -> float:
    """Compute the fraction of the relevant images that is in the top `k` results."""
    return float(is_relevant[:k].sum() / relevant_count)


def compute_f1_at_k(is_relevant: Array, relevant_count: int, k: int) -> float:
    """Compute the harmonic mean of the precision and the recall at `k`."""
    return float(2 * is_relevant[:k].sum() / (k + relevant_count))


def compute_interpolated_precision(is_relevant: Array, relevant_count: int) -> Array:
    """Compute the maximum precision at a recall of at least 0, 0.1, ..., 1, as trec_eval does."""
    ranks = np.flatnonzero(is_relevant) + 1
    precisions = np.zeros(relevant_count)
    precisions[: len(ranks)] = np.arange(1, len(ranks) + 1) / ranks
    required_hits = np.maximum(1, (np.arange(11) * relevant_count + 9) // 10)  # rounded up
    return np.asarray(np.maximum.accumulate(precisions[::-1])[::-1][required_hits - 1])


def compute_nmrr(is_relevant: Array, relevant_count: int, max_relevant_count: int) -> float:
    """Compute MPEG-7's normalized modified retrieval rank, whose mean over queries is ANMRR.

    0 is best, and 1 means that no relevant image is within the rank window. `max_relevant_count` is
    the greatest `relevant_count` of any query.
    """
    window = min(4 * relevant_count, 2 * max_relevant_count)
    ranks = np.flatnonzero(is_relevant[:window]) + 1
    penalty_rank = 1.25 * window
    ideal_mean_rank = (1 + relevant_count) / 2
    mean_rank = (ranks.sum() + penalty_rank * (relevant_count - len(ranks))) / relevant_count
    return float((mean_rank - ideal_mean_rank) / (penalty_rank - ideal_mean_rank))


def compute_ns_score(is_relevant: Array) -> float:
    """Compute Nistér and Stewénius's score: class members in the top four, including the query."""
    return float(1 + is_relevant[:3].sum())


def compute_bulls_eye_score(is_relevant: Array, relevant_count: int) -> float:
    """Compute the fraction of the class ranked within twice its size, including the query."""
    class_size = relevant_count + 1
    return float((1 + is_relevant[: 2 * class_size - 1].sum()) / class_size)


def compute_precision_recall_f1(
    correct_count: int, predicted_count: int, expected_count: int
) -> dict[str, float]:
    """Compute precision, recall and F1 from counts. With no predictions, the precision is 0."""
    return {
        "precision": correct_count / max(1, predicted_count),
        "recall": correct_count / max(1, expected_count),
        "f1": 2 * correct_count / max(1, predicted_count + expected_count),
    }
