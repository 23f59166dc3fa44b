"""Endpoints for collections and their plans."""

from podoba_core.contracts.api.jobs import CollectionStatus
from podoba_core.contracts.api.methods import Method
from podoba_core.contracts.api.plans import Plan
from podoba_core.contracts.endpoints.base import COLLECTION_PATH, CollectionParam, EndpointGroup

group = EndpointGroup("collections")


@group.declare("GET", "/v1/collections", "read")
def list_collections() -> list[CollectionStatus]:
    """List the collections that the key can access."""


@group.declare("GET", COLLECTION_PATH, "read")
def get_status(collection: CollectionParam, /) -> CollectionStatus:
    """Get a collection's counts and settings."""


@group.declare("DELETE", COLLECTION_PATH, "admin")
def drop_collection(collection: CollectionParam, /) -> None:
    """Delete a collection and its uploads."""


@group.declare("GET", "methods", "read")
def list_methods(collection: CollectionParam, /) -> list[Method]:
    """List all descriptors, stages and plans, including the collection's saved plans."""


@group.declare("PUT", "plans/{name}", "admin")
def save_plan(collection: CollectionParam, name: str, body: Plan, /) -> None:
    """Save a plan. One named "default" is used by searches that name no plan."""


@group.declare("DELETE", "plans/{name}", "admin")
def delete_plan(collection: CollectionParam, name: str, /) -> None:
    """Delete a saved plan."""
