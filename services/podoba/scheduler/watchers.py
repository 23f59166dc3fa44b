"""Rescanning of watched directories and bucket prefixes, on changes and at intervals."""

import logging
import threading

from podoba.gateway.service import Gateway
from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.documents.records import StoredWatch
from podoba_core.contracts.errors import NotFound, PodobaError
from podoba_core.contracts.rpc import indexing
from podoba_core.media.directory_watcher import watch_for_changes
from podoba_core.media.paths import decode_file_uri

log = logging.getLogger(__name__)

RETRY_DELAY_SECONDS = 5
JOB_POLL_INTERVAL_SECONDS = 0.3


class Watcher:
    """Scans one watch's paths in a new thread, whenever they change or its interval ends.

    `is_stored_watch` is False for a watch that lasts only as long as this process.
    """

    def __init__(
        self,
        gateway: Gateway,
        collection_name: str,
        stored_watch: StoredWatch,
        is_stored_watch: bool = False,
    ) -> None:
        self._gateway = gateway
        self._collection_name = collection_name
        self._stored_watch = stored_watch
        self._is_stored_watch = is_stored_watch
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._watch_paths, name="watcher", daemon=True)
        self._thread.start()

    def _run_scan(self) -> None:
        """Start a scan, and wait until it has listed the files. Extraction continues after that."""
        ingestion = self._gateway.ingestion
        job = ingestion.rescan_watch(
            self._collection_name, self._stored_watch, self._is_stored_watch
        )
        while job.state == "scanning" and not self._stop_event.wait(JOB_POLL_INTERVAL_SECONDS):
            job = ingestion.get_job(self._collection_name, job.id)

    def _run_scan_with_retry(self, paths: list[str]) -> None:
        while not self._stop_event.is_set():
            try:
                self._run_scan()
                return
            except PodobaError as error:
                log.warning("watching %s: %s", ", ".join(paths), error)
                if isinstance(error, NotFound):
                    return  # the collection may exist again at the next change
                self._stop_event.wait(RETRY_DELAY_SECONDS)

    def _watch_paths(self) -> None:
        watch = self._stored_watch.watch
        paths = [decode_file_uri(location) for location in watch.paths]
        library_directory = str(self._gateway.settings.library)
        for _ in watch_for_changes(paths, library_directory, self._stop_event, watch.every):
            self._run_scan_with_retry(paths)

    def close(self) -> None:
        """Stop watching, and wait for the thread to end."""
        self._stop_event.set()
        self._thread.join()


class WatcherManager:
    """Keeps one `Watcher` running for each stored watch."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        # By the collection's name and the watch as JSON, so that a changed watch is restarted.
        self._watchers: dict[tuple[str, str], Watcher] = {}

    def sync_watchers(self) -> None:
        """Stop the watchers of deleted watches, and start those of new ones."""
        response = self._gateway.bus.call(indexing.LIST_WATCHED_COLLECTIONS, EmptyMessage(), "bulk")
        stored_watches = {
            (collection.name, stored_watch.model_dump_json()): stored_watch
            for collection in response.collections
            for stored_watch in collection.watches.values()
        }
        for watch_key in self._watchers.keys() - stored_watches.keys():
            self._watchers.pop(watch_key).close()
        for watch_key in stored_watches.keys() - self._watchers.keys():
            collection_name, _ = watch_key
            self._watchers[watch_key] = Watcher(
                self._gateway, collection_name, stored_watches[watch_key], is_stored_watch=True
            )

    def close(self) -> None:
        """Stop all watchers."""
        while self._watchers:
            _, watcher = self._watchers.popitem()
            watcher.close()
