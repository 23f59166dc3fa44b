"""Commands that run a long-lived process: a server, a worker or the scheduler."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated, Literal

import typer

from podoba.cli.options import ExtraDescriptorsOption, LabelsFromFoldersOption, ProfileOption
from podoba.cli.registration import command
from podoba.cli.target import CommandTarget


@contextmanager
def _enable_multiprocess_metrics() -> Iterator[None]:
    """Provide the directory through which this process and its children share metrics.

    Enter this context before prometheus_client is imported, which reads the variable.
    """
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="podoba-metrics-") as metrics_directory:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_directory
        yield


def _register_server_command(command_name: str, help_text: str, with_workers: bool) -> None:
    """Register `serve` or `up`, which have the same options."""

    def start_server(
        target: CommandTarget,
        paths: Annotated[list[str] | None, typer.Argument(metavar="[PATH]...")] = None,
        host: Annotated[
            str, typer.Option(help="Beyond loopback, it needs PODOBA_API_KEYS.")
        ] = "127.0.0.1",
        port: Annotated[int, typer.Option(min=0, max=65535)] = 8420,
        profile: ProfileOption = None,
        descriptors: ExtraDescriptorsOption = None,
        labels_from_folders: LabelsFromFoldersOption = False,
        scheduler: Annotated[
            bool, typer.Option(help="Also run watches, webhooks and the stream.")
        ] = True,
    ) -> None:
        target.reject_options("--url", reason="to a server; use --host and --port")
        if not paths:
            indexing_options = ("--collection", "--profile", "--with", "--labels-from-folders")
            target.reject_options(
                *indexing_options, reason="without a PATH to index; all collections are served"
            )
        with _enable_multiprocess_metrics() if with_workers else nullcontext():
            from podoba.client.arguments import resolve_locations, split_names
            from podoba.launcher.server import run_server
            from podoba_core.contracts.api.events import Watch
            from podoba_core.runtime.logs import configure_logging

            configure_logging(target.settings)
            watch_fields = {
                "paths": resolve_locations(paths or []),
                "profile": profile,
                "descriptors": split_names(descriptors or []),
                "labels_from_folders": labels_from_folders,
            }
            watch = Watch.parse(watch_fields) if paths else None
            run_server(
                target.settings, host, port, target.collection, watch, with_workers, scheduler
            )

    start_server.__doc__ = help_text
    command(command_name)(start_server)


_register_server_command(
    "serve", "Serve the HTTP API; index and watch each PATH.", with_workers=False
)
_register_server_command(
    "up", "Like serve, with Redis and Celery workers as local processes.", with_workers=True
)


@command("worker")
def start_worker(
    target: CommandTarget,
    services: Annotated[
        str, typer.Option(metavar="NAME,...", help="Such as extraction or indexing; or scheduler.")
    ] = "",
    lane: Annotated[Literal["query", "bulk"], typer.Option(help="Which queue.")] = "query",
    processes: Annotated[
        int | None, typer.Option(min=1, help="[default: a core each for bulk extraction, else 1]")
    ] = None,
) -> None:
    """Run one Celery worker, over PODOBA_BROKER_URL."""
    target.reject_options("--url", "--collection", reason="to a worker")
    if services.strip(" ,") == "scheduler":
        target.reject_options("--lane", "--processes", reason="to the scheduler")
    with _enable_multiprocess_metrics():
        from podoba.client.arguments import split_names
        from podoba.launcher.worker import run_worker
        from podoba_core.runtime.logs import configure_logging

        service_names = split_names(services)
        if not service_names:
            raise typer.BadParameter("--services must name at least one service")
        configure_logging(target.settings)
        raise typer.Exit(run_worker(target.settings, service_names, lane, processes))
