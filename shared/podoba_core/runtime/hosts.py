"""The allowlist check for the hosts of outgoing HTTP requests."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from podoba_core.contracts.errors import Forbidden, Invalid

if TYPE_CHECKING:
    import httpx


def parse_allowed_url(
    url: str | httpx.URL, allowed_hosts: Sequence[str], setting_name: str
) -> httpx.URL:
    """Parse an http(s) URL, and check its host against an allowlist.

    Each of `allowed_hosts` is HOST, HOST:PORT or *.DOMAIN; without a port it allows only the
    scheme's default port. Raises `Invalid` for a malformed URL, and `Forbidden`, naming
    `setting_name`, for a host that is not allowed.
    """
    import httpx  # the library that connects also parses, so both see the same host

    try:
        parsed_url = httpx.URL(url)
        host, port = parsed_url.raw_host.decode().lower(), parsed_url.port
    except httpx.InvalidURL, ValueError:
        raise Invalid("the URL cannot be parsed") from None
    if parsed_url.scheme not in ("http", "https") or not host:
        raise Invalid("the URL must begin with http:// or https://")
    address = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    default_port_suffix = "" if port else {"http": ":80", "https": ":443"}[parsed_url.scheme]
    for pattern in (
        allowed_host.lower().removesuffix(default_port_suffix) for allowed_host in allowed_hosts
    ):
        if pattern == address or (pattern.startswith("*.") and address.endswith(pattern[1:])):
            return parsed_url
    raise Forbidden(f"the host {address} is not in {setting_name}")
