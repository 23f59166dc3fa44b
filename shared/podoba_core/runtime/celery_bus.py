"""The message bus over Celery queues in Redis.

A call's request and reply are stored under separate Redis keys, and the Celery message carries only
the call's id. This keeps images out of the broker's base64 envelope, lets a request expire at its
caller's timeout regardless of clock skew, and avoids `AsyncResult`, which is not thread-safe.
"""

import json
import math
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import msgpack
import redis
from celery import Celery
from kombu.exceptions import OperationalError

from podoba_core.contracts.base import EmptyMessage, Message
from podoba_core.contracts.errors import Unavailable, build_error
from podoba_core.contracts.rpc.operation import Lane, Operation
from podoba_core.runtime.bus import Bus, build_timeout_error
from podoba_core.runtime.context import request_id
from podoba_core.runtime.queueing_delay import record_service_time
from podoba_core.runtime.redis_connection import build_broker_config, create_redis_client
from podoba_core.runtime.redis_lease_registry import RedisLeaseRegistry

TASK_NAME = "podoba.handle"
BULK_TIMEOUT_SECONDS = 15.0
HEARTBEAT_INTERVAL_SECONDS = 0.5
PRESENCE_TTL_SECONDS = 5


def build_queue_name(service: str, lane: Lane) -> str:
    """Return the name of the Celery queue for one lane of a service."""
    return f"podoba.{service}.{lane}"


def build_request_key(call_id: str) -> str:
    """Return the Redis key that holds a call's request until a worker takes it."""
    return f"podoba:request:{call_id}"


def build_reply_key(call_id: str) -> str:
    """Return the Redis key of the list to which a worker pushes a call's reply."""
    return f"podoba:reply:{call_id}"


def build_presence_key(queue: str) -> str:
    """Return the Redis key that exists while any worker consumes `queue`."""
    return f"podoba:present:{queue}"


def pack_message(data: Any) -> bytes:
    """Serialize `data` as MessagePack, with datetimes as ISO 8601 strings."""
    return bytes(msgpack.packb(data, default=datetime.isoformat))


@contextmanager
def translate_broker_errors() -> Iterator[None]:
    """Translate Redis and kombu connection errors to `Unavailable`."""
    try:
        yield
    except (redis.RedisError, OperationalError) as error:
        raise Unavailable(f"Redis does not answer: {error}") from error


