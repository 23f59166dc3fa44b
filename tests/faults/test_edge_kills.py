"""After a kill at any moment, repeating the last write makes an Edge shard correct."""

import itertools
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from podoba.indexing.vector_store.base import Point, PointCondition, VectorKind
from podoba.indexing.vector_store.edge import EdgeStore

KILL_COUNT = int(os.environ.get("EDGE_KILL_COUNT", 12))
SINGLE_VECTOR = VectorKind("v", 64, "cosine")
MULTIVECTOR = VectorKind("p", 64, "cosine", is_multivector=True)


def build_vector(key, step):
    values = np.random.default_rng([key, step]).normal(size=64)
    return (values / np.linalg.norm(values)).tolist()


def choose_keys(step):
    """Return the keys that a step writes, and those that it deletes."""
    keys = random.Random(step).sample(range(1, 600), 40)
    return keys[:32], keys[32:]


def write_step(store, step):
    written_keys, deleted_keys = choose_keys(step)
    points = [
        Point(
            key,
            {"v": build_vector(key, step), "p": [build_vector(key, step)] * (1 + step % 3)},
            {"version": step, "terms": [step % 2]},
        )
        for key in written_keys
    ]
    store.write_points("c", points, deleted_keys)


def test_repeating_interrupted_write_restores_every_point(tmp_path):
    store, rng, versions, next_step = EdgeStore(tmp_path, 100), random.Random(1), {}, 0
    store.create_index("c", [SINGLE_VECTOR, MULTIVECTOR])
    for kill_number in range(KILL_COUNT):
        store.close()
        command = [sys.executable, __file__, tmp_path, str(next_step)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
            first_line = writer.stdout.readline()
            time.sleep(rng.uniform(0, 0.2))
            writer.kill()
            last_step = int((first_line + writer.stdout.read()).split()[-1])
        for step in range(next_step, last_step + 1):
            written_keys, deleted_keys = choose_keys(step)
            versions = {key: versions[key] for key in versions.keys() - set(deleted_keys)}
            versions |= dict.fromkeys(written_keys, step)
        store, next_step = EdgeStore(tmp_path, 100), last_step + 1
        write_step(store, last_step)

        assert store.list_versions("c", 0, 1000) == versions
        assert store.count_points("c") == len(versions)
        for key, step in versions.items():
            vector, conditions = build_vector(key, step), [PointCondition(terms=[step % 2])]
            assert [*store.find_nearest("c", SINGLE_VECTOR, vector, conditions, 1)] == [key]
            assert [*store.find_nearest("c", MULTIVECTOR, [vector], [], 1)] == [key]
        if kill_number % 4 == 3:  # so that later kills also affect indexed segments
            store.optimize_if_due("c", ["v"], lambda: ["terms"])
            store._optimizer.join()
    store.close()


if __name__ == "__main__":
    child_store = EdgeStore(Path(sys.argv[1]), 100)
    for child_step in itertools.count(int(sys.argv[2])):
        print(child_step, flush=True)
        write_step(child_store, child_step)
