"""Conditional responses with ETags."""

import hashlib
from collections.abc import Mapping

from fastapi import Request, Response


def build_etag_response(
    request: Request, content: bytes, media_type: str, headers: Mapping[str, str] | None = None
) -> Response:
    """Return `content` with an ETag, or 304 if the request has that ETag.

    A browser revalidates before each use, so a replaced image or a revoked key applies at once.
    """
    etag = f'"{hashlib.sha256(content).hexdigest()[:32]}"'
    headers = {"ETag": etag, "Cache-Control": "private, no-cache", **(headers or {})}
    if etag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=media_type)
