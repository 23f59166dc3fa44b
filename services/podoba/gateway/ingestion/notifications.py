"""Parsing of the notification formats of object stores, and of the envelopes that carry them."""

import base64
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, NamedTuple
from urllib.parse import unquote_plus

from pydantic import AliasChoices, ConfigDict, Field

from podoba_core.contracts.api.jobs import Failure
from podoba_core.contracts.base import Message, Text, parse_json
from podoba_core.contracts.errors import Invalid, TooLarge
from podoba_core.contracts.validation_errors import format_value

log = logging.getLogger(__name__)

# Each list of records and each envelope is one level. S3 through SNS and SQS has four.
MAX_NESTING_DEPTH = 8
MAX_NOTIFICATION_ENTRIES = 10_000

_CREATION_EVENT_PREFIXES = ("ObjectCreated:", "ObjectSynced:Create")
_REMOVAL_EVENT_PREFIXES = (
    "ObjectRemoved:",
    "LifecycleExpiration:",
    "ObjectLifecycle:Expiration:Current",
)
# MinIO sends this for the deletion of a key that does not exist.
_NO_OP_EVENT_NAME = "ObjectRemoved:NoOP"
_SEAWEED_PATH_PATTERN = re.compile(r"/buckets/(?P<bucket>[^/]+)/(?P<key>.+)", re.DOTALL)
# In a versioned bucket, the versions and delete markers of KEY are the files KEY.versions/v_ID.
_SEAWEED_VERSION_PATTERN = re.compile(r"(?P<path>.+)\.versions(/v_[^/]+)?", re.DOTALL)
_SEAWEED_ETAG_ATTRIBUTE = "Seaweed-X-Amz-ETag"


class ObjectEvent(NamedTuple):
    """A change to an object. `key` is not URL-encoded, and `event_time` is a Unix time.

    With `is_removal`, the object may still exist: the event may concern one of its old versions.
    """

    bucket: str
    key: str
    is_removal: bool
    etag: str = ""
    sequencer: str | None = None
    event_time: float | None = None


class _ForeignMessage(Message):
    """A part of a notification, with its sender's field names. Unknown fields are ignored."""

    model_config = ConfigDict(extra="ignore")


class _Bucket(_ForeignMessage):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,255}$")]


class _Object(_ForeignMessage):
    key: Annotated[Text, Field(min_length=1)]
    etag: Text = Field("", validation_alias=AliasChoices("eTag", "etag"))
    sequencer: Annotated[str, Field(pattern=r"^[0-9A-Fa-f]{0,128}$")] | None = None


class _Entity(_ForeignMessage):
    bucket: _Bucket
    object: _Object

    def build_event(self, key: str, is_removal: bool, time: datetime | None) -> ObjectEvent:
        """Return the event for this object, whose decoded key is `key`."""
        return ObjectEvent(
            self.bucket.name,
            key,
            is_removal,
            self.object.etag.strip('"'),
            self.object.sequencer or None,
            time.timestamp() if time else None,
        )


class _S3Record(_ForeignMessage):
    eventName: Text
    eventTime: datetime | None = None
    s3: _Entity


class _EventBridgeEvent(_ForeignMessage):
    time: datetime | None = None
    detail: _Entity


class _SeaweedEntry(_ForeignMessage):
    name: Text = ""
    is_directory: bool = False
    extended: dict[str, str | None] = {}  # the values are in base64


class _SeaweedChange(_ForeignMessage):
    old_entry: _SeaweedEntry | None = None
    new_entry: _SeaweedEntry | None = None
    new_parent_path: Text = ""


class _SeaweedEvent(_ForeignMessage):
    key: Text  # the path of the old entry, or else of the new one
    message: _SeaweedChange


class _SnsSubscription(_ForeignMessage):
    # An operator copies these from the log to a shell.
    TopicArn: Annotated[Text, Field(pattern=r"^arn:[A-Za-z0-9:._-]+$")]
    Token: Annotated[Text, Field(pattern=r"^[A-Za-z0-9]+$")]


def _parse_s3_record(data: dict[str, Any]) -> Iterator[ObjectEvent]:
    """Yield the event of a record from S3, MinIO or Ceph, which encode keys as form values."""
    event_name = data["eventName"]
    if isinstance(event_name, str):  # otherwise the validation below fails
        event_name = event_name.removeprefix("s3:")
        is_relevant = event_name.startswith(_CREATION_EVENT_PREFIXES + _REMOVAL_EVENT_PREFIXES)
        if not is_relevant or event_name == _NO_OP_EVENT_NAME:
            return
    record = _S3Record.parse(data)
    is_removal = event_name.startswith(_REMOVAL_EVENT_PREFIXES)
    yield record.s3.build_event(unquote_plus(record.s3.object.key), is_removal, record.eventTime)


def _parse_eventbridge_event(data: dict[str, Any]) -> Iterator[ObjectEvent]:
    """Yield the event for an S3 event from EventBridge, which does not encode keys."""
    if data["detail-type"] in ("Object Created", "Object Deleted"):
        event = _EventBridgeEvent.parse(data)
        is_removal = data["detail-type"] == "Object Deleted"
        yield event.detail.build_event(event.detail.object.key, is_removal, event.time)


