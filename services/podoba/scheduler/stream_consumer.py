"""Ingestion of images from a Redis stream that other systems write to."""

import io
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import redis

from podoba.gateway.caller import Caller
from podoba.gateway.service import Gateway
from podoba_core.contracts.api.events import References
from podoba_core.contracts.api.images import NewImage, Selection
from podoba_core.contracts.api.jobs import ExtractionOptions
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.base import parse_json
from podoba_core.contracts.endpoints import image_endpoints
from podoba_core.contracts.errors import Busy, Invalid, NotFound, PodobaError, Unavailable
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.runtime import metrics
from podoba_core.runtime.celery_bus import translate_broker_errors
from podoba_core.runtime.context import bind_request_id
from podoba_core.runtime.redis_connection import create_redis_client

log = logging.getLogger(__name__)

CONSUMER_GROUP = "podoba"
# All schedulers use one name, so that a new leader inherits the unacknowledged entries.
CONSUMER_NAME = "scheduler"
READ_BATCH_SIZE = 32
READ_TIMEOUT_MILLISECONDS = 500
MAX_RETAINED_REJECTIONS = 10_000
ENTRY_FIELDS = {
    "op",
    "collection",
    "id",
    "image",
    "location",
    "source",
    "metadata",
    "labels",
    "profile",
}
# XREADGROUP's start ids for this consumer's unacknowledged entries, and for undelivered ones.
_PENDING_ENTRIES = "0"
_NEW_ENTRIES = ">"


@dataclass(frozen=True)
class StreamEntry:
    """An entry's id in the stream, and its raw fields."""

    id: str
    fields: dict[bytes, bytes]

    def decode_field(self, field_name: str) -> str | None:
        """Return the field's text, or None if the entry lacks it."""
        value = self.fields.get(field_name.encode())
        try:
            return None if value is None else value.decode()
        except UnicodeError:
            raise Invalid(f"{field_name} is not UTF-8") from None

    def get_batch_key(self) -> tuple[object, ...]:
        """Return a key that is equal for consecutive entries that can share one request."""
        shared_values = (self.fields.get(name) for name in (b"op", b"collection", b"profile"))
        return (*shared_values, b"image" in self.fields)

    def get_image_id(self) -> str:
        """Return an upload's id. It defaults to the entry's, so that redelivery is idempotent."""
        return self.decode_field("id") or self.id

    def reject_unknown_fields(self) -> None:
        """Raise `Invalid` if the entry has a field that is not in `ENTRY_FIELDS`."""
        field_names = {name.decode(errors="replace") for name in self.fields}
        if unknown_names := field_names - ENTRY_FIELDS:
            raise Invalid(f"unknown field {min(unknown_names)[:40]!r}")

    def parse_image_attributes(self) -> dict[str, Any]:
        """Return the image's id, source, metadata and labels."""
        json_fields = {
            name: parse_json(name, self.decode_field(name)) for name in ("metadata", "labels")
        }
        return {"id": self.decode_field("id"), "source": self.decode_field("source"), **json_fields}

    def build_upload(self) -> Upload:
        """Return the upload of an entry that has an `image` field."""
        attributes = NewImage.parse(self.parse_image_attributes() | {"id": self.get_image_id()})
        return Upload(str(attributes.id), lambda: io.BytesIO(self.fields[b"image"]), attributes)


