"""Format 3 libraries, and the catalog that their migration must produce."""

import pytest

from tests.support.format3_migration import dump_catalog
from tests.support.stored_format import unpack_archive


@pytest.fixture
def old_library(tmp_path):
    """A library with the collections "default" and "other"."""
    return unpack_archive("format3", tmp_path) / "library"


@pytest.fixture(scope="session")
def expected_catalog(tmp_path_factory):
    return dump_catalog(unpack_archive("format3", tmp_path_factory.mktemp("old")) / "library")
