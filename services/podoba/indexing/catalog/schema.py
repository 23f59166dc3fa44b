"""The catalog's tables. A change here needs an Alembic revision in `migrations/versions`.

A `document` column holds a model of `contracts.documents` as JSON. The columns beside it are
derived from the document, and exist so that SQL can filter and order by them.
"""

from typing import Any

import sqlalchemy as sa

from podoba.indexing.catalog.dialects import Key, Text
from podoba_core.contracts.filters import QUALITY_FIELDS

metadata = sa.MetaData()


def _build_column(
    name: str, column_type: Any, *arguments: Any, nullable: bool = False, **options: Any
) -> sa.Column[Any]:
    """Return a column that is NOT NULL by default."""
    return sa.Column(name, column_type, *arguments, nullable=nullable, **options)


def _build_reference(name: str, target: str, **options: Any) -> sa.Column[int]:
    """Return a foreign key column whose row is deleted with the row of `target`."""
    return _build_column(name, Key, sa.ForeignKey(target, ondelete="CASCADE"), **options)


def _build_collection_reference(**options: Any) -> sa.Column[int]:
    return _build_reference("collection_key", "collections.collection_key", **options)


def _build_partial_index(name: str, *columns: str, where: str, unique: bool = False) -> sa.Index:
    predicate = sa.text(where)
    return sa.Index(
        name, *columns, unique=unique, sqlite_where=predicate, postgresql_where=predicate
    )


collections = sa.Table(
    "collections",
    metadata,
    _build_column("collection_key", Key, primary_key=True),
    _build_column("name", Text, unique=True),
    _build_column("state", Text),  # a `CollectionState`; only active ones are visible
    _build_column("index_name", Text),
    _build_column("is_index_complete", sa.Boolean),  # false while the vector index is rebuilt
    _build_column("has_watches", sa.Boolean),
    _build_column("is_backfilling", sa.Boolean),
    _build_column("document", Text),
    sqlite_autoincrement=True,
)

# A row is the current version of an image, which has a `collection_key`, or a staged replacement,
# which has a `replaces_key`. So no query on a collection can return a staged row.
images = sa.Table(
    "images",
    metadata,
    _build_column("image_key", Key, primary_key=True),  # also the id of the image's point
    _build_collection_reference(nullable=True),
    _build_reference("replaces_key", "images.image_key", nullable=True),
    _build_column("image_id", Text),
    _build_column("sort_key", sa.BigInteger),  # a hash of the id, so any page is a uniform sample
    _build_column("generation", Text),
    _build_column("state", Text),
    _build_column("index_version", sa.BigInteger),  # increases with every change of the point
    _build_column("sha256", Text, nullable=True),
    *(_build_column(name, sa.BigInteger, nullable=True) for name in ("width", "height", "bytes")),
    *(_build_column(name, sa.Double, nullable=True) for name in ("timestamp", *QUALITY_FIELDS)),
    _build_column("missing_since", sa.Double, nullable=True),
    _build_column("example_kind", Text, nullable=True),  # corrected, given or keywords
    _build_column("example_changed_at", sa.Double, nullable=True),
    # `hash_file_location` of a ready, scanned image, so that a rescan need not read its document.
    _build_column("place_hash", sa.BigInteger, nullable=True),
    _build_column("lacks_directory_label", sa.Boolean, nullable=True),
    _build_column("document", Text),
    sa.CheckConstraint("(collection_key IS NULL) <> (replaces_key IS NULL)", "current_or_staged"),
    sa.Index("images_by_id", "collection_key", "image_id", unique=True),
    sa.Index("images_by_sort_key", "collection_key", "sort_key"),
    sa.Index("images_by_state", "collection_key", "state"),
    sa.Index("images_by_bytes", "collection_key", "bytes"),
    sa.Index("images_by_timestamp", "collection_key", "timestamp"),
    sa.Index("images_by_sha256", "collection_key", "sha256"),
    sa.Index("images_by_generation", "generation"),
    _build_partial_index("staged_images", "replaces_key", where="replaces_key IS NOT NULL"),
    _build_partial_index(
        "example_images",
        "collection_key",
        "example_kind",
        "example_changed_at",
        where="example_kind IS NOT NULL",
    ),
    sqlite_autoincrement=True,
)

# The values of an image's list and text fields; see `terms.py`.
image_terms = sa.Table(
    "image_terms",
    metadata,
    _build_reference("image_key", "images.image_key", primary_key=True),
    _build_column("field", Text, primary_key=True),
    _build_column("value", Text, primary_key=True),
    _build_column("collection_key", Key),
    _build_column("number", sa.Double, nullable=True),
    sa.Index("terms_by_value", "collection_key", "field", "value"),
    _build_partial_index(
        "terms_by_number", "collection_key", "field", "number", where="number IS NOT NULL"
    ),
    sqlite_with_rowid=False,
)