class StreamConsumer:
    """Applies the entries of PODOBA_STREAM, and logs invalid ones to the stream NAME:rejected."""

    def __init__(self, gateway: Gateway) -> None:
        settings = gateway.settings
        url = settings.stream_url or settings.broker_url
        if not (url and settings.stream):
            raise Invalid("PODOBA_STREAM needs PODOBA_STREAM_URL, or a broker")
        self._gateway = gateway
        self._stream_name = settings.stream
        self._redis = create_redis_client(url.get_secret_value())

    def _read_entries(self, start_id: str, timeout_milliseconds: int | None) -> list[StreamEntry]:
        response: Any = self._redis.xreadgroup(
            CONSUMER_GROUP,
            CONSUMER_NAME,
            {self._stream_name: start_id},
            READ_BATCH_SIZE,
            timeout_milliseconds,
        )
        raw_entries = response[0][1] if response else []
        return [StreamEntry(entry_id.decode(), fields or {}) for entry_id, fields in raw_entries]

    def _delete_images(self, collection_name: str, entries: Sequence[StreamEntry]) -> None:
        selection = Selection.parse({"ids": [entry.decode_field("id") for entry in entries]})
        try:
            self._gateway.call(image_endpoints.delete_images, collection_name, selection)
        except NotFound:
            log.info("nothing to delete: there is no collection %s", collection_name)

    def _apply_entries(self, entries: Sequence[StreamEntry]) -> dict[str | None, str]:
        """Apply entries with one batch key. Return the errors of failed uploads by image id."""
        for entry in entries:
            entry.reject_unknown_fields()
        first_entry = entries[0]
        collection_name = CollectionRequest.parse(
            {"collection": first_entry.decode_field("collection") or "default"}
        ).collection
        profile, operation = first_entry.decode_field("profile"), first_entry.decode_field("op")
        if operation == "delete":
            self._delete_images(collection_name, entries)
            return {}
        if operation not in (None, "add"):
            raise Invalid(f"op must be 'add' or 'delete'; got {operation[:40]!r}")
        ingestion = self._gateway.ingestion
        if b"image" in first_entry.fields:
            uploads = [entry.build_upload() for entry in entries]
            options = ExtractionOptions.parse({"profile": profile})
            job = ingestion.ingest_uploads(collection_name, uploads, options)
            return {failure.id: failure.error for failure in job.failed}
        references = [
            entry.parse_image_attributes() | {"location": entry.decode_field("location")}
            for entry in entries
        ]
        request = References.parse({"images": references, "profile": profile})
        ingestion.ingest_references(Caller(self._gateway.settings.roots), collection_name, request)
        return {}

    def _record_rejection(self, entry: StreamEntry, error_message: str) -> None:
        log.warning("stream entry %s is rejected: %s", entry.id, error_message)
        fields: Any = {"entry": entry.id, "error": error_message}
        self._redis.xadd(f"{self._stream_name}:rejected", fields, maxlen=MAX_RETAINED_REJECTIONS)

    def _process_entries(self, entries: Sequence[StreamEntry]) -> None:
        """Apply and acknowledge the entries. If the batch is rejected, retry each one alone."""
        try:
            with bind_request_id(f"stream-{entries[0].id}"):
                errors_by_id = self._apply_entries(entries)
            error_messages = [errors_by_id.get(entry.get_image_id()) for entry in entries]
        except Unavailable, Busy:
            raise  # the entries stay pending, and are read again
        except PodobaError as error:
            if len(entries) > 1:
                for entry in entries:
                    self._process_entries([entry])
                return
            error_messages = [str(error)]
        for entry, error_message in zip(entries, error_messages, strict=True):
            metrics.STREAM_ENTRIES.labels("rejected" if error_message else "accepted").inc()
            if error_message:
                self._record_rejection(entry, error_message)
        self._redis.xack(self._stream_name, CONSUMER_GROUP, *(entry.id for entry in entries))

    def consume_batch(self) -> bool:
        """Apply the next entries in order, and acknowledge each only after it is stored.

        The read blocks on an empty stream, so the result is always True: call it again at once.
        """
        with translate_broker_errors():
            try:
                entries = self._read_entries(_PENDING_ENTRIES, None)
                entries = entries or self._read_entries(_NEW_ENTRIES, READ_TIMEOUT_MILLISECONDS)
            except redis.ResponseError as error:
                if "NOGROUP" not in str(error):
                    raise
                self._redis.xgroup_create(self._stream_name, CONSUMER_GROUP, "0", mkstream=True)
                return True
            for _, batch in groupby(entries, StreamEntry.get_batch_key):
                self._process_entries(list(batch))
        return True
