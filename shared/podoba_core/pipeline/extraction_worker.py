"""The bulk worker's extraction step: claim a batch, extract its signatures, commit them."""

import logging
import time
from collections.abc import Callable, Iterator
from functools import partial

from podoba_core.contracts.documents.records import Record
from podoba_core.contracts.errors import PodobaError, Unavailable
from podoba_core.contracts.rpc import tasks
from podoba_core.contracts.rpc.operation import WORK
from podoba_core.pipeline.leases import (
    MAX_BATCH_SECONDS,
    RETRY_DELAY_SECONDS,
    commit_results,
    lease_batch,
)
from podoba_core.pipeline.routing import find_service_after, get_service
from podoba_core.runtime.bus import Bus
from podoba_core.runtime.context import bind_request_id
from podoba_core.vision import registry
from podoba_core.vision.descriptor import Descriptor

log = logging.getLogger(__name__)

# Extracts the given descriptors for one claimed image.
Extractor = Callable[[Record, list[Descriptor]], tasks.ExtractionResult]


def _extract_record(
    extract: Extractor, record: Record, service: str, enabled_keys: list[str]
) -> tasks.ExtractionResult:
    """Extract the descriptors of `service` that `record` lacks. Errors become the result."""
    build_result = partial(tasks.ExtractionResult, generation=record.generation)
    try:
        missing_descriptors = (
            registry.get_descriptor_by_key(key)
            for key in enabled_keys
            if key not in record.extracted_keys
        )
        descriptors = [
            descriptor for descriptor in missing_descriptors if get_service(descriptor) == service
        ]
        if descriptors or not record.extracted_keys:
            return extract(record, descriptors)
        return build_result()
    except Unavailable as error:
        return build_result(error=str(error), retry_in=RETRY_DELAY_SECONDS)
    except PodobaError as error:  # an empty `file_version` makes the next scan retry the file
        return build_result(error=str(error), file_version="")
    except Exception as error:  # one image must not fail the whole batch
        log.exception("extraction failed for %s", record.id)
        return build_result(error=f"extraction failed: {error!r}", file_version="")


def run_extraction_batch(
    bus: Bus,
    claim: tasks.ClaimRequest,
    lease_seconds: float,
    create_extractor: Callable[[str, tasks.Batch], Extractor],
) -> bool:
    """Claim a batch, extract it, commit the results and wake the next service's workers.

    `create_extractor` is called once, with the collection's name and the batch. Returns whether
    there was anything to claim.
    """

    def extract_records() -> Iterator[tasks.ExtractionResult]:
        """Yield each record's result. Past the deadline, release the rest, to commit sooner."""
        extract = create_extractor(collection_name, batch)
        deadline = time.monotonic() + MAX_BATCH_SECONDS
        for record in batch.records:
            if bus.closing.is_set() or time.monotonic() > deadline:
                yield tasks.ExtractionResult(generation=record.generation, retry_in=0)
                continue
            with bind_request_id(record.request_id):
                result = _extract_record(extract, record, claim.kind, enabled_keys)
                if record.request_id:
                    log.info("extracted", extra={"image": record.id, "error": result.error})
            yield result

    with lease_batch(bus, claim, WORK[claim.kind], lease_seconds) as batch:
        if batch.collection is None:
            return False
        collection_name, enabled_keys = batch.collection.name, batch.collection.enabled
        request = tasks.CommitExtractionRequest(
            collection=collection_name,
            kind=claim.kind,
            lease_owner=batch.lease_owner,
            results=list(extract_records()),
        )
        commit_results(bus, tasks.COMMIT_EXTRACTION, request)
    if next_service := find_service_after(claim.kind, enabled_keys):
        bus.wake_workers(WORK[next_service])
    return True
