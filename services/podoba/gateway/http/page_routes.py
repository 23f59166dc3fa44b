"""Routes for the web page's static files. They contain no data, so they need no API key."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, Request, Response

from podoba.gateway.http.caching import build_etag_response
from podoba.gateway.http.strict_route import StrictRoute
from podoba_core.contracts.errors import NotFound

router = APIRouter(include_in_schema=False, route_class=StrictRoute)

WEB_DIRECTORY = Path(__file__).parents[1] / "web"
# `mimetypes` reads the operating system's tables, some of which map .js to text/plain.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' blob:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": "; ".join(_CONTENT_SECURITY_POLICY),
    "Referrer-Policy": "same-origin",
}


def is_page_path(path: str) -> bool:
    """Return whether `path` is the page or one of its files."""
    return path == "/" or path.startswith("/page/")


@cache
def _index_page_files() -> dict[str, Path]:
    """Return the files by URL path. A request only looks one up, which rules out path traversal."""
    paths = (path for path in WEB_DIRECTORY.rglob("*") if path.suffix in _MEDIA_TYPES)
    return {path.relative_to(WEB_DIRECTORY).as_posix(): path for path in paths}


@router.api_route("/page/{name:path}", methods=["GET", "HEAD"])
def get_file(request: Request, name: str) -> Response:
    """Return one of the page's static files."""
    path = _index_page_files().get(name)
    if path is None:
        raise NotFound("the page has no such file")
    return build_etag_response(
        request, path.read_bytes(), _MEDIA_TYPES[path.suffix], _SECURITY_HEADERS
    )


@router.api_route("/", methods=["GET", "HEAD"])
def get_page(request: Request) -> Response:
    """Return the page's HTML."""
    return get_file(request, "index.html")
