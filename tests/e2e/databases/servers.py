"""Throwaway PgBouncers and MariaDBs, in temporary directories and on loopback ports."""

import os
import secrets
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
import pymysql

from bench.launcher import free_port
from tests.server import eventually, short_directory

LOOPBACK = "127.0.0.1"
# Neither will run as root.
AS_NOBODY = ["--user=nobody"] * (os.geteuid() == 0)


@contextmanager
def _home():
    with short_directory() as name:
        if AS_NOBODY:
            subprocess.run(["chown", "nobody", name], check=True)
        yield Path(name)


@contextmanager
def _running(command, home, is_ready):
    with open(home / "output", "wb") as log:
        process = subprocess.Popen(command, cwd=home, stdout=log, stderr=log)
    try:
        eventually(lambda: process.poll() is not None or is_ready(), (home / "output").read_text)
        assert process.poll() is None, (home / "output").read_text()
        yield
    finally:
        process.kill()
        process.wait()


def _is_listening(port):
    with suppress(OSError), socket.create_connection((LOOPBACK, port)):
        return True
    return False


@contextmanager
def pgbouncer(program, postgres, max_client_conn):
    """Yields libpq's variables."""
    port, target = free_port(), postgres.environment()
    with _home() as home:
        (home / "users").write_text(f'"{target["PGUSER"]}" "{target["PGPASSWORD"]}"\n')
        (home / "ini").write_text(
            f"[databases]\n* = host={LOOPBACK} port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = {LOOPBACK}\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = md5\nauth_file = users\nmax_client_conn = {max_client_conn}\n"
        )
        with _running([program, *AS_NOBODY, "ini"], home, lambda: _is_listening(port)):
            yield postgres.environment(port)


class MariaDb:
    def __init__(self, home):
        self.port, self.password = free_port(), secrets.token_hex()
        self.socket = str(home / "socket")
        self.root = None

    def log_in(self):
        with suppress(pymysql.OperationalError):
            self.root = pymysql.connect(unix_socket=self.socket, user="root")
        return self.root

    def execute(self, *statements):
        with self.root.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)

    def environment(self):
        return {"MYSQL_PORT": str(self.port), "MYSQL_PASSWORD": self.password}


@contextmanager
def mariadb(find_program, *options):
    """It has a user and a database that are both named `app`."""
    with _home() as home:
        database = MariaDb(home)
        common = ["--no-defaults", f"--datadir={home}/data", f"--tmpdir={home}", *AS_NOBODY]
        common += ["--innodb-log-file-size=4M", "--innodb-buffer-pool-size=8M"]
        install = [find_program("mariadb-install-db"), *common, "--skip-test-db", "--force"]
        subprocess.run(
            [*install, "--auth-root-authentication-method=normal"], check=True, capture_output=True
        )
        where = [f"--bind-address={LOOPBACK}", f"--port={database.port}"]
        command = [find_program("mariadbd"), *common, *where, f"--socket={database.socket}"]
        with _running([*command, "--skip-name-resolve", *options], home, database.log_in):
            database.execute(
                "DELETE FROM mysql.global_priv WHERE user = 'root' AND host != 'localhost'",
                "FLUSH PRIVILEGES",
                f"CREATE USER app IDENTIFIED BY '{database.password}'",
                "CREATE DATABASE app",
                "GRANT ALL ON app.* TO app",
            )
            yield database


def connect(env):
    if "MYSQL_PORT" in env:
        port, password = int(env["MYSQL_PORT"]), env["MYSQL_PASSWORD"]
        return pymysql.connect(host=LOOPBACK, port=port, user="app", password=password)
    names = {"PGHOST": "host", "PGPORT": "port", "PGUSER": "user", "PGPASSWORD": "password"}
    keywords = {name: env[variable] for variable, name in names.items()}
    return psycopg.connect(dbname=env["PGDATABASE"], autocommit=True, **keywords)


@contextmanager
def filled(env):
    """Hold every connection that this user can get. Yields the refusal that follows."""
    with ExitStack() as stack:
        refusals = []
        # The server may be slow to notice that an earlier client has left.
        while len(refusals) < 20:
            try:
                stack.enter_context(connect(env))
            except (psycopg.OperationalError, pymysql.OperationalError) as error:
                refusals.append(str(error))
        yield refusals[-1]
