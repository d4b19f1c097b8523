"""The bundled project as its users run it: a data folder, a database, and real server processes."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import httpx
import psycopg

from .client import Client
from .waiting import free_port, wait_for

ROOT = Path(__file__).resolve().parents[2]
NO_LIMITS = {"MAX_ACTIVE_PER_USER": 0, "MAX_STARTS_PER_MINUTE": 0, "MAX_STREAMS_PER_USER": 0}


def _variables(settings):
    def as_text(value):
        return (
            ",".join(value)
            if isinstance(value, list)
            else json.dumps(value)
            if isinstance(value, dict)
            else value
        )

    return {f"UNBROKEN_{name}": str(as_text(value)) for name, value in settings.items()}


class Site:
    """`settings` are names of the UNBROKEN setting; `env` holds any other variables."""

    def __init__(self, folder, database_url="", env=None, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.database_url = database_url
        self.servers = []
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("UNBROKEN_")},
            "DJANGO_SETTINGS_MODULE": "config.settings",
            "PYTHONPATH": str(ROOT),
            "DATABASE_URL": database_url,
            **_variables({"DATA_DIR": self.folder, **settings}),
            **(env or {}),
        }

    def python(self, *args, check=True, **options):
        command = [sys.executable, *map(str, args)]
        run = subprocess.run(
            command, env=self.env, cwd=self.folder, capture_output=True, text=True, **options
        )
        assert not (check and run.returncode), run.stderr
        return run

    def manage(self, *args, **options):
        return self.python(ROOT / "manage.py", *args, **options)

    def seed(self):
        self.python("-m", "tests.support.seed")
        return self

    def serve(self, *args, port=None, command=None, env=None, wait=True, **settings):
        """Start `serve`, or another `command` for the Python interpreter with `{port}` in it."""
        command = command or [ROOT / "manage.py", "serve", "--port", "{port}", *args]
        server = Server(self, command, port or free_port(), self.env | _variables(settings) | (env or {}))
        self.servers.append(server)
        return server.start(wait)

    def sql(self, query):
        connection = (
            psycopg.connect(self.database_url, autocommit=True)
            if self.database_url
            else sqlite3.connect(self.folder / "db.sqlite3", timeout=30, isolation_level=None)
        )
        with contextlib.closing(connection):
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else []

    def close(self):
        for server in self.servers:
            server.kill()


class Server:
    def __init__(self, site, command, port, env):
        self.site = site
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.env = env
        self._command = [sys.executable, *(str(part).replace("{port}", str(port)) for part in command)]
        self._output = site.folder / f"server-{len(site.servers)}.log"
        self._clients = {}

    def start(self, wait=True):
        with self._output.open("a") as output:
            self.process = subprocess.Popen(
                self._command,
                env=self.env,
                cwd=self.site.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return self.wait() if wait else self

    def wait(self):
        wait_for(self._healthy, 90, "the server")
        return self

    def _healthy(self):
        assert self.process.poll() is None, self.output
        with contextlib.suppress(httpx.TransportError):
            return self.client(None).get("/healthz").status_code == 200

    @property
    def output(self):
        return self._output.read_text()

    def client(self, user="alice"):
        """A client with the token of a seeded user, or with no credentials for None."""
        if user not in self._clients:
            self._clients[user] = Client(self.url, user)
        return self._clients[user]

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def restart(self):
        self.kill()
        return self.start()
