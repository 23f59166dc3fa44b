"""Benchmark installation outside the checkout, from the wheel and from a git URL."""

import subprocess
import sys

import httpx

from podoba import Client
from tests.benchmarks.common import list_image_files, measure_seconds, print_table
from tests.support.processes import PodobaServer
from tests.support.servers import REPOSITORY_ROOT


def measure_size_mb(directory):
    """Return the total size of the files under `directory`, in megabytes."""
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file()) / 1e6


def verify_installation(venv_directory, photo_paths):
    """Assert that the installed command indexes, searches and serves the page."""
    podoba_command = [venv_directory / "bin/podoba"]
    index_arguments = ["index", *photo_paths, "--library", venv_directory / "library"]
    subprocess.run([*podoba_command, *index_arguments], check=True, capture_output=True)
    server = PodobaServer("serve", venv_directory, program=podoba_command, PYTHONPATH="")
    try:
        with Client(server.url) as client:
            query_path = photo_paths[3]
            assert client.search(query_path).hits[0].source == str(query_path)
        assert "<title>" in httpx.get(server.url).text
    finally:
        server.stop()


def measure_installation(requirement, photo_paths, venv_directory):
    """Install `requirement` into a new virtual environment, and verify that it works.

    Return the formatted seconds, total megabytes, and megabytes of Podoba's packages.
    """
    subprocess.run([sys.executable, "-m", "venv", venv_directory], check=True)
    install_command = [venv_directory / "bin/pip", "install", "--quiet", requirement]
    seconds = measure_seconds(subprocess.run, install_command, check=True)
    total_mb = measure_size_mb(venv_directory)
    verify_installation(venv_directory, photo_paths)
    (site_packages,) = venv_directory.glob("lib/*/site-packages")
    podoba_mb = sum(map(measure_size_mb, site_packages.glob("podoba*")))
    return f"{seconds:.0f}", f"{total_mb:,.0f}", f"{podoba_mb:.1f}"


def build_wheel(output_directory):
    """Build Podoba's wheel in `output_directory`, and return its path."""
    options = ["--quiet", "--no-deps", "--wheel-dir", output_directory]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *options, REPOSITORY_ROOT], check=True)
    return next(output_directory.glob("*.whl"))


def main(data_directory, work_directory):
    photo_paths = [path.resolve() for path in list_image_files(data_directory / "corel1k")[::50]]
    requirements = {"wheel": build_wheel(work_directory), "git": f"git+{REPOSITORY_ROOT.as_uri()}"}
    rows = (
        (source_name, *measure_installation(requirement, photo_paths, work_directory / source_name))
        for source_name, requirement in requirements.items()
    )
    print_table("Installing", ("from", "seconds", "MB in all", "of which Podoba"), rows)
