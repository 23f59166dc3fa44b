"""The entry point of the `podoba` command."""

import io
import signal
import sys
from importlib import import_module

from podoba.cli.process import configure_process
from podoba.cli.registration import app

# Importing a module registers its commands, so this is also their order in `--help`.
_COMMAND_MODULES = (
    "images",
    "search",
    "feedback",
    "duplicates",
    "labels",
    "evaluation",
    "tuning",
    "events",
    "administration",
    "daemons",
    "verification",
)

for _module_name in _COMMAND_MODULES:
    import_module(f"podoba.cli.commands.{_module_name}")


def main() -> None:
    """Run the command in `sys.argv`. A `PodobaError` prints one line and exits with status 1."""
    configure_process()
    # Unwind the stack on SIGTERM too, so that the library and child processes are closed in order.
    signal.signal(signal.SIGTERM, lambda signal_number, _frame: sys.exit(128 + signal_number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file name may have characters that the terminal's encoding cannot represent.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="podoba")
    except Exception as error:
        from podoba.cli.output import print_to_stderr
        from podoba_core.contracts.errors import PodobaError

        if not isinstance(error, PodobaError):
            raise
        print_to_stderr(f"Error: {error}")
        sys.exit(1)
