"""Measure the memory of `podoba up` under 20 minutes of mixed load, at a constant image count."""

import itertools
import random
import time
from contextlib import suppress

import psutil

from podoba import Client
from tests.benchmarks.common import list_image_files, print_table
from tests.support.processes import PodobaServer

DURATION_MINUTES = 20
REPORT_MINUTES = (2, 5, 10, 15, 20)
IMAGE_COUNT = 300
ACTION_INTERVAL_SECONDS = 0.1
ACTIONS_PER_MEMORY_SAMPLE = 20
# Fragments of the log messages of the supervisor and of the index optimizer.
RESTART_LOG_TEXT = "starting it again"
OPTIMIZATION_LOG_TEXT = "optimized default"


def build_weighted_actions(client, photo_paths, rng):
    """Return a dict from each action, a function without parameters, to its relative frequency."""
    suffixes = itertools.count()

    def choose_image_id():
        return str(rng.randrange(IMAGE_COUNT))

    def replace_image():
        content = rng.choice(photo_paths).read_bytes() + str(next(suffixes)).encode()
        client.add(content, id=choose_image_id(), labels=rng.choice([[], [], ["a"], ["b"]]))

    def run_feedback_session():
        session = client.start_session(id=choose_image_id())
        client.mark(session, session.hits[:2], session.hits[-2:])
        client.end_session(session)

    return {
        replace_image: 8,
        run_feedback_session: 4,
        lambda: client.search(id=choose_image_id()): 20,
        lambda: client.search(rng.choice(photo_paths)): 8,
        lambda: client.search(id=choose_image_id(), box="20,20,100,100"): 1,
        lambda: client.search(concept="sky and grass"): 2,
        lambda: client.search(color="red", where="width>300"): 2,
        lambda: client.thumbnail(choose_image_id()): 20,
        lambda: client.annotate(id=choose_image_id()): 2,
        lambda: client.check(rng.choice(photo_paths)): 2,
        client.duplicates: 0.5,
        client.browse: 0.5,
        lambda: client.save_template("t", {"like": [choose_image_id()]}): 0.3,
    }


def measure_private_memory_mb(server):
    """Return the resident megabytes of the server and its children, excluding shared pages.

    Those are mapped files and libraries, which the kernel can reclaim.
    """
    total_bytes = 0
    for process in (psutil.Process(server.popen.pid), *server.list_children()):
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            total_bytes += memory.rss - memory.shared
    return total_bytes / 1e6


def run_soak_test(server, photo_paths):
    """Run random actions, and yield a table row at each of `REPORT_MINUTES`.

    At the end, assert that no image was lost or failed, and that no process was restarted.
    """
    rng = random.Random(0)
    action_count = 0
    with Client(server.url) as client:
        client.add_many(
            {"image": path, "id": str(index), "labels": ["b" if index % 2 else "a"]}
            for index, path in enumerate(rng.sample(photo_paths, IMAGE_COUNT))
        )
        weights_by_action = build_weighted_actions(client, photo_paths, rng)
        start_time = time.monotonic()
        for minute in range(1, DURATION_MINUTES + 1):
            memory_samples = []
            while time.monotonic() < start_time + 60 * minute:
                (action,) = rng.choices(list(weights_by_action), weights_by_action.values())
                action()
                action_count += 1
                if action_count % ACTIONS_PER_MEMORY_SAMPLE == 0:
                    memory_samples.append(measure_private_memory_mb(server))
                time.sleep(ACTION_INTERVAL_SECONDS)
            if minute in REPORT_MINUTES:
                yield minute, f"{action_count:,}", f"{min(memory_samples):,.0f}"
        status = client.status()
    assert (status.images, status.failed) == (IMAGE_COUNT, 0)
    assert RESTART_LOG_TEXT not in server.log_path.read_text()


def main(data_directory, work_directory):
    server = PodobaServer("up", work_directory, optimize_after=200)
    try:
        rows = run_soak_test(server, list_image_files(data_directory / "corel1k"))
        print_table("Soak", ("minute", "actions so far", "least memory in that minute, MB"), rows)
    finally:
        server.stop()
    optimization_count = server.log_path.read_text().count(OPTIMIZATION_LOG_TEXT)
    print(f"\nThe index was optimised {optimization_count} times.")
