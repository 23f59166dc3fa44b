"""Access to S3-compatible buckets, with the endpoint and credentials from AWS_* variables."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache

from obstore.exceptions import BaseError, InvalidPathError, PermissionDeniedError
from obstore.store import S3Store

from podoba_core.contracts.errors import Forbidden, Invalid, NotFound, Unavailable
from podoba_core.media.paths import S3_SCHEME

# The longest time without any data. A transfer that makes progress may take much longer.
READ_TIMEOUT_SECONDS = 30
# obstore's limit on a whole request, which cannot be disabled.
REQUEST_TIMEOUT_SECONDS = 3600


def get_endpoint_url() -> str | None:
    """Return the URL of the S3-compatible store, or None for AWS."""
    return os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT") or None


def split_location(location: str) -> tuple[str, str]:
    """Split `s3://bucket/key` into the bucket name and the key."""
    bucket, _, key = location.removeprefix(S3_SCHEME).partition("/")
    return bucket, key


@lru_cache(maxsize=64)
def open_bucket(bucket: str, prefix: str = "") -> S3Store:
    """Return a cached blob store client for `bucket`, whose keys are relative to `prefix`."""
    return S3Store(
        bucket,
        prefix=prefix or None,
        client_options={
            "allow_http": (get_endpoint_url() or "").startswith("http://"),
            "read_timeout": timedelta(seconds=READ_TIMEOUT_SECONDS),
            "timeout": timedelta(seconds=REQUEST_TIMEOUT_SECONDS),
        },
        # Callers retry too, so an outage should be reported to them quickly.
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
    )


@contextmanager
def translate_store_errors(resource_name: str) -> Iterator[None]:
    """Translate object store errors to Podoba errors whose message names `resource_name`."""
    try:
        yield
    except FileNotFoundError:
        raise NotFound(f"{resource_name} does not exist") from None
    except PermissionDeniedError:
        raise Forbidden(f"access to {resource_name} is denied") from None
    except InvalidPathError, ValueError:
        raise Invalid(f"{resource_name} is not a usable key") from None
    except (BaseError, OSError) as error:
        raise Unavailable(
            f"cannot reach {resource_name}: {str(error).splitlines()[0][:300]}"
        ) from error
