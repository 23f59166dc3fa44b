"""A real PostgreSQL server on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.support.processes import Process, find_free_port, wait_until

PASSWORD = "postgres-secret-for-tests"


def find_program_directory():
    """Return the directory of the server's programs, which Debian does not add to PATH."""
    debian_programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debian_programs and debian_programs[-1])
    return Path(initdb).resolve().parent if initdb else pytest.skip("PostgreSQL is not installed")


class PostgresServer(Process):
    """A server with a temporary data directory, which is deleted when the context exits."""

    def __init__(self):
        programs = find_program_directory()
        # PostgreSQL refuses to run as root, and another user cannot enter pytest's directories.
        self.directory = Path(tempfile.mkdtemp(prefix="podoba-postgres-"))
        options = {"cwd": self.directory}
        if os.geteuid() == 0:
            options["user"] = "nobody"
            shutil.chown(self.directory, options["user"])
        (self.directory / "password").write_text(PASSWORD)
        (self.directory / "password").chmod(0o644)
        initdb_options = "-D data -U podoba -E UTF8 --locale=C -A md5 --pwfile=password --no-sync"
        subprocess.run(
            [programs / "initdb", *initdb_options.split()],
            check=True,
            capture_output=True,
            **options,
        )
        self.port = find_free_port()
        address_options = ["-h", "127.0.0.1", "-k", "", "-p", self.port]
        command = [programs / "postgres", "-D", "data", *address_options]
        super().__init__(command, self.directory / "log", **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.popen.send_signal(signal.SIGQUIT)
        self.popen.wait()
        shutil.rmtree(self.directory)

    def get_url(self, database_name):
        return f"postgresql://podoba:{PASSWORD}@127.0.0.1:{self.port}/{database_name}"

    def execute(self, statement):
        with psycopg.connect(self.get_url("postgres"), autocommit=True) as connection:
            return connection.execute(statement)

    def start(self):
        super().start()
        wait_until(lambda: self.execute("SELECT 1"), ignored_errors=[psycopg.OperationalError])

    def kill(self):
        """Send SIGKILL to the server and its backends, each of which has its own process group."""
        backends = self.list_children()
        super().kill()
        for backend in backends:
            with suppress(psutil.NoSuchProcess):
                backend.kill()
        psutil.wait_procs(backends, timeout=5)

    def create_database(self):
        """Return the URL of a new, empty database."""
        name = f"test{uuid.uuid4().hex[:8]}"
        self.execute(f"CREATE DATABASE {name}")
        return self.get_url(name)
