"""The directories that the relocation tests move images between."""

import pytest

from tests.support.images import build_noise_image, write_image
from tests.support.relocation import FILE_NAMES


@pytest.fixture
def old_directory(tmp_path):
    """A directory with an image for each of `FILE_NAMES`."""
    for number, name in enumerate(FILE_NAMES):
        write_image(tmp_path / "old" / name, build_noise_image(number))
    return tmp_path / "old"


@pytest.fixture
def new_directory(tmp_path):
    """The path to relocate to, which does not exist yet."""
    return tmp_path / "new"
