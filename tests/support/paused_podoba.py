"""The command line, stopped by SIGSTOP before one step of a migration.

The first argument is NAME:N, for the Nth call of the function NAME in `OWNER_BY_FUNCTION`.
"""

import itertools
import os
import signal
import sys
from pathlib import Path
from unittest.mock import patch

from podoba.cli.main import main
from podoba.indexing import transfer
from podoba.indexing.migrations.format3.edge_source import EdgeSource
from podoba.indexing.vector_store.edge import EdgeStore

OWNER_BY_FUNCTION = {
    "create_index": EdgeStore,
    "write_batch": transfer,
    "write_points": EdgeStore,
    "end_restore": transfer,
    "delete_collection": EdgeSource,
    "delete_system_collection": EdgeSource,
    "touch": Path,
}

if __name__ == "__main__":
    function_name, call_number = sys.argv.pop(1).split(":")
    original, call_numbers = (
        getattr(OWNER_BY_FUNCTION[function_name], function_name),
        itertools.count(1),
    )

    def run_step(*arguments, **options):
        if next(call_numbers) == int(call_number):
            os.kill(os.getpid(), signal.SIGSTOP)
        return original(*arguments, **options)

    patch.object(OWNER_BY_FUNCTION[function_name], function_name, run_step).start()
    main()
