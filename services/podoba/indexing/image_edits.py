"""Users' changes to stored images: labels, metadata, decisions on duplicates, and deletion.

A change also applies to an image's staged replacements, so that it survives their promotion.
"""

import time
from typing import Any

from podoba.indexing.catalog.filters import build_conditions, build_row_conditions
from podoba.indexing.catalog.images import match_ids, select_page
from podoba.indexing.catalog.schema import images
from podoba.indexing.image_writer import ImageWriter
from podoba_core.contracts.api.duplicates import Decision
from podoba_core.contracts.api.images import ImageChange
from podoba_core.contracts.documents.records import Record, generate_image_id
from podoba_core.contracts.errors import NotFound
from podoba_core.contracts.rpc import indexing


def change_images(
    writer: ImageWriter, request: indexing.ChangeImagesRequest
) -> indexing.RecordPage:
    """Change the labels and metadata of images, and return their current records."""
    versions = writer.lock_versions(change.id for change in request.changes)
    for change in request.changes:
        if change.id not in versions:
            raise NotFound(f"there is no image {change.id!r}")
        for row in versions[change.id]:
            if not (request.imported and row.record.corrected):
                writer.set_labels(row, change.labels, corrected=not request.imported)
            if change.metadata:
                writer.merge_metadata(row, change.metadata)
                # Raises if the merged metadata exceeds a limit.
                ImageChange.parse({"id": change.id, "metadata": row.record.metadata})
    return indexing.RecordPage(
        records=[versions[change.id][0].record for change in request.changes]
    )


def _get_decided_fields(record: Record, decision: Decision, dismissal_id: str) -> dict[str, Any]:
    match decision.action:
        case "dismiss":
            return {"dismissals": sorted({*record.dismissals, dismissal_id})}
        case "keep":
            return {"kept_at": time.time()}
        case "undismiss":
            return {"dismissals": []}
        case "unkeep":
            return {"kept_at": None}
        case "forget":
            return {"dismissals": [], "kept_at": None}


def store_decision(writer: ImageWriter, decision: Decision) -> None:
    """Store a user's decision on duplicates in each of its images."""
    image_ids = sorted(set(decision.ids))
    versions = writer.lock_versions(image_ids)
    dismissal_id = generate_image_id("\n".join(image_ids))
    for image_id in image_ids:
        if image_id not in versions:
            raise NotFound(f"there is no image {image_id!r}")
        for row in versions[image_id]:
            writer.update(row, **_get_decided_fields(row.record, decision, dismissal_id))


def delete_images(writer: ImageWriter, request: indexing.FindRequest) -> int:
    """Delete up to `request.limit` matching images. Return 0 only if none matches."""
    connection, collection_key = writer.connection, writer.collection.key
    clauses = writer.collection.settings.validate_clauses(request.clauses)
    while True:
        conditions = build_conditions(connection, collection_key, clauses, request.limit)
        page, _ = select_page(connection, [images.c.image_id], conditions, request.limit)
        if not page:
            return 0
        versions = writer.lock_versions(image_id for (image_id,) in page)
        # Another transaction may have changed an image before it was locked here.
        matching = writer.lock_images(
            match_ids(collection_key, versions),
            *build_row_conditions(connection, collection_key, clauses),
        )
        for row in matching:
            writer.delete(versions[row.record.id])
        if matching:
            return len(matching)
