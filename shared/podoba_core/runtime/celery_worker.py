"""The worker process that consumes the queues of the Celery bus."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import billiard
import msgpack
import redis
from celery import Task, shared_task, signals
from celery.worker import state

from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.errors import PodobaError, Unavailable
from podoba_core.runtime import celery_bus
from podoba_core.runtime.context import bind_request_id, request_id
from podoba_core.runtime.watchdog import PING_INTERVAL_SECONDS, Watchdog

log = logging.getLogger(__name__)

PING = "ping"
REPLY_TTL_SECONDS = 30
# A worker that spends longer than this on one task is considered hung.
MAX_TASK_SECONDS = 6 * 3600
# A spawned child imports the services first, which can exceed Celery's default of 4 seconds.
SPAWN_TIMEOUT_SECONDS = 60

type HealthCheck = Callable[[], object]


class MessageHandler:
    """Runs the handlers for the messages that one process receives.

    A spawned child gets a pickled copy, so both arguments must be picklable. Each is called in the
    process that runs the tasks, and so after any fork.

    Parameters
    ----------
    create_bus : callable
        Returns a new bus.
    register_handlers : callable
        Registers the handlers on a bus, and returns the health check that runs for each ping.
    """

    def __init__(
        self,
        create_bus: Callable[[], celery_bus.CeleryBus],
        register_handlers: Callable[[celery_bus.CeleryBus], HealthCheck],
    ) -> None:
        self._create_bus = create_bus
        self._register_handlers = register_handlers
        self._check_health: HealthCheck | None = None

    @cached_property
    def _bus(self) -> celery_bus.CeleryBus:
        return self._create_bus()

    def start_services(self) -> HealthCheck:
        """Register the handlers unless this process has done so, and return the health check."""
        if self._check_health is None:
            self._check_health = self._register_handlers(self._bus)
        return self._check_health

    def _dispatch_request(self, operation_name: str, body: bytes | None) -> Any:
        """Validate a packed request, run its handler and return the response."""
        check_health = self.start_services()
        if operation_name == PING:
            check_health()
            return EmptyMessage()
        if operation_name not in self._bus.handlers:
            raise Unavailable(f"this worker does not know {operation_name}; upgrade it")
        operation = self._bus.handlers[operation_name].operation
        return self._bus.run_handler(operation, operation.request.parse(msgpack.unpackb(body)))

    def handle_message(self, operation_name: str, body: bytes | None, call_id: str | None) -> None:
        """Handle one Celery message and, if it has a `call_id`, push the reply."""
        if call_id:
            body = self._bus.redis.getdel(celery_bus.build_request_key(call_id))  # type: ignore[assignment]
            if body is None:
                return  # the caller timed out, or the message was delivered twice
        start_time = time.perf_counter()
        try:
            response = self._dispatch_request(operation_name, body)
            reply: dict[str, Any] = {"response": response.model_dump(exclude_unset=True)}
        except PodobaError as error:
            reply = {"code": error.code, "detail": str(error)}
            if not call_id:
                log.warning("%s: %s", operation_name, error)
        except Exception:
            log.exception("%s failed", operation_name)
            reply = {
                "code": PodobaError.code,
                "detail": f"{operation_name} failed; see its worker's log",
            }
        if call_id:
            reply["seconds"] = time.perf_counter() - start_time
            with self._bus.redis.pipeline(transaction=False) as commands:
                commands.rpush(celery_bus.build_reply_key(call_id), celery_bus.pack_message(reply))
                commands.expire(celery_bus.build_reply_key(call_id), REPLY_TTL_SECONDS)
                commands.execute()
        if request_id.get():
            milliseconds = round((time.perf_counter() - start_time) * 1000, 1)
            log.info(operation_name, extra={"outcome": reply.get("code", "ok"), "ms": milliseconds})


# A spawned child imports this module when it unpickles the `MessageHandler` in the app's
# configuration, and so has the task and the signal receiver below.
@shared_task(name=celery_bus.TASK_NAME, bind=True)  # type: ignore[untyped-decorator]
def _handle_task(
    task: Task, operation_name: str, body: bytes | None, call_id: str | None, origin_request_id: str
) -> None:
    with bind_request_id(origin_request_id), suppress(redis.RedisError):
        task.app.conf.podoba_message_handler.handle_message(operation_name, body, call_id)


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def _keep_logging_configuration(**_: object) -> None:
    """Keep Celery from configuring logging, which it does if this signal has no receiver."""


class Worker:
    """A Celery worker that passes the messages of its queues to a handler.

    Parameters
    ----------
    bus : CeleryBus
        The bus whose broker is consumed.
    queues : sequence of str
        The names of the queues to consume, highest priority first.
    processes : int or None
        The number of child processes, which billiard forks on Linux and spawns on macOS and
        Windows. With None, tasks run in this process.
    handler : MessageHandler
        Runs the tasks.
    """

    def __init__(
        self,
        bus: celery_bus.CeleryBus,
        queues: Sequence[str],
        processes: int | None,
        handler: MessageHandler,
    ) -> None:
        self._bus = bus
        self._queues = queues
        self._processes = processes
        self._handler = handler
        self._worker_id = uuid.uuid4().hex[:12]
        self._ping_queue = f"podoba.worker.{self._worker_id}"
        self.watchdog = Watchdog(self._send_ping, self._is_busy)

    def _send_ping(self) -> bool:
        """Send a ping through this worker's private queue. Return whether it was answered."""
        with celery_bus.translate_broker_errors():
            self._bus.redis.delete(self._ping_queue)  # drop pings queued during a long task
        response = self._bus.send_request(
            PING, self._ping_queue, b"", PING_INTERVAL_SECONDS, require_worker=False
        )
        return response is not None

    def _is_busy(self) -> bool:
        """Return whether a task is running and has not exceeded `MAX_TASK_SECONDS`."""
        start_times = [request.time_start for request in list(state.active_requests)]
        return any(start and time.time() - start < MAX_TASK_SECONDS for start in start_times)

    def _send_heartbeats(self) -> None:
        """Refresh the presence key of each queue until the process exits."""
        while True:
            with suppress(redis.RedisError):
                for queue in self._queues:
                    self._bus.redis.set(
                        celery_bus.build_presence_key(queue), 1, ex=celery_bus.PRESENCE_TTL_SECONDS
                    )
            time.sleep(celery_bus.HEARTBEAT_INTERVAL_SECONDS)

    def run(self) -> int:
        """Consume the queues until shutdown, and return the exit code."""
        if not self._processes:
            self._handler.start_services()
        self._bus.app.conf.update(
            podoba_message_handler=self._handler, worker_proc_alive_timeout=SPAWN_TIMEOUT_SECONDS
        )
        is_spawning = self._processes and billiard.get_start_method() != "fork"
        run_watchdog = partial(self.watchdog.run, SPAWN_TIMEOUT_SECONDS if is_spawning else 0)

        def on_ready(_: object) -> None:
            for loop in (self._send_heartbeats, run_watchdog):
                threading.Thread(target=loop, daemon=True).start()

        worker = self._bus.app.Worker(
            queues=[self._ping_queue, *self._queues],
            pool_cls="prefork" if self._processes else "solo",
            concurrency=self._processes or 1,
            hostname=f"{self._worker_id}@%h",
            ready_callback=on_ready,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
            quiet=True,
        )
        worker.start()
        return int(worker.exitcode or 0)
