"""The `templates` table. A collection's settings hold only each template's name and hash."""

import sqlalchemy as sa

from podoba.indexing.catalog.collections import get_collection
from podoba.indexing.catalog.dialects import fetch_rows
from podoba.indexing.catalog.schema import templates
from podoba_core.contracts.api.templates import Template
from podoba_core.contracts.rpc import feedback_storage


def load_templates(
    connection: sa.Connection, collection_key: int, name: str | None = None
) -> dict[str, Template]:
    """Return the collection's templates by name: all, or only the one called `name`."""
    query = sa.select(templates.c.name, templates.c.document)
    query = query.where(templates.c.collection_key == collection_key)
    rows = fetch_rows(connection, query.where(templates.c.name == name) if name else query)
    return {name: Template.model_validate_json(document) for name, document in sorted(rows)}


def get_templates(
    connection: sa.Connection, request: feedback_storage.TemplatesRequest
) -> feedback_storage.Templates:
    """Return the requested templates, or raise `NotFound` for an unknown name."""
    collection = get_collection(connection, request.collection)
    if request.name:
        collection.settings.require_template(request.name)
    return feedback_storage.Templates(
        templates=load_templates(connection, collection.key, request.name)
    )


def store_template(
    connection: sa.Connection, collection_key: int, name: str, template: Template | None
) -> None:
    """Replace the template's row, or delete it if `template` is None."""
    key = {"collection_key": collection_key, "name": name}
    connection.execute(templates.delete().filter_by(**key))
    if template:
        document = template.model_dump_json(exclude_unset=True)
        connection.execute(templates.insert(), key | {"document": document})
