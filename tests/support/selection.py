"""A pytest plugin that selects the tests for this platform, and implements `--embedded`."""

import sys

SERVER_DIRECTORIES = ("tests/faults", "tests/page", "tests/deploy")
SERVER_FIXTURES = {"postgres", "s3", "cluster_server", "cluster_client"}
# The parameters with which a fixture requests a server while it runs.
SERVER_PARAMETERS = ("cluster_client", "postgresql", "server")


def pytest_addoption(parser):
    parser.addoption(
        "--embedded", action="store_true", help="Run only the tests that need no server program."
    )


def pytest_ignore_collect(collection_path, config):
    directories = [config.rootpath / directory for directory in SERVER_DIRECTORIES]
    is_server_test = any(map(collection_path.is_relative_to, directories))
    return True if is_server_test and config.getoption("embedded") else None


def needs_server(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return bool(
        item.get_closest_marker("server")
        or item.nodeid.startswith(SERVER_DIRECTORIES)
        or SERVER_FIXTURES.intersection(item.fixturenames)
        or any(isinstance(value, str) and value in SERVER_PARAMETERS for value in parameters)
    )


def is_selected(item):
    return not (
        (item.config.getoption("embedded") and needs_server(item))
        or (sys.platform == "win32" and item.get_closest_marker("posix"))
        or (sys.platform != "linux" and item.get_closest_marker("linux"))
    )


def pytest_collection_modifyitems(config, items):
    """Deselect, rather than skip, since CI reports a skipped test as failed."""
    config.hook.pytest_deselected(items=[item for item in items if not is_selected(item)])
    items[:] = filter(is_selected, items)
