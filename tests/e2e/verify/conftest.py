"""Fixtures for the tests of `verify`."""

import pytest

from tests.support.verification import StoreAccess, add_images


@pytest.fixture
def stores(empty_collection, request):
    """Direct access to the data of `empty_collection`, after adding images to it."""
    add_images(empty_collection)
    if request.node.callspec.params["empty_collection"] == "embedded_library":
        directory, database_url = empty_collection.connection.settings.library, None
    else:
        server = request.getfixturevalue("cluster_server")
        directory, database_url = server.library_directory, server.env["PODOBA_DATABASE_URL"]
    stores = StoreAccess(empty_collection.name, directory, database_url)
    yield stores
    stores.database.close()
