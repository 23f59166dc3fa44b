"""The training data for tuning: each descriptor's distances among a sample of labeled images."""

import time
from collections.abc import Sequence

import numpy as np

from podoba.evaluation.measurement.dataset import EvaluationDataset
from podoba.gateway.progress import ProgressCallback, track_progress
from podoba.gateway.search import planner
from podoba_core.contracts import limits
from podoba_core.contracts.api.search import RankingOptions
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.errors import Invalid
from podoba_core.pipeline.active_descriptors import resolve_descriptor
from podoba_core.pipeline.signatures import fetch_signatures
from podoba_core.vision import registry
from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.ranking.forward_selection import TuningExamples, sample_balanced_indices

# A descriptor is skipped if one distance takes longer. One that the user requested may be slower.
MAX_PAIR_SECONDS = 10e-6
MAX_REQUESTED_PAIR_SECONDS = 200e-6
TIMING_QUERY_COUNT = 4
TIMING_CANDIDATE_COUNT = 200
DISTANCE_BATCH_SIZE = 50
MIN_QUERY_COUNT = 10


def _is_default_candidate(descriptor: Descriptor, collection: Collection) -> bool:
    """Return whether tuning tries `descriptor` when the request names no descriptors."""
    if descriptor.variant_of and descriptor.is_jit_compiled:  # always too slow
        return False
    required_names = planner.list_required_descriptors(descriptor.name, None)
    return all(resolve_descriptor(name).stored_name in collection.active for name in required_names)


def _resolve_candidate_descriptors(
    collection: Collection, requested_names: Sequence[str]
) -> dict[str, Descriptor]:
    names = requested_names or [
        name
        for name, descriptor in registry.get_current_descriptors().items()
        if _is_default_candidate(descriptor, collection)
    ]
    return {
        name: planner.resolve_plan(RankingOptions(using=name), collection).descriptors[name]
        for name in names
    }


def _sample_labeled_ids(dataset: EvaluationDataset) -> list[str]:
    labeled_ids = [image_id for image_id, labels in dataset.labels_by_id.items() if labels]
    label_sets = [dataset.labels_by_id[image_id] for image_id in labeled_ids]
    indices = sample_balanced_indices(label_sets, limits.MAX_TUNING_IMAGES)
    return [labeled_ids[index] for index in indices]


def _fetch_nonempty_signatures(
    dataset: EvaluationDataset, descriptor: Descriptor, image_ids: list[str]
) -> tuple[Array, Array]:
    """Return the (m, size) signatures that are not empty, and their (n,) bool mask in the ids."""
    stored = fetch_signatures(dataset.bus, dataset.collection.name, image_ids, [descriptor.key])
    packed_by_id = {
        image_id: signatures[descriptor.key]
        for image_id, signatures in stored.items()
        if not descriptor.is_empty(signatures[descriptor.key])
    }
    return descriptor.unpack(list(packed_by_id.values())), np.isin(image_ids, list(packed_by_id))


def _measure_pair_seconds(descriptor: Descriptor, signatures: Array) -> float:
    """Return the CPU time of one distance: the faster of two runs, as the first may compile."""
    candidates = np.resize(signatures, (TIMING_CANDIDATE_COUNT, descriptor.size))
    durations = []
    for _ in range(2):
        start_time = time.thread_time()
        descriptor.compute_distances(candidates[:TIMING_QUERY_COUNT], candidates)
        durations.append(time.thread_time() - start_time)
    return min(durations) / (TIMING_QUERY_COUNT * TIMING_CANDIDATE_COUNT)


def _compute_calibrated_distances(
    descriptor: Descriptor, signatures: Array, has_signature: Array
) -> Array:
    """Return the (n, n) float32 distances, divided by the descriptor's `distance_scale`.

    `signatures` has one row for each true value of the (n,) mask `has_signature`. The other
    images are at distance 1 from all, as in a search.
    """
    boundaries = range(DISTANCE_BATCH_SIZE, len(signatures), DISTANCE_BATCH_SIZE)
    raw_distances = np.concatenate(
        [
            descriptor.compute_distances(batch, signatures)
            for batch in np.split(signatures, boundaries)
        ]
    )
    distances = np.ones((len(has_signature), len(has_signature)), np.float32)
    distances[np.ix_(has_signature, has_signature)] = np.abs(
        np.nan_to_num(raw_distances / descriptor.distance_scale, nan=1)
    )
    return distances


def _build_relevance_matrix(label_sets: Sequence[frozenset[str]]) -> Array:
    """Return the (n, n) bool matrix of which different images share a label."""
    image_count = len(label_sets)
    rows = [[not labels.isdisjoint(other) for other in label_sets] for labels in label_sets]
    relevance = np.array(rows, bool).reshape(image_count, image_count)
    np.fill_diagonal(relevance, False)
    return relevance


def _validate_relevance_matrix(relevance: Array) -> None:
    """Raise `Invalid` if there are too few queries, or all images are relevant to each other."""
    relevant_counts = relevance.sum(1)
    query_count = np.count_nonzero(relevant_counts)
    if query_count < MIN_QUERY_COUNT or relevant_counts.min() == len(relevance) - 1:
        raise Invalid(
            f"tuning needs at least two classes, and {MIN_QUERY_COUNT} images that have a "
            "classmate: put each class in its own directory, or give a table of labels"
        )


def build_tuning_examples(
    dataset: EvaluationDataset, requested_names: Sequence[str], report_progress: ProgressCallback
) -> tuple[list[str], TuningExamples, dict[str, str]]:
    """Sample the labeled images, and compute their distances by each candidate descriptor.

    The candidates are `requested_names` or, if that is empty, those that the collection has.

    Returns
    -------
    image_ids
        The sampled images that at least one descriptor describes.
    examples
        Their distances and relevance, in the order of `image_ids`.
    skip_reasons
        Why a candidate descriptor was skipped, by its name.
    """
    descriptors = _resolve_candidate_descriptors(dataset.collection, requested_names)
    image_ids = _sample_labeled_ids(dataset)
    relevance = _build_relevance_matrix([dataset.labels_by_id[image_id] for image_id in image_ids])
    _validate_relevance_matrix(relevance)
    max_pair_seconds = MAX_REQUESTED_PAIR_SECONDS if requested_names else MAX_PAIR_SECONDS
    distances, empty_masks, skip_reasons = {}, {}, {}
    for name in track_progress(report_progress, "comparing images", descriptors):
        descriptor = descriptors[name]
        signatures, has_signature = _fetch_nonempty_signatures(dataset, descriptor, image_ids)
        if len(signatures) < MIN_QUERY_COUNT:
            skip_reasons[name] = "they describe too few images"
        elif _measure_pair_seconds(descriptor, signatures) > max_pair_seconds:
            skip_reasons[name] = "they compare too slowly"
        else:
            distances[name] = _compute_calibrated_distances(descriptor, signatures, has_signature)
            empty_masks[name] = ~has_signature
    if not distances:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in skip_reasons.items())
        raise Invalid(f"every candidate descriptor was skipped ({reasons})")
    described_indices = np.flatnonzero(~np.all(list(empty_masks.values()), axis=0))
    examples = TuningExamples(distances, empty_masks, relevance).select_subset(described_indices)
    _validate_relevance_matrix(examples.relevance_matrix)
    return [image_ids[index] for index in described_indices], examples, skip_reasons
