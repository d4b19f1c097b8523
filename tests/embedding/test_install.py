"""`unbroken serve`, installed without extras and run outside the checkout."""

import re

import pytest

from tests.support.client import Client
from tests.support.site import ROOT
from tests.support.waiting import wait_for

from .installs import Project


@pytest.fixture(scope="module")
def project(installed, tmp_path_factory):
    project = Project(installed, tmp_path_factory.mktemp("elsewhere"))
    project.env["UNBROKEN_DATA_DIR"] = str(project.folder / "data")
    return project


@pytest.fixture(scope="module")
def server(project):
    with project.serving("unbroken", "serve", "--port", "8000") as server:
        yield server


def test_everything_is_inside_one_package_and_no_extra_is_needed(installed):
    (packages,) = installed.parent.glob("lib/*/site-packages")
    (record,) = packages.glob("django_unbroken-*/RECORD")
    tops = {line.split("/")[0] for line in record.read_text().splitlines()}
    assert tops == {"sessions_app", record.parent.name, ".."}  # the last is the `unbroken` command
    for extra in ("config", "psycopg", "channels_redis", "pydantic_ai", "mcp"):
        assert not (packages / extra).exists()


def test_the_main_job_over_http(project, server):
    token = project.run("unbroken", "create_token", "alice").split()[-1]
    with Client(server.url) as alice:
        alice.headers["Authorization"] = f"Bearer {token}"
        sessions = [alice.create(prompt) for prompt in ("long", "来一篇 long")]  # from the demo's files
        for session in sessions:
            wait_for(lambda session=session: alice.snapshot(session)["text"].startswith("#"))
            alice.cancel(session)
            assert alice.answer(session)["phase"] == "cancelled"
        text = alice.snapshot(session)["text"]
    assert text.strip() in project.run("unbroken", "replay_session", session)


def test_every_static_file_is_served(server):
    for file in (ROOT / "static").rglob("[!.]*.*"):
        if file.is_file():
            reply = server.client(None).get(f"/{file.relative_to(ROOT)}")
            assert reply.content == file.read_bytes(), file


def test_the_first_admin_chats_in_chinese(server, browser_for):
    page = browser_for(server, None, locale="zh-CN").new_page()
    page.goto(re.search(r"Sign in as .*(http\S+)", server.output)[1])
    page.locator("textarea[name=prompt]").fill("上海天气怎么样")
    page.get_by_role("button", name="发送", exact=True).click()
    assert "18°C，多云" in page.locator("[data-phase=completed]").inner_text()
    assert page.goto("/admin/sessions_app/session/").ok
    assert "Traceback" not in server.output
