"""Prints, as JSON, the peak memory and the reservation of each decoding operation on a file.

It runs in a process of its own, with one fork for each measurement, and requires Linux.
"""

import io
import json
import multiprocessing
import re
import sys
from contextlib import suppress
from pathlib import Path

from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.limits import ImageLimits
from podoba_core.media.codec import decode_image
from podoba_core.media.image_reader import read_image
from podoba_core.media.inspection import inspect_file
from tests.support.images import IMAGE_LIMITS, build_noise_image, encode_image


def read_memory_bytes(field, pid="self"):
    """Return a memory `field` of /proc/PID/status, such as "VmHWM", in bytes."""
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def reset_peak_memory(pid="self"):
    """Reset the process's peak memory to its resident size, and return that in bytes."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return read_memory_bytes("VmHWM", pid)


def load_pixels(image_file):
    image_file.reserve_memory(0)
    image_file.image.load()


OPERATIONS = {
    "load": lambda stream, limits: read_image(stream, limits, load_pixels),
    "decode": decode_image,
    "preview": lambda stream, limits: decode_image(stream, limits, 1600),
    "inspect": inspect_file,
}


def measure_operation(operation_name, path, decode_bytes):
    """Return the peak and reserved bytes of one operation, and whether it succeeded."""
    granted_sizes = [0]

    class RecordingLimits(ImageLimits):
        def check_decode_bytes(self, size):
            super().check_decode_bytes(size)
            granted_sizes.append(size)

    limits = RecordingLimits(IMAGE_LIMITS.max_bytes, IMAGE_LIMITS.max_pixels, decode_bytes)
    succeeded = False
    baseline = reset_peak_memory()
    with open(path, "rb") as stream, suppress(Invalid):
        OPERATIONS[operation_name](stream, limits)
        succeeded = True
    peak = read_memory_bytes("VmHWM") - baseline
    return {"peak": peak, "reserved": max(granted_sizes), "succeeded": succeeded}


if __name__ == "__main__":
    for content in (b"imports every plugin", encode_image(build_noise_image(0))):
        with suppress(Invalid):
            inspect_file(io.BytesIO(content), IMAGE_LIMITS)
    decode_bytes, *paths = sys.argv[1:]
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        results = {
            Path(path).name: {
                name: pool.apply(measure_operation, (name, path, int(decode_bytes)))
                for name in OPERATIONS
            }
            for path in paths
        }
    print(json.dumps(results))