image_counts = sa.Table(
    "image_counts",
    metadata,
    _build_collection_reference(primary_key=True),
    _build_column("state", Text, primary_key=True),  # an image's state, or "staged"
    _build_column("image_count", sa.BigInteger),
)

signatures = sa.Table(
    "signatures",
    metadata,
    _build_reference("image_key", "images.image_key", primary_key=True),
    _build_column("descriptor_key", Text, primary_key=True),
    _build_column("signature", sa.LargeBinary),
)

# A task is about an image or about an `argument`. It can outlive its image.
tasks = sa.Table(
    "tasks",
    metadata,
    _build_column("task_key", Key, primary_key=True),
    _build_column("kind", Text),
    _build_collection_reference(),
    _build_column("image_key", Key, nullable=True),
    _build_column("argument", Text, nullable=True),
    _build_column("priority", sa.BigInteger),
    # When it can be claimed, which is also when its lease expires. NULL once it has failed.
    _build_column("available_at", sa.Double, nullable=True),
    _build_column("lease_owner", Text, nullable=True),
    _build_column("attempt_count", sa.Integer),
    _build_column("error", Text, nullable=True),
    sa.Index("tasks_by_image", "image_key", "kind", unique=True),
    sa.Index("tasks_by_priority", "kind", "collection_key", "priority", "available_at"),
    _build_partial_index(
        "tasks_by_argument",
        "argument",
        "kind",
        "collection_key",
        where="argument IS NOT NULL",
        unique=True,
    ),
    _build_partial_index("leased_tasks", "lease_owner", where="lease_owner IS NOT NULL"),
    _build_partial_index("tasks_with_error", "collection_key", where="error IS NOT NULL"),
)

jobs = sa.Table(
    "jobs",
    metadata,
    _build_column("job_id", Text, primary_key=True),
    _build_collection_reference(),
    _build_column("state", Text),
    _build_column("created_at", sa.Double),
    # It also waits for the backfills and analyses of images that are not its own items.
    _build_column("is_collection_wide", sa.Boolean),
    _build_column("lease_owner", Text, nullable=True),
    _build_column("lease_expires_at", sa.Double),
    # These count the job's items until it is done, when they are added to its document.
    _build_column("pending_count", sa.BigInteger),
    _build_column("added_count", sa.BigInteger),
    _build_column("unchanged_count", sa.BigInteger),
    _build_column("document", Text),
    sa.Index("jobs_by_state", "state", "collection_key", "pending_count"),
)

# The images of the jobs that are not done.
job_items = sa.Table(
    "job_items",
    metadata,
    _build_reference("image_key", "images.image_key", primary_key=True),
    _build_column("job_id", Text, primary_key=True),
    _build_column("is_pending", sa.Boolean),
    sa.Index("items_by_job", "job_id"),
    sqlite_with_rowid=False,
)

job_failures = sa.Table(
    "job_failures",
    metadata,
    _build_column("failure_key", Key, primary_key=True),
    _build_column("job_id", Text, sa.ForeignKey("jobs.job_id", ondelete="CASCADE")),
    _build_column("document", Text),
    sa.Index("failures_by_job", "job_id"),
)

# The outbox: webhook events that no receiver has acknowledged yet.
deliveries = sa.Table(
    "deliveries",
    metadata,
    _build_column("delivery_id", Text, primary_key=True),
    _build_collection_reference(),
    _build_column("webhook", Text),
    _build_column("due_at", sa.Double),
    _build_column("document", Text),
    sa.Index("deliveries_by_due_time", "collection_key", "webhook", "due_at"),
)

sessions = sa.Table(
    "sessions",
    metadata,
    _build_collection_reference(primary_key=True),
    _build_column("session_id", Text, primary_key=True),
    _build_column("used_at", sa.Double),
    _build_column("document", Text),
    sa.Index("sessions_by_use", "collection_key", "used_at"),
)

templates = sa.Table(
    "templates",
    metadata,
    _build_collection_reference(primary_key=True),
    _build_column("name", Text, primary_key=True),
    _build_column("document", Text),
)

# The collections of an older format whose migration has begun, until all old data is deleted.
collection_migrations = sa.Table(
    "collection_migrations",
    metadata,
    _build_column("name", Text, primary_key=True),
    _build_column("source_hash", Text),  # identifies the old data
    _build_column("error", Text, nullable=True),
)

leases = sa.Table(
    "leases",
    metadata,
    _build_column("name", Text, primary_key=True),
    _build_column("lease_owner", Text),
    _build_column("lease_expires_at", sa.Double),
)
