"""Behind PgBouncer in transaction mode, with fewer server connections than the workers have threads."""

import uuid

from tests.resilience.support import holder
from tests.support.client import Client
from tests.support.model_server import SILENCE
from tests.support.services import PgBouncer, through
from tests.support.site import ROOT, Site
from tests.support.waiting import wait_for

# As a project of one's own has it: no pool, and nothing said of cursors.
HOST_SETTINGS = """
from config.settings import *
KEYS = ("ENGINE", "NAME", "USER", "HOST", "PORT")
DATABASES = {"default": {key: DATABASES["default"][key] for key in KEYS}}
"""
PAGES = ["auth/user/1/change", "auth/group/add", "sessions_app/token/add", "sessions_app/session"]


def test_migrating_answering_the_admin_site_and_a_takeover(postgres, model, tmp_path, request):
    pooler, name = PgBouncer(postgres), f"pooled_{uuid.uuid4().hex}"
    request.addfinalizer(pooler.stop)
    postgres.execute(f"CREATE DATABASE {name}")
    site = Site(
        tmp_path, through(postgres.url(name), pooler.port), **model.settings, LEASE_SECONDS=600
    ).seed()
    request.addfinalizer(site.close)
    (tmp_path / "host.py").write_text(HOST_SETTINGS)
    bundled = site.serve(wait=False)
    host = site.serve(env={"DJANGO_SETTINGS_MODULE": "host", "PYTHONPATH": f"{ROOT}:{tmp_path}"})
    bundled.wait()

    for server in (bundled, host):
        assert server.client().answer(server.client().create())["text"] == "Hello."
        with Client(server.url) as browser:
            browser.sign_in("admin")
            assert [browser.get(f"/admin/{page}/").status_code for page in PAGES] == [200] * len(PAGES)

    session = bundled.client().create(model.script(["half", SILENCE]))
    host.client().until(session, "text_delta")
    bundled.kill()
    wait_for(lambda: holder(site, session) == host.process.pid, what="the takeover")
    host.client().cancel(session)
    assert host.client().answer(session)["phase"] == "cancelled"
    assert "Traceback" not in bundled.output + host.output
