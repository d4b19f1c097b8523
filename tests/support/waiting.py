import os
import shutil
import socket
import time

import pytest


def wait_for(condition, timeout=30, what=None):
    """Return the condition's first true value.

    Do not raise the default: tests show that a longer delay is cut short by not waiting it out.
    """
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(0.02)
    return value


def free_port():
    """A port that a parallel test does not get while this one's server starts.

    A closed connection keeps it in TIME_WAIT for a minute: a server can bind it, but nobody is offered it.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def missing(what):
    """Skip the test for want of this; in CI, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def program(name, path=None):
    return shutil.which(name, path=path) or shutil.which(name) or missing(name)
