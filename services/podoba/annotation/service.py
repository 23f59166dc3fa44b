"""The annotation service's handlers.

Fitted models are not stored. Each worker caches a few in memory, and fits a new one when the
training examples change.
"""

import threading
from collections.abc import Iterator, Sequence
from functools import partial

from podoba.annotation.concept_search import match_concept
from podoba.annotation.label_predictor import (
    LabelPredictor,
    build_label_predictor,
    resolve_descriptor_weights,
    resolve_labeling_method,
)
from podoba_core.contracts.api.images import ImageInfo
from podoba_core.contracts.api.labels import NO_LABELING, Labeller, Prediction
from podoba_core.contracts.documents.records import Collection, Record
from podoba_core.contracts.errors import Conflict, Invalid
from podoba_core.contracts.rpc import analyses, annotation, indexing, tasks
from podoba_core.contracts.rpc.operation import CollectionRequest, Lane
from podoba_core.pipeline.pixels import decode_pixels
from podoba_core.pipeline.query_extraction import extract_signatures
from podoba_core.pipeline.signatures import fetch_features, unpack_features
from podoba_core.pipeline.task_worker import bind_task_handler
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus, Handler, bind_handler
from podoba_core.runtime.settings import Settings

MAX_CACHED_PREDICTORS = 4


class _AnnotationService:
    """The handlers that share a cache of predictors, keyed by the hash of their training set."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._cached_predictors: dict[str, LabelPredictor] = {}
        self._lock = threading.Lock()

    def _get_predictor(
        self, lane: Lane, collection: Collection, labeler: Labeller
    ) -> LabelPredictor | None:
        """Return a cached or newly built predictor, or None if there is nothing to learn from."""
        request = analyses.LabelerRequest(collection=collection.name, labeler=labeler)
        input_hash = self._bus.call(analyses.HASH_TRAINING_SET, request, lane).input_hash
        if not input_hash:
            return None
        with self._lock:
            predictor = self._cached_predictors.pop(input_hash, None) or build_label_predictor(
                self._bus, lane, collection, labeler
            )
            # Reinsert it last, and evict the least recently used.
            self._cached_predictors = dict(
                [*self._cached_predictors.items(), (input_hash, predictor)][-MAX_CACHED_PREDICTORS:]
            )
        return predictor

    def _predict_stored_images(
        self,
        lane: Lane,
        collection_name: str,
        predictor: LabelPredictor,
        images: Sequence[ImageInfo],
    ) -> list[list[Prediction]]:
        """Return each image's predictions; none for an image that lacks a signature."""
        images_by_id = {image.id: image for image in images}
        image_ids, features = fetch_features(
            self._bus, lane, collection_name, images_by_id, predictor.descriptors
        )
        extracted_images = [images_by_id[image_id] for image_id in image_ids]
        predictions = predictor.predict_labels(features, extracted_images)
        predictions_by_id = dict(zip(image_ids, predictions, strict=True))
        return [predictions_by_id.get(image.id, []) for image in images]

    def predict(self, request: annotation.PredictRequest) -> annotation.Predictions:
        """Predict labels for the request's stored images or its upload."""
        collection_name = request.collection
        collection = self._bus.call(
            indexing.GET_COLLECTION, CollectionRequest(collection=collection_name)
        )
        labeler = request.labeller or collection.labeller
        if labeler.method == NO_LABELING:
            raise Invalid(
                'labelling is off (`method` is "none"); choose a method, '
                "or run `podoba labeller --reset`"
            )
        method = resolve_labeling_method(labeler)
        resolve_descriptor_weights(labeler, collection)  # raises if a descriptor is missing
        if not request.images:
            return annotation.Predictions(method=method, labels=[])
        predictor = self._get_predictor("query", collection, labeler)
        if not (predictor and predictor.labels):
            filter_note = " that match the labeller's `examples`" if labeler.examples else ""
            raise Conflict(
                f"the collection {collection_name!r} has no examples{filter_note} "
                "to learn from; index some with --labels-from-folders or --labels FILE, "
                "or use --keywords or --words"
            )
        if request.pixels is None:
            labels = self._predict_stored_images(
                "query", collection_name, predictor, request.images
            )
        else:
            signatures = extract_signatures(
                self._bus, decode_pixels(request.pixels), predictor.descriptors
            )
            labels = predictor.predict_labels(
                unpack_features([signatures], predictor.descriptors), request.images
            )
        return annotation.Predictions(method=method, labels=labels)

    def analyze_records(
        self, collection: Collection, records: list[Record]
    ) -> Iterator[tasks.AnalysisResult]:
        """Yield each record's predictions, without the labels that it has already."""
        predictor = self._get_predictor("bulk", collection, collection.labeller)
        predictions_by_record = (
            self._predict_stored_images("bulk", collection.name, predictor, records)
            if predictor
            else [[] for _ in records]
        )
        for record, predictions in zip(records, predictions_by_record, strict=True):
            unassigned = [
                prediction for prediction in predictions if prediction.label not in record.labels
            ]
            yield tasks.AnalysisResult(id=record.id, predicted=unassigned)


def build_handlers(settings: Settings, bus: Bus, blobs: BlobStore) -> list[Handler]:
    """Return the handlers of the annotation service."""
    service = _AnnotationService(bus)
    return [
        bind_handler(annotation.PREDICT, service.predict),
        bind_handler(annotation.MATCH_CONCEPT, partial(match_concept, bus)),
        bind_task_handler(
            "annotation",
            settings,
            bus,
            blobs,
            supplied_analyzers={"labels": service.analyze_records},
        ),
    ]
