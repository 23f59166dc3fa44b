"""Read access to the buckets that hold users' images.

This uses botocore because obstore cannot represent every key: it fails a listing at a key with
`//` or a control character, and drops the final slash of a directory marker.
"""

import io
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from podoba_core.contracts.errors import Forbidden, Invalid, NotFound, Unavailable
from podoba_core.contracts.limits import ImageLimits
from podoba_core.runtime.buckets import READ_TIMEOUT_SECONDS, get_endpoint_url, split_location

CONNECT_TIMEOUT_SECONDS = 5
# Below the time limit of a batch of tasks, so that a slow download is not taken for a hung worker.
DOWNLOAD_TIMEOUT_SECONDS = 480
MAX_DOWNLOAD_ATTEMPTS = 5
DOWNLOAD_CHUNK_BYTES = 65_536


class ObjectInfo(NamedTuple):
    """The metadata of an object. `modified_at` is a Unix time."""

    key: str
    etag: str
    modified_at: float


def _build_object_info(key: str, response: dict[str, Any]) -> ObjectInfo:
    modified_at = response["LastModified"].timestamp() if "LastModified" in response else 0
    return ObjectInfo(key, response.get("ETag", "").strip('"'), modified_at)


@cache
def _get_client() -> Any:
    """Return the process's S3 client, configured by the AWS_* variables."""
    import botocore.config
    import botocore.session

    is_anonymous = os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true")
    config = botocore.config.Config(
        connect_timeout=CONNECT_TIMEOUT_SECONDS,
        read_timeout=READ_TIMEOUT_SECONDS,
        # Callers retry too, so an outage should be reported to them quickly.
        retries={"mode": "standard", "total_max_attempts": 2},
        response_checksum_validation="when_required",
        signature_version=botocore.UNSIGNED if is_anonymous else "s3v4",
    )
    return botocore.session.Session().create_client(
        "s3",
        region_name=os.environ.get("AWS_REGION") or None,
        endpoint_url=get_endpoint_url(),
        config=config,
    )


@contextmanager
def _translate_client_errors(location: str) -> Iterator[None]:
    """Translate botocore's errors to Podoba errors whose message names `location`."""
    from botocore import exceptions, parsers

    try:
        yield
    except exceptions.ClientError as error:
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        code = error.response.get("Error", {}).get("Code", "")
        if status == 404:
            raise NotFound(f"{location} does not exist") from None
        if status in (401, 403):
            raise Forbidden(f"access to {location} is denied") from None
        if code in ("KeyTooLongError", "InvalidURI", "XMinioInvalidObjectName"):
            raise Invalid(f"the store rejects the key of {location} ({code})") from None
        raise Unavailable(f"cannot reach {location}: HTTP status {status} ({code})") from error
    except exceptions.ParamValidationError:
        raise Invalid(f"{location} does not have a valid bucket name and key") from None
    except (exceptions.BotoCoreError, parsers.ResponseParserError) as error:
        raise Unavailable(f"cannot reach {location}: {str(error).splitlines()[0][:300]}") from error


def list_objects(location: str) -> Iterator[ObjectInfo]:
    """Yield the objects under the prefix `location`, which has no final slash."""
    bucket, prefix = split_location(location)
    with _translate_client_errors(location):
        paginator = _get_client().get_paginator("list_objects_v2")
        # XML cannot carry every character of a key. A store may ignore `EncodingType`.
        for page in paginator.paginate(
            Bucket=bucket, Prefix=prefix and f"{prefix}/", EncodingType="url"
        ):
            decode_key = unquote_plus if page.get("EncodingType") == "url" else str
            for entry in page.get("Contents", []):
                yield _build_object_info(decode_key(entry["Key"]), entry)


def fetch_etag(location: str) -> str:
    """Return the ETag of the current version of an object, or raise `NotFound`."""
    bucket, key = split_location(location)
    with _translate_client_errors(location):
        return _build_object_info(key, _get_client().head_object(Bucket=bucket, Key=key)).etag


def download_object(location: str, limits: ImageLimits) -> tuple[io.BytesIO, ObjectInfo]:
    """Return an object's content and metadata. An interrupted transfer is resumed.

    Raises
    ------
    Unavailable
        If the store does not respond, so that the caller retries.
    Invalid
        If the store responds, but the transfer exceeds `MAX_DOWNLOAD_ATTEMPTS` or
        `DOWNLOAD_TIMEOUT_SECONDS`. An immediate retry would end the same way.
    """
    from botocore.exceptions import BotoCoreError

    bucket, key = split_location(location)
    content, deadline = io.BytesIO(), time.monotonic() + DOWNLOAD_TIMEOUT_SECONDS
    previous_etag = None
    for _ in range(MAX_DOWNLOAD_ATTEMPTS):
        options = {"Range": f"bytes={content.tell()}-"} if content.tell() else {}
        with _translate_client_errors(location):
            response = _get_client().get_object(Bucket=bucket, Key=key, **options)
        info = _build_object_info(key, response)
        with closing(response["Body"]) as body:
            if "ContentRange" not in response:
                content = io.BytesIO()
            elif info.etag != previous_etag:  # the object was overwritten between the requests
                content = io.BytesIO()
                continue
            previous_etag = info.etag
            limits.check_bytes(content.tell() + response.get("ContentLength", 0))
            try:
                for chunk in body.iter_chunks(DOWNLOAD_CHUNK_BYTES):
                    content.write(chunk)
                    limits.check_bytes(content.tell())
                    if time.monotonic() > deadline:
                        raise Invalid(
                            f"the download of {location} exceeded the timeout of "
                            f"{DOWNLOAD_TIMEOUT_SECONDS} s"
                        )
            except BotoCoreError:
                continue
        return content, info
    raise Invalid(f"the download of {location} was interrupted {MAX_DOWNLOAD_ATTEMPTS} times")
