"""A fresh `startproject` that adds Unbroken by following docs/embedding.md word for word."""

import contextlib
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.client import Client

from . import manual
from .installs import Project
from .manual import follow_the_guide

OWN_SETTINGS = """
AUTH_USER_MODEL = "shop.Customer"
LOGIN_URL = "/admin/login/"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
DATABASES["default"]["ATOMIC_REQUESTS"] = True
MIDDLEWARE = [
    "django.middleware.gzip.GZipMiddleware",
    *MIDDLEWARE,
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "shop.middleware.not_sync",
    "shop.middleware.sync",
]
"""
LATER_SETTINGS = """
UNBROKEN = {
    "MODELS": {
        "demo": {},
        "thanks": {"PRODUCER": "shop.busy.thanks"},
        "endless": {"PRODUCER": "shop.busy.endless"},
    },
    "MAX_ACTIVE_PER_USER": 0,
}
"""
LATER_URLS = """
from shop import busy
urlpatterns += [path("order/", busy.order), path("upload/", busy.upload)]
"""
PRODUCTION_SETTINGS = """
from config.settings import *
DEBUG, ALLOWED_HOSTS, STATIC_ROOT = False, ["127.0.0.1"], BASE_DIR / "collected"
STORAGES = {"staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.ManifestStaticFilesStorage"}}
MIDDLEWARE.insert(0, "servestatic.middleware.ServeStaticMiddleware")
CSRF_USE_SESSIONS, CSRF_HEADER_NAME = True, "HTTP_X_XSRF_TOKEN"
USE_TZ = False
"""
CUSTOMERS = """
for name in ("alice", "bob"):
    customer = Customer(email=f"{name}@example.com", is_staff=True, is_superuser=name == "alice")
    customer.set_password("secret")
    customer.save()
"""


@pytest.fixture(scope="module")
def project(installed, tmp_path_factory):
    project = Project(installed, folder := tmp_path_factory.mktemp("host"))
    project.run("django-admin", "startproject", "config", ".")
    shutil.copytree(Path(__file__).parent / "shop", folder / "shop")
    manual.write(folder, "config/settings.py", OWN_SETTINGS)
    project.command = follow_the_guide(folder)
    project.run("python", "manage.py", "makemigrations", "shop")
    manual.write(folder, "config/settings.py", LATER_SETTINGS)
    manual.write(folder, "config/urls.py", LATER_URLS)
    return project


@pytest.fixture(scope="module")
def server(project):
    with project.serving(*project.command, prefix="/ai") as server:
        project.run("python", "manage.py", "shell", "-c", CUSTOMERS)
        yield server


@contextlib.contextmanager
def sign_in(server, name="alice"):
    """A client of the endpoints under their prefix."""
    with Client(f"{server.url}/ai") as client:
        client.get(login := f"{server.url}/admin/login/")
        client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
        assert client.post(login, data={"username": f"{name}@example.com", "password": "secret"}).is_redirect
        client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
        yield client


@pytest.fixture
def alice(server):
    with sign_in(server) as client:
        yield client


@contextlib.contextmanager
def chat_page(context):
    """Signed in by way of the chat page. A failed request or a script's error fails the test."""
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("response", lambda reply: reply.status >= 400 and faults.append(reply.url))
    page.goto("/ai/")
    page.get_by_label("Email").fill("alice@example.com")
    page.get_by_label("Password").fill("secret")
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url("/ai/")
    yield page
    assert [fault for fault in faults if "favicon" not in str(fault)] == []


@pytest.fixture
def page(server, browser_for):
    with chat_page(browser_for(server, None)) as page:
        yield page


def send(page, prompt):
    page.locator("textarea[name=prompt]").fill(prompt)
    page.get_by_role("button", name="Send", exact=True).click()


def test_the_chat_page_and_the_admin(page):
    assert "Ask the shop" in page.title()
    send(page, "approve this")
    page.get_by_role("button", name="Approve", exact=True).click()
    answer = page.locator("[data-phase=completed]")
    assert "The report is on its way." in answer.inner_text()
    page.reload()
    session = answer.get_attribute("data-session")

    page.goto("/admin/sessions_app/session/?q=alice@example.com")
    page.locator(f"#result_list a[href*='{session}']").first.click()
    expect(page.locator("#content")).to_contain_text("The report is on its way.", timeout=30_000)
    page.goto("/admin/")
    for link in page.locator(".app-sessions_app th a").evaluate_all("links => links.map(link => link.href)"):
        page.goto(link)


