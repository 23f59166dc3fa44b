"""Selection of the Python interpreter whose version is in .python-version."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.servers import REPOSITORY_ROOT

PYTHON_VERSION = (REPOSITORY_ROOT / ".python-version").read_text().strip()


def write_script(path, body):
    """Write an executable shell script."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def home_directory(tmp_path):
    """A home directory in whose `bin` the only Python is a pyenv shim that fails."""
    write_script(tmp_path / f"bin/python{PYTHON_VERSION}", "exit 127")
    for program_name in ("bash", "tr", "dirname"):
        (tmp_path / "bin" / program_name).symlink_to(shutil.which(program_name))
    return tmp_path


def run_ensure_venv(home_directory, **variables):
    """Run ensure-venv.sh for `home_directory`/venv, with only its `bin` on PATH."""
    return subprocess.run(
        [
            home_directory / "bin/bash",
            REPOSITORY_ROOT / "deploy/ensure-venv.sh",
            home_directory / "venv",
        ],
        env={"PATH": str(home_directory / "bin"), "HOME": str(home_directory)} | variables,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("variables", "expected_message"),
    [({}, "install uv"), ({"PYTHON": "/bin/false"}, "PYTHON=/bin/false")],
)
def test_ensure_venv_without_interpreter_prints_one_line(
    home_directory, variables, expected_message
):
    result = run_ensure_venv(home_directory, **variables)
    (message,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert expected_message in message
    assert PYTHON_VERSION in message
    assert not (home_directory / "venv").exists()


def test_ensure_venv_skips_failing_shim_and_replaces_stale_environment_once(home_directory):
    (home_directory / "bin/python3").symlink_to(os.path.realpath(sys.executable))
    write_script(home_directory / "venv/bin/python", "exit 1")
    write_script(home_directory / "venv/bin/pip", "")
    (home_directory / "venv/pyvenv.cfg").write_text("version = 3.11.7\n")
    install_marker = home_directory / "venv/.dev"
    install_marker.touch()
    assert "Replacing" in run_ensure_venv(home_directory).stderr
    assert f"version = {PYTHON_VERSION}." in (home_directory / "venv/pyvenv.cfg").read_text()
    assert not install_marker.exists()
    install_marker.touch()
    assert run_ensure_venv(home_directory).returncode == 0
    assert install_marker.exists()


def test_dockerfile_and_pyproject_name_same_version():
    lines = (REPOSITORY_ROOT / "deploy/Dockerfile").read_text().splitlines()
    base_images = {line.split()[1].rsplit(".", 1)[0] for line in lines if line.startswith("FROM")}
    assert base_images == {f"python:{PYTHON_VERSION}"}
    assert (
        f'requires-python = "=={PYTHON_VERSION}.*"'
        in (REPOSITORY_ROOT / "pyproject.toml").read_text()
    )
