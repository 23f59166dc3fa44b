"""Small temporary file systems, for tests of a full disk."""

import errno
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def mount_small_disk(directory, size_megabytes):
    """Create `directory` and mount a tmpfs on it, or skip the test if that is not permitted."""
    directory.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", f"size={size_megabytes}m", "tmpfs", directory]
    if subprocess.run(command).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        yield directory
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


def fill_disk(directory, free_bytes=0):
    """Write the file `directory`/filler until only `free_bytes` are left on its disk."""
    with open(directory / "filler", "wb", buffering=0) as filler:
        try:
            while True:
                filler.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        filler.truncate(filler.tell() - free_bytes)
