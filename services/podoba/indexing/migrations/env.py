"""Alembic's entry point. The caller passes a connection that is inside a transaction."""

from alembic import context

from podoba.indexing.catalog.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
