"""Behind nginx and GZipMiddleware, and the files in `deploy`."""

import os
import re
import shlex
import signal
import ssl
import subprocess
import sys
import threading

import httpx
import pytest
import trustme

from tests.dialects.raw import AG_UI, RESPONSES, body_for
from tests.resilience.support import crashes, health
from tests.support.client import Client
from tests.support.model_server import SILENCE, STOP
from tests.support.services import Nginx
from tests.support.site import NO_LIMITS, ROOT
from tests.support.waiting import free_port, program, wait_for

UNIT = ROOT / "deploy/unbroken@.service"


def assert_tokens_come_one_by_one(client, model):
    """The model makes each token only when the reader has the one before."""
    gates = [threading.Event() for _ in range(3)]
    script = [piece for number, gate in enumerate(gates) for piece in (str(number), gate)]
    events = client.events(client.create(model.script([*script, STOP])))
    assert next(events)["type"] == "start"
    for number, gate in enumerate(gates):
        assert next(events)["delta"] == str(number)
        gate.set()
    assert [event["type"] for event in events] == ["done"]


def test_tokens_pass_gzip_middleware_and_an_nginx_with_no_settings(make_site, model, request, tmp_path):
    site, port = make_site(**model.settings), free_port()
    (site.folder / "zipped.py").write_text(
        "from config.settings import *\nMIDDLEWARE.insert(0, 'django.middleware.gzip.GZipMiddleware')"
    )
    server = site.serve(
        env={"DJANGO_SETTINGS_MODULE": "zipped", "PYTHONPATH": f"{ROOT}{os.pathsep}{site.folder}"}
    )
    plain = f"gzip on; server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {server.url}; }} }}"
    request.addfinalizer(Nginx(tmp_path, plain, port).stop)
    assert server.client().get("/admin/login/").headers["Content-Encoding"] == "gzip"
    assert_tokens_come_one_by_one(server.client(), model)
    with Client(f"http://127.0.0.1:{port}", "alice") as client:
        assert_tokens_come_one_by_one(client, model)


class Deployment:
    """The example configuration of nginx, before two servers that run the systemd unit's command."""

    def __init__(self, site):
        self.site, folder = site, site.folder
        command = shlex.split(re.search("^ExecStart=(.*)", UNIT.read_text(), re.MULTILINE)[1])[1:]
        command = [ROOT / "manage.py", *(part.replace("%i", "{port}") for part in command)]
        self.servers = [site.serve(command=command, env={"DJANGO_HTTPS": "on"}) for _ in range(2)]
        self.http_port, port, authority = free_port(), free_port(), trustme.CA()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
        authority.configure_trust(trust := ssl.create_default_context())
        example = (ROOT / "deploy/nginx.conf").read_text()
        for pattern, local in {
            "listen 80": f"listen 127.0.0.1:{self.http_port}",
            "listen 443": f"listen 127.0.0.1:{port}",
            ":8001 ": f":{self.servers[0].port} ",
            ":8002 ": f":{self.servers[1].port} ",
            "/etc/letsencrypt/[^;]*": f"{folder}/tls.pem",
            "/var/log/nginx": str(folder),
            "proxy_http_version": "proxy_read_timeout 8s; proxy_http_version",
        }.items():
            example = re.sub(pattern, local, example)
        self.nginx = Nginx(folder, example, port)
        self._url, self._trust = f"https://127.0.0.1:{port}", trust

    def client(self, user=None):
        client = Client(self._url, user)
        client._transport = httpx.HTTPTransport(verify=self._trust)
        client.headers["Origin"] = self._url
        return client


@pytest.fixture(scope="module")
def deployed(build_site, model):
    site = build_site(**model.settings, **NO_LIMITS, DRAIN_SECONDS=600, PING_SECONDS=1)
    try:
        yield (deployment := Deployment(site))
        deployment.nginx.stop()
    finally:
        site.close()


def test_the_example_streams_to_a_signed_in_user_over_https(deployed, model):
    with deployed.client() as browser:
        assert_tokens_come_one_by_one(browser.sign_in("alice"), model)
        assert browser.post("/sessions", json={"prompt": "x" * 4_300_000}).json()["code"] == "too_large"


def test_the_example_takes_a_large_file_and_knows_a_repeated_run(deployed, model):
    with deployed.client("alice") as client:
        assert client.post("/files", files={"file": ("a.txt", b"a line\n" * 800_000)}).status_code == 201
        body = body_for(AG_UI, prompt := model.script(["Once", STOP]))
        assert ["Once" in client.post(AG_UI, json=body).text for _ in range(2)] == [True] * 2
        assert len(model.requests[prompt]) == 1


@pytest.mark.slow
def test_a_response_that_takes_longer_than_nginx_waits_is_answered_once(deployed, model):
    with deployed.client("alice") as client:
        reply = client.post(RESPONSES, json={"input": (prompt := model.script([10, "Late", STOP]))})
    assert (reply.json()["status"], len(model.requests[prompt])) == ("completed", 1)


@pytest.mark.slow
def test_the_example_refuses_no_create_during_a_restart(deployed, model):
    draining = deployed.servers[0]
    with deployed.client("alice") as client:
        draining.client().post(
            "/sessions", json={"prompt": model.script([SILENCE])}, headers={"X-Forwarded-Proto": "https"}
        ).raise_for_status()
        draining.signal(signal.SIGTERM)
        wait_for(lambda: health(draining) == 503)
        assert [client.answer(client.create())["text"] for _ in range(6)] == ["Hello."] * 6
        draining.signal(signal.SIGTERM)
        draining.process.wait(30)
        assert [client.answer(client.create())["text"] for _ in range(6)] == ["Hello."] * 6
    assert crashes(deployed.site) == 0


def test_the_example_logs_no_sign_in_link(deployed):
    link = deployed.site.manage("sign_in_link", "alice").stdout.split()[-1]
    deployed.servers[0].kill()  # so that nginx has errors to report
    with deployed.client() as browser, Client(f"http://127.0.0.1:{deployed.http_port}") as insecure:
        assert insecure.get(link).status_code == 301
        for _ in range(4):
            assert (reply := browser.get(link)).status_code < 500
            # nginx would quote a Referer in the error of any later request.
            assert reply.headers["Referrer-Policy"] == "no-referrer"
    log = deployed.site.folder / "unbroken.log"
    wait_for(lambda: log.read_text().count("/accounts/link/...") == 5)
    secret = link.rstrip("/").rpartition("/")[2]
    assert secret not in log.read_text() + deployed.nginx.errors.read_text()


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "unbroken@8001.service"
    unit.write_text(UNIT.read_text().replace("/opt/unbroken/bin/unbroken", sys.executable))
    run = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert (run.returncode, [line for line in run.stderr.splitlines() if "unbroken" in line]) == (0, [])
