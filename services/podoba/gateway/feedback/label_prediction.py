"""Label prediction for one image, by a labeler and by templates."""

from contextlib import suppress

from podoba.gateway.query_image import QueryImage
from podoba_core.contracts.api.images import ImageInfo
from podoba_core.contracts.api.labels import NO_LABELING, Labeller, Prediction, merge_predictions
from podoba_core.contracts.errors import Conflict
from podoba_core.contracts.rpc import annotation, feedback, indexing
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.pipeline.pixels import encode_pixels
from podoba_core.runtime.bus import Bus

# The first prediction after the examples change includes the labeler's training.
PREDICTION_TIMEOUT_SECONDS = 600


def fetch_labeler_predictions(
    bus: Bus, collection_name: str, labeler: Labeller | None, images: list[ImageInfo] | QueryImage
) -> annotation.Predictions:
    """Return the predictions of `labeler`, or of the collection's labeler if it is None."""
    pixels = None
    if isinstance(images, QueryImage):
        pixels = encode_pixels(images.decoded_image)
        images = [ImageInfo(id="query", source=images.name, **dict(images.file_properties))]
    request = annotation.PredictRequest(
        collection=collection_name, labeller=labeler, images=images, pixels=pixels
    )
    return bus.call(annotation.PREDICT, request, timeout=PREDICTION_TIMEOUT_SECONDS)


def predict_labels(
    bus: Bus, collection_name: str, labeler: Labeller | None, image: ImageInfo | QueryImage
) -> list[Prediction]:
    """Return the labels by `labeler`, or else by the collection's labeler and its templates."""
    images = image if isinstance(image, QueryImage) else [image]
    collection = bus.call(indexing.GET_COLLECTION, CollectionRequest(collection=collection_name))
    if labeler or not collection.templates:
        return fetch_labeler_predictions(bus, collection_name, labeler, images).labels[0]
    predictions = []
    if collection.labeller.method != NO_LABELING:
        with suppress(Conflict):  # there are no training examples
            predictions = fetch_labeler_predictions(bus, collection_name, None, images).labels[0]
    request = feedback.MatchTemplatesRequest(
        collection=collection_name,
        image=encode_pixels(image.decoded_image) if isinstance(image, QueryImage) else image.id,
    )
    template_matches = bus.call(feedback.MATCH_TEMPLATES, request)
    return merge_predictions([*predictions, *template_matches.labels])
