"""Selection of descriptors and their weights from labeled images.

Greedy forward selection with replacement, after Caruana, Niculescu-Mizil, Crew and Ksikes,
"Ensemble selection from libraries of models", ICML 2004. Each step blends in the descriptor that
raises mAP most. Here each step tries two sizes, and a new descriptor must bring a minimum gain.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.ranking.manifold import compute_manifold_distances

MAX_STEPS = 14
STEP_SIZES = (0.12, 0.3)
MAX_DESCRIPTORS = 6
# The gains in mAP that justify extracting another descriptor, and changing a weight.
MIN_GAIN_TO_ADD, MIN_GAIN_TO_REWEIGHT = 0.003, 0.0005
# After this many descriptors have exceeded the time budget, no more are added.
MAX_BUDGET_REJECTIONS = 8
MAX_TRAINING_QUERIES, MAX_DIFFUSION_QUERIES = 240, 48
# Sampling takes this many images of a class at a time, so that sampled queries have relevant
# images.
CLASS_SAMPLE_BATCH_SIZE = 6
# A query's distance to itself is set to this, which ranks it last.
EXCLUDED_DISTANCE = np.float32(1e9)


def sample_balanced_indices(classes: Sequence[Hashable], limit: int) -> list[int]:
    """Return up to `limit` indices into `classes`, balanced across classes and deterministic."""
    indices_by_class = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(classes)).tolist():
        indices_by_class[classes[index]].append(index)
    sort_keys = sorted(
        (rank // CLASS_SAMPLE_BATCH_SIZE, len(indices) == 1, class_number, index)
        for class_number, indices in enumerate(indices_by_class.values())
        for rank, index in enumerate(indices)
    )
    return [sort_key[-1] for sort_key in sort_keys[:limit]]


def select_evenly_spaced(indices: Array, limit: int) -> Array:
    """Return up to `limit` evenly spaced elements of `indices`."""
    return np.asarray(
        indices[np.linspace(0, len(indices) - 1, min(limit, len(indices)), dtype=int)]
    )


def compute_average_precisions(distances: Array, is_relevant: Array) -> Array:
    """Compute (m,) average precisions from (m, n) nonnegative distances and a relevance mask.

    Among equal distances, relevant images rank last.
    """
    # Nonnegative floats sort as their bit patterns do. Storing the relevance in the lowest bit
    # avoids an argsort.
    sort_keys = np.asarray(distances, np.float32).view(np.int32) & ~1 | is_relevant
    sort_keys.sort(axis=1)
    rows, ranks = np.divmod(np.flatnonzero((sort_keys & 1).astype(bool)), sort_keys.shape[1])
    relevant_counts = np.bincount(rows, minlength=len(sort_keys))
    hit_counts = np.arange(1, len(rows) + 1) - (relevant_counts.cumsum() - relevant_counts)[rows]
    precision_sums = np.bincount(rows, hit_counts / (ranks + 1), len(sort_keys))
    return np.asarray(precision_sums / np.maximum(relevant_counts, 1))


@dataclass(frozen=True)
class TuningExamples:
    """The n labeled images that weights are learned from.

    Attributes
    ----------
    distances : mapping
        By descriptor name, (n, n) calibrated distances.
    empty_masks : mapping
        By descriptor name, an (n,) mask of the images whose signature is empty.
    relevance_matrix : (n, n) bool array
        Whether two images are relevant to each other. The diagonal is False.
    """

    distances: Mapping[str, Array]
    empty_masks: Mapping[str, Array]
    relevance_matrix: Array

    def select_subset(self, indices: Array) -> TuningExamples:
        """Return the examples at `indices`."""
        pairs = np.ix_(indices, indices)
        return TuningExamples(
            {name: matrix[pairs] for name, matrix in self.distances.items()},
            {name: mask[indices] for name, mask in self.empty_masks.items()},
            self.relevance_matrix[pairs],
        )

    def select_queries(self, limit: int) -> Array:
        """Return the indices of up to `limit` images that have a relevant image."""
        return select_evenly_spaced(np.flatnonzero(self.relevance_matrix.any(1)), limit)

    def compute_answerable_mask(self, names: Sequence[str]) -> Array:
        """Return an (n,) mask of the queries that have a signature for every descriptor."""
        return np.asarray(~np.any([self.empty_masks[name] for name in names], axis=0))


def learn_weights(
    examples: TuningExamples, is_within_budget: Callable[[dict[str, float]], bool] = lambda _: True
) -> dict[str, float]:
    """Return descriptor weights by name, which sum to 1, in descending order.

    `is_within_budget` is called with the proposed weights before a descriptor is added. The result
    is empty if it rejects every single descriptor.
    """
    queries = examples.select_queries(MAX_TRAINING_QUERIES)
    is_relevant = examples.relevance_matrix[queries]
    # Standardize the distances, since a descriptor's effect depends on how much they vary.
    deviations = {name: float(matrix.std()) + 1e-6 for name, matrix in examples.distances.items()}
    standardized = {
        name: matrix[queries] / deviations[name] for name, matrix in examples.distances.items()
    }
    for matrix in standardized.values():
        matrix[np.arange(len(queries)), queries] = EXCLUDED_DISTANCE

    def convert_to_weights(fractions: dict[str, float]) -> dict[str, float]:
        """Convert fractions of standardized distances to weights of calibrated ones."""
        weights = sorted(
            ((fraction / deviations[name], name) for name, fraction in fractions.items()),
            reverse=True,
        )
        total_weight = sum(weight for weight, _ in weights)
        return {name: weight / total_weight for weight, name in weights}

    fractions: dict[str, float] = {}
    fused_distances = np.zeros(is_relevant.shape, np.float32)
    best_score, rejection_count = -1.0, 0
    for _ in range(MAX_STEPS):
        steps = []
        is_full = len(fractions) == MAX_DESCRIPTORS or rejection_count >= MAX_BUDGET_REJECTIONS
        for name in fractions if is_full else standardized:
            is_answerable = examples.compute_answerable_mask([*fractions, name])[queries]
            min_gain = MIN_GAIN_TO_REWEIGHT if name in fractions else MIN_GAIN_TO_ADD
            for step_size in STEP_SIZES if fractions else (1.0,):
                precisions = compute_average_precisions(
                    (1 - step_size) * fused_distances + step_size * standardized[name], is_relevant
                )
                score = float((precisions * is_answerable).mean())
                steps.append((score - min_gain, score, name, step_size))
        # Take the best step that is within the budget.
        for net_score, score, name, step_size in sorted(steps, key=lambda step: -step[0]):
            if net_score <= best_score:
                return convert_to_weights(fractions)
            if name not in fractions and (
                name not in standardized or rejection_count >= MAX_BUDGET_REJECTIONS
            ):
                continue
            new_fractions = {
                other: (1 - step_size) * fraction for other, fraction in fractions.items()
            }
            new_fractions[name] = new_fractions.get(name, 0) + step_size
            if name in fractions or is_within_budget(convert_to_weights(new_fractions)):
                fractions, best_score = new_fractions, score
                fused_distances = (1 - step_size) * fused_distances + step_size * standardized[name]
                break
            del standardized[name]
            if fractions:
                rejection_count += 1
        else:
            break
    return convert_to_weights(fractions)


def estimate_mean_average_precision(
    examples: TuningExamples, weights: Mapping[str, float], diffusion_depth: int = 0
) -> float:
    """Estimate the mAP of `weights` on at most `MAX_DIFFUSION_QUERIES` queries.

    The top `diffusion_depth` hits are re-ranked by the mean of their fused and manifold distances.
    """
    fused = np.sum([weight * examples.distances[name] for name, weight in weights.items()], axis=0)
    queries = examples.select_queries(MAX_DIFFUSION_QUERIES)
    rows = fused[queries]
    for query, row in zip(queries, rows, strict=True):
        row[query] = EXCLUDED_DISTANCE
        if diffusion_depth:
            top_indices = np.argsort(row)[: min(diffusion_depth, len(row) - 1)]
            nodes = np.r_[query, top_indices]
            manifold_distances = compute_manifold_distances(fused[np.ix_(nodes, nodes)])
            reranked = (row[top_indices] + manifold_distances) / 2
            row += reranked.max()  # keeps all other images below the re-ranked ones
            row[top_indices] = reranked
    precisions = compute_average_precisions(rows, examples.relevance_matrix[queries])
    return float((precisions * examples.compute_answerable_mask(list(weights))[queries]).mean())


def assign_folds(relevance_matrix: Array, fold_count: int) -> Array:
    """Return each image's fold index, assigning the members of each class round-robin."""
    class_ids = (relevance_matrix | np.eye(len(relevance_matrix), dtype=bool)).argmax(1)
    order = np.lexsort((class_ids, ~relevance_matrix.any(1)))
    return np.asarray(np.argsort(order) % fold_count)


def compute_paired_gain(after: Array, before: Array) -> tuple[float, float]:
    """Return the mean of `after - before`, and the half-width of its 95% confidence interval."""
    from scipy.special import stdtrit

    gains = after - before
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
    return float(gains.mean()), float(stdtrit(len(gains) - 1, 0.975) * standard_error)
