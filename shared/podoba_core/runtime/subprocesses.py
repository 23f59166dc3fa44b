"""Platform-specific control of processes: their lifetime, process group and CPU priority."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

LOW_PRIORITY_NICENESS = 10

if sys.platform == "win32":
    # `Popen.terminate` kills a process at once. CTRL_BREAK_EVENT arrives as SIGBREAK.
    STOP_SIGNAL = signal.CTRL_BREAK_EVENT
    NEW_PROCESS_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    # The signal for `Popen.send_signal` that asks a process in its own group to exit.
    STOP_SIGNAL = signal.SIGTERM
    # The arguments of `Popen` for a process that does not receive the terminal's Ctrl+C.
    NEW_PROCESS_GROUP: dict[str, Any] = {"process_group": 0}


def build_child_command(*command: str | Path) -> list[str | Path]:
    """Wrap `command` so that it gets SIGTERM when the thread that started it ends or is killed.

    This requires Linux's `setpriv`; without it, `command` is returned unchanged.
    """
    prefix = ["setpriv", "--pdeathsig", "TERM"] if shutil.which("setpriv") else []
    return [*prefix, *command]


def lower_process_priority() -> None:
    """Lower the CPU priority of this process, so that searches on the same machine run first."""
    if sys.platform == "win32":
        import psutil

        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(LOW_PRIORITY_NICENESS)
