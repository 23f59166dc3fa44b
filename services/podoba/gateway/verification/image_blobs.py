"""Verification that each image has its uploaded original and its thumbnail."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts.api.verification import IntegrityProblem, VerificationPage
from podoba_core.contracts.documents.records import Record, build_original_key, build_thumbnail_key
from podoba_core.contracts.errors import NotFound, Unavailable
from podoba_core.contracts.rpc import extraction, indexing
from podoba_core.contracts.rpc.verification import CheckRequest
from podoba_core.media.codec import WORKING_SIDE_PIXELS
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus

RECORD_PAGE_SIZE = 64
MAX_CONCURRENT_READS = 8
THUMBNAIL_TIMEOUT_SECONDS = 60
_UPLOAD_REMEDY = "upload the image again under the same id, or remove it"


def _check_original(
    blobs: BlobStore, collection_name: str, record: Record
) -> IntegrityProblem | None:
    blob_key = build_original_key(collection_name, record.generation)
    build_problem = partial(
        IntegrityProblem, collection=collection_name, id=record.id, remedy=_UPLOAD_REMEDY
    )
    try:
        size, digest = blobs.compute_sha256(blob_key)
    except NotFound:
        return build_problem(kind="missing_original", detail=f"{blob_key} is missing")
    if not record.sha256 or digest == record.sha256:
        return None
    if size == 0:
        return build_problem(kind="empty_original", detail=f"{blob_key} is empty")
    detail = f"{blob_key} has the SHA-256 {digest}; expected {record.sha256}"
    return build_problem(kind="altered_original", detail=detail)


def _check_thumbnail(
    blobs: BlobStore, collection_name: str, record: Record
) -> IntegrityProblem | None:
    blob_key = build_thumbnail_key(collection_name, record.generation)
    build_problem = partial(IntegrityProblem, collection=collection_name, id=record.id)
    if (size := blobs.get_size(blob_key)) is None:
        return build_problem(kind="missing_thumbnail", detail=f"{blob_key} is missing")
    return None if size else build_problem(kind="empty_thumbnail", detail=f"{blob_key} is empty")


def _check_record(
    blobs: BlobStore, collection_name: str, record: Record
) -> tuple[IntegrityProblem | None, IntegrityProblem | None]:
    """Return the problem of the original, and that of the thumbnail."""
    needs_thumbnail = record.extracted_keys and record.state in ("ready", "pending")
    return (
        _check_original(blobs, collection_name, record) if record.is_upload else None,
        _check_thumbnail(blobs, collection_name, record) if needs_thumbnail else None,
    )


def _is_current(image_reader: StoredImageReader, collection_name: str, record: Record) -> bool:
    """Return whether the catalog still has this generation of the image."""
    current_record = image_reader.fetch_records(collection_name, [record.id]).get(record.id)
    return current_record is not None and current_record.generation == record.generation


def _regenerate_thumbnail(
    bus: Bus, blobs: BlobStore, collection_name: str, record: Record, problem: IntegrityProblem
) -> IntegrityProblem:
    """Render the thumbnail from the original. Return `problem` as repaired, or with a remedy."""
    request = extraction.RenderPreviewRequest(record=record, max_side=WORKING_SIDE_PIXELS)
    try:
        preview = bus.call(extraction.RENDER_PREVIEW, request, timeout=THUMBNAIL_TIMEOUT_SECONDS)
    except Unavailable:
        return problem.replace_remedy("the extraction service did not respond; repair again")
    if preview.jpeg is None:
        return problem.replace_remedy(
            "its original cannot be read or has changed; restore it and repair again, "
            "or add the image again"
        )
    blob_key = build_thumbnail_key(collection_name, record.generation)
    blobs.put(blob_key, preview.jpeg)
    is_needed = False
    with suppress(NotFound):
        is_needed = _is_current(StoredImageReader(bus, blobs), collection_name, record)
    if not is_needed:  # the image was deleted or replaced concurrently
        blobs.delete([blob_key])
    return problem.mark_repaired()


def check_image_blobs(bus: Bus, blobs: BlobStore, request: CheckRequest) -> VerificationPage:
    """Check the blobs of one page of records. With `repair`, regenerate lost thumbnails."""
    collection_name = request.collection
    find_request = indexing.FindRequest(
        collection=collection_name, limit=RECORD_PAGE_SIZE, cursor=request.cursor
    )
    page = bus.call(indexing.FIND_RECORDS, find_request, "bulk")
    with ThreadPoolExecutor(MAX_CONCURRENT_READS) as pool:
        results = list(pool.map(partial(_check_record, blobs, collection_name), page.records))
    image_reader = StoredImageReader(bus, blobs)
    problems = []
    for record, (original_problem, thumbnail_problem) in zip(page.records, results, strict=True):
        if not (original_problem or thumbnail_problem):
            continue
        # A row is deleted before its blobs, so a blob is lost only if its row still exists.
        if not _is_current(image_reader, collection_name, record):
            continue
        if thumbnail_problem and original_problem:
            thumbnail_problem = thumbnail_problem.replace_remedy(_UPLOAD_REMEDY)
        elif thumbnail_problem and request.repair:
            thumbnail_problem = _regenerate_thumbnail(
                bus, blobs, collection_name, record, thumbnail_problem
            )
        problems += [problem for problem in (original_problem, thumbnail_problem) if problem]
    return VerificationPage(problems=problems, images=len(page.records), cursor=page.cursor)
