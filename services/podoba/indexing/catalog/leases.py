"""Named leases, such as the one that elects the scheduler."""

import time

import sqlalchemy as sa

from podoba.indexing.catalog.dialects import build_upsert
from podoba.indexing.catalog.schema import leases


def acquire_lease(connection: sa.Connection, name: str, owner: str, seconds: float) -> bool:
    """Acquire the lease if it has expired, or renew it for `owner`. Return True on success."""
    now = time.time()
    values = {"lease_owner": owner, "lease_expires_at": now + seconds}
    statement = (
        build_upsert(connection, leases)
        .values(name=name, **values)
        .on_conflict_do_update(
            index_elements=[leases.c.name],
            set_=values,
            where=(leases.c.lease_owner == owner) | (leases.c.lease_expires_at <= now),
        )
    )
    return connection.execute(statement.returning(leases.c.name)).first() is not None