def test_a_live_answer_on_the_hosts_page(server, alice, page):
    address = alice.post(f"{server.url}/ask/", data={"question": "long"}).headers["Location"]
    page.goto(address)
    page.locator("[data-phase=streaming] h1, [data-phase=streaming] h2").first.wait_for()
    page.get_by_role("button", name="Stop").click()
    page.locator("[data-phase=cancelled]").wait_for()
    beginning = alice.snapshot(address.split("/")[2])["text"][:8]
    with sign_in(server, "bob") as bob:
        assert beginning in alice.get(server.url + address).text
        assert beginning not in bob.get(server.url + address).text


def test_a_chat_on_the_hosts_page(page):
    page.goto("/help/")
    send(page, "please fail")
    assert "Let me work that out." in page.locator("[data-phase=failed]").inner_text()
    assert page.url.split("?")[0].endswith("/help/")


def test_the_endpoints_under_the_hosts_middleware(project, server):
    nobody = server.client(None).post("/ai/sessions", json={"prompt": "hello"})
    assert (nobody.status_code, nobody.json()["code"]) == (401, "unauthenticated")
    token = project.run("python", "manage.py", "create_token", "bob@example.com").split()[-1]
    with Client(f"{server.url}/ai") as bob:
        bob.headers["Authorization"] = f"Bearer {token}"
        session = bob.create(model="endless")
        assert bob.until(session, "text_delta")
        reply = bob.cancel(session)
        assert (reply.headers["X-Sync"], reply.headers["X-Async"]) == ("2", "2")
        assert bob.answer(session)["phase"] == "cancelled"


def test_the_hosts_transactions_on_default_sqlite_while_answers_stream(server, alice):
    def conversations():
        return len(alice.get("/conversations?q=Thank the customer").json()["conversations"])

    busy = [alice.create(model="endless") for _ in range(3)]
    assert alice.post(f"{server.url}/order/", data={"fail": "yes"}).status_code == 500
    orders = [alice.post(f"{server.url}/order/") for _ in range(15)]
    assert [reply.status_code for reply in orders] == [200] * 15
    assert {alice.answer(reply.text)["text"] for reply in orders} == {"Thanks."}
    assert conversations() == 15
    assert [alice.cancel(session).json()["phase"] for session in busy] == ["cancelling"] * 3


def test_the_hosts_own_uploads_are_not_limited(server, alice):
    large = 5 * 2**20
    assert alice.post(f"{server.url}/upload/", files={"file": b"x" * large}).text == str(large)
    assert alice.post("/sessions", json={"prompt": "x" * large}).status_code == 413


def test_the_hosts_own_test_passes_on_in_memory_sqlite(project):
    assert "Found 1 test" in project.run("python", "manage.py", "test", "shop.answer_tests")


def test_runserver_with_daphne(project, server):
    settings = 'INSTALLED_APPS.insert(0, "daphne")'
    manual.write(project.folder, "reloading.py", f"from config.settings import *\n{settings}")
    command = ["python", "manage.py", "runserver", "8000", "--noreload", "--settings", "reloading"]
    with project.serving(*command, prefix="/ai") as second, sign_in(second) as alice:
        assert alice.answer(alice.create(model="thanks"))["text"] == "Thanks."
        assert alice.get(f"{second.url}/static/sessions_app/reducer.js").status_code == 200


def test_daphne_with_hashed_static_files_and_less_usual_settings(project, server, browser_for):
    manual.write(project.folder, "production.py", PRODUCTION_SETTINGS)
    settings = ["env", "DJANGO_SETTINGS_MODULE=production"]
    project.run(*settings, "python", "manage.py", "collectstatic", "--noinput")
    daphne = [*settings, "daphne", "--port", "8000", "config.asgi:application"]
    with project.serving(*daphne, prefix="/ai") as second, chat_page(browser_for(second, None)) as page:
        page.get_by_label("Model", exact=True).select_option("thanks")
        send(page, "hello")
        assert "Thanks." in page.locator("[data-phase=completed]").inner_text()
        page.goto("/admin/sessions_app/session/")
