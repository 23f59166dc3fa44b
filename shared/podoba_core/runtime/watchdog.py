"""Detection of a stuck worker. Celery can reconnect to Redis and then stop consuming tasks."""

import logging
import os
import time
from collections.abc import Callable

from podoba_core.contracts.errors import PodobaError, Unavailable

log = logging.getLogger(__name__)

PING_INTERVAL_SECONDS = 2
PING_RETRY_SECONDS = 0.5
MAX_UNANSWERED_PINGS = 6


class Watchdog:
    """A monitor that exits the process if an idle worker stops answering pings.

    `ping` sends a task through the worker's queue and returns whether it was answered. `is_busy`
    returns whether the worker is running a task, in which case it need not answer.
    """

    def __init__(self, ping: Callable[[], bool], is_busy: Callable[[], bool]) -> None:
        self._ping = ping
        self._is_busy = is_busy
        self._error_message: str | None = "the worker is starting"
        self._unanswered_count = 0

    def check_ready(self) -> None:
        """Raise `Unavailable` unless the latest check found the worker alive."""
        if self._error_message:
            raise Unavailable(self._error_message)

    def check_stuck(self) -> bool:
        """Ping once, and return whether `MAX_UNANSWERED_PINGS` in a row went unanswered.

        An outage of Redis or of the index resets the count, since a restart would not fix it.
        """
        try:
            is_alive = self._ping() or self._is_busy()
        except PodobaError as error:
            self._error_message, self._unanswered_count = str(error), 0
        else:
            self._error_message = None if is_alive else "the worker takes no tasks"
            self._unanswered_count = 0 if is_alive else self._unanswered_count + 1
        return self._unanswered_count >= MAX_UNANSWERED_PINGS

    def run(self, start_timeout: float = 0) -> None:
        """Ping the worker periodically, and exit the process once it is stuck.

        The process does not exit during the first `start_timeout` seconds.
        """
        start_deadline = time.monotonic() + start_timeout
        while not self.check_stuck() or time.monotonic() < start_deadline:
            time.sleep(PING_RETRY_SECONDS if self._error_message else PING_INTERVAL_SECONDS)
        log.error("the worker takes no tasks; exiting, so that it is restarted")
        os._exit(1)
