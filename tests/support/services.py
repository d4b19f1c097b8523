"""PostgreSQL, PgBouncer, Redis and nginx as processes of our own, on free loopback ports."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg
import redis

from .waiting import free_port, listening, program, wait_for


def _signal_all(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Postgres:
    def __init__(self, **settings):
        debian = os.pathsep.join(map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)))
        self.bin = Path(program("initdb", debian)).resolve().parent
        self.port = free_port()
        self.folder = tempfile.mkdtemp(prefix="unbroken-postgres-")
        self.settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", **settings}
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        initdb = [self.bin / "initdb", "-D", self.folder, "-U", "postgres", "-A", "trust", "-E", "UTF8"]
        subprocess.run(
            [*initdb, "--locale=C.UTF-8", "-N"], user=self.user, cwd="/", check=True, capture_output=True
        )
        self.start()

    def url(self, name="postgres"):
        return f"postgres://postgres@127.0.0.1:{self.port}/{name}"

    def start(self):
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        command = [self.bin / "postgres", "-D", self.folder, "-p", str(self.port), *options]
        self.process = subprocess.Popen(command, user=self.user, cwd="/", stderr=subprocess.DEVNULL)
        wait_for(self._answers, 60, "PostgreSQL")

    def _answers(self):
        try:
            self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True

    def execute(self, sql):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(sql)

    def stop(self, crash=False):
        self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self.process.wait(60)

    @contextlib.contextmanager
    def stopped(self, crash=False):
        self.stop(crash)
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self):
        """It neither answers nor refuses."""
        main = psutil.Process(self.process.pid)
        main.suspend()
        processes = [*main.children(), main]
        try:
            _signal_all(processes, signal.SIGSTOP)
            yield
        finally:
            _signal_all(processes, signal.SIGCONT)

    def close(self):
        self.stop(crash=True)
        shutil.rmtree(self.folder)


class PgBouncer:
    """In transaction mode. It hands out its server connections in turn, so no session state survives."""

    def __init__(self, postgres, connections=3):
        self.port = free_port()
        self._user = postgres.user
        self._file = Path(postgres.folder) / f"pgbouncer-{self.port}.ini"
        self._file.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
            f"default_pool_size = {connections}\nmin_pool_size = {connections}\n"
        )
        self.start()

    def start(self):
        command = [program("pgbouncer", "/usr/sbin"), self._file]
        self.process = subprocess.Popen(command, user=self._user, cwd="/", stderr=subprocess.DEVNULL)
        wait_for(lambda: listening(self.port), what="PgBouncer")

    def stop(self):
        self.process.kill()
        self.process.wait()


def through(url, port):
    """The database's address, by way of a pooler or a proxy."""
    return re.sub(r":\d+/", f":{port}/", url)


class Redis:
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(lambda: listening(self.port), what="Redis")

    def subscribers(self):
        """How many workers listen for hints."""
        with redis.Redis(port=self.port, host="127.0.0.1") as client:
            return client.pubsub_numsub("asgi__group__unbroken")[0][1]

    def stop(self):
        self.process.kill()
        self.process.wait()


class Nginx:
    """Runs `site`, the text of a file for conf.d, with nginx's defaults around it."""

    def __init__(self, folder, site, port):
        # One process, which can read the test's own folder.
        buffers = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = "".join(f"{name}_temp_path {folder}/{name};" for name in buffers)
        main = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {paths}\n{site}\n}}")
        self.errors = folder / "error.log"
        command = [program("nginx", "/usr/sbin"), "-e", self.errors, "-c", folder / "nginx.conf"]
        self.process = subprocess.Popen(command)
        wait_for(lambda: listening(port) or self.process.poll() is not None, what="nginx")
        assert self.process.poll() is None, self.errors.read_text()

    def stop(self):
        self.process.kill()
        self.process.wait()
