"""The random generator that chooses when faults occur."""

import os
import random

import pytest

SEED = int(os.environ.get("FAULT_SEED", 1))


@pytest.fixture
def rng(request):
    """A random generator that is seeded by FAULT_SEED and the test's name."""
    return random.Random(f"{SEED}/{request.node.name}")
