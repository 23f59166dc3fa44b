"""Handlers for a collection's custom concepts."""

from podoba.gateway.handlers import EndpointHandler, bind_endpoint
from podoba.gateway.search.concept_ranker import build_ontology
from podoba.gateway.search.service import SearchService
from podoba_core.contracts.api.concepts import ConceptFile, Ontology
from podoba_core.contracts.endpoints import feedback_endpoints
from podoba_core.contracts.rpc import feedback_storage
from podoba_core.runtime.bus import Bus
from podoba_core.vision.ontology.concepts import parse_concepts
from podoba_core.vision.ontology.tokenizer import normalize_text


class ConceptService:
    """Lists, saves and deletes concepts."""

    def __init__(self, bus: Bus, search: SearchService) -> None:
        self._bus = bus
        self._search = search

    def build_handlers(self) -> list[EndpointHandler]:
        """Return the handlers of this service's endpoints."""
        return [
            bind_endpoint(feedback_endpoints.list_concepts, self.get_ontology),
            bind_endpoint(feedback_endpoints.save_concepts, self.save_concepts),
            bind_endpoint(feedback_endpoints.delete_concept, self.delete_concept),
        ]

    def get_ontology(self, collection_name: str) -> Ontology:
        """Return the built-in and the custom concepts."""
        return build_ontology(self._search.fetch_collection(collection_name))

    def _set_definitions(self, collection_name: str, definitions: dict[str, str | None]) -> None:
        """Store definitions by concept name. None deletes a concept."""
        request = feedback_storage.SetConceptsRequest(
            collection=collection_name, changes=definitions
        )
        self._bus.call(feedback_storage.SET_CONCEPTS, request)

    def save_concepts(self, collection_name: str, file: ConceptFile) -> Ontology:
        """Parse and store the file's concepts, and return all concepts."""
        stored_concepts = self._search.fetch_collection(collection_name).concepts
        self._set_definitions(collection_name, {**parse_concepts(file.text, stored_concepts)})
        return self.get_ontology(collection_name)

    def delete_concept(self, collection_name: str, concept_name: str) -> None:
        """Delete a custom concept."""
        self._set_definitions(collection_name, {normalize_text(concept_name).strip(): None})
