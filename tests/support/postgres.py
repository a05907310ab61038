"""A throwaway PostgreSQL server on loopback."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg


def find_binaries():
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = installed[-1] if installed else shutil.which("initdb")
    return found and Path(found).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    def __init__(self, folder, durable):
        self.folder = folder
        self.port = free_port()
        # PostgreSQL refuses to run as root.
        self.user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        if self.user is not None:
            os.chown(folder, self.user, -1)
        self.options = f"-p {self.port} -h 127.0.0.1 -k {folder} -c fsync={'on' if durable else 'off'}"
        self.run("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")

    def run(self, program, *arguments):
        command = [find_binaries() / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self.run("pg_ctl", "start", "--wait", "-l", self.folder / "log", "-o", self.options)

    def stop(self):
        self.run("pg_ctl", "stop", "--wait", "-m", "immediate")

    def new_database(self):
        server, name = f"postgresql://test@127.0.0.1:{self.port}", f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@contextmanager
def postgres_server(*, durable=False):
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder), durable)
        server.start()
        try:
            yield server
        finally:
            server.stop()
