"""The private server with which a library's owner serves other processes."""

import os
from contextlib import ExitStack

import pytest

from podoba import Library
from tests.support.images import build_noise_image

SELECT_DESCRIPTOR_LIMIT = 1024


@pytest.mark.posix
@pytest.mark.timeout(60)
def test_owner_with_many_open_files_serves_client(tmp_path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as resources:
        resource.setrlimit(resource.RLIMIT_NOFILE, (2 * SELECT_DESCRIPTOR_LIMIT, limits[1]))
        resources.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        file_descriptor = 0
        while file_descriptor < SELECT_DESCRIPTOR_LIMIT:
            file_descriptor = os.open(os.devnull, os.O_RDONLY)
            resources.callback(os.close, file_descriptor)
        with Library(tmp_path) as owner, Library(tmp_path) as client:
            owner.add(build_noise_image(0), id="a", profile="fast")
            assert client.get("a").state == "ready"
