"""The gateway, which implements the public endpoints with the other services' operations."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, cast

from podoba.gateway.admission.limiter import ConcurrencyLimiter
from podoba.gateway.admission.request_classes import create_limiters
from podoba.gateway.caller import LIBRARY_OWNER, Caller
from podoba.gateway.collections import CollectionService
from podoba.gateway.computations import ComputationRunner
from podoba.gateway.duplicates.service import DuplicateService
from podoba.gateway.feedback.concepts import ConceptService
from podoba.gateway.feedback.labels import LabelService
from podoba.gateway.feedback.sessions import SessionService
from podoba.gateway.feedback.template_edits import TemplateEditService
from podoba.gateway.feedback.templates import TemplateService
from podoba.gateway.images import ImageService
from podoba.gateway.ingestion.service import IngestionService
from podoba.gateway.jobs import JobService
from podoba.gateway.library import LibraryService
from podoba.gateway.progress import ProgressCallback
from podoba.gateway.regions import RegionService
from podoba.gateway.search.service import SearchService
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts.api.computations import ComputationRequest
from podoba_core.contracts.base import EmptyMessage, Message
from podoba_core.contracts.endpoints.base import Endpoint, RequestClass
from podoba_core.contracts.errors import Unavailable
from podoba_core.contracts.rpc import extraction, indexing
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus
from podoba_core.runtime.settings import Settings

READINESS_TIMEOUT_SECONDS = 3

# Runs an evaluation, an assessment or a tuning on the named collection.
type Computation = Callable[[Gateway, str, ComputationRequest, ProgressCallback], Message]


class Gateway:
    """Creates the gateway's services, and dispatches each endpoint to its handler."""

    def __init__(
        self, settings: Settings, bus: Bus, blobs: BlobStore, run_computation: Computation
    ) -> None:
        self.settings = settings
        self.bus = bus
        self.computation_runner = ComputationRunner(
            bus, settings.lease_seconds, partial(run_computation, self)
        )
        image_limits = settings.request_image_limits
        self.image_reader = image_reader = StoredImageReader(bus, blobs)
        self.search = SearchService(bus, image_reader, image_limits)
        self.ingestion = IngestionService(settings, bus, blobs, image_reader)
        self.collections = CollectionService(settings, bus, self.ingestion)
        self.duplicates = DuplicateService(bus, image_reader, image_limits)
        sessions = SessionService(bus, image_reader, self.search)
        templates = TemplateService(bus, image_reader, self.search, sessions)
        services = (
            self.search,
            self.ingestion,
            self.collections,
            self.duplicates,
            sessions,
            templates,
            TemplateEditService(image_reader, sessions, templates),
            ConceptService(bus, self.search),
            ImageService(bus, image_reader, image_limits),
            JobService(bus, self.ingestion, self.computation_runner),
            LabelService(bus, image_reader, image_limits),
            LibraryService(bus, blobs),
            RegionService(bus, image_reader, self.search, image_limits),
        )
        self.handlers = {
            handler.endpoint: handler.function
            for service in services
            for handler in service.build_handlers()
        }

    @cached_property
    def limiters(self) -> dict[RequestClass, ConcurrencyLimiter]:
        """The limiters that the gateway's HTTP servers share."""
        return create_limiters(self.settings)

    def dispatch[Response](
        self, caller: Caller, endpoint: Endpoint[..., Response], *arguments: Any
    ) -> Response:
        """Run the endpoint's handler for a caller whose scope has been checked."""
        return cast(Response, self.handlers[endpoint](caller, *arguments))

    def call[**Arguments, Response](
        self,
        endpoint: Endpoint[Arguments, Response],
        /,
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> Response:
        """Run the endpoint's handler with all permissions."""
        return self.dispatch(LIBRARY_OWNER, endpoint, *arguments)

    def check_index_health(self) -> None:
        """Raise `Unavailable` unless the catalog and the vector index respond."""
        health = self.bus.call(
            indexing.CHECK_HEALTH, EmptyMessage(), timeout=READINESS_TIMEOUT_SECONDS
        )
        if health.index_error:
            raise Unavailable(health.index_error)

    def check_readiness(self) -> None:
        """Raise `Unavailable` unless the services that a search by upload needs respond."""
        self.check_index_health()
        request = extraction.PrepareModelsRequest(keys=[])
        self.bus.call(extraction.PREPARE_MODELS, request, timeout=READINESS_TIMEOUT_SECONDS)
