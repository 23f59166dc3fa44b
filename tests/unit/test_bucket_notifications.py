"""The formats and envelopes of bucket notifications, and their conversion to ingest items."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podoba.gateway.ingestion import notifications
from podoba.gateway.ingestion.bucket_events import build_event_items
from podoba_core.contracts.api.events import AcceptedEvents, BucketEvents
from podoba_core.contracts.errors import Invalid, TooLarge
from podoba_core.runtime.blobs import BlobLocations
from podoba_core.runtime.settings import Settings
from tests.support.notifications import (
    build_eventbridge_event,
    build_minio_notification,
    build_s3_notification,
    build_s3_record,
    wrap_in_sns,
    wrap_in_sqs,
)

KEY = "cats/a b+c%41é.jpg"
CREATED = "ObjectCreated:Put"
BLOB_LOCATIONS = BlobLocations(Settings(blob_url="s3://photos/podoba/"))


def convert_body(body):
    return build_event_items(BucketEvents.parse(body), ["s3://photos"], BLOB_LOCATIONS)


def list_changes(body):
    """Return the key and `is_removal` of each item, after asserting that nothing was rejected."""
    items, failures = convert_body(body)
    assert failures == []
    return [(item.location.removeprefix("s3://photos/"), item.is_removal) for item in items]


def build_seaweed_event(old_path=None, new_path=None, **entry_fields):
    message = {}
    if old_path:
        message["old_entry"] = {"name": old_path.rpartition("/")[2], **entry_fields}
    if new_path:
        message["new_parent_path"], _, name = new_path.rpartition("/")
        message["new_entry"] = {"name": name, **entry_fields}
    return {"event_type": "update", "key": old_path or new_path, "message": message}


ENVELOPES = {
    "none": lambda body: body,
    "sns": wrap_in_sns,
    "sns-lambda": lambda body: {"Records": [{"EventSource": "aws:sns", "Sns": wrap_in_sns(body)}]},
    "sqs-lambda": wrap_in_sqs,
    "sqs-receive": lambda body: {"Messages": [{"MessageId": "m1", "Body": json.dumps(body)}]},
    "sqs-parsed-body": lambda body: {"eventSource": "aws:sqs", "body": body},
    "sns-in-sqs": lambda body: wrap_in_sqs(wrap_in_sns(body)),
}


@pytest.mark.parametrize("envelope", ENVELOPES)
@pytest.mark.parametrize(
    ("body", "is_removal"),
    [
        (build_s3_notification(CREATED, KEY), False),
        (build_s3_notification("LifecycleExpiration:DeleteMarkerCreated", KEY), True),
        (build_minio_notification("ObjectCreated:CompleteMultipartUpload", KEY), False),
        (build_minio_notification("ObjectRemoved:Delete", KEY), True),
        (build_eventbridge_event("Object Created", KEY), False),
        (build_eventbridge_event("Object Deleted", KEY), True),
        (build_seaweed_event(new_path=f"/buckets/photos/{KEY}"), False),
        (build_seaweed_event(old_path=f"/buckets/photos/{KEY}"), True),
    ],
)
def test_each_format_in_each_envelope_gives_decoded_key(body, is_removal, envelope):
    assert list_changes(ENVELOPES[envelope](body)) == [(KEY, is_removal)]


def test_etag_sequencer_and_time_are_read_from_s3_and_eventbridge():
    time = "2030-01-01T00:00:00Z"
    record = build_s3_record(CREATED, KEY, eTag='"e1"', sequencer="0A") | {"eventTime": time}
    event = build_eventbridge_event("Object Created", KEY, etag="e1", sequencer="0A")
    items, _ = convert_body(wrap_in_sqs({"Records": [record]}, event | {"time": time}))
    fields = [(item.file_version, item.sequencer, item.event_time) for item in items]
    assert fields == [("e1", "0A", 1_893_456_000)] * 2


def test_seaweed_rename_gives_removal_and_creation():
    event = build_seaweed_event("/buckets/photos/a.jpg", "/buckets/photos/new/b.jpg")
    assert list_changes(event) == [("a.jpg", True), ("new/b.jpg", False)]


@pytest.mark.parametrize(
    "body",
    [
        {"Records": []},
        {"Service": "Amazon S3", "Event": "s3:TestEvent"},
        {"Type": "UnsubscribeConfirmation", "Message": "You have unsubscribed."},
        build_minio_notification("ObjectRemoved:NoOP", KEY),
        build_minio_notification("BucketCreated:*", ""),
        build_eventbridge_event("Object Tags Added", KEY),
        build_s3_notification(CREATED, "cats/"),
        build_s3_notification(CREATED, "cats_$folder$"),
        build_s3_notification(CREATED, "a\0.jpg"),
        build_s3_notification(CREATED, "podoba/thumbnails/shop/ab/ab12.jpg"),
        build_s3_notification(CREATED, "podoba//originals/shop/ab/ab12"),
        build_seaweed_event(new_path="/buckets/photos/cats", is_directory=True),
        build_seaweed_event(new_path="/buckets/photos/.uploads/1f/0001_part"),
        build_seaweed_event(new_path="/etc/iam/a.jpg"),
    ],
)
def test_event_that_concerns_no_image_is_ignored(body):
    assert list_changes(body) == []


def test_rejected_entries_do_not_affect_others():
    records = [
        build_s3_record(CREATED, "a.jpg", bucket="private"),
        build_s3_record(CREATED, "b.jpg", sequencer="not hexadecimal"),
        {"body": "not JSON"},
        build_s3_record(CREATED, "podoba/c.jpg"),
    ]
    items, failures = convert_body({"Records": records})
    assert [item.location for item in items] == ["s3://photos/podoba/c.jpg"]
    sources = [failure.source for failure in failures]
    assert sources == ["body.Records[1]", "body.Records[2].body", "s3://private/a.jpg"]


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ({}, "body: expected a notification"),
        ({"Records": 1}, "body: expected a notification"),
        ({"Records": [{"eventName": CREATED}]}, r"body.Records\[0\]: s3: is required"),
        (wrap_in_sns("text"), "body.Message: expected a notification"),
        ({"Type": "SubscriptionConfirmation", "TopicArn": "arn:a", "Token": "a; ls"}, "Token"),
    ],
)
def test_body_with_only_malformed_entries_is_invalid(body, expected_message):
    with pytest.raises(Invalid, match=expected_message):
        convert_body(body)


def test_nesting_is_limited():
    body = build_eventbridge_event("Object Created", KEY)
    for _ in range(notifications.MAX_NESTING_DEPTH):
        body = wrap_in_sns(body)
    assert list_changes(body) == [(KEY, False)]
    with pytest.raises(Invalid, match="nested over 8 levels"):
        convert_body(wrap_in_sns(body))


def test_entry_count_is_limited_across_envelopes():
    half = {"Records": [{"Event": "s3:TestEvent"}] * (notifications.MAX_NOTIFICATION_ENTRIES // 2)}
    assert list_changes(half) == []
    with pytest.raises(TooLarge, match="at most 10,000"):
        convert_body(wrap_in_sqs(half, half))


_NAMES = st.sampled_from(
    [
        "Records",
        "Messages",
        "Message",
        "Sns",
        "body",
        "Type",
        "eventName",
        "s3",
        "bucket",
        "name",
        "object",
        "key",
        "detail-type",
        "detail",
        "event_type",
        "message",
        "old_entry",
        "new_entry",
        "extended",
    ]
)
_SCALARS = st.sampled_from([None, 1, CREATED, "Object Created", "/buckets/photos/a", "\ud800"])
_VALUES = st.recursive(
    _SCALARS, lambda values: st.lists(values) | st.dictionaries(_NAMES, values), max_leaves=20
)


@given(st.lists(_VALUES))
def test_arbitrary_entries_never_lose_valid_record(entries):
    items, failures = convert_body({"Records": [*entries, build_s3_record(CREATED, KEY)]})
    assert items[-1].location == f"s3://photos/{KEY}"
    assert json.loads(AcceptedEvents(count=1, rejected=failures).model_dump_json())["count"] == 1
