"""Models for event-driven ingestion (references, watches, bucket events) and for webhooks."""

import base64
import binascii
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, ConfigDict, Field

from podoba_core.contracts import limits
from podoba_core.contracts.api.images import Count, NewImage
from podoba_core.contracts.api.jobs import ExtractionOptions, Failure, Scan
from podoba_core.contracts.base import Message, Text

EventType = Literal[
    "image.indexed", "image.failed", "image.duplicate", "image.labelled", "job.finished"
]
SECRET_PREFIX = "whsec_"
MIN_SIGNING_KEY_BYTES = 24


class Reference(NewImage):
    """An image that the server fetches from `location`."""

    location: Text = Field(description="An http(s) URL, s3://bucket/key, or a path on the server.")


class References(ExtractionOptions):
    """A request to add images by reference."""

    images: list[Reference] = Field(min_length=1, max_length=limits.MAX_UPLOAD_BATCH_SIZE)


class Watch(Scan):
    """Paths that the server rescans periodically and on file system events."""

    paths: list[Text] = Field(min_length=1, max_length=64)
    every: float = Field(
        300, ge=1, description="The interval between periodic rescans, in seconds."
    )


def decode_signing_key(secret: str) -> bytes:
    """Return the key bytes of a webhook secret. Raise `ValueError` if it is not valid base64."""
    return base64.b64decode(secret.removeprefix(SECRET_PREFIX), validate=True)


def _validate_secret(secret: str) -> str:
    try:
        if len(decode_signing_key(secret)) >= MIN_SIGNING_KEY_BYTES:
            return secret
    except binascii.Error, ValueError:
        pass
    raise ValueError(
        f"a secret is {SECRET_PREFIX} and at least {MIN_SIGNING_KEY_BYTES} bytes in base64"
    )


class Webhook(Message):
    """A URL that receives signed event notifications."""

    url: Text
    events: list[EventType] = Field(
        list(get_args(EventType)), min_length=1, max_length=len(get_args(EventType))
    )
    secret: Annotated[Text, AfterValidator(_validate_secret)] | None = Field(
        None,
        description="The signing secret; generated if omitted. Only the response to this request "
        "contains it.",
    )


class BucketEvents(Message):
    """A notification from S3, MinIO, Ceph, SeaweedFS or EventBridge, or an SNS or SQS envelope.

    Its keys depend on the sender. Those that Podoba does not need are ignored.
    """

    model_config = ConfigDict(extra="allow")


class AcceptedEvents(Count):
    """The number of events about images that were accepted, and the events that were rejected."""

    rejected: list[Failure] = []
