"""The examples in the page on deployment."""

import os

from tests.support.manual import blocks, files
from tests.support.site import ROOT
from tests.support.waiting import wait_for


def test_the_production_settings_pass_djangos_checks_for_deployment(make_site):
    [variables] = [text for language, _, text in blocks("deployment.md") if language == "ini"]
    site = make_site(env=dict(line.split("=") for line in variables.split()) | {"DJANGO_HTTPS": "on"})
    assert "no issues" in site.manage("check", "--deploy").stdout


def test_the_options_for_a_host_project(make_site):
    site, examples = make_site(), files("deployment.md")
    (site.folder / "host_asgi.py").write_text(examples["asgi.py"])
    bundled = "from config.settings import *\nMIDDLEWARE.pop()\n"
    (site.folder / "host_settings.py").write_text(bundled + examples["settings.py"])
    server = site.serve(
        command=["-u", "-m", "daphne", "-p", "{port}", "host_asgi:application"],
        env={"DJANGO_SETTINGS_MODULE": "host_settings", "PYTHONPATH": f"{ROOT}{os.pathsep}{site.folder}"},
    )
    assert server.client().get("/invitations/secret").status_code == 404
    wait_for(lambda: "/invitations/…" in server.output)
    assert "secret" not in server.output
    assert server.client().post("/admin/login/", content=b"x" * 5_000_000).status_code == 413
