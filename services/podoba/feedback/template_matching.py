"""Matching of images against a collection's semantic templates."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

from podoba_core.contracts.api.labels import Prediction, merge_predictions
from podoba_core.contracts.documents.records import Collection, Record
from podoba_core.contracts.errors import Conflict
from podoba_core.contracts.rpc import feedback, feedback_storage, indexing, tasks
from podoba_core.contracts.rpc.operation import CollectionRequest, Lane
from podoba_core.pipeline.analysis_worker import Analyzer
from podoba_core.pipeline.pixels import decode_pixels
from podoba_core.pipeline.query_extraction import extract_signatures
from podoba_core.pipeline.signatures import fetch_features, unpack_features
from podoba_core.pipeline.templates import pack_template_centroids
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus
from podoba_core.runtime.settings import Settings
from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.feedback.base import Features
from podoba_core.vision.feedback.template import (
    compute_template_confidences,
    compute_template_distances,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _LoadedTemplate:
    """A template with its centroids unpacked for the collection's active descriptors."""

    label: str
    centroids: dict[Descriptor, Array]
    weights: dict[Descriptor, float]
    threshold: float


def _match_templates(
    templates: dict[str, _LoadedTemplate], features: Features, image_count: int
) -> list[dict[str, Prediction]]:
    """Return each image's matching templates, as predictions by template name."""
    matches_by_image: list[dict[str, Prediction]] = [{} for _ in range(image_count)]
    if not image_count:
        return matches_by_image
    for template_name, template in templates.items():
        distances = compute_template_distances(template.centroids, template.weights, features)
        distances = distances.round(5)
        confidences = compute_template_confidences(distances, template.threshold).round(3).tolist()
        for matches, distance, confidence in zip(
            matches_by_image, distances, confidences, strict=True
        ):
            if distance <= template.threshold:
                matches[template_name] = Prediction(label=template.label, confidence=confidence)
    return matches_by_image


class TemplateMatcher:
    """The handlers that match single images and batches of records against templates."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def _load_templates(
        self, lane: Lane, collection: Collection
    ) -> tuple[dict[str, _LoadedTemplate], set[Descriptor]]:
        """Return the usable templates by name, and all descriptors that they need."""
        request = feedback_storage.TemplatesRequest(collection=collection.name)
        response = self._bus.call(feedback_storage.GET_TEMPLATES, request, lane)
        templates = {}
        for name, template in response.templates.items():
            try:
                packed_centroids = pack_template_centroids(template, collection)
            except Conflict as error:  # one outdated template must not stop the others
                log.warning("%s: %s", name, error)
                continue
            templates[name] = _LoadedTemplate(
                label=template.label or name,
                centroids={
                    descriptor: descriptor.unpack([centroid])[0]
                    for descriptor, centroid in packed_centroids.items()
                },
                weights={
                    descriptor: template.weights[descriptor.name] for descriptor in packed_centroids
                },
                threshold=template.threshold or 0,
            )
        descriptors = {descriptor for loaded in templates.values() for descriptor in loaded.weights}
        return templates, descriptors

    def match_image(self, request: feedback.MatchTemplatesRequest) -> feedback.TemplateMatches:
        """Return the labels of the templates that a stored or uploaded image matches."""
        collection_name = request.collection
        collection = self._bus.call(
            indexing.GET_COLLECTION, CollectionRequest(collection=collection_name)
        )
        templates, descriptors = self._load_templates("query", collection)
        if isinstance(request.image, str):
            image_ids, features = fetch_features(
                self._bus, "query", collection_name, [request.image], descriptors
            )
            matches_by_image = _match_templates(templates, features, len(image_ids))
        else:
            signatures = extract_signatures(self._bus, decode_pixels(request.image), descriptors)
            matches_by_image = _match_templates(
                templates, unpack_features([signatures], descriptors), 1
            )
        return feedback.TemplateMatches(
            labels=merge_predictions(
                prediction for matches in matches_by_image for prediction in matches.values()
            )
        )

    def analyze_records(
        self, collection: Collection, records: list[Record]
    ) -> Iterator[tasks.AnalysisResult]:
        """Return each record's template matches; none for a record that lacks a signature."""
        templates, descriptors = self._load_templates("bulk", collection)
        record_ids = [record.id for record in records]
        extracted_ids, features = fetch_features(
            self._bus, "bulk", collection.name, record_ids, descriptors
        )
        matches_by_image = _match_templates(templates, features, len(extracted_ids))
        matches_by_id = dict(zip(extracted_ids, matches_by_image, strict=True))
        return (
            tasks.AnalysisResult(id=record_id, template_matches=matches_by_id.get(record_id, {}))
            for record_id in record_ids
        )


def create_analyzer(settings: Settings, bus: Bus, blobs: BlobStore) -> Analyzer:
    """Return the analyzer of the analysis "templates"."""
    return TemplateMatcher(bus).analyze_records
