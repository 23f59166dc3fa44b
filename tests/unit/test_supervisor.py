"""The restart policy of the processes that `podoba up` supervises."""

import subprocess
import sys
from itertools import pairwise

from podoba.launcher.supervisor import STABLE_UPTIME_SECONDS, ChildProcess


class FailingChild:
    """A child that exits at once, on a clock that the test advances."""

    def __init__(self):
        self.now, self.start_times, self.start_error = 0.0, [], None
        self.child = ChildProcess("failing", self._start_process, lambda: self.now)

    def _start_process(self):
        self.start_times.append(self.now)
        if self.start_error:
            raise self.start_error
        process = subprocess.Popen([sys.executable, "-S", "-c", "raise SystemExit(3)"])
        process.wait()
        return process

    def poll_for(self, seconds):
        for _ in range(seconds):
            self.child.restart_if_due()
            self.now += 1

    def list_intervals(self):
        return [later - earlier for earlier, later in pairwise(self.start_times)]


def test_restart_delay_doubles_up_to_maximum():
    failing = FailingChild()
    failing.poll_for(120)
    # After the first restart, each interval includes the 1 s until the next poll.
    assert failing.list_intervals() == [0, 2, 3, 5, 9, 17, 31, 31]


def test_restart_after_stable_uptime_is_immediate():
    failing = FailingChild()
    failing.poll_for(11)
    failing.now += STABLE_UPTIME_SECONDS
    exit_time = failing.now
    failing.poll_for(1)
    assert failing.start_times == [0, 0, 2, 5, 10, exit_time]


def test_restart_that_cannot_start_process_is_retried_with_backoff():
    failing = FailingChild()
    failing.start_error = OSError("out of memory")
    failing.poll_for(6)
    assert failing.start_times == [0, 0, 2, 5]
