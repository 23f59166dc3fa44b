"""Downloading of images from buckets and from allowed HTTP hosts."""

import io
import time
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from podoba.extraction.bucket_client import download_object
from podoba_core.contracts.errors import Invalid, Unavailable
from podoba_core.runtime.hosts import parse_allowed_url
from podoba_core.runtime.settings import Settings

if TYPE_CHECKING:
    import httpx

MAX_REDIRECTS = 5
DOWNLOAD_TIMEOUT_SECONDS = 120
HOST_BACKOFF_SECONDS = 30

# For each host that timed out, the monotonic time until which requests to it fail immediately.
# This avoids waiting for one timeout per image.
_backoff_deadlines: dict[bytes, float] = {}


class HostUnavailableError(Unavailable):
    """A third-party host failed temporarily. It is retried only for a limited time."""


@dataclass(frozen=True)
class Download:
    """An object's content, with its ETag and modification time if it came from a bucket."""

    content: io.BytesIO
    file_version: str = ""
    modified_at: float | None = None


def download_from_bucket(location: str, settings: Settings) -> Download:
    """Download the object at an `s3://` location, within the size limit."""
    content, info = download_object(location, settings.image_limits)
    return Download(content, info.etag, info.modified_at)


@cache
def _client() -> httpx.Client:
    """Return the shared HTTP client."""
    import httpx

    # Images are already compressed, and a compressed body would bypass the size limit.
    return httpx.Client(timeout=10, headers={"Accept-Encoding": "identity", "User-Agent": "podoba"})


def _read_response(response: httpx.Response, settings: Settings) -> Download:
    """Read the body of a successful response, within the size and time limits."""
    message = f"{response.url.host} returned HTTP status {response.status_code}"
    if response.is_server_error or response.status_code in (408, 429):
        raise HostUnavailableError(message)
    if not response.is_success:
        raise Invalid(message)
    settings.image_limits.check_bytes(int(response.headers.get("content-length", 0)))
    content, deadline = io.BytesIO(), time.monotonic() + DOWNLOAD_TIMEOUT_SECONDS
    for chunk in response.iter_raw():
        content.write(chunk)
        settings.image_limits.check_bytes(content.tell())
        if time.monotonic() > deadline:
            raise Invalid(f"the download exceeded the timeout of {DOWNLOAD_TIMEOUT_SECONDS} s")
    return Download(content)


def download_from_url(location: str, settings: Settings) -> Download:
    """Download a URL, checking it and each redirect against `settings.fetch_hosts`.

    Raises `HostUnavailableError` if a retry may succeed.
    """
    import httpx

    url: str | httpx.URL = location
    for _ in range(MAX_REDIRECTS + 1):
        url = parse_allowed_url(url, settings.fetch_hosts, "PODOBA_FETCH_HOSTS")
        if time.monotonic() < _backoff_deadlines.get(url.netloc, 0):
            raise HostUnavailableError(f"{url.host} did not respond in time to a recent request")
        try:
            with _client().stream("GET", url) as response:
                if response.next_request is None:
                    return _read_response(response, settings)
                url = response.next_request.url
        except httpx.HTTPError as error:
            if isinstance(error, httpx.TimeoutException):
                _backoff_deadlines[url.netloc] = time.monotonic() + HOST_BACKOFF_SECONDS
            raise HostUnavailableError(
                f"the request to {url.host} failed ({type(error).__name__})"
            ) from None
    raise Invalid(f"the URL redirects more than {MAX_REDIRECTS} times")
