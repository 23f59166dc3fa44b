"""Users' changes to a collection's settings. Each function runs under the exclusive lock."""

import time

import sqlalchemy as sa

from podoba.indexing.catalog import outbox
from podoba.indexing.catalog.collections import CollectionRow, update_settings
from podoba.indexing.catalog.templates import store_template
from podoba_core.contracts import limits
from podoba_core.contracts.api.events import Webhook
from podoba_core.contracts.documents.records import hash_json
from podoba_core.contracts.errors import Conflict, NotFound, TooLarge
from podoba_core.contracts.rpc import analyses, feedback_storage, indexing
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.vision.ontology.concepts import load_builtin_concepts, validate_concepts
from podoba_core.vision.ontology.tokenizer import tokenize_formula


def _set_entry[Value](
    entries: dict[str, Value], kind: str, name: str, value: Value | None
) -> dict[str, Value]:
    """Return `entries` with `name` set to `value`, or without it if `value` is None."""
    if value is None:
        return {key: entry for key, entry in entries.items() if key != name}
    if len({*entries, name}) > limits.MAX_NAMED_ENTRIES:
        raise TooLarge(f"a collection has at most {limits.MAX_NAMED_ENTRIES} {kind}")
    return entries | {name: value}


def enable_duplicate_detection(
    connection: sa.Connection, collection: CollectionRow, _: CollectionRequest
) -> None:
    """Enable duplicate detection, unless it is enabled already."""
    if collection.settings.checking_since is None:
        update_settings(connection, collection, checking_since=time.time())


def set_named_entry(
    connection: sa.Connection, collection: CollectionRow, request: indexing.SetNamedEntryRequest
) -> None:
    """Store a plan, watch or webhook, or delete it if `request.value` is None."""
    kind, name, value = request.kind, request.name, request.value
    entries = getattr(collection.settings, kind)
    if value is None and name not in entries:
        raise NotFound(f"the collection's own {kind} have none named {name!r}")
    changes = {kind: _set_entry(entries, kind, name, value)}
    collection = update_settings(connection, collection, **changes)
    if kind == "webhooks" and value is None:
        outbox.delete_deliveries(connection, collection.key, name)
    if isinstance(value, Webhook) and "image.duplicate" in value.events:
        enable_duplicate_detection(connection, collection, request)


def set_labeler(
    connection: sa.Connection, collection: CollectionRow, request: analyses.LabelerRequest
) -> None:
    """Replace the collection's labeler."""
    update_settings(connection, collection, labeller=request.labeler)


def set_template(
    connection: sa.Connection,
    collection: CollectionRow,
    request: feedback_storage.SetTemplateRequest,
) -> None:
    """Store a template, or delete it if `request.template` is None."""
    name, template = request.name, request.template
    if template is None:
        collection.settings.require_template(name)
    template_hash = hash_json(template.model_dump(mode="json"))[:16] if template else None
    hashes = _set_entry(collection.settings.templates, "templates", name, template_hash)
    store_template(connection, collection.key, name, template)
    update_settings(connection, collection, templates=hashes)


def set_concepts(
    connection: sa.Connection,
    collection: CollectionRow,
    request: feedback_storage.SetConceptsRequest,
) -> None:
    """Store concept definitions, and delete the concepts whose definition is None."""
    concepts = collection.settings.concepts
    deleted_names = [name for name, definition in request.changes.items() if definition is None]
    for name in deleted_names:
        if name not in concepts:
            raise NotFound(f"the collection has no concept {name!r} of its own")
        dependents = [other for other in concepts if name in tokenize_formula(concepts[other])]
        if dependents and name not in load_builtin_concepts():
            raise Conflict(
                f"the concept {dependents[0]!r} builds on {name!r}; delete that one first"
            )
    concepts = {name: text for name, text in (concepts | request.changes).items() if text}
    validate_concepts(concepts)
    update_settings(connection, collection, concepts=concepts)
