"""Handlers that train, store, list and delete templates."""

from contextlib import suppress

from podoba.gateway.feedback.sessions import SessionService
from podoba.gateway.handlers import EndpointHandler, bind_endpoint
from podoba.gateway.search.feedback_ranker import derive_feedback_weights, resolve_feedback_weights
from podoba.gateway.search.service import SearchService
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts.api.search import RankingOptions
from podoba_core.contracts.api.templates import Template
from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.documents.sessions import UploadedExample
from podoba_core.contracts.endpoints import feedback_endpoints
from podoba_core.contracts.errors import Conflict, Invalid
from podoba_core.contracts.rpc import feedback, feedback_storage
from podoba_core.pipeline.active_descriptors import get_active_descriptors, resolve_descriptor
from podoba_core.pipeline.templates import get_template_descriptors, pack_template_centroids
from podoba_core.runtime.bus import Bus
from podoba_core.vision import registry
from podoba_core.vision.color.palette import PALETTE
from podoba_core.vision.feedback.vector_spaces import get_global_embedding

TRAINING_TIMEOUT_SECONDS = 60


def _index_weights_by_key(weights: dict[str, float], collection: Collection) -> dict[str, float]:
    """Convert weights by descriptor name to weights by the collection's descriptor key."""
    for descriptor in map(resolve_descriptor, weights):
        if descriptor.variant_of or not get_global_embedding(descriptor):
            raise Invalid(f"{descriptor.name!r} is not one vector per image, so it has no centroid")
    descriptors = get_active_descriptors(collection, weights)
    return {descriptor.key: weights[name] for name, descriptor in descriptors.items()}


def _add_centroid_example(
    training_set: feedback.TrainingSetSpec, template: Template, collection: Collection
) -> feedback.TrainingSetSpec:
    """Add the template's centroid, as a substitute for relevant images that are unavailable."""
    centroids = {}
    with suppress(Conflict):  # the centroid is of an earlier descriptor version
        packed_centroids = pack_template_centroids(template, collection)
        centroids = {descriptor.key: packed for descriptor, packed in packed_centroids.items()}
    weights = {key: weight for key, weight in training_set.using.items() if key in centroids}
    if not weights or ("weights" in template.fixed and weights != training_set.using):
        if training_set.like or training_set.examples:
            return training_set
        raise Invalid("the template's images are not in the collection; add some to `like`")
    examples = [*training_set.examples, UploadedExample(signatures=centroids, relevant=True)]
    return training_set.model_copy(update={"using": weights, "examples": examples})


