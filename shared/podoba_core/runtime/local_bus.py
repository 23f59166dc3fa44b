"""The in-process message bus: calls run in the caller's thread, bulk messages in a pool."""

import logging
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any

from podoba_core.contracts.base import EmptyMessage, Message
from podoba_core.contracts.errors import PodobaError
from podoba_core.contracts.rpc.operation import Lane, Operation
from podoba_core.runtime.blas import SingleThreadedBlas
from podoba_core.runtime.bus import Bus, build_timeout_error
from podoba_core.runtime.context import bind_request_id, request_id

log = logging.getLogger(__name__)


class LocalBus(Bus):
    """A bus within one process, with `threads` threads for bulk messages."""

    def __init__(self, threads: int) -> None:
        super().__init__()
        # Each entry is (operation, request, request id, monotonic enqueue time).
        self._queue: deque[tuple[Operation[Any, Any], Message, str, float]] = deque()
        self._queue_semaphore = threading.Semaphore(0)
        self._single_threaded_blas = SingleThreadedBlas()
        # Daemon threads: a ThreadPoolExecutor would block a script's exit until an import ends.
        self._workers = [
            threading.Thread(target=self._consume_queue, daemon=True) for _ in range(threads)
        ]
        for worker in self._workers:
            worker.start()

    def run_handler[Request: Message, Response: Message](
        self, operation: Operation[Request, Response], request: Request
    ) -> Response:
        if operation.service == "indexing":
            return super().run_handler(operation, request)
        with self._single_threaded_blas():
            return super().run_handler(operation, request)

    def _consume_queue(self) -> None:
        """Handle bulk messages until the bus is closed."""
        while self._queue_semaphore.acquire() and not self.closing.is_set():
            operation, request, origin_request_id, _ = self._queue.popleft()
            try:
                with bind_request_id(origin_request_id):
                    self.run_handler(operation, request)
            except PodobaError as error:
                if not self.closing.is_set():
                    log.warning("%s: %s", operation.name, error)
            except Exception:
                log.exception("%s failed", operation.name)

    def call[Request: Message, Response: Message](
        self,
        operation: Operation[Request, Response],
        request: Request,
        lane: Lane = "query",
        timeout: float | None = None,
    ) -> Response:
        if timeout is None:
            return self.run_handler(operation, request)
        response: Future[Response] = Future()

        def compute_response() -> None:
            try:
                response.set_result(self.run_handler(operation, request))
            except Exception as error:
                response.set_exception(error)

        threading.Thread(target=copy_context().run, args=(compute_response,), daemon=True).start()
        try:
            return response.result(timeout)
        except TimeoutError:
            raise build_timeout_error(operation, timeout) from None

    def send[Request: Message](
        self, operation: Operation[Request, EmptyMessage], request: Request
    ) -> None:
        self._queue.append((operation, request, request_id.get(), time.monotonic()))
        self._queue_semaphore.release()

    def _list_enqueue_times(self, service: str, lane: Lane) -> list[float]:
        messages = self._queue.copy() if lane == "bulk" else ()
        return [
            enqueue_time
            for operation, _, _, enqueue_time in messages
            if operation.service == service
        ]

    def get_queue_depth(self, service: str, lane: Lane) -> int:
        return len(self._list_enqueue_times(service, lane))

    def get_queue_age(self, service: str, lane: Lane) -> float:
        now = time.monotonic()
        return now - min(self._list_enqueue_times(service, lane), default=now)

    def has_worker(self, service: str, lane: Lane) -> bool:
        return True

    def close(self) -> None:
        """Wait for the running handlers. Pending tasks are queued again on the next start."""
        self.closing.set()
        for _ in self._workers:
            self._queue_semaphore.release()
        for worker in self._workers:
            worker.join()
