"""The lease registry that the workers of a cluster share."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import redis

from podoba_core.contracts.rpc.tasks import LeaseStates
from podoba_core.runtime.lease_registry import MAX_ABANDONED_LEASES

log = logging.getLogger(__name__)

ABANDONED_LEASE_RETENTION_SECONDS = 3600
_CHANNEL_PREFIX = "podoba:running:"
_ABANDONED_KEY = "podoba:abandoned"


class RedisLeaseRegistry:
    """Represents a running lease as a subscription to a channel.

    Unlike a heartbeat, a subscription needs no CPU time: the operating system keeps its connection
    open while the process lives, and closes it when the process dies. If Redis fails, no lease is
    reported, so each expired lease counts as an attempt.
    """

    def __init__(self, client: redis.Redis) -> None:
        self._client = client

    @contextmanager
    def mark_running(self, lease_owner: str) -> Iterator[None]:
        with self._client.pubsub() as subscription:
            with suppress(redis.RedisError):
                subscription.subscribe(_CHANNEL_PREFIX + lease_owner)
                subscription.get_message(timeout=1)  # the confirmation
            yield

    def mark_abandoned(self, lease_owner: str) -> None:
        with suppress(redis.RedisError), self._client.pipeline(transaction=False) as commands:
            commands.lpush(_ABANDONED_KEY, lease_owner)
            commands.ltrim(_ABANDONED_KEY, 0, MAX_ABANDONED_LEASES - 1)
            commands.expire(_ABANDONED_KEY, ABANDONED_LEASE_RETENTION_SECONDS)
            commands.execute()

    def get_states(self) -> LeaseStates:
        # A lease is marked as abandoned before it stops running, so this order cannot miss it.
        try:
            with self._client.pipeline(transaction=False) as commands:
                commands.pubsub_channels(_CHANNEL_PREFIX + "*")
                commands.lrange(_ABANDONED_KEY, 0, -1)
                channels, abandoned = commands.execute()
        except redis.RedisError as error:
            log.warning("cannot read the state of the leases from Redis: %s", error)
            return LeaseStates()
        return LeaseStates(
            running=[channel.decode().removeprefix(_CHANNEL_PREFIX) for channel in channels],
            abandoned=[lease_owner.decode() for lease_owner in abandoned],
        )