def _parse_seaweed_entry(
    path: str, entry: _SeaweedEntry, is_removal: bool
) -> Iterator[ObjectEvent]:
    """Yield the event for the filer's `entry` at `path`, if that is an object in a bucket."""
    if version_match := _SEAWEED_VERSION_PATTERN.fullmatch(path):
        # The event does not tell which version is now the current one, if any.
        path, is_removal = version_match["path"], True
    elif entry.is_directory:
        return
    if path_match := _SEAWEED_PATH_PATTERN.fullmatch(path):
        etag = ""
        with suppress(ValueError):  # without an ETag, the object is downloaded and compared
            etag = base64.b64decode(entry.extended.get(_SEAWEED_ETAG_ATTRIBUTE) or "").decode()
        etag = etag.strip('"') if etag.isprintable() else ""
        yield ObjectEvent(path_match["bucket"], path_match["key"], is_removal, etag)


def _parse_seaweed_event(data: dict[str, Any]) -> Iterator[ObjectEvent]:
    """Yield the events of a SeaweedFS filer's notification. A rename has two."""
    event = _SeaweedEvent.parse(data)
    old_entry, new_entry = event.message.old_entry, event.message.new_entry
    new_path = event.key if new_entry else None
    if new_entry and event.message.new_parent_path:
        new_path = f"{event.message.new_parent_path.rstrip('/')}/{new_entry.name}"
    if old_entry and new_path != event.key:
        yield from _parse_seaweed_entry(event.key, old_entry, is_removal=True)
    if new_entry and new_path:
        yield from _parse_seaweed_entry(new_path, new_entry, is_removal=False)


def _log_sns_subscription(data: dict[str, Any]) -> None:
    """Log the command that confirms a subscription. `SubscribeURL` is untrusted, and not used."""
    subscription = _SnsSubscription.parse(data)
    log.warning(
        "an SNS subscription awaits confirmation; if it is yours, run: "
        "aws sns confirm-subscription --topic-arn %s --token %s",
        subscription.TopicArn,
        subscription.Token,
    )


class NotificationParser:
    """Collects the events of one request body. A malformed entry does not affect the others.

    Attributes
    ----------
    events : list of ObjectEvent
        The creations and removals, in the order of the body.
    failures : list of Failure
        The malformed entries. The `source` of each is its path in the body.
    """

    def __init__(self) -> None:
        self.events: list[ObjectEvent] = []
        self.failures: list[Failure] = []
        self._entry_count = 0

    def parse_body(self, body: dict[str, Any]) -> None:
        """Parse `body`. Raises `TooLarge` past a limit, and `Invalid` if it has only failures."""
        self._parse_entry(body, "body", depth=0)
        if self.failures and not self.events:
            raise Invalid(f"{self.failures[0].source}: {self.failures[0].error}")

    def _parse_entry(self, entry: Any, path: str, depth: int) -> None:
        self._entry_count += 1
        if self._entry_count > MAX_NOTIFICATION_ENTRIES:
            raise TooLarge(
                f"a notification has at most {MAX_NOTIFICATION_ENTRIES:,} records and envelopes"
            )
        try:
            if depth > MAX_NESTING_DEPTH:
                raise Invalid(f"the envelopes are nested over {MAX_NESTING_DEPTH} levels deep")
            data = parse_json("the message", entry) if isinstance(entry, str) else entry
            children = self._parse_message(data)
        except Invalid as error:
            self.failures.append(Failure(source=path, error=str(error)))
            return
        for name, child in children:
            self._parse_entry(child, f"{path}.{name}", depth + 1)

    def _parse_message(self, data: Any) -> Iterator[tuple[str, Any]]:
        """Add the events in `data`. If it is an envelope, return its contents with their names."""
        match data:
            case {"Records": list(records)}:  # S3, MinIO, Ceph, and Lambda's input from SNS or SQS
                return ((f"Records[{index}]", record) for index, record in enumerate(records))
            case {"Messages": list(messages)}:  # SQS's ReceiveMessage
                return ((f"Messages[{index}]", message) for index, message in enumerate(messages))
            case {"eventName": _}:
                self.events += _parse_s3_record(data)
            case {"detail-type": _}:
                self.events += _parse_eventbridge_event(data)
            case {"event_type": _, "message": _}:
                self.events += _parse_seaweed_event(data)
            case {"Type": "SubscriptionConfirmation"}:
                _log_sns_subscription(data)
            case {"Type": "UnsubscribeConfirmation"} | {"Event": "s3:TestEvent"}:
                pass
            case dict() if names := [
                name for name in ("Sns", "Message", "body", "Body") if name in data
            ]:
                return iter([(names[0], data[names[0]])])
            case _:
                raise Invalid(
                    "expected a notification from S3 (with `Records`), SeaweedFS, SNS, SQS or "
                    f"EventBridge; got {format_value(data)}"
                )
        return iter([])
