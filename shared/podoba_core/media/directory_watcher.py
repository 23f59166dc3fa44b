"""File system notifications for watched directories, with periodic rescans."""

import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence

import watchfiles

log = logging.getLogger(__name__)

RESCAN_INTERVAL_SECONDS = 300


def watch_for_changes(
    paths: Sequence[str],
    library_directory: str,
    stop_event: threading.Event,
    interval_seconds: float = RESCAN_INTERVAL_SECONDS,
) -> Iterator[None]:
    """Yield whenever `paths` should be scanned, until `stop_event` is set.

    The first yield comes once the watch is active. Later ones follow each change outside
    `library_directory`, or `interval_seconds` without one. The interval covers the locations that
    send no events: network mounts, buckets, and paths on another machine.
    """
    ignored_prefix = os.path.join(os.path.realpath(library_directory), "")
    next_scan_time, use_events = 0.0, True
    while not stop_event.is_set():
        existing_paths = [os.path.realpath(path) for path in paths if os.path.exists(path)]
        events = watchfiles.watch(
            *(existing_paths if use_events else []),
            watch_filter=lambda _, path: not path.startswith(ignored_prefix),
            stop_event=stop_event,
            rust_timeout=500,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        try:
            for changes in events:
                if changes or time.monotonic() >= next_scan_time:
                    yield
                    next_scan_time = time.monotonic() + interval_seconds
                if len(existing_paths) != sum(map(os.path.exists, paths)):
                    # A path appeared or disappeared: restart the watch, and scan immediately.
                    next_scan_time = 0
                    break
        except (OSError, RuntimeError) as error:  # such as the kernel's inotify watch limit
            log.warning(
                "file system events are unavailable (%s); rescanning every %g s",
                error,
                interval_seconds,
            )
            use_events = False