class TemplateService:
    """Collects a template's training set, has the feedback service train it, and stores it."""

    def __init__(
        self,
        bus: Bus,
        image_reader: StoredImageReader,
        search: SearchService,
        sessions: SessionService,
    ) -> None:
        self._bus = bus
        self._image_reader = image_reader
        self._search = search
        self._sessions = sessions

    def build_handlers(self) -> list[EndpointHandler]:
        """Return the handlers of this service's endpoints."""
        return [
            bind_endpoint(feedback_endpoints.list_templates, self.fetch_templates),
            bind_endpoint(feedback_endpoints.export_template, self.get_template),
            bind_endpoint(feedback_endpoints.save_template, self.save_template),
            bind_endpoint(feedback_endpoints.delete_template, self.delete_template),
        ]

    def fetch_templates(
        self, collection_name: str, template_name: str | None = None
    ) -> dict[str, Template]:
        """Return all templates by name, or only the one named `template_name`."""
        request = feedback_storage.TemplatesRequest.parse(
            {"collection": collection_name, "name": template_name}
        )
        return self._bus.call(feedback_storage.GET_TEMPLATES, request).templates

    def get_template(self, collection_name: str, template_name: str) -> Template:
        """Return one template, or raise `NotFound`."""
        return self.fetch_templates(collection_name, template_name)[template_name]

    def delete_template(self, collection_name: str, template_name: str) -> None:
        """Delete a template, or raise `NotFound`."""
        request = feedback_storage.SetTemplateRequest.parse(
            {"collection": collection_name, "name": template_name, "template": None}
        )
        self._bus.call(feedback_storage.SET_TEMPLATE, request)

    def _build_training_set(
        self, collection: Collection, template: Template, submitted: Template
    ) -> tuple[feedback.TrainingSetSpec, Template]:
        """Return the training set of a template that is learned from images.

        `template` is `submitted` without its learned fields. It is returned too, with the
        judgments that the training set has.
        """
        fixed_weights = _index_weights_by_key(template.weights, collection)
        judged_ids = [*template.like, *template.unlike]
        if not submitted.centroid:
            self._image_reader.require_extracted(collection.name, judged_ids)
        records = (
            self._image_reader.fetch_records(collection.name, judged_ids) if judged_ids else {}
        )
        like = [image_id for image_id in submitted.like if image_id in records]
        unlike = [image_id for image_id in submitted.unlike if image_id in records]
        lacks_examples = bool(submitted.centroid) and (submitted.partial or like != submitted.like)
        template = template.model_copy(update={"like": like, "unlike": unlike})
        if template.session:
            ranker = self._sessions.build_session_ranker(
                collection.name, template.session, template
            )
            training_set, query = ranker.training_set, ranker.initial_query
            if not fixed_weights.keys() <= training_set.using.keys():
                descriptors = map(registry.get_descriptor_by_key, training_set.using)
                names = ", ".join(descriptor.name for descriptor in descriptors)
                raise Invalid(f"`weights` can name only the session's descriptors: {names}")
            query_ids = [query.id] if query.id and training_set.query else []
            like = list(dict.fromkeys([*query_ids, *ranker.relevant_ids]))
            unlike = ranker.irrelevant_ids
            has_uploads = bool(training_set.query and not query.id) or any(
                example.relevant for example in query.examples
            )
        else:
            default_weights = (
                resolve_feedback_weights(submitted.weights, collection)
                if submitted.centroid
                else derive_feedback_weights(RankingOptions(), collection)
            )
            weights = {descriptor.key: weight for descriptor, weight in default_weights.items()}
            training_set = feedback.TrainingSetSpec(
                collection=collection.name, using=weights, like=like, unlike=unlike
            )
            has_uploads = False
        if fixed_weights:
            training_set = training_set.model_copy(update={"using": fixed_weights})
        if lacks_examples:
            training_set = _add_centroid_example(training_set, submitted, collection)
        changes = {"like": like, "unlike": unlike, "partial": lacks_examples or has_uploads}
        return training_set, template.model_copy(update=changes)

    def save_template(
        self, collection_name: str, template_name: str, submitted: Template
    ) -> Template:
        """Learn the fields that `submitted` lacks, store the template, and return it."""
        collection = self._search.fetch_collection(collection_name)
        # Parsed first, so that an invalid name is reported before the training.
        request = feedback_storage.SetTemplateRequest.parse(
            {"collection": collection.name, "name": template_name, "template": None}
        )
        template = submitted if submitted.is_learned else submitted.drop_learned_fields()
        if template.centroid or template.color:  # its judgments only record its provenance
            get_template_descriptors(template, collection)
            weights = template.weights or dict.fromkeys(template.centroid or [PALETTE.name], 1)
            training_set = feedback.TrainingSetSpec(
                collection=collection.name,
                using=_index_weights_by_key(weights, collection),
                like=[],
                unlike=[],
            )
        else:
            training_set, template = self._build_training_set(collection, template, submitted)
        training_request = feedback.TrainTemplateRequest(
            training_set=training_set,
            has_fixed_weights=bool(template.weights),
            **template.model_dump(include={"centroid", "color", "threshold"}),
        )
        learned_fields = self._bus.call(
            feedback.TRAIN_TEMPLATE, training_request, timeout=TRAINING_TIMEOUT_SECONDS
        )
        template = Template.parse(
            template.model_dump(exclude={"session", "relearn"}) | dict(learned_fields)
        )
        self._bus.call(
            feedback_storage.SET_TEMPLATE, request.model_copy(update={"template": template})
        )
        return template
