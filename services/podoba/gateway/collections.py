"""Handlers for collections and their named settings: plans, watches and webhooks."""

import base64
import secrets
from functools import partial
from typing import Literal

from podoba.gateway.caller import Caller
from podoba.gateway.handlers import EndpointHandler, bind_endpoint, bind_endpoint_with_caller
from podoba.gateway.ingestion.service import IngestionService
from podoba.gateway.search import planner
from podoba.gateway.search.presets import PRESET_PLANS
from podoba_core.contracts.api.events import SECRET_PREFIX, Watch, Webhook
from podoba_core.contracts.api.jobs import CollectionStatus
from podoba_core.contracts.api.methods import Method
from podoba_core.contracts.api.plans import Plan
from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.documents.records import StoredWatch
from podoba_core.contracts.endpoints import collection_endpoints, event_endpoints
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.runtime.bus import Bus
from podoba_core.runtime.hosts import parse_allowed_url
from podoba_core.runtime.settings import Settings

DROP_TIMEOUT_SECONDS = 600
WEBHOOK_SECRET_BYTES = 32

type EntryKind = Literal["plans", "watches", "webhooks"]


def reject_reserved_plan_name(plan_name: str | None) -> None:
    """Raise `Invalid` if a saved plan of this name would hide a preset."""
    if plan_name in PRESET_PLANS or plan_name == "custom":
        raise Invalid(f"the name {plan_name!r} belongs to a preset; choose another")


class CollectionService:
    """Lists, configures and drops collections."""

    def __init__(self, settings: Settings, bus: Bus, ingestion: IngestionService) -> None:
        self._settings = settings
        self._bus = bus
        self._ingestion = ingestion

    def build_handlers(self) -> list[EndpointHandler]:
        """Return the handlers of this service's endpoints."""
        return [
            bind_endpoint_with_caller(collection_endpoints.list_collections, self.list_collections),
            bind_endpoint(collection_endpoints.get_status, self.get_status),
            bind_endpoint(collection_endpoints.drop_collection, self.drop_collection),
            bind_endpoint(collection_endpoints.list_methods, self.list_methods),
            bind_endpoint(collection_endpoints.save_plan, self.set_plan),
            bind_endpoint(collection_endpoints.delete_plan, self.set_plan),
            bind_endpoint_with_caller(event_endpoints.save_watch, self.save_watch),
            bind_endpoint(event_endpoints.delete_watch, partial(self._set_entry, "watches")),
            bind_endpoint(event_endpoints.save_webhook, self.save_webhook),
            bind_endpoint(event_endpoints.delete_webhook, partial(self._set_entry, "webhooks")),
        ]

    def list_collections(self, caller: Caller) -> list[CollectionStatus]:
        """Return the status of each collection that the caller can access."""
        statuses = self._bus.call(indexing.GET_STATISTICS, EmptyMessage()).collections
        return [status for status in statuses if caller.can_access_collection(status.name)]

    def get_status(self, collection_name: str) -> CollectionStatus:
        """Return the collection's counts and settings."""
        return self._bus.call(indexing.GET_STATUS, CollectionRequest(collection=collection_name))

    def drop_collection(self, collection_name: str) -> None:
        """Delete the collection, with its index and its blobs."""
        request = CollectionRequest(collection=collection_name)
        self._bus.call(indexing.DROP_COLLECTION, request, "bulk", DROP_TIMEOUT_SECONDS)

    def list_methods(self, collection_name: str) -> list[Method]:
        """Return all descriptors, stages and plans. The collection need not exist."""
        return planner.list_methods(self._ingestion.find_collection(collection_name))

    def _set_entry(
        self,
        kind: EntryKind,
        collection_name: str,
        entry_name: str,
        value: Plan | StoredWatch | Webhook | None = None,
    ) -> None:
        """Store a named entry in the collection's settings, or delete it if `value` is None."""
        request = indexing.SetNamedEntryRequest.parse(
            {"collection": collection_name, "kind": kind, "name": entry_name, "value": value}
        )
        self._bus.call(indexing.SET_NAMED_ENTRY, request)

    def set_plan(self, collection_name: str, plan_name: str, plan: Plan | None = None) -> None:
        """Validate and store a plan, or delete it if `plan` is None."""
        reject_reserved_plan_name(plan_name)
        if plan:
            planner.validate_plan(plan)
        self._set_entry("plans", collection_name, plan_name, plan)

    def prepare_watch(self, caller: Caller, collection_name: str, watch: Watch) -> StoredWatch:
        """Validate the watch's paths, enable its descriptors, and return its stored form."""
        self._ingestion.validate_scan_paths(collection_name, watch, caller.roots)
        self._ingestion.enable_descriptors(collection_name, watch, check_models=True)
        return StoredWatch(watch=watch, roots=caller.roots)

    def save_watch(
        self, caller: Caller, collection_name: str, watch_name: str, watch: Watch
    ) -> None:
        """Validate and store a watch, which is confined to the caller's roots."""
        stored_watch = self.prepare_watch(caller, collection_name, watch)
        self._set_entry("watches", collection_name, watch_name, stored_watch)

    def save_webhook(self, collection_name: str, webhook_name: str, webhook: Webhook) -> Webhook:
        """Store the webhook, and return it with its secret, which is generated if it has none."""
        parse_allowed_url(webhook.url, self._settings.webhook_hosts, "PODOBA_WEBHOOK_HOSTS")
        if not webhook.secret:
            key = base64.b64encode(secrets.token_bytes(WEBHOOK_SECRET_BYTES)).decode()
            webhook = webhook.model_copy(update={"secret": SECRET_PREFIX + key})
        self._set_entry("webhooks", collection_name, webhook_name, webhook)
        return webhook
