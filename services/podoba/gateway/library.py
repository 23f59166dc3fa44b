"""Handlers that back up, restore and verify the whole library."""

from functools import partial
from typing import BinaryIO

from podoba.gateway.caller import Caller
from podoba.gateway.handlers import EndpointHandler, bind_endpoint, bind_endpoint_with_caller
from podoba.gateway.ingestion.backup import restore_backup, stream_backup
from podoba.gateway.verification.steps import Verifier
from podoba_core.contracts.api.verification import VerificationPage, Verify
from podoba_core.contracts.endpoints import library_endpoints
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus


class LibraryService:
    """Operations that cover both the catalog and the blob store."""

    def __init__(self, bus: Bus, blobs: BlobStore) -> None:
        self._bus = bus
        self._blobs = blobs

    def build_handlers(self) -> list[EndpointHandler]:
        """Return the handlers of this service's endpoints."""
        return [
            bind_endpoint(library_endpoints.backup, partial(stream_backup, self._bus, self._blobs)),
            bind_endpoint_with_caller(library_endpoints.restore, self.restore_backup),
            bind_endpoint_with_caller(library_endpoints.verify, self.run_verification_step),
        ]

    def restore_backup(self, caller: Caller, stream: BinaryIO) -> list[str]:
        """Restore a backup, confined to the caller's roots, and return its collections' names."""
        return restore_backup(self._bus, self._blobs, stream, caller.roots)

    def run_verification_step(self, caller: Caller, request: Verify) -> VerificationPage:
        """Run one step of a verification of the collections that the caller can access."""
        return Verifier(self._bus, self._blobs, request, caller.collections).run_step()
