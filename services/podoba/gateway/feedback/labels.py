"""Handlers that predict and count labels, and set a collection's labeler."""

from collections import Counter

from podoba.gateway.feedback.label_prediction import fetch_labeler_predictions, predict_labels
from podoba.gateway.handlers import EndpointHandler, bind_endpoint
from podoba.gateway.query_image import QueryImage
from podoba.gateway.stored_images import StoredImageReader, describe_unextracted_state
from podoba_core.contracts.api.labels import (
    NO_LABELING,
    Annotate,
    Annotation,
    LabelCount,
    LabelCounts,
    Labeller,
)
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.documents.records import Record
from podoba_core.contracts.endpoints import label_endpoints
from podoba_core.contracts.errors import Invalid, NotExtracted
from podoba_core.contracts.filters import Clause, match_value
from podoba_core.contracts.limits import ImageLimits
from podoba_core.contracts.rpc import analyses, indexing
from podoba_core.runtime.bus import Bus

# For each kind of label. Records are ordered by the hash of their id, so these are a sample.
MAX_SAMPLED_IMAGES = 1000


class LabelService:
    """The gateway's side of the annotation service."""

    def __init__(
        self, bus: Bus, image_reader: StoredImageReader, image_limits: ImageLimits
    ) -> None:
        self._bus = bus
        self._image_reader = image_reader
        self._image_limits = image_limits

    def build_handlers(self) -> list[EndpointHandler]:
        """Return the handlers of this service's endpoints."""
        return [
            bind_endpoint(label_endpoints.count_labels, self.count_labels),
            bind_endpoint(label_endpoints.annotate_stored, self.annotate_stored_image),
            bind_endpoint(label_endpoints.annotate_upload, self.annotate_upload),
            bind_endpoint(label_endpoints.save_labeller, self.save_labeler),
        ]

    def count_labels(self, collection_name: str) -> LabelCounts:
        """Count assigned and predicted labels, in a sample if the collection is large."""
        records: dict[str, Record] = {}
        is_complete = True
        for field in ("labels", "predicted_labels", "template_labels"):
            clauses = [~Clause(field), match_value("state", "ready")]
            request = indexing.FindRequest(
                collection=collection_name, clauses=clauses, limit=MAX_SAMPLED_IMAGES
            )
            page = self._bus.call(indexing.FIND_RECORDS, request)
            records |= {record.id: record for record in page.records}
            is_complete &= page.cursor is None
        assigned_counts = Counter(label for record in records.values() for label in record.labels)
        predicted_counts = Counter(
            prediction.label for record in records.values() for prediction in record.predictions
        )
        counts = [
            LabelCount(label=label, given=assigned_counts[label], predicted=predicted_counts[label])
            for label in sorted(assigned_counts + predicted_counts, key=str.casefold)
        ]
        return LabelCounts(labels=counts, complete=is_complete)

    def annotate_stored_image(self, collection_name: str, request: Annotate) -> Annotation:
        """Predict the labels of a stored image."""
        if request.id is None:
            raise Invalid("`id` is required; send a file to /annotate/upload")
        record = self._image_reader.fetch_record(collection_name, request.id)
        if not record.extracted_keys:
            raise NotExtracted(f"the image {record.id!r} {describe_unextracted_state(record)}")
        predictions = predict_labels(self._bus, collection_name, request.labeller, record.to_info())
        return Annotation(query=record.id, labels=predictions)

    def annotate_upload(
        self, collection_name: str, upload: Upload, labeler: Labeller | None
    ) -> Annotation:
        """Predict the labels of an uploaded image."""
        image = QueryImage(upload, self._image_limits)
        predictions = predict_labels(self._bus, collection_name, labeler, image)
        return Annotation(query=upload.name, labels=predictions)

    def save_labeler(self, collection_name: str, labeler: Labeller) -> None:
        """Validate and store the collection's labeler."""
        if labeler.method != NO_LABELING:  # a prediction for no images validates the labeler
            fetch_labeler_predictions(self._bus, collection_name, labeler, [])
        request = analyses.LabelerRequest(collection=collection_name, labeler=labeler)
        self._bus.call(analyses.SET_LABELER, request)
