"""Printing of results to standard output, and of warnings and progress to standard error."""

import json
import shlex
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from podoba_core.contracts.api.jobs import Failure, Job, JobProgress
from podoba_core.contracts.base import Message
from podoba_core.contracts.errors import FilterWarning

if TYPE_CHECKING:
    from rich.progress import Progress

MAX_PRINTED_FAILURES = 20
# In characters: wide enough that no line wraps when standard output is not a terminal.
_PIPED_TABLE_WIDTH = 10_000


def escape_unprintable(value: object) -> str:
    """Return `str(value)` with unprintable characters escaped.

    This prevents a file name from sending control sequences to the terminal.
    """
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in str(value)
    )


def print_to_stderr(text: str) -> None:
    """Print one line to standard error, with unprintable characters escaped."""
    print(escape_unprintable(text), file=sys.stderr, flush=True)


@contextmanager
def print_filter_warnings() -> Iterator[None]:
    """Print each warning in the block as one line. No `FilterWarning` is suppressed."""
    with warnings.catch_warnings(action="always", category=FilterWarning):
        warnings.showwarning = lambda message, *_, **__: print_to_stderr(f"Warning: {message}")
        yield


def print_skipped_items(failures: Sequence[Failure]) -> None:
    """Print the first `MAX_PRINTED_FAILURES` inputs that were skipped, and count the rest."""
    for failure in failures[:MAX_PRINTED_FAILURES]:
        print_to_stderr(f"Left out: {failure.source}: {failure.error}")
    if len(failures) > MAX_PRINTED_FAILURES:
        print_to_stderr(f"Left out: {len(failures) - MAX_PRINTED_FAILURES} more")


class _JobProgressBar:
    """Shows the progress of jobs as the only task of a Rich progress display."""

    def __init__(self, display: Progress) -> None:
        self._display = display
        self._task_id = display.add_task("Preparing", total=None)
        # A job reports only how many images wait for an analysis, so the maximum is the total.
        self._max_pending_counts: dict[str, int] = defaultdict(int)

    def update(self, job: Job) -> None:
        """Show the current state of `job`."""
        if job.progress:
            self._update_stage(job, job.progress)
        elif not job.kind:
            self._update_import(job)

    def _update_stage(self, job: Job, progress: JobProgress) -> None:
        description = progress.stage.capitalize()
        if not job.kind and job.collection:  # a verification covers several collections
            description += f" ({job.collection})"
        if self._display.tasks[0].description != description:
            # Rich cannot reset a task's total to None, so each stage gets a new task.
            self._display.remove_task(self._task_id)
            self._task_id = self._display.add_task(description, total=progress.total)
        self._display.update(self._task_id, completed=progress.completed, total=progress.total)

    def _update_import(self, job: Job) -> None:
        if job.chore:
            description = "Checking" if job.chore == "copies" else "Labelling"
            total = max(self._max_pending_counts[description], job.pending)
            self._max_pending_counts[description] = total
        else:
            description = "Scanning" if job.state == "scanning" else "Indexing"
            total = max(job.added + len(job.failed) + job.pending, job.backfilled)
        self._display.update(
            self._task_id,
            description=description,
            total=total or None,
            completed=total - job.pending,
        )


class OutputPrinter:
    """Prints a command's results, either as text and tables or as JSON Lines.

    Parameters
    ----------
    as_json : bool
        Whether to print JSON Lines.
    target_arguments : sequence of str
        The arguments that select the library or gateway, to append to suggested commands.
    """

    def __init__(self, as_json: bool, target_arguments: Sequence[str] = ()) -> None:
        self.as_json = as_json
        self._target_arguments = target_arguments

    def print_result(self, result: Message | dict[str, Any], text: str | None = None) -> None:
        """Print `result` as one line in JSON mode. Otherwise print `text`, if it is given."""
        if self.as_json:
            if not isinstance(result, dict):
                result = result.model_dump(mode="json", exclude_none=True)
            print(json.dumps(result), flush=True)
        elif text is not None:
            self.print_text(text)

    def print_text(self, text: str) -> None:
        """Print one line with unprintable characters escaped. Do nothing in JSON mode."""
        if not self.as_json:
            print(escape_unprintable(text), flush=True)

    def print_table(
        self, column_names: Sequence[str], rows: Iterable[Sequence[object]], title: str = ""
    ) -> None:
        """Print a table. Do nothing in JSON mode."""
        if self.as_json:
            return
        from rich.console import Console
        from rich.table import Column, Table

        console = Console(
            markup=False,
            emoji=False,
            highlight=False,
            width=None if sys.stdout.isatty() else _PIPED_TABLE_WIDTH,
        )
        columns = (
            Column(column_name, overflow="fold", no_wrap=column_name == "id")
            for column_name in column_names
        )
        table = Table(*columns, box=None, pad_edge=False, header_style="bold")
        for row in rows:
            table.add_row(*map(escape_unprintable, row))
        if title:
            console.print(escape_unprintable(title), style="bold", soft_wrap=True)
        with console.capture() as capture:
            console.print(table)
        print("\n".join(line.rstrip() for line in capture.get().splitlines()), flush=True)

    def print_job(self, job: Job) -> None:
        """Print a job's counts, followed by its warnings."""
        parts = [f"{job.added} added", f"{job.unchanged} unchanged", f"{len(job.failed)} failed"]
        optional_counts = job.model_dump(
            include={"moved", "merged", "removed", "backfilled", "pending", "unsupported"}
        )
        parts += [f"{count} {outcome}" for outcome, count in optional_counts.items() if count]
        self.print_result(job, ", ".join(parts))
        self.print_job_warnings(job, include_failures=not self.as_json)

    def print_job_warnings(self, job: Job, include_failures: bool = True) -> None:
        """Print unavailable directories, suggested relocations and failures to standard error."""
        for directory in job.unavailable:
            print_to_stderr(f"Unavailable: {directory} is empty or away. Its images were kept.")
        for suggestion in job.suggested_relocations:
            print_to_stderr(
                f"{suggestion.new} repeats {suggestion.old}. If it replaces that directory, "
                "keep the old ids and labels with:"
            )
            command_line = " ".join([suggestion.command, *map(shlex.quote, self._target_arguments)])
            print_to_stderr(f"  {command_line}")
        if include_failures:
            for failure in job.failed[:MAX_PRINTED_FAILURES]:
                print_to_stderr(f"Failed: {failure.source}: {failure.error}")
            if len(job.failed) > MAX_PRINTED_FAILURES:
                print_to_stderr("`podoba list --where state=failed` lists the rest.")

    @contextmanager
    def show_progress(self) -> Iterator[Callable[[Job], None]]:
        """Yield a progress callback for the Python API.

        The callback prints each reason why a job is blocked, once. If standard error is a
        terminal, it also updates a progress bar.
        """
        printed_reasons: set[str] = set()

        def print_waiting_reason(job: Job) -> None:
            if job.waiting and job.waiting not in printed_reasons:
                printed_reasons.add(job.waiting)
                print_to_stderr(f"Waiting: {job.waiting}")

        if not sys.stderr.isatty():
            yield print_waiting_reason
            return
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
        ) as display:
            progress_bar = _JobProgressBar(display)

            def report_progress(job: Job) -> None:
                print_waiting_reason(job)
                progress_bar.update(job)

            try:
                yield report_progress
            except KeyboardInterrupt:
                display.stop()
                print_to_stderr("Stopped. What is done is kept; run the command again to go on.")
                raise
