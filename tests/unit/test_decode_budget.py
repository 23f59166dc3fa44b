"""The memory estimates of the codecs, and the budget that limits concurrent decoding."""

import io
import json
import random
import struct
import subprocess
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from podoba.client.image_inputs import build_upload
from podoba_core.contracts.errors import BadImage, Busy, TooLarge
from podoba_core.media.codec import decode_image
from podoba_core.media.inspection import inspect_file
from podoba_core.media.memory_budget import DECODE_BUDGET, MemoryBudget
from podoba_core.media.memory_estimates import estimate_load_bytes
from tests.support.image_encoding import encode_frames, encode_tiff
from tests.support.images import IMAGE_LIMITS, build_noise_image, build_solid_webp, encode_image
from tests.support.processes import wait_until
from tests.support.servers import REPOSITORY_ROOT

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
IMAGE_SIDE_PIXELS = 2500
# The Make and DNGVersion tags, in the format of tifffile's `extratags`.
DNG_TAGS = [(271, "s", 0, "Podoba", True), (50706, "B", 4, (1, 4, 0, 0), True)]


def generate_image(mode="RGB", side=IMAGE_SIDE_PIXELS):
    image = build_noise_image(0).convert(mode).resize((side, side))
    if mode == "RGBA":
        image.putalpha(image.getchannel("R"))
    return image


def encode_animation(mode, format, **options):
    frame = generate_image(mode)
    return encode_frames([frame, frame.rotate(90), frame], format, **options)


def generate_16_bit_array():
    return np.asarray(generate_image()) * np.uint16(257)


ENCODERS = {
    "baseline.jpg": lambda: encode_image(generate_image()),
    "progressive.jpg": lambda: encode_image(generate_image(), progressive=True),
    "progressive-cmyk.jpg": lambda: encode_image(generate_image("CMYK"), progressive=True),
    "alpha.png": lambda: encode_image(generate_image("RGBA"), "PNG", compress_level=1),
    "16-bit.png": lambda: encode_image(
        generate_image("L").convert("I;16"), "PNG", compress_level=1
    ),
    "wide.png": lambda: encode_image(Image.new("RGBA", (2_000_000, 3)), "PNG", compress_level=1),
    "tall.png": lambda: encode_image(Image.new("RGBA", (2, 3_000_000)), "PNG", compress_level=1),
    "animated.png": lambda: encode_animation("RGBA", "PNG", compress_level=1, disposal=2, blend=1),
    "animated.gif": lambda: encode_animation("P", "GIF", disposal=3, transparency=1),
    "lossy.webp": lambda: encode_image(generate_image(), "WEBP", method=0),
    "animated.webp": lambda: encode_animation("RGB", "WEBP", method=0),
    "420.avif": lambda: encode_image(generate_image(), "AVIF", speed=10),
    "444.avif": lambda: encode_image(generate_image("RGBA"), "AVIF", speed=10, subsampling="4:4:4"),
    "gray.jp2": lambda: encode_image(generate_image("L"), "JPEG2000"),
    "small-blocks.jp2": lambda: encode_image(
        generate_image("L", 1200), "JPEG2000", codeblock_size=(4, 4)
    ),
    "rotated.tif": lambda: encode_image(generate_image(), "TIFF", tiffinfo={274: 6}),
    "one-strip.tif": lambda: encode_tiff(
        generate_16_bit_array(), rowsperstrip=IMAGE_SIDE_PIXELS, compression="zlib", metadata=None
    ),
    "large-tile.tif": lambda: encode_tiff(
        np.asarray(build_noise_image(0)), tile=(4096, 4096), compression="zlib", metadata=None
    ),
    "no-preview.dng": lambda: encode_tiff(
        generate_16_bit_array(),
        photometric=34892,
        planarconfig="contig",
        extratags=DNG_TAGS,
        metadata=None,
    ),
}


def measure_files(directory, contents, max_decode_bytes):
    """Return the peak and reserved memory of each operation, by file name and operation name."""
    for filename, content in contents.items():
        (directory / filename).write_bytes(content)
    command = [sys.executable, "-m", "tests.support.decode_memory", str(max_decode_bytes)]
    paths = [directory / filename for filename in contents]
    return json.loads(subprocess.check_output([*command, *paths], cwd=REPOSITORY_ROOT))


@pytest.fixture(scope="module")
def measurements(tmp_path_factory):
    contents = {filename: encode() for filename, encode in ENCODERS.items()}
    return measure_files(
        tmp_path_factory.mktemp("formats"), contents, IMAGE_LIMITS.max_decode_bytes
    )


@requires_linux
@pytest.mark.parametrize("filename", ENCODERS)
def test_reservation_is_upper_bound_of_peak_memory(measurements, filename):
    for operation_name, result in measurements[filename].items():
        assert result["succeeded"], operation_name
        assert result["peak"] <= result["reserved"], operation_name
    load_result = measurements[filename]["load"]
    assert load_result["reserved"] < 2.5 * load_result["peak"] + 50_000_000


def build_gif(*frame_sides):
    """Return a GIF with a 1 x 1 screen, and frames that enlarge it and are disposed."""
    frames = (
        b"!\xf9\x04\x08\0\0\0\0," + struct.pack("<4HB", 0, 0, side, side, 0) + b"\x02\x02D\x01\0"
        for side in frame_sides
    )
    return b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff" + b"".join(frames) + b";"


