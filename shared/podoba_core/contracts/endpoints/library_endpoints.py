"""Endpoints that back up, restore and verify the whole library."""

from collections.abc import Iterator
from typing import BinaryIO

from podoba_core.contracts.api.verification import VerificationPage, Verify
from podoba_core.contracts.endpoints.base import EndpointGroup

group = EndpointGroup("library")


@group.declare(
    "GET", "/v1/backup", "admin", requires_all_collections=True, media_type="application/x-tar"
)
def backup() -> Iterator[bytes]:
    """Stream all collections as one tar archive."""


@group.declare(
    "POST",
    "/v1/restore",
    "admin",
    requires_all_collections=True,
    body_limit="unlimited",
    request_class="upload",
)
def restore(stream: BinaryIO, /) -> list[str]:
    """Add a backup's collections, none of which may exist, and return their names."""


@group.declare("POST", "/v1/verify", "admin", request_class="compute")
def verify(body: Verify, /) -> VerificationPage:
    """Run one step. Repeat the request with the response's `cursor` until that is null."""
