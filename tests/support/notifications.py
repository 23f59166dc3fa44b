"""Builders of bucket notifications in each sender's format, and of their envelopes."""

import json
from urllib.parse import quote_plus


def build_s3_record(event_name, key, bucket="photos", **object_fields):
    """Return one record as S3 sends it, which encodes all of a key but its slashes."""
    entity = {"bucket": {"name": bucket}, "object": {"key": quote_plus(key, "/"), **object_fields}}
    return {"eventSource": "aws:s3", "eventName": event_name, "s3": entity}


def build_s3_notification(event_name, key, bucket="photos", **object_fields):
    return {"Records": [build_s3_record(event_name, key, bucket, **object_fields)]}


def build_minio_notification(event_name, key, bucket="photos"):
    """Return a notification as MinIO sends it, which also encodes a key's slashes."""
    record = build_s3_record(f"s3:{event_name}", key, bucket) | {"eventSource": "minio:s3"}
    record["s3"]["object"]["key"] = quote_plus(key)
    return {"EventName": f"s3:{event_name}", "Key": f"{bucket}/{key}", "Records": [record]}


def build_eventbridge_event(detail_type, key, bucket="photos", **object_fields):
    detail = {"bucket": {"name": bucket}, "object": {"key": key, **object_fields}}
    return {"source": "aws.s3", "detail-type": detail_type, "detail": detail}


def wrap_in_sns(notification):
    return {"Type": "Notification", "MessageId": "m1", "Message": json.dumps(notification)}


def wrap_in_sqs(*notifications):
    """Return the input of a Lambda function that reads a queue."""
    return {
        "Records": [
            {"eventSource": "aws:sqs", "body": json.dumps(notification)}
            for notification in notifications
        ]
    }
