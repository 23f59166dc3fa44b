"""Authentication of HTTP requests."""

import ipaddress
import secrets
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from podoba.gateway.caller import Caller
from podoba_core.contracts.errors import Forbidden, Unauthorized
from podoba_core.runtime.settings import ApiKey

ACCESS_PATH = "/v1/access"


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback address or "localhost"."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _reject_cross_site_request(headers: Headers) -> None:
    """Raise `Forbidden` for a request from another site's page, which can reach a loopback port."""
    host = headers.get("host", "")
    try:
        is_local = is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        is_local = False
    if not is_local:
        raise Forbidden("without API keys, the gateway answers only to localhost")
    # Browsers send no Origin for an <img>, but they do send Sec-Fetch-Site.
    is_cross_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if is_cross_site or headers.get("origin", f"http://{host}") != f"http://{host}":
        raise Forbidden("requests from other sites' pages are refused")


def authenticate_caller(
    headers: Headers, keys: Sequence[ApiKey], roots: list[str] | None
) -> Caller:
    """Return the caller of a request. A server without `keys` serves only its own machine."""
    if not keys:
        _reject_cross_site_request(headers)
        return Caller(roots)
    scheme, _, token = headers.get("authorization", "").partition(" ")
    for key_index, key in enumerate(keys if scheme.lower() == "bearer" else ()):
        if secrets.compare_digest(token.strip().encode(), key.secret.get_secret_value().encode()):
            return Caller(roots, key.scope, tuple(key.collections), key_index)
    raise Unauthorized("send a valid API key as `Authorization: Bearer KEY` (PODOBA_API_KEY)")
