"""Clean virtual environments outside the checkout, with the package installed."""

import contextlib
import os
import shutil
import subprocess
import sys

import httpx

from tests.support.site import ROOT, Server
from tests.support.waiting import free_port, program, wait_for

SOURCES = (
    "pyproject.toml",
    "README.md",
    "LICENSE",
    ".gitignore",
    "sessions_app",
    "config",
    "templates",
    "static",
)
HOSTS_OWN = "servestatic"  # the host project in test_guide.py serves its collected files with it
OURS = ("DJANGO_", "UNBROKEN_", "PYTHON", "DATABASE_URL", "VIRTUAL_ENV")
CLEAN_ENV = {name: value for name, value in os.environ.items() if not name.startswith(OURS)}


def run(*command, cwd, env=CLEAN_ENV):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*args, cwd):
    return run(os.environ.get("UV") or program("uv"), *args, cwd=cwd)


def lowest_versions(folder):
    """Requirements that pin each of our own dependencies at its lower bound."""
    lowest = ["--resolution", "lowest-direct", "--python", sys.executable, "--annotation-style", "line"]
    resolved = uv("pip", "compile", ROOT / "pyproject.toml", "--no-header", *lowest, cwd=folder)
    pins = [line.split()[0] for line in resolved.splitlines() if "django-unbroken" in line]
    assert pins, resolved
    return pins


def from_wheel(folder):
    """With each dependency at its lower bound. The wheel is built from the source archive."""
    uv("build", "--out-dir", folder, ROOT, cwd=folder)
    return _install(folder, next(folder.glob("*.whl")), *lowest_versions(folder))


def from_git(folder):
    """With the newest release of everything. The repository is a copy, so that it has uncommitted work."""
    git, repository = program("git"), folder / "repository"
    repository.mkdir()
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, repository / name)
    run(git, "init", cwd=repository)
    run(git, "add", ".", cwd=repository)
    who = ["-c", "user.name=Tests", "-c", "user.email=tests@example.com", "-c", "commit.gpgsign=false"]
    run(git, *who, "commit", "-m", "Copy", cwd=repository)
    return _install(folder, f"django-unbroken @ git+{repository.as_uri()}")


def _install(folder, *requirements):
    uv("venv", "--python", sys.executable, "venv", cwd=folder)
    uv("pip", "install", "--python", "venv", *requirements, HOSTS_OWN, cwd=folder)
    return folder / "venv" / "bin"


class Project:
    """A folder in which commands run with an installation's programs."""

    def __init__(self, programs, folder):
        self.folder = folder
        self.env = CLEAN_ENV | {"PATH": os.pathsep.join([str(programs), os.environ["PATH"]])}
        self.servers = []

    def run(self, *command):
        return run(*command, cwd=self.folder, env=self.env)

    @contextlib.contextmanager
    def serving(self, *command, prefix="", ready="/healthz", port=None):
        port = port or free_port()
        server = _Server(self, [], port, self.env)
        server._command = [part.replace("8000", str(port)) for part in command]
        self.servers.append(server.start(wait=False))
        try:
            wait_for(lambda: server.answers(prefix + ready), 120, "the server")
            yield server
        finally:
            server.kill()
            print(server.output)


class _Server(Server):
    def answers(self, path):
        assert self.process.poll() is None, self.output
        with contextlib.suppress(httpx.TransportError):
            return self.client(None).get(path).status_code == 200
