"""Queries on the examples: the labeled images that a labeler is trained on."""

import sqlalchemy as sa

from podoba.indexing.catalog.collections import CollectionRow, get_collection
from podoba.indexing.catalog.filters import Condition, build_conditions
from podoba.indexing.catalog.images import select_page
from podoba.indexing.catalog.schema import images
from podoba_core.contracts.api.labels import NO_LABELING, Labeller
from podoba_core.contracts.documents.records import Record, hash_json
from podoba_core.contracts.filters import build_clauses
from podoba_core.contracts.rpc import analyses

PAGE_SIZE = 4096


def _match_examples(
    connection: sa.Connection, collection: CollectionRow, labeler: Labeller
) -> list[Condition]:
    kinds = ["corrected", "given", "keywords"] if labeler.keywords else ["corrected", "given"]
    return [
        images.c.example_kind.is_not(None),
        images.c.example_kind.in_(kinds),
        *build_conditions(connection, collection.key, build_clauses(labeler.examples)),
    ]


def summarize_examples(
    connection: sa.Connection, collection: CollectionRow, labeler: Labeller
) -> tuple[int, float]:
    """Return the number of examples, and the time of the latest change to one (0 without any)."""
    query = sa.select(sa.func.count(), sa.func.max(images.c.example_changed_at))
    count, changed_at = connection.execute(
        query.where(*_match_examples(connection, collection, labeler))
    ).one()
    return count, changed_at or 0


def hash_training_set(
    connection: sa.Connection, collection: CollectionRow, labeler: Labeller
) -> str:
    """Return a hash of the training inputs of `labeler`, or "" if it has none."""
    if labeler.method == NO_LABELING:
        return ""
    summary = () if labeler.words else summarize_examples(connection, collection, labeler)
    if summary and not summary[0]:
        return ""
    settings = collection.settings
    return hash_json([settings.name, labeler.model_dump(mode="json"), settings.active, summary])


def read_examples(
    connection: sa.Connection, request: analyses.ListExamplesRequest
) -> analyses.ExamplePage:
    """Return a page of examples in hash order, so that the first pages are a uniform sample."""
    labeler = request.labeler
    collection = get_collection(connection, request.collection)
    conditions = _match_examples(connection, collection, labeler)
    rows, cursor = select_page(
        connection, [images.c.document], conditions, PAGE_SIZE, request.cursor
    )
    labels, corrected_ids = {}, []
    for (document,) in rows:
        record = Record.model_validate_json(document)
        keywords = record.keywords if labeler.keywords and not record.corrected else []
        labels[record.id] = list(dict.fromkeys([*record.labels, *keywords]))
        if record.corrected:
            corrected_ids.append(record.id)
    return analyses.ExamplePage(labels=labels, corrected_ids=corrected_ids, cursor=cursor)
