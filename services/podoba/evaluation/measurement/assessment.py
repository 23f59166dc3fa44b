"""Scoring of duplicate detection, label prediction, and text and concept search by labels."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import batched, chain
from math import comb

import numpy as np

from podoba.evaluation.measurement.dataset import (
    METRIC_DECIMALS,
    fetch_collection,
    fetch_given_labels,
)
from podoba.gateway.feedback.label_prediction import fetch_labeler_predictions
from podoba.gateway.progress import ProgressCallback, track_progress
from podoba.gateway.search.concept_ranker import ConceptRanker, build_ontology
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts.api.duplicates import GroupPage
from podoba_core.contracts.api.evaluation import Assess, Assessment
from podoba_core.contracts.api.labels import Labeller
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.filters import build_clauses
from podoba_core.contracts.rpc import extraction, indexing
from podoba_core.pipeline.active_descriptors import get_active_descriptors
from podoba_core.runtime.bus import Bus
from podoba_core.vision.learned.siglip2 import SIGLIP2
from podoba_core.vision.ranking.retrieval_metrics import (
    compute_average_precision,
    compute_precision_at_k,
    compute_precision_recall_f1,
)

PREDICTION_BATCH_SIZE = 500


def _round_metrics(metrics: Mapping[str, float]) -> dict[str, int | float]:
    return {
        name: value if isinstance(value, int) else round(float(value), METRIC_DECIMALS)
        for name, value in metrics.items()
    }


def _count_pairs(group_sizes: Iterable[int]) -> int:
    return sum(comb(size, 2) for size in group_sizes)


def assess_duplicates(
    bus: Bus,
    collection_name: str,
    request: Assess,
    pages: Iterable[GroupPage],
    report_progress: ProgressCallback,
) -> Assessment:
    """Compute the pairwise precision and recall of the duplicate groups in `pages`.

    Images with the same labels are true copies. The metric `strays` counts the images that are
    in a group although they have no copy.
    """
    # An unlabeled image is a class of its own.
    class_by_id = {
        image_id: labels or image_id
        for image_id, labels in fetch_given_labels(bus, collection_name).items()
    }
    class_sizes = Counter(class_by_id.values())
    expected_pair_count = _count_pairs(class_sizes.values())
    if not expected_pair_count:
        raise Invalid("no two images share a label, so there is no ground truth for copies")
    groups: list[list[frozenset[str] | str]] = []  # the class of each member
    for page in pages:
        report_progress("reading groups", len(groups), None)
        if page.unchecked:
            raise Invalid(
                f"{page.unchecked} images are not checked for copies; start that job first"
            )
        for group in page.groups:
            groups.append([class_by_id.get(member.id, member.id) for member in group.members])
    correct_pair_count = sum(_count_pairs(Counter(classes).values()) for classes in groups)
    metrics = compute_precision_recall_f1(
        correct_pair_count, _count_pairs(map(len, groups)), expected_pair_count
    )
    metrics["groups"] = len(groups)
    metrics["strays"] = sum(class_sizes[image_class] == 1 for image_class in chain(*groups))
    return Assessment(
        task="copies",
        method=request.method,
        images=len(class_by_id),
        figures=_round_metrics(metrics),
    )


def _compute_label_metrics(
    predicted: Mapping[str, set[str]], expected: Mapping[str, frozenset[str]]
) -> dict[str, float]:
    """Return micro- and macro-averaged metrics for the labels of each image id."""
    correct_counts = Counter(
        label for image_id, labels in predicted.items() for label in labels & expected[image_id]
    )
    predicted_counts = Counter(chain.from_iterable(predicted.values()))
    expected_counts = Counter(chain.from_iterable(expected.values()))
    metrics = compute_precision_recall_f1(
        correct_counts.total(), predicted_counts.total(), expected_counts.total()
    )
    metrics_by_label = [
        compute_precision_recall_f1(correct_counts[label], predicted_counts[label], expected_count)
        for label, expected_count in expected_counts.items()
    ]
    for name in metrics_by_label[0]:
        metrics[f"macro_{name}"] = float(np.mean([row[name] for row in metrics_by_label]))
    labeled_image_count = sum(1 for labels in expected.values() if labels)
    metrics["right_per_image"] = correct_counts.total() / labeled_image_count
    unknown_predictions = [
        labels for image_id, labels in predicted.items() if not expected[image_id]
    ]
    if unknown_predictions:
        false_positive_count = sum(1 for labels in unknown_predictions if labels)
        metrics["unknown_labelled"] = false_positive_count / len(unknown_predictions)
    return metrics


def assess_labels(
    bus: Bus,
    image_reader: StoredImageReader,
    collection_name: str,
    labeler: Labeller | None,
    report_progress: ProgressCallback,
) -> Assessment:
    """Score the labels that `labeler` predicts for the images outside its examples.

    An image that has none of the predictable labels is unknown, and should get no prediction.
    """
    if labeler is None or not (labeler.examples or labeler.words):
        raise Invalid("the task 'labels' requires a `labeller` with `words` or `examples`")
    training_labels = {}
    if labeler.examples:
        training_labels = fetch_given_labels(bus, collection_name, *build_clauses(labeler.examples))
    predictable_labels = frozenset(labeler.words).union(*training_labels.values())
    expected = {
        image_id: labels & predictable_labels
        for image_id, labels in fetch_given_labels(bus, collection_name).items()
        if image_id not in training_labels
    }
    if not any(expected.values()):
        raise Invalid("no image outside `examples` has a label that the labeller can predict")
    predicted: dict[str, set[str]] = {}
    batches = list(batched(expected, PREDICTION_BATCH_SIZE))
    for image_ids in track_progress(report_progress, "labelling", batches):
        records = image_reader.fetch_records(collection_name, image_ids)
        images = [record.to_info() for record in records.values()]
        response = fetch_labeler_predictions(bus, collection_name, labeler, images)
        for image, predictions in zip(images, response.labels, strict=True):
            predicted[image.id] = {prediction.label for prediction in predictions}
    metrics = _compute_label_metrics(predicted, expected)
    return Assessment(
        task="labels", method=response.method, images=len(expected), figures=_round_metrics(metrics)
    )


def _rank_by_text_embedding(
    bus: Bus, collection_name: str, descriptor_key: str, text: str, limit: int
) -> list[str]:
    """Return the ids of the `limit` images nearest to the embedding of `text`, nearest first."""
    (signature,) = bus.call(
        extraction.EMBED_TEXT,
        extraction.EmbedTextRequest(texts=[text]),
        timeout=extraction.MODEL_TIMEOUT_SECONDS,
    ).signatures
    request = indexing.RetrieveRequest(
        collection=collection_name, signatures={descriptor_key: signature}, clauses=[], limit=limit
    )
    neighbors = bus.call(indexing.RETRIEVE, request)
    return [image_id for _, image_id in sorted(zip(neighbors.ranks, neighbors.ids, strict=True))]


def assess_text_search(
    bus: Bus, collection_name: str, request: Assess, report_progress: ProgressCallback
) -> Assessment:
    """Score text search with each label as a query.

    Only the embedding is used, because file names and captions could leak the labels.
    """
    collection = fetch_collection(bus, collection_name)
    descriptor_key = get_active_descriptors(collection, [SIGLIP2.name])[SIGLIP2.name].key
    labels_by_id = fetch_given_labels(bus, collection_name)
    class_sizes = Counter(chain.from_iterable(labels_by_id.values()))
    if len(class_sizes) < 2:
        raise Invalid(
            f"evaluation needs at least two classes, got {len(class_sizes)}: "
            "put each class in its own directory"
        )
    rows = []
    for label in track_progress(report_progress, "searching by words", class_sizes):
        ranked_ids = _rank_by_text_embedding(
            bus, collection_name, descriptor_key, label, len(labels_by_id)
        )
        relevance = np.array([label in labels_by_id.get(image_id, ()) for image_id in ranked_ids])
        precisions = [compute_precision_at_k(relevance, k) for k in request.k]
        rows.append([compute_average_precision(relevance, class_sizes[label]), *precisions])
    metric_names = ["map", *(f"precision_at_{k}" for k in request.k)]
    metrics = dict(zip(metric_names, np.mean(rows, axis=0).tolist(), strict=True))
    metrics["queries"] = len(rows)
    return Assessment(
        task="words", method=SIGLIP2.name, images=len(labels_by_id), figures=_round_metrics(metrics)
    )


def assess_concepts(
    bus: Bus, collection_name: str, report_progress: ProgressCallback
) -> Assessment:
    """Score each concept whose name is a label. A hit that is not weak counts as a detection."""
    collection = fetch_collection(bus, collection_name)
    labels_by_id = fetch_given_labels(bus, collection_name)
    concept_names = [concept.name for concept in build_ontology(collection).concepts]
    metrics: dict[str, float] = {}
    for concept_name in track_progress(report_progress, "searching by concepts", concept_names):
        expected_ids = {
            image_id
            for image_id, labels in labels_by_id.items()
            if concept_name in map(str.casefold, labels)
        }
        if not expected_ids:
            continue
        ranker = ConceptRanker(bus, collection, concept_name, clauses=[])
        ranking = ranker.rank_candidates(len(labels_by_id))
        detected_ids = {candidate.id for candidate in ranking if not candidate.is_weak}
        concept_metrics = compute_precision_recall_f1(
            len(detected_ids & expected_ids), len(detected_ids), len(expected_ids)
        )
        metrics |= {f"{concept_name}_{name}": value for name, value in concept_metrics.items()}
    if not metrics:
        raise Invalid(f"no label is the name of a concept; there are: {', '.join(concept_names)}")
    return Assessment(
        task="concepts",
        method="ontology",
        images=len(labels_by_id),
        figures=_round_metrics(metrics),
    )
