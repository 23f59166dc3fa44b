"""The identity and the permissions of whoever calls an endpoint."""

from dataclasses import dataclass
from typing import get_args

from podoba_core.contracts.api.access import Scope
from podoba_core.contracts.errors import Forbidden


@dataclass(frozen=True)
class Caller:
    """The permissions of a request.

    Attributes
    ----------
    roots
        The directories and bucket prefixes that the server may read for it; None means all.
    collections
        The collections that it can access; empty means all.
    key_index
        The index of its API key, which identifies it for the rate limit.
    """

    roots: list[str] | None
    scope: Scope = "admin"
    collections: tuple[str, ...] = ()
    key_index: int = 0

    def can_access_collection(self, collection_name: str) -> bool:
        """Return whether the key is valid for the collection."""
        return not self.collections or collection_name in self.collections

    def require_all_collections(self) -> None:
        """Raise `Forbidden` if the key is limited to some collections."""
        if self.collections:
            raise Forbidden("this needs a key that is not limited to some collections")

    def require_scope(self, scope: Scope, collection_name: str | None) -> None:
        """Raise `Forbidden` unless the key has `scope`, and can access the collection."""
        scopes = get_args(Scope)
        if scopes.index(self.scope) < scopes.index(scope):
            raise Forbidden(f"this needs a key with the {scope} scope")
        if collection_name is not None and not self.can_access_collection(collection_name):
            raise Forbidden(f"this key is not for the collection {collection_name!r}")


# A caller in the gateway's own process.
LIBRARY_OWNER = Caller(roots=None)
