"""The commit of analysis results: duplicate links, predicted labels and template matches."""

from collections import defaultdict

from podoba.indexing.catalog.dialects import is_in
from podoba.indexing.catalog.images import ImageRow, match_keys
from podoba.indexing.catalog.outbox import Event
from podoba.indexing.catalog.schema import images, tasks
from podoba.indexing.image_writer import ImageWriter
from podoba.indexing.tasks import queue
from podoba_core.contracts.api.labels import merge_predictions
from podoba_core.contracts.rpc.analyses import DuplicateCheckResult
from podoba_core.contracts.rpc.tasks import AnalysisResult, CommitAnalysisRequest
from podoba_core.runtime import metrics


def _store_duplicate_check(
    writer: ImageWriter, row: ImageRow, result: DuplicateCheckResult
) -> None:
    writer.update(
        row,
        checked_for_copies=True,
        links=result.links,
        compared_hashes=result.compared_hashes,
        has_twin=result.has_exact_copy,
    )
    if result.inspections:
        in_collection = images.c.collection_key == writer.collection.key
        for other in writer.lock_images(in_collection, is_in(images.c.sha256, result.inspections)):
            writer.update(other, inspection=result.inspections[str(other.record.sha256)])
    writer.events += [
        Event(f"{generation}/duplicate", "image.duplicate", duplicate.model_dump(mode="json"))
        for generation, duplicate in result.events.items()
    ]


def _store_result(
    writer: ImageWriter, row: ImageRow, result: AnalysisResult, lease_owner: str
) -> None:
    previous_labels = {prediction.label for prediction in row.record.predictions}
    if result.duplicate_check:
        _store_duplicate_check(writer, row, result.duplicate_check)
    if result.predicted is not None:
        writer.update(row, predicted=result.predicted)
    if result.template_matches is not None:
        predictions = merge_predictions(result.template_matches.values())
        writer.update(
            row, templates=sorted(result.template_matches), template_predictions=predictions
        )
    if result.metadata is not None:
        writer.merge_metadata(row, result.metadata)
    labels = {prediction.label for prediction in row.record.predictions}
    if labels != previous_labels and writer.collection.settings.webhooks:
        data = row.record.to_info().model_dump(mode="json")
        writer.events.append(
            Event(f"{row.record.generation}/{lease_owner}", "image.labelled", data)
        )


def commit_analysis(writer: ImageWriter, request: CommitAnalysisRequest) -> None:
    """Store the results whose tasks are still leased to `request.lease_owner`.

    A change to an image or to the analysis's inputs revokes the lease.
    """
    connection, is_leased = writer.connection, tasks.c.lease_owner == request.lease_owner
    rows = writer.lock_images(match_keys(queue.list_leased_images(connection, request.lease_owner)))
    # Read again under the row locks, which every change to an image's tasks holds.
    leased_keys = set(queue.list_leased_images(connection, request.lease_owner))
    results = {result.id: result for result in request.results}
    finished_keys, failed_keys = [], []
    postponed_keys = defaultdict[float, list[int]](list)
    for row in rows:
        if row.key not in leased_keys or (result := results.get(row.record.id)) is None:
            continue
        if result.retry_in is not None:
            postponed_keys[result.retry_in].append(row.key)
        elif result == AnalysisResult(id=result.id):
            failed_keys.append(row.key)
            writer.on_commit.append(metrics.ANALYSES.labels(request.kind, "failed").inc)
        else:
            _store_result(writer, row, result, request.lease_owner)
            finished_keys.append(row.key)
            writer.on_commit.append(metrics.ANALYSES.labels(request.kind, "done").inc)
    queue.delete_tasks(connection, is_leased, is_in(tasks.c.image_key, finished_keys))
    if failed_keys:
        queue.fail_tasks(connection, is_leased & is_in(tasks.c.image_key, failed_keys))
    for seconds, keys in postponed_keys.items():
        queue.postpone_tasks(connection, is_leased & is_in(tasks.c.image_key, keys), seconds)
