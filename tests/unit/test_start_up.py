"""The start-up cost of the `podoba` command."""

import subprocess
import sys

from podoba.cli import process

# Run in a subprocess, since `configure_process` changes the whole interpreter.
GC_THRESHOLD_SCRIPT = """
import gc
from podoba.cli.process import configure_process

configure_process()
startup_threshold = gc.get_threshold()
live_objects = [[] for _ in range({object_count})]
assert gc.get_threshold() < startup_threshold
assert gc.get_freeze_count() > 0
assert not gc.callbacks
"""


def test_first_garbage_collection_freezes_objects_and_lowers_threshold():
    script = GC_THRESHOLD_SCRIPT.format(object_count=2 * process._STARTUP_GC_THRESHOLD)
    subprocess.run([sys.executable, "-c", script], check=True)


def test_importing_cli_imports_no_slow_library():
    script = "import sys, podoba.cli.main; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pydantic", "PIL", "fastapi"} & set(module_names)