def build_apng(side):
    """Return a small animated PNG whose headers declare a size of `side` x `side`."""
    options = {"save_all": True, "append_images": [build_noise_image(1)], "disposal": 1}
    content = bytearray(encode_image(build_noise_image(0), "PNG", **options))
    for chunk_type, size_offset, crc_offset in ((b"IHDR", 4, 17), (b"fcTL", 8, 30)):
        start = content.index(chunk_type)
        struct.pack_into(">II", content, start + size_offset, side, side)
        struct.pack_into(
            ">I", content, start + crc_offset, zlib.crc32(content[start : start + crc_offset])
        )
    return bytes(content)


@requires_linux
def test_small_file_with_large_canvas_is_rejected_before_allocation(tmp_path):
    contents = {
        "canvas.webp": build_solid_webp(15_700),
        "canvas.gif": build_gif(15_000),
        "past-pixel-limit.gif": build_gif(40_000),
        "canvas.png": build_apng(15_000),
        "second-frame.gif": build_gif(1, 15_000),
    }
    for filename, results in measure_files(tmp_path, contents, 100_000_000).items():
        for result in results.values():
            assert result["succeeded"] == (filename == "second-frame.gif"), filename
            assert result["peak"] < 20_000_000, filename


def test_decode_avif_with_frame_larger_than_declared_raises_bad_image():
    content = bytearray(encode_image(generate_image(), "AVIF", speed=10))
    struct.pack_into(">II", content, content.index(b"ispe") + 8, 16, 16)
    with pytest.raises(BadImage):
        decode_image(io.BytesIO(content), IMAGE_LIMITS)


def test_estimate_for_sequential_jpeg_with_several_scans_includes_coefficients():
    content = bytearray(encode_image(generate_image(), subsampling=0))
    single_scan_bytes = estimate_load_bytes(Image.open(stream := io.BytesIO(content)), stream)
    content[content.index(b"\xff\xda") + 4] = 1  # the first scan's component count
    multiple_scan_bytes = estimate_load_bytes(Image.open(stream := io.BytesIO(content)), stream)
    assert multiple_scan_bytes - single_scan_bytes >= 6 * IMAGE_SIDE_PIXELS**2


def test_decode_past_budget_names_setting_and_releases_reservation():
    with pytest.raises(TooLarge, match=r"2,000,000,000 \(PODOBA_MAX_DECODE_BYTES\)"):
        decode_image(io.BytesIO(build_solid_webp(15_700)), IMAGE_LIMITS)
    with DECODE_BUDGET.reserve(IMAGE_LIMITS.max_decode_bytes, timeout=0):
        pass


@pytest.mark.parametrize("operation", [decode_image, inspect_file])
def test_operation_with_exhausted_budget_waits_or_times_out(operation):
    content = encode_image(build_noise_image(0))
    expected = operation(io.BytesIO(content), IMAGE_LIMITS)
    with ThreadPoolExecutor() as pool:
        with DECODE_BUDGET.reserve(IMAGE_LIMITS.max_decode_bytes):
            future = pool.submit(operation, io.BytesIO(content), IMAGE_LIMITS)
            wait_until(lambda: DECODE_BUDGET.waiting_count == 1)
            with pytest.raises(Busy, match="PODOBA_MAX_DECODE_BYTES"):
                operation(io.BytesIO(content), replace(IMAGE_LIMITS, wait_timeout=0.01))
        assert repr(future.result()) == repr(expected)


@pytest.mark.parametrize(
    "image",
    [
        build_noise_image(0),
        np.zeros((8, 8)),
        Image.open(io.BytesIO(encode_image(build_noise_image(0), "WEBP"))),
    ],
)
def test_upload_of_in_memory_image_with_exhausted_budget_waits(image):
    with ThreadPoolExecutor() as pool:
        with DECODE_BUDGET.reserve(DECODE_BUDGET.capacity):
            future = pool.submit(build_upload(image).open)
            wait_until(lambda: DECODE_BUDGET.waiting_count == 1)
        assert future.result().read(4) == b"\x89PNG"


def test_small_reservation_overtakes_waiter_only_without_delaying_it():
    budget, limits = MemoryBudget(), replace(IMAGE_LIMITS, max_decode_bytes=100)
    budget.capacity = 100
    with ThreadPoolExecutor() as pool, budget.reserve(50) as try_grow:
        with budget.reserve(5):
            future = pool.submit(
                budget.run_within_budget, limits, lambda require_bytes: require_bytes(80)
            )
            wait_until(lambda: budget.waiting_count == 1)
        assert try_grow(60)
        with budget.reserve(15, timeout=0), pytest.raises(Busy), budget.reserve(10, timeout=0):
            pass
    assert future.exception() is None


def test_concurrent_growing_reservations_finish_within_capacity():
    budget, limits = MemoryBudget(), replace(IMAGE_LIMITS, max_decode_bytes=100)
    lock, allocations, usage_samples = threading.Lock(), {}, []

    def run_task(seed):
        def allocate(require_bytes):
            try:
                for size in sorted(random.Random(seed).sample(range(1, 101), 3)):
                    require_bytes(size)
                    with lock:
                        allocations[seed] = size
                        usage_samples.append((sum(allocations.values()), len(allocations)))
                    time.sleep(0.0005)
                return seed
            finally:
                with lock:
                    allocations.pop(seed, None)

        return budget.run_within_budget(limits, allocate)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run_task, range(200))) == list(range(200))
    assert max(size for size, _ in usage_samples) <= 100
    assert max(task_count for _, task_count in usage_samples) > 1
