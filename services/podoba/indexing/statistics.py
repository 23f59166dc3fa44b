"""Counts of images and tasks, for users and for monitoring."""

from collections import Counter

import sqlalchemy as sa

from podoba.indexing.catalog import collections, outbox
from podoba.indexing.catalog.collections import CollectionRow
from podoba.indexing.catalog.images import READY_CLAUSE, load_page
from podoba.indexing.tasks import kinds, queue
from podoba_core.contracts.api.images import Count
from podoba_core.contracts.api.jobs import CollectionStatus
from podoba_core.contracts.base import normalize_unicode
from podoba_core.contracts.filters import match_value
from podoba_core.contracts.rpc import analyses, indexing
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.media.paths import decode_file_uri, format_path
from podoba_core.vision import registry

_COUNTED_KINDS = [*kinds.WORKER_KINDS.values(), kinds.INDEX_UPDATE]
_PENDING_KINDS = [*kinds.EXTRACTION_STAGES, kinds.OBJECT_CHECK]


def _build_status(
    connection: sa.Connection,
    collection: CollectionRow,
    image_counts: Counter[str],
    task_counts: Counter[str],
) -> CollectionStatus:
    def has_images(directory: str) -> bool:
        clauses = [READY_CLAUSE, match_value("folders", normalize_unicode(directory))]
        return bool(load_page(connection, collection.key, clauses, 1)[0])

    settings = collection.settings
    return CollectionStatus(
        name=settings.name,
        images=image_counts["ready"],
        pending=sum(task_counts[kind.name] for kind in _PENDING_KINDS),
        failed=image_counts["failed"],
        missing=image_counts["missing"],
        descriptors=sorted(settings.active),
        backfilling=[registry.get_descriptor_by_key(key).name for key in settings.backfilling_keys],
        plans=sorted(settings.plans),
        templates=sorted(settings.templates),
        watches={
            name: [format_path(decode_file_uri(path)) for path in stored.watch.paths]
            for name, stored in settings.watches.items()
        },
        webhooks=sorted(settings.webhooks),
        unavailable=[directory for directory in settings.unavailable if has_images(directory)],
        chores={
            kind.name: task_counts[kind.name]
            for kind in kinds.ANALYSES
            if settings.input_hashes.get(kind.name) or task_counts[kind.name]
        },
        labeller=settings.labeller,
    )


def _collect_statuses(
    connection: sa.Connection, rows: list[CollectionRow]
) -> tuple[list[CollectionStatus], Counter[str]]:
    """Return each collection's status, and the number of their open tasks by kind."""
    keys = [collection.key for collection in rows]
    image_counts = collections.count_images_by_state(connection, keys)
    task_counts = queue.count_open_tasks(connection, keys, _COUNTED_KINDS)
    statuses = [
        _build_status(connection, row, image_counts[row.key], task_counts[row.key]) for row in rows
    ]
    return statuses, sum(task_counts.values(), Counter())


def get_status(connection: sa.Connection, request: CollectionRequest) -> CollectionStatus:
    """Return the status of one collection."""
    collection = collections.get_collection(connection, request.collection)
    return _collect_statuses(connection, [collection])[0][0]


def get_statistics(connection: sa.Connection) -> indexing.LibraryStatistics:
    """Return the status of every active collection, and the lengths of the queues."""
    rows = collections.list_collections(connection, collections.IS_ACTIVE)
    statuses, task_counts = _collect_statuses(connection, rows)
    return indexing.LibraryStatistics(
        collections=statuses,
        stages={kind.name: task_counts[kind.name] for kind in kinds.EXTRACTION_STAGES[1:]},
        index_updates=task_counts[kinds.INDEX_UPDATE.name],
        deliveries=outbox.count_deliveries(connection),
    )


def count_failed_tasks(connection: sa.Connection, request: analyses.AnalysisRequest) -> Count:
    """Return the number of the collection's failed tasks of one analysis."""
    collection = collections.get_collection(connection, request.collection)
    has_kind = queue.match_kinds(collection.key, kinds.WORKER_KINDS[request.kind])
    return Count(count=queue.count_tasks(connection, has_kind, queue.HAS_FAILED))
