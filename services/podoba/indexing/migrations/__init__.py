"""Upgrades of stored data: Alembic revisions of the schema, and imports of older formats."""
