"""A real PostgreSQL, in a folder and on a socket of its own."""

import os
import pwd
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pytest

PASSWORD = "s3cr@t/w#rd?"


@dataclass(frozen=True)
class Server:
    socket: Path
    password: str = PASSWORD

    def address(self, ending, password=PASSWORD):
        login = f"plant:{password}" if password else "plant"
        return f"postgresql://{login}@/postgres?host={quote(str(self.socket))}&{ending}"

    def run(self, statement):
        import psycopg

        login = {"user": "plant", "password": PASSWORD, "dbname": "postgres"}
        with psycopg.connect(host=str(self.socket), autocommit=True, **login) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


def programs():
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        pytest.skip("PostgreSQL is not installed")
    return found[-1].resolve().parent


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    folder = programs()
    # A socket's path must be short, and the server refuses to run as root.
    home = Path(tempfile.mkdtemp(prefix="runout-pg-", dir="/tmp"))
    (home / "password").write_text(PASSWORD)
    owner = {}
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        for path in (home, home / "password"):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)

    def call(program, *words):
        command = [folder / program, "-D", home / "data", *words]
        subprocess.run(command, check=True, cwd=home, stdout=subprocess.DEVNULL, **owner)

    try:
        login = ("-U", "plant", "--pwfile", home / "password", "-A", "scram-sha-256")
        call("initdb", *login, "-E", "UTF8", "--no-locale", "--no-sync")
        settings = f"-k {home} -c listen_addresses= -c fsync=off -c timezone=Asia/Kolkata"
        call("pg_ctl", "start", "-w", "-l", home / "log", "-o", f"{settings} -c datestyle=German")
        try:
            yield Server(home)
        finally:
            call("pg_ctl", "stop", "-m", "immediate")
    finally:
        shutil.rmtree(home)
