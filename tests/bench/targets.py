"""The servers under test. Each, with its database, gets one core; the model and the clients get another."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import trustme

from tests.support.client import Client
from tests.support.seed import token_of
from tests.support.services import Postgres
from tests.support.site import NO_LIMITS, ROOT, Site
from tests.support.waiting import free_port, listening, wait_for

PEER = Path(__file__).parent / "peer"
SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]


class Target:
    def __init__(self, port, processes, server=None, headers=()):
        self.credentials = "".join(f"{name}: {value}\r\n" for name, value in dict(headers).items())
        self.port = port
        self.server = server
        self._roots = [psutil.Process(process.pid) for process in processes]

    def _total(self, measure):
        total = 0
        for process in (each for root in self._roots for each in (root, *root.children(recursive=True))):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += measure(process)
        return total

    def cpu_seconds(self):
        return self._total(lambda process: sum(process.cpu_times()[:4]))

    def resident_bytes(self):
        return self._total(lambda process: process.memory_full_info().pss)


@contextlib.contextmanager
def on_cores(*cores):
    """Processes started in this block inherit them."""
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, [CLIENT_CORE])


def on_server_core():
    return on_cores(SERVER_CORE)


def _start(stack, command, port, **options):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, **options)
    stack.callback(process.wait)
    stack.callback(process.kill)
    wait_for(lambda: listening(port), what=command[0])
    return process


def new_site(stack, kind, limits=NO_LIMITS, **settings):
    """A seeded site on `sqlite` or `postgres`, and its database's process if it has one."""
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    postgres = stack.enter_context(contextlib.closing(Postgres())) if kind == "postgres" else None
    site = Site(folder, postgres.url() if postgres else "", **limits, **settings).seed()
    stack.callback(site.close)
    return site, [postgres.process] if postgres else []


def unbroken(stack, kind, model_url, env, *options):
    site, database = new_site(stack, kind, MODEL="paced", BASE_URL=model_url, env=env)
    if kind == "token":
        server, headers = site.serve(*options), {"Authorization": f"Bearer {token_of('alice')}"}
    else:
        server = site.serve(*options, env={"DJANGO_SETTINGS_MODULE": "tests.bench.host"})
        with Client(server.url) as browser:
            cookies = dict(browser.sign_in("alice").cookies)
        cookie = "; ".join(f"{name}={value}" for name, value in cookies.items())
        headers = {"Cookie": cookie, "X-CSRFToken": cookies["csrftoken"]}
    return Target(server.port, [server.process, *database], server, headers)


def _peer(stack, kind, model_url, env):
    if not (PEER / "node_modules").exists():
        subprocess.run(["npm", "ci", "--silent"], cwd=PEER, check=True)
    folder, redis_port, port = stack.enter_context(tempfile.TemporaryDirectory()), free_port(), free_port()
    durable = ["--dir", folder, "--appendonly", "yes", "--save", ""]
    redis = _start(
        stack, ["redis-server", "--bind", "127.0.0.1", "--port", str(redis_port), *durable], redis_port
    )
    env = env | {"PORT": str(port), "MODEL_URL": model_url, "REDIS_URL": f"redis://127.0.0.1:{redis_port}"}
    return Target(
        port, [_start(stack, ["node", PEER / "server.js", kind], port, env=os.environ | env), redis]
    )


def paced_model(stack, secure=False):
    """Its address, and the variables that make Python and Node trust it."""
    os.sched_setaffinity(0, [CLIENT_CORE])
    port, env, arguments = free_port(), {}, []
    if secure:
        authority = trustme.CA()
        trusted = stack.enter_context(authority.cert_pem.tempfile())
        env = {"SSL_CERT_FILE": trusted, "NODE_EXTRA_CA_CERTS": trusted}
        certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        arguments = [stack.enter_context(certificate.tempfile())]
    _start(stack, [sys.executable, "-m", "tests.bench.paced_model", str(port), *arguments], port, cwd=ROOT)
    return f"{'https' if secure else 'http'}://127.0.0.1:{port}/v1", env


@contextlib.contextmanager
def running(name):
    """A fresh server with a paced model.

    `sqlite` and `postgres` are Unbroken in a host project, called with a browser's cookie. `token` is
    the bundled project on SQLite, called with an API token. After any kind, `-tls` puts the model behind TLS.
    """
    with contextlib.ExitStack() as stack:
        kind, _, secure = name.partition("-")
        model_url, env = paced_model(stack, bool(secure))
        with on_server_core():
            target = (_peer if kind in ("peer", "tuned") else unbroken)(stack, kind, model_url, env)
        yield target
