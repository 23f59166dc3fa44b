"""Selection of the training examples for label prediction."""

from collections import Counter

from podoba_core.contracts import limits
from podoba_core.contracts.api.labels import Labeller
from podoba_core.contracts.rpc import analyses
from podoba_core.contracts.rpc.operation import Lane
from podoba_core.runtime.bus import Bus
from podoba_core.vision.labels.learners import MAX_TRAINING_EXAMPLES

MAX_FETCHED_EXAMPLES = 100_000


def sample_example_ids(
    labels_by_id: dict[str, list[str]], corrected_ids: set[str], max_count: int
) -> list[str]:
    """Return up to `max_count` ids, sorted.

    Corrected images are chosen first. The others are chosen round-robin by label, so that a rare
    label keeps its examples.
    """
    label_counts: Counter[str] = Counter()
    ranks = {}
    for image_id, image_labels in labels_by_id.items():
        ranks[image_id] = min((label_counts[label] for label in image_labels), default=0)
        label_counts.update(image_labels)
    by_priority = sorted(
        labels_by_id, key=lambda image_id: (image_id not in corrected_ids, ranks[image_id])
    )
    return sorted(by_priority[:max_count])


def select_training_examples(
    bus: Bus, lane: Lane, collection_name: str, labeler: Labeller
) -> dict[str, list[str]]:
    """Return the labels of up to `MAX_TRAINING_EXAMPLES` examples, by image id.

    Only the `MAX_PREDICTED_LABELS` most frequent labels are kept.
    """
    labels_by_id: dict[str, list[str]] = {}
    corrected_ids: set[str] = set()
    request = analyses.ListExamplesRequest(collection=collection_name, labeler=labeler)
    while True:
        page = bus.call(analyses.LIST_EXAMPLES, request, lane)
        labels_by_id |= page.labels
        corrected_ids.update(page.corrected_ids)
        if page.cursor is None or len(labels_by_id) >= MAX_FETCHED_EXAMPLES:
            break
        request = request.model_copy(update={"cursor": page.cursor})
    label_counts = Counter(
        label for image_labels in labels_by_id.values() for label in image_labels
    )
    frequent_labels = {label for label, _ in label_counts.most_common(limits.MAX_PREDICTED_LABELS)}
    examples = {
        image_id: [label for label in image_labels if label in frequent_labels]
        for image_id, image_labels in labels_by_id.items()
        if not image_labels or frequent_labels.intersection(image_labels)
    }
    sampled_ids = sample_example_ids(examples, corrected_ids, MAX_TRAINING_EXAMPLES)
    return {image_id: examples[image_id] for image_id in sampled_ids}
