"""What the tests of crashes, deploys and outages share."""

import contextlib
import os
import signal
import socket
import sqlite3
import threading
import time

import httpx
import psutil

from sessions_app.protocol.events import TERMINAL_TYPES
from tests.support.client import fold
from tests.support.seed import token_of
from tests.support.site import NO_LIMITS, ROOT
from tests.support.waiting import wait_for

LEASE_SECONDS = 3
QUICK = {**NO_LIMITS, "LEASE_SECONDS": LEASE_SECONDS, "TOOLS": ["tests.resilience.tools"]}
COMMANDS = {
    "daphne": ["-u", "-m", "daphne", "-p", "{port}", "config.asgi:application"],
    "uvicorn": ["-m", "uvicorn", "--port", "{port}", "config.asgi:application"],
    "runserver": [ROOT / "manage.py", "runserver", "--noreload", "{port}"],
}
AS_HOST = "import socket, config.cli; socket.gethostname = lambda: {!r}; config.cli.main()"


def on_host(site, name, **env):
    """Arguments for `site.serve`: a host name and a temporary folder that no other server shares."""
    (folder := site.folder / name).mkdir(exist_ok=True)
    command = ["-c", AS_HOST.format(name), "serve", "--port", "{port}"]
    return {"command": command, "env": {"TMPDIR": str(folder), **env}}


def freeze(server):
    # Not while it has SQLite's write lock: that stops all other workers, and is an outage.
    with contextlib.nullcontext() if server.site.database_url else sqlite_locked(server.site):
        server.signal(signal.SIGSTOP)
        os.waitpid(server.process.pid, os.WUNTRACED)


def workers(site):
    """The process ids of the workers that hold a lease."""
    return {int(name.rpartition(":")[2]) for (name,) in site.sql("SELECT name FROM sessions_app_worker")}


def holder(site, session):
    """The process id of the worker that holds the session."""
    join = "sessions_app_worker w JOIN sessions_app_session s ON s.worker_id = w.id"
    rows = site.sql(f"SELECT w.name FROM {join} WHERE s.id = '{session.replace('-', '')}'")
    return rows and int(rows[0][0].rpartition(":")[2])


def crashes(site):
    return site.sql("SELECT sum(crashes) FROM sessions_app_session")[0][0]


def alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def health(server):
    with contextlib.suppress(httpx.TransportError):
        return server.client(None).get("/healthz").status_code


class Reader(threading.Thread):
    """Follows a session as the page does: after any fault it resumes from its cursor, on the next server."""

    def __init__(self, session, *servers):
        super().__init__(daemon=True)
        self.session, self.events, self.connections = session, [], 0
        self._clients = [server.client() for server in servers]
        self._deadline = time.monotonic() + 120
        self.start()

    @property
    def text(self):
        return "".join(event.get("delta", "") for event in self.events)

    def run(self):
        while not (self.events and self.events[-1]["type"] in TERMINAL_TYPES):
            client = self._clients[self.connections % len(self._clients)]
            self.connections += 1
            with contextlib.suppress(httpx.TransportError, AssertionError):
                for event in client.events(self.session, len(self.events)):
                    self.events.append(event)
            if time.monotonic() > self._deadline:
                return
            time.sleep(0.05)

    def sees(self, text):
        wait_for(lambda: text in self.text, what=repr(text))
        return self

    def finish(self, server):
        """The events that it saw, which must be the whole log."""
        self.join(90)
        assert not self.is_alive(), self.events
        assert self.events == server.client().finish(self.session)
        return self.events


def tool_runs(site):
    runs = site.folder / "runs"
    return sorted(runs.read_text().split()) if runs.exists() else []


def release_tools(site):
    (site.folder / "release").touch()


def statuses(events):
    return {part["name"]: part["status"] for part in fold(events)["parts"] if part["type"] == "tool"}


def raw_request(target, method="GET", headers="", user="alice"):
    head = f"{method} {target} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token_of(user)}\r\n"
    return f"{head}{headers}\r\n".encode()


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


@contextlib.contextmanager
def sqlite_locked(site):
    with contextlib.closing(sqlite3.connect(site.folder / "db.sqlite3", timeout=30)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield
