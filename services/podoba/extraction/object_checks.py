"""Checks of whether an image's object still exists, which confirm a bucket's removal events."""

import logging
import time
from functools import partial

from podoba.extraction.bucket_client import fetch_etag
from podoba_core.contracts.documents.records import Record
from podoba_core.contracts.errors import Forbidden, Invalid, NotFound, Unavailable
from podoba_core.contracts.rpc import tasks
from podoba_core.contracts.rpc.operation import WORK
from podoba_core.media.paths import S3_SCHEME
from podoba_core.pipeline.leases import (
    MAX_BATCH_SECONDS,
    RETRY_DELAY_SECONDS,
    commit_results,
    lease_batch,
)
from podoba_core.runtime.buckets import split_location
from podoba_core.runtime.bus import Bus

log = logging.getLogger(__name__)

OBJECT_CHECK_CLAIM = tasks.ClaimRequest(kind="object_check", limit=64)
ACCESS_DENIED_RETRY_SECONDS = 60
# After a request fails, its bucket is skipped for this multiple of the request's duration. That
# bounds the fraction of a worker's time that is spent on a bucket whose requests time out.
BACKOFF_FACTOR = 4


class ObjectChecker:
    """Claims object checks, and runs them. A check is repeated until the bucket answers it."""

    def __init__(self, bus: Bus, lease_seconds: float) -> None:
        self._bus = bus
        self._lease_seconds = lease_seconds
        # By bucket: the monotonic time until which it is skipped, and its latest error.
        self._outages: dict[str, tuple[float, str]] = {}

    def process_task_batch(self) -> None:
        """Process one batch of checks, if there is any to claim."""
        wake_up = WORK["extraction"]
        with lease_batch(self._bus, OBJECT_CHECK_CLAIM, wake_up, self._lease_seconds) as batch:
            if batch.collection is None:
                return
            deadline = time.monotonic() + MAX_BATCH_SECONDS
            request = tasks.CommitObjectChecksRequest(
                collection=batch.collection.name,
                lease_owner=batch.lease_owner,
                results=[self._check_object(record, deadline) for record in batch.records],
            )
            commit_results(self._bus, tasks.COMMIT_OBJECT_CHECKS, request)

    def _check_object(self, record: Record, deadline: float) -> tasks.ObjectCheckResult:
        """Return the state of the record's object. After `deadline`, request a retry instead."""
        build_result = partial(tasks.ObjectCheckResult, id=record.id, location=record.location)
        if not record.location.startswith(S3_SCHEME):  # it was replaced after the event
            return build_result(file_version=record.file_version)
        bucket, started_at = split_location(record.location)[0], time.monotonic()
        backoff_deadline, outage_error = self._outages.get(bucket, (0, ""))
        if started_at < backoff_deadline:
            return build_result(error=outage_error, retry_in=backoff_deadline - started_at)
        if started_at > deadline or self._bus.closing.is_set():
            return build_result(retry_in=0)
        try:
            return build_result(file_version=fetch_etag(record.location))
        except NotFound, Invalid:  # no object has a key that the store rejects
            return build_result(file_version=None)
        except Forbidden as error:
            # Without s3:ListBucket, S3 answers 403 for an absent key. So do expired credentials.
            log.warning("a removal cannot be confirmed, which needs s3:ListBucket: %s", error)
            return build_result(error=str(error), retry_in=ACCESS_DENIED_RETRY_SECONDS)
        except Unavailable as error:
            log.warning("a removal cannot be confirmed yet: %s", error)
            delay = max(RETRY_DELAY_SECONDS, BACKOFF_FACTOR * (time.monotonic() - started_at))
            self._outages[bucket] = time.monotonic() + delay, str(error)
            return build_result(error=str(error), retry_in=delay)
