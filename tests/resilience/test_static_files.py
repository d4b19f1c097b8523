"""`serve` compresses its static files, and browsers keep them until one changes."""

import re

import pytest

from tests.support.site import ROOT

SCRIPT = "sessions_app/reducer.js"


@pytest.fixture
def visitor(server):
    return server.client(None)


def versioned_prefix(visitor):
    return re.search(r"/static/v-\w+/", visitor.get("/admin/login/").text)[0]


@pytest.mark.parametrize(("accepted", "used"), [("br, GZip", "gzip"), ("identity", None), ("gzip;q=0", None)])
def test_a_file_is_compressed_for_those_who_accept_it(visitor, accepted, used):
    reply = visitor.get(f"/static/{SCRIPT}", headers={"Accept-Encoding": accepted})
    assert reply.content == (ROOT / "static" / SCRIPT).read_bytes()
    assert (reply.headers.get("Content-Encoding"), reply.headers["Vary"]) == (used, "Accept-Encoding")
    assert "javascript" in reply.headers["Content-Type"]


def test_only_the_address_of_this_version_is_kept_for_good(visitor):
    assert "immutable" in visitor.get(versioned_prefix(visitor) + SCRIPT).headers["Cache-Control"]
    for prefix in ("/static/", "/static/v-0123abcd/"):
        first = visitor.get(prefix + SCRIPT)
        again = visitor.get(prefix + SCRIPT, headers={"If-None-Match": first.headers["ETag"]})
        assert (first.headers["Cache-Control"], again.status_code, again.content) == ("no-cache", 304, b"")
    assert visitor.head(f"/static/{SCRIPT}").headers["Content-Length"] == first.headers["Content-Length"]


@pytest.mark.parametrize(
    "name", ["sessions_app/", "sessions_app/%2e%2e/%2e%2e/manage.py", "admin/%00", "%0a"]
)
def test_other_names_are_not_found(visitor, name):
    assert visitor.get(f"/static/{name}").status_code == 404


def test_a_host_project_can_replace_a_file_and_keeps_its_own_to_itself(make_site, visitor):
    site = make_site()
    (site.folder / "files/sessions_app").mkdir(parents=True)
    for name in (SCRIPT, "private.txt"):
        (site.folder / "files" / name).write_text("the host's")
    settings = "from config.settings import *\nASGI_APPLICATION = None\nSTATICFILES_DIRS.insert(0, 'files')"
    (site.folder / "host.py").write_text(settings)
    env = {"DJANGO_SETTINGS_MODULE": "host", "PYTHONPATH": f"{ROOT}:{site.folder}"}
    host = site.serve(env=env).client(None)
    assert host.get(f"/static/{SCRIPT}").text == "the host's"
    assert host.get("/static/private.txt").status_code == 404
    assert versioned_prefix(host) != versioned_prefix(visitor)