class CeleryBus(Bus):
    """A bus between processes. `query_timeout` is the query lane's default, in seconds."""

    def __init__(self, broker_url: str, query_timeout: float) -> None:
        super().__init__()
        self._query_timeout = query_timeout
        self._min_transport_seconds = math.inf
        self.redis = create_redis_client(broker_url)
        kombu_url, connection_options = build_broker_config(broker_url)
        self.app = Celery("podoba", broker=kombu_url, set_as_current=False)
        self.lease_registry = RedisLeaseRegistry(self.redis)
        self.app.conf.update(
            task_serializer="msgpack",
            accept_content=["msgpack"],
            task_ignore_result=True,
            task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
            broker_pool_limit=64,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_transport_options={
                **connection_options,
                # A worker that serves both lanes takes queries first.
                "queue_order_strategy": "priority",
                "priority_steps": [0],
                "socket_connect_timeout": 2,
                # Expired leases recover lost work, so Redis need not track deliveries.
                "ack_emulation": False,
            },
            worker_prefetch_multiplier=1,
            worker_cancel_long_running_tasks_on_connection_loss=True,  # Celery warns if unset
            worker_redirect_stdouts=False,
            worker_enable_remote_control=False,
        )

    def _publish(
        self,
        operation_name: str,
        queue: str,
        body: bytes | None,
        call_id: str | None,
        time_limit_seconds: float | None = None,
    ) -> None:
        """Publish a Celery message with either an inline `body` or the `call_id` of a request."""
        self.app.send_task(
            TASK_NAME,
            (operation_name, body, call_id, request_id.get()),
            queue=queue,
            argsrepr=operation_name,
            kwargsrepr="",
            ignore_result=True,
            time_limit=time_limit_seconds,
            headers={"sent": time.time()},
        )

    def _record_call(self, round_trip_seconds: float, handler_seconds: float) -> None:
        """Count the handler's time and the shortest transport time seen as work, not as delay."""
        transport_seconds = max(0, round_trip_seconds - handler_seconds)
        self._min_transport_seconds = min(self._min_transport_seconds, transport_seconds)
        record_service_time(handler_seconds + self._min_transport_seconds)

    def send_request(
        self,
        operation_name: str,
        queue: str,
        body: bytes,
        timeout: float,
        require_worker: bool = True,
    ) -> Any:
        """Send a packed request, and return the unpacked response, or None on timeout.

        Raises the handler's error. With `require_worker`, raises `Unavailable` as soon as no worker
        consumes `queue`.
        """
        call_id, start_time = uuid.uuid4().hex, time.monotonic()
        deadline = start_time + timeout
        with translate_broker_errors():
            with self.redis.pipeline(transaction=False) as commands:
                commands.set(build_request_key(call_id), body, px=max(1, int(timeout * 1000)))
                commands.exists(build_presence_key(queue))
                is_served = commands.execute()[1] or not require_worker
            if is_served:
                self._publish(operation_name, queue, None, call_id)
            while is_served and (remaining_seconds := deadline - time.monotonic()) > 0:
                # Wake at least every second to check for a worker. A timeout of 0 never expires.
                poll_seconds = max(0.01, min(remaining_seconds, 1))
                list_entry: Any = self.redis.blpop([build_reply_key(call_id)], poll_seconds)
                if list_entry:
                    reply = msgpack.unpackb(list_entry[1])
                    self._record_call(time.monotonic() - start_time, reply.get("seconds", 0))
                    if "code" in reply:
                        raise build_error(reply["code"], reply["detail"])
                    return reply["response"]
                is_served = self.redis.exists(build_presence_key(queue)) or not require_worker
            self.redis.delete(build_request_key(call_id))
        if not is_served:
            raise Unavailable(f"no worker serves the queue {queue}")
        return None

    def call[Request: Message, Response: Message](
        self,
        operation: Operation[Request, Response],
        request: Request,
        lane: Lane = "query",
        timeout: float | None = None,
    ) -> Response:
        if operation.name in self.handlers:  # waiting on its own queue would deadlock a worker
            return self.run_handler(operation, request)
        timeout = timeout or (self._query_timeout if lane == "query" else BULK_TIMEOUT_SECONDS)
        body = pack_message(request.model_dump(exclude_unset=True))
        response = self.send_request(
            operation.name, build_queue_name(operation.service, lane), body, timeout
        )
        if response is None:
            raise build_timeout_error(operation, timeout)
        return operation.response.model_validate(response)

    def send[Request: Message](
        self, operation: Operation[Request, EmptyMessage], request: Request
    ) -> None:
        body = pack_message(request.model_dump(exclude_unset=True))
        with translate_broker_errors():
            queue = build_queue_name(operation.service, "bulk")
            self._publish(operation.name, queue, body, None, operation.time_limit_seconds)

    def get_queue_depth(self, service: str, lane: Lane) -> int:
        with translate_broker_errors():
            return int(self.redis.llen(build_queue_name(service, lane)))

    def get_queue_age(self, service: str, lane: Lane) -> float:
        with translate_broker_errors():
            oldest = self.redis.lindex(build_queue_name(service, lane), -1)
        return max(0.0, time.time() - float(json.loads(oldest)["headers"]["sent"])) if oldest else 0

    def has_worker(self, service: str, lane: Lane) -> bool:
        with translate_broker_errors():
            return bool(self.redis.exists(build_presence_key(build_queue_name(service, lane))))

    def close(self) -> None:
        self.app.close()
        self.redis.close()
