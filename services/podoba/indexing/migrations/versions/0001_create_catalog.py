"""Create the catalog's tables."""

import sqlalchemy as sa
from alembic import op

from podoba.indexing.catalog.dialects import Key, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "collections",
        sa.Column("collection_key", Key, nullable=False),
        sa.Column("name", Text(), nullable=False),
        sa.Column("state", Text(), nullable=False),
        sa.Column("index_name", Text(), nullable=False),
        sa.Column("is_index_complete", sa.Boolean(), nullable=False),
        sa.Column("has_watches", sa.Boolean(), nullable=False),
        sa.Column("is_backfilling", sa.Boolean(), nullable=False),
        sa.Column("document", Text(), nullable=False),
        sa.PrimaryKeyConstraint("collection_key"),
        sa.UniqueConstraint("name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "collection_migrations",
        sa.Column("name", Text(), nullable=False),
        sa.Column("source_hash", Text(), nullable=False),
        sa.Column("error", Text(), nullable=True),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "leases",
        sa.Column("name", Text(), nullable=False),
        sa.Column("lease_owner", Text(), nullable=False),
        sa.Column("lease_expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "deliveries",
        sa.Column("delivery_id", Text(), nullable=False),
        sa.Column("collection_key", Key, nullable=False),
        sa.Column("webhook", Text(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("document", Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_key"], ["collections.collection_key"], ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("delivery_id"),
    )
    op.create_index("deliveries_by_due_time", "deliveries", ["collection_key", "webhook", "due_at"])
    op.create_table(
        "image_counts",
        sa.Column("collection_key", Key, nullable=False),
        sa.Column("state", Text(), nullable=False),
        sa.Column("image_count", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_key"], ["collections.collection_key"], ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("collection_key", "state"),
    )
    op.create_table(
        "images",
        sa.Column("image_key", Key, nullable=False),
        sa.Column("collection_key", Key, nullable=True),
        sa.Column("replaces_key", Key, nullable=True),
        sa.Column("image_id", Text(), nullable=False),
        sa.Column("sort_key", sa.BigInteger(), nullable=False),
        sa.Column("generation", Text(), nullable=False),
        sa.Column("state", Text(), nullable=False),
        sa.Column("index_version", sa.BigInteger(), nullable=False),
        sa.Column("sha256", Text(), nullable=True),
        sa.Column("width", sa.BigInteger(), nullable=True),
        sa.Column("height", sa.BigInteger(), nullable=True),
        sa.Column("bytes", sa.BigInteger(), nullable=True),
        sa.Column("timestamp", sa.Double(), nullable=True),
        sa.Column("brightness", sa.Double(), nullable=True),
        sa.Column("colorfulness", sa.Double(), nullable=True),
        sa.Column("sharpness", sa.Double(), nullable=True),
        sa.Column("texture", sa.Double(), nullable=True),
        sa.Column("missing_since", sa.Double(), nullable=True),
        sa.Column("example_kind", Text(), nullable=True),
        sa.Column("example_changed_at", sa.Double(), nullable=True),
        sa.Column("place_hash", sa.BigInteger(), nullable=True),
        sa.Column("lacks_directory_label", sa.Boolean(), nullable=True),
        sa.Column("document", Text(), nullable=False),
        sa.CheckConstraint(
            "(collection_key IS NULL) <> (replaces_key IS NULL)", name="current_or_staged"
        ),
        sa.ForeignKeyConstraint(
            ["collection_key"], ["collections.collection_key"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["replaces_key"], ["images.image_key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("image_key"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "example_images",
        "images",
        ["collection_key", "example_kind", "example_changed_at"],
        sqlite_where=sa.text("example_kind IS NOT NULL"),
        postgresql_where=sa.text("example_kind IS NOT NULL"),
    )
    op.create_index("images_by_bytes", "images", ["collection_key", "bytes"])
    op.create_index("images_by_generation", "images", ["generation"])
    op.create_index("images_by_id", "images", ["collection_key", "image_id"], unique=True)
    op.create_index("images_by_sha256", "images", ["collection_key", "sha256"])
    op.create_index("images_by_sort_key", "images", ["collection_key", "sort_key"])
    op.create_index("images_by_state", "images", ["collection_key", "state"])
    op.create_index("images_by_timestamp", "images", ["collection_key", "timestamp"])
    op.create_index(
        "staged_images",
        "images",
        ["replaces_key"],
        sqlite_where=sa.text("replaces_key IS NOT NULL"),
        postgresql_where=sa.text("replaces_key IS NOT NULL"),
    )
    op.create_table(
        "jobs",
        sa.Column("job_id", Text(), nullable=False),
        sa.Column("collection_key", Key, nullable=False),
        sa.Column("state", Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("is_collection_wide", sa.Boolean(), nullable=False),
        sa.Column("lease_owner", Text(), nullable=True),
        sa.Column("lease_expires_at", sa.Double(), nullable=False),
        sa.Column("pending_count", sa.BigInteger(), nullable=False),
        sa.Column("added_count", sa.BigInteger(), nullable=False),
        sa.Column("unchanged_count", sa.BigInteger(), nullable=False),
        sa.Column("document", Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_key"], ["collections.collection_key"], ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id"),
    )
    op.create_index("jobs_by_state", "jobs", ["state", "collection_key", "pending_count"])
    op.create_table(
        "sessions",
        sa.Column("collection_key", Key, nullable=False),
        sa.Column("session_id", Text(), nullable=False),
        sa.Column("used_at", sa.Double(), nullable=False),
        sa.Column("document", Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_key"], ["collections.collection_key"], ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("collection_key", "session_id"),
    )
    op.create_index("sessions_by_use", "sessions", ["collection_key", "used_at"])
    op.create_table(
        "tasks",
        sa.Column("task_key", Key, nullable=False),
        sa.Column("kind", Text(), nullable=False),
        sa.Column("collection_key", Key, nullable=False),
        sa.Column("image_key", Key, nullable=True),
        sa.Column("argument", Text(), nullable=True),
        sa.Column("priority", sa.BigInteger(), nullable=False),
        sa.Column("available_at", sa.Double(), nullable=True),
        sa.Column("lease_owner", Text(), nullable=True),
        sa.Column("attempt_count", sa.Integer(), nullable=False),
        sa.Column("error", Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["collection_key"], ["collections.collection_key"], ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("task_key"),
    )
    op.create_index(
        "leased_tasks",
        "tasks",
        ["lease_owner"],
        sqlite_where=sa.text("lease_owner IS NOT NULL"),
        postgresql_where=sa.text("lease_owner IS NOT NULL"),
    )
    op.create_index(
        "tasks_by_argument",
        "tasks",
        ["argument", "kind", "collection_key"],
        unique=True,
        sqlite_where=sa.text("argument IS NOT NULL"),
        postgresql_where=sa.text("argument IS NOT NULL"),
    )
    op.create_index("tasks_by_image", "tasks", ["image_key", "kind"], unique=True)
    op.create_index(
        "tasks_by_priority", "tasks", ["kind", "collection_key", "priority", "available_at"]
    )
    op.create_index(
        "tasks_with_error",
        "tasks",
        ["collection_key"],
        sqlite_where=sa.text("error IS NOT NULL"),
        postgresql_where=sa.text("error IS NOT NULL"),
    )
    op.create_table(
        "templates",
        sa.Column("collection_key", Key, nullable=False),
        sa.Column("name", Text(), nullable=False),
        sa.Column("document", Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_key"], ["collections.collection_key"], ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("collection_key", "name"),
    )
    op.create_table(
        "image_terms",
        sa.Column("image_key", Key, nullable=False),
        sa.Column("field", Text(), nullable=False),
        sa.Column("value", Text(), nullable=False),
        sa.Column("collection_key", Key, nullable=False),
        sa.Column("number", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["image_key"], ["images.image_key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("image_key", "field", "value"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "terms_by_number",
        "image_terms",
        ["collection_key", "field", "number"],
        sqlite_where=sa.text("number IS NOT NULL"),
        postgresql_where=sa.text("number IS NOT NULL"),
    )
    op.create_index("terms_by_value", "image_terms", ["collection_key", "field", "value"])
    op.create_table(
        "job_failures",
        sa.Column("failure_key", Key, nullable=False),
        sa.Column("job_id", Text(), nullable=False),
        sa.Column("document", Text(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.job_id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("failure_key"),
    )
    op.create_index("failures_by_job", "job_failures", ["job_id"])
    op.create_table(
        "job_items",
        sa.Column("image_key", Key, nullable=False),
        sa.Column("job_id", Text(), nullable=False),
        sa.Column("is_pending", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["image_key"], ["images.image_key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("image_key", "job_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("items_by_job", "job_items", ["job_id"])
    op.create_table(
        "signatures",
        sa.Column("image_key", Key, nullable=False),
        sa.Column("descriptor_key", Text(), nullable=False),
        sa.Column("signature", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["image_key"], ["images.image_key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("image_key", "descriptor_key"),
    )
