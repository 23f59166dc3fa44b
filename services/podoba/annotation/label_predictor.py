"""Label prediction, by a model fitted to examples or by text embeddings of the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from podoba.annotation.example_selection import select_training_examples
from podoba_core.contracts.api.images import ImageInfo
from podoba_core.contracts.api.labels import Labeller, Prediction
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.rpc import extraction
from podoba_core.contracts.rpc.operation import Lane
from podoba_core.media import words
from podoba_core.pipeline.active_descriptors import get_active_descriptors
from podoba_core.pipeline.signatures import fetch_features
from podoba_core.runtime.bus import Bus
from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.labels.learners import (
    DEFAULT_DESCRIPTOR_WEIGHTS,
    DEFAULT_LEARNER,
    LEARNERS,
    Features,
    FittedLabelModel,
)
from podoba_core.vision.learned import siglip2

MIN_LABEL_CONFIDENCE = 0.5
MAX_SUPPORTING_EXAMPLES = 3
# The confidence that a label gets from occurring in an image's name or caption.
TEXT_MATCH_CONFIDENCE = 0.7
# Small, so that text searches can run between the batches.
TEXT_EMBEDDING_BATCH_SIZE = 8
TEXT_EMBEDDING_TIMEOUT_SECONDS = 600


def resolve_labeling_method(labeler: Labeller) -> str:
    """Return the name of the labeler's learner, or "words". Raise `Invalid` if it is unknown."""
    method = labeler.method or DEFAULT_LEARNER
    if method not in LEARNERS:
        raise Invalid(
            f"unknown labelling method {method!r}; choose from {', '.join(LEARNERS)}, or none"
        )
    return "words" if labeler.words else method


def resolve_descriptor_weights(
    labeler: Labeller, collection: Collection
) -> dict[Descriptor, float]:
    """Return the descriptors that the labeler uses, with their weights.

    Raises `NotExtracted` if the collection lacks one of them.
    """
    supported_defaults = (
        defaults
        for defaults in DEFAULT_DESCRIPTOR_WEIGHTS
        if defaults.keys() <= collection.active.keys()
    )
    weights = labeler.using or next(supported_defaults, DEFAULT_DESCRIPTOR_WEIGHTS[-1])
    if labeler.words:
        weights = {siglip2.SIGLIP2.name: 1}
    descriptors = get_active_descriptors(collection, weights)
    return {descriptor: weights[name] for name, descriptor in descriptors.items()}


@dataclass(frozen=True)
class LabelPredictor:
    """A labeler that is ready to predict.

    It has either a `fitted_model` and the `example_ids` of its rows, or `label_embeddings` with one
    row per label. If `labels` is empty, it has neither and predicts nothing.
    """

    labeler: Labeller
    descriptors: list[Descriptor]
    labels: list[str]
    example_ids: Sequence[str] = ()
    fitted_model: FittedLabelModel | None = None
    label_embeddings: Array | None = None

    def _compute_text_match_scores(self, images: Sequence[ImageInfo]) -> Array:
        """Return (images, labels) scores: the similarity of each label's worst-matching word."""
        words_by_label = [words.extract_query_words(label) for label in self.labels]
        words_by_image = (
            words.extract_image_words(image.source, image.caption, image.keywords, image.metadata)
            for image in images
        )
        return np.array(
            [
                [
                    min(
                        (words.compute_max_similarity(word, image_words) for word in label_words),
                        default=0,
                    )
                    for label_words in words_by_label
                ]
                for image_words in words_by_image
            ]
        )

    def predict_labels(
        self, features: Features, images: Sequence[ImageInfo]
    ) -> list[list[Prediction]]:
        """Return each image's predictions by descending confidence. `features` has a row each."""
        if not (self.labels and images):
            return [[] for _ in images]
        if self.fitted_model:
            confidences = self.fitted_model.predict_confidences(features)
        else:
            confidences = siglip2.compute_word_confidences(
                features[self.descriptors[0]] @ np.asarray(self.label_embeddings).T
            )
        if self.labeler.names:
            # Noisy OR: the pixels and the text count as independent evidence.
            text_confidences = TEXT_MATCH_CONFIDENCE * self._compute_text_match_scores(images)
            confidences = 1 - (1 - confidences) * (1 - text_confidences)
        is_predicted = confidences >= MIN_LABEL_CONFIDENCE
        nearest_examples = self.fitted_model and self.fitted_model.find_nearest_examples(
            features, is_predicted, MAX_SUPPORTING_EXAMPLES
        )

        def build_prediction(row: int, column: int) -> Prediction:
            example_rows = nearest_examples[row][column] if nearest_examples else []
            return Prediction(
                label=self.labels[column],
                confidence=round(float(confidences[row, column]), 3),
                examples=[self.example_ids[example_row] for example_row in example_rows],
            )

        predictions = []
        for row in range(len(images)):
            columns = np.flatnonzero(is_predicted[row]).tolist()
            columns.sort(key=lambda column: -confidences[row, column])
            predictions.append([build_prediction(row, column) for column in columns])
        return predictions


def _embed_labels(bus: Bus, labels: list[str], descriptor: Descriptor) -> Array:
    """Return the (labels, size) text embeddings of `labels`."""
    signatures = []
    for label_batch in batched(labels, TEXT_EMBEDDING_BATCH_SIZE):
        request = extraction.EmbedTextRequest(texts=label_batch)
        response = bus.call(extraction.EMBED_TEXT, request, timeout=TEXT_EMBEDDING_TIMEOUT_SECONDS)
        signatures += response.signatures
    return descriptor.unpack(signatures)


def build_label_predictor(
    bus: Bus, lane: Lane, collection: Collection, labeler: Labeller
) -> LabelPredictor:
    """Embed the labeler's `words` or, without any, fit its learner to the training examples."""
    method = resolve_labeling_method(labeler)
    weights = resolve_descriptor_weights(labeler, collection)
    descriptors = list(weights)
    if labels := list(dict.fromkeys(labeler.words)):
        embeddings = _embed_labels(bus, labels, descriptors[0])
        return LabelPredictor(labeler, descriptors, labels, label_embeddings=embeddings)
    examples = select_training_examples(bus, lane, collection.name, labeler)
    example_ids, features = fetch_features(bus, lane, collection.name, examples, descriptors)
    labels = sorted({label for image_id in example_ids for label in examples[image_id]})
    if not labels:
        return LabelPredictor(labeler, descriptors, labels)
    columns = {label: column for column, label in enumerate(labels)}
    label_matrix = np.zeros((len(example_ids), len(labels)), bool)
    for row, image_id in enumerate(example_ids):
        label_matrix[row, [columns[label] for label in examples[image_id]]] = True
    model = LEARNERS[method].fit(features, weights, label_matrix)
    return LabelPredictor(labeler, descriptors, labels, example_ids, model)
