"""Podoba: self-hosted image search."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from podoba.client.library import Library
    from podoba.client.remote import Client
    from podoba.client.signatures import describe, distances
    from podoba_core.contracts import errors

__all__ = ["Client", "Library", "describe", "distances", "errors"]

_MODULE_BY_EXPORT = {
    "Client": "podoba.client.remote",
    "Library": "podoba.client.library",
    "describe": "podoba.client.signatures",
    "distances": "podoba.client.signatures",
}


def __getattr__(name: str) -> Any:
    """Import an export on first use, so that `podoba --help` does not load NumPy."""
    if name == "errors":
        return import_module("podoba_core.contracts.errors")
    if name in _MODULE_BY_EXPORT:
        return getattr(import_module(_MODULE_BY_EXPORT[name]), name)
    raise AttributeError(f"module 'podoba' has no attribute {name!r}")
