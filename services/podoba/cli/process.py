"""Process-wide settings for the `podoba` command, never for a program that imports Podoba."""

import atexit
import gc
import os
from functools import cache

# Roughly the number of objects that a command's imports allocate.
_STARTUP_GC_THRESHOLD = 150_000
# More objects than a search allocates, so that a search seldom triggers a collection.
_RUNTIME_GC_THRESHOLD = 10_000


def _defer_garbage_collection() -> None:
    """Postpone the first garbage collection, and exclude the objects that exist by then.

    Objects that imports allocate live until the process exits, so scanning them is wasted work.
    """

    def freeze_startup_objects(*_: object) -> None:
        gc.callbacks.remove(freeze_startup_objects)
        gc.freeze()
        gc.set_threshold(_RUNTIME_GC_THRESHOLD)

    gc.set_threshold(_STARTUP_GC_THRESHOLD)
    gc.callbacks.append(freeze_startup_objects)
    atexit.register(gc.freeze)


@cache
def configure_process() -> None:
    """Configure native thread pools and the garbage collector. Repeated calls do nothing."""
    # Podoba processes one image per core, so the libraries' own thread pools would only contend.
    for variable_name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable_name, "1")
    _defer_garbage_collection()
