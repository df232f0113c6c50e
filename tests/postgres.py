"""A temporary PostgreSQL server, and a PgBouncer in front of it, on free loopback ports."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from glob import glob
from pathlib import Path

from tests.support import skip_or_fail

PASSWORD = "pg-test-secret"
NO_OWNER = 65534
_USER = {"user": NO_OWNER, "group": NO_OWNER} if os.geteuid() == 0 else {}
_USUAL_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
)
_POOLER_SETTINGS = """\
[databases]
* = host=127.0.0.1 port={server}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = plain
auth_file = users
logfile = log
pool_mode = transaction
default_pool_size = {sessions}
server_round_robin = 1
"""


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _create_server_directory():
    """Servers refuse to run as root, and no other user can enter pytest's directories."""
    directory = Path(tempfile.mkdtemp(prefix="sala-postgres-"))
    if _USER:
        os.chown(directory, NO_OWNER, NO_OWNER)
    return directory


class Postgres:
    """The server, as a context manager. It listens on no Unix socket."""

    def __enter__(self):
        directorys = [
            directory for pattern in _USUAL_FOLDERS for directory in sorted(glob(pattern))
        ]
        initdb = shutil.which("initdb", path=os.pathsep.join([*directorys, *os.get_exec_path()]))
        if initdb is None:
            skip_or_fail("PostgreSQL is not installed")
        self._binaries = Path(initdb).resolve().parent
        self._directory = _create_server_directory()
        (self._directory / "password").write_text(PASSWORD)
        (self._directory / "password").chmod(0o644)
        self.port, self._databases = find_free_port(), []
        self._run("initdb", "-Usala", "--pwfile=password", "-Apassword", "-EUTF8", "--no-sync")
        with (self._directory / "data" / "postgresql.conf").open("a") as settings:
            settings.write(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n")
            # A crash of the server loses nothing that the system has been handed.
            settings.write("unix_socket_directories = ''\nfsync = off\n")
        self.start()
        return self

    def __exit__(self, *_):
        try:
            self.crash()
        finally:
            shutil.rmtree(self._directory)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=log")

    def crash(self):
        """Stop with no checkpoint, so that the next start must recover."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self, database):
        return f"postgresql://sala:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """Return the URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name}")
        self._databases.append(name)
        return self.url(name)

    def drop_databases(self):
        """Their files are far quicker to remove before the system has written them to disk."""
        while self._databases:
            self._execute(f"DROP DATABASE IF EXISTS {self._databases.pop()} WITH (FORCE)")

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        command = [self._binaries / program, *arguments, "-D", self._directory / "data"]
        done = subprocess.run(
            command, cwd=self._directory, env={"LC_ALL": "C"}, capture_output=True, **_USER
        )
        assert done.returncode == 0, done.stderr.decode()


class PgBouncer:
    """A pooler in transaction mode, whose clients share a few sessions of `postgres`."""

    def __init__(self, postgres, sessions=3):
        self._postgres, self._sessions = postgres, sessions

    def __enter__(self):
        program = shutil.which(
            "pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
        )
        if program is None:
            skip_or_fail("PgBouncer is not installed")
        self._directory, self.port = _create_server_directory(), find_free_port()
        files = {
            "users": f'"sala" "{PASSWORD}"\n',
            "settings": _POOLER_SETTINGS.format(
                server=self._postgres.port, port=self.port, sessions=self._sessions
            ),
        }
        for name, text in files.items():
            (self._directory / name).write_text(text)
            (self._directory / name).chmod(0o644)
        self._process = subprocess.Popen([program, "-q", "settings"], cwd=self._directory, **_USER)
        while not self._is_listening():
            assert self._process.poll() is None, (self._directory / "log").read_text()
            time.sleep(0.02)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._directory)

    def create_database(self):
        """Return the URL of an empty database, through the pooler."""
        return self._postgres.create_database().replace(
            f":{self._postgres.port}/", f":{self.port}/"
        )

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
