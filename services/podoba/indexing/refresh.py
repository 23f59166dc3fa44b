"""Queueing of the backfills and analyses that a change of a collection's settings requires."""

import time
from collections.abc import Iterable
from itertools import batched

import sqlalchemy as sa

from podoba.indexing.catalog import examples
from podoba.indexing.catalog.collections import CollectionRow, update_settings
from podoba.indexing.catalog.dialects import fetch_values
from podoba.indexing.catalog.filters import Condition, build_conditions
from podoba.indexing.catalog.images import READY_CLAUSE, match_keys
from podoba.indexing.catalog.schema import images, tasks
from podoba.indexing.catalog.signatures import has_signature
from podoba.indexing.image_writer import ImageWriter
from podoba.indexing.tasks import kinds, queue
from podoba_core.contracts.analyses import ANALYSES
from podoba_core.contracts.filters import Clause
from podoba_core.contracts.rpc.tasks import BACKFILL_PRIORITY, get_arrival_priority
from podoba_core.vision import registry

# A burst of new examples should cause one relabeling, not one for each.
DEBOUNCE_SECONDS = 2
CLEARING_BATCH_SIZE = 1000


def request_refresh(connection: sa.Connection, collection: CollectionRow) -> None:
    """Have `refresh_analyses` run without delay. The caller holds the exclusive lock."""
    queue.delete_tasks(connection, queue.match_kinds(collection.key, kinds.REFRESH))
    queue.enqueue_for_arguments(connection, kinds.REFRESH, collection.key, [""])


def _match_ready(
    connection: sa.Connection, collection: CollectionRow, *clauses: Clause
) -> list[Condition]:
    return build_conditions(connection, collection.key, [READY_CLAUSE, *clauses])


def enqueue_backfill(
    connection: sa.Connection, collection: CollectionRow, descriptor_keys: Iterable[str]
) -> None:
    """Queue an extraction for each searchable image that lacks one of `descriptor_keys`."""
    lacks_any = sa.or_(sa.false(), *(~has_signature(key) for key in descriptor_keys))
    conditions = [*_match_ready(connection, collection), lacks_any]
    queue.enqueue_for_matching(
        connection, kinds.EXTRACTION, collection.key, BACKFILL_PRIORITY, *conditions
    )


def list_backfilled_keys(connection: sa.Connection, collection: CollectionRow) -> list[str]:
    """Return the inactive descriptor keys for which no searchable image has a backfill left."""
    is_task_image = images.c.image_key == tasks.c.image_key
    return [
        descriptor_key
        for descriptor_key in collection.settings.backfilling_keys
        if not queue.has_tasks(
            connection,
            queue.match_backfills(collection.key),
            sa.exists().where(is_task_image, ~has_signature(descriptor_key)),
        )
    ]


def activate_descriptors(connection: sa.Connection, collection: CollectionRow) -> CollectionRow:
    """Activate each backfilled descriptor, and retire the version that it replaces."""
    if not (keys := list_backfilled_keys(connection, collection)):
        return collection
    settings, descriptors = collection.settings, map(registry.get_descriptor_by_key, keys)
    active = settings.active | {
        descriptor.name: descriptor.key
        for descriptor in sorted(descriptors, key=lambda descriptor: descriptor.version)
    }
    retired = {*settings.active.values(), *keys} - set(active.values())
    request_refresh(connection, collection)
    return update_settings(
        connection,
        collection,
        active=active,
        enabled=[key for key in settings.enabled if key not in retired],
        retired=sorted({*settings.retired, *retired}),
    )


def _clear_example_predictions(connection: sa.Connection, collection: CollectionRow) -> None:
    """Remove what a labeler by words predicted for the images that are now examples."""
    conditions = _match_ready(connection, collection, ~Clause("predicted_labels"))
    query = sa.select(images.c.image_key).where(*conditions, images.c.example_kind == "given")
    for keys in batched(fetch_values(connection, query), CLEARING_BATCH_SIZE):
        writer = ImageWriter(connection, collection)
        for row in writer.lock_images(match_keys(keys)):
            writer.update(row, predicted=[])
        writer.flush()


def _restart_analysis(
    connection: sa.Connection, collection: CollectionRow, kind: kinds.AnalysisKind, is_enabled: bool
) -> None:
    """Queue the analysis for all its images, and revoke the leases on results of the old inputs.

    A task that still waits keeps its priority, so that frequent changes starve no image.
    """
    has_kind = queue.match_kinds(collection.key, kind)
    if is_enabled:
        conditions = [
            *_match_ready(connection, collection),
            *kind.get_conditions(collection.settings),
        ]
    elif kind.result_field:
        conditions = _match_ready(connection, collection, ~Clause(kind.result_field))
    else:
        conditions = [sa.false()]
    is_needed = sa.exists().where(images.c.image_key == tasks.c.image_key, *conditions)
    queue.delete_tasks(connection, has_kind, ~is_needed)
    queue.update_tasks(connection, has_kind, tasks.c.attempt_count > 0, **queue.UNCLAIMED)
    queue.enqueue_for_matching(
        connection, kind, collection.key, get_arrival_priority(), *conditions
    )
    if kind == kinds.LABELS and is_enabled and not collection.settings.labeller.words:
        _clear_example_predictions(connection, collection)


def _should_debounce(connection: sa.Connection, collection: CollectionRow) -> bool:
    """Return whether the examples are still changing, or the last relabeling still runs."""
    _, changed_at = examples.summarize_examples(
        connection, collection, collection.settings.labeller
    )
    return time.time() - changed_at < DEBOUNCE_SECONDS or queue.has_tasks(
        connection, queue.match_kinds(collection.key, kinds.LABELS), queue.IS_OPEN
    )


def has_outdated_analysis(collection: CollectionRow) -> bool:
    """Return whether this release has a new analysis, or a new version of one."""
    input_hashes = collection.settings.input_hashes
    return any(
        spec.version and spec.version != input_hashes.get(name) for name, spec in ANALYSES.items()
    )


def refresh_analyses(
    connection: sa.Connection, collection: CollectionRow, may_debounce: bool
) -> CollectionRow:
    """Restart each analysis whose inputs have changed. The caller holds the exclusive lock."""
    input_hashes, is_postponed = dict(collection.settings.input_hashes), False
    for kind in kinds.ANALYSES:
        old_hash = input_hashes.get(kind.name, "")
        new_hash = kind.hash_inputs(connection, collection)
        if new_hash == old_hash:
            continue
        is_retraining = kind == kinds.LABELS and old_hash and new_hash
        if may_debounce and is_retraining and _should_debounce(connection, collection):
            is_postponed = True
        else:
            _restart_analysis(connection, collection, kind, is_enabled=bool(new_hash))
            input_hashes[kind.name] = new_hash
    is_refresh_task = queue.match_kinds(collection.key, kinds.REFRESH)
    if is_postponed:
        queue.update_tasks(
            connection, is_refresh_task, available_at=time.time() + DEBOUNCE_SECONDS / 2
        )
    else:
        queue.delete_tasks(connection, is_refresh_task)
    if input_hashes == collection.settings.input_hashes:
        return collection
    return update_settings(connection, collection, input_hashes=input_hashes)
