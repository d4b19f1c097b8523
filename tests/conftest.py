import contextlib
import shutil
import uuid

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import sync_playwright

from tests.support.client import Client
from tests.support.model_server import ModelServer
from tests.support.services import Postgres
from tests.support.site import NO_LIMITS, Site
from tests.support.waiting import program

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The address bar's popups cost each browser context half a second of CPU. The other two lines repeat
# what Playwright turns off, since the last flag of a name counts.
FEATURES_OFF = """
    WebUIOmniboxPopup WebUIOmniboxAimPopup WebUIOmniboxFullPopup PreloadTopChromeWebUI AimEnabled
    AvoidUnnecessaryBeforeUnloadCheckSync DestroyProfileOnBrowserClose HttpsUpgrades PaintHolding
    LensOverlay MediaRouter OptimizationHints NetworkTimeServiceQuerying PreconnectToSearch
"""
CHROMIUM_FLAGS = [
    f"--disable-features={','.join(FEATURES_OFF.split())}",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

# A test that uses one of these fixtures gets the marker by itself.
MARKED_FIXTURES = {"slow": {"installed", "node", "chromium"}, "processes": {"build_site", "postgres"}}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        for marker, fixtures in MARKED_FIXTURES.items():
            if fixtures.intersection(item.fixturenames):
                item.add_marker(marker)
        if is_hypothesis_test(item.obj):
            item.add_marker("thorough")


@pytest.fixture(scope="session")
def seeded_sqlite(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("seeded")).seed().folder / "db.sqlite3"


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """Shared, with a seeded database `seeded` to copy. A test that stops PostgreSQL starts its own."""
    server = Postgres(fsync="off")  # it guards only against a crash of the machine
    server.execute("CREATE DATABASE seeded")
    Site(tmp_path_factory.mktemp("seeded"), server.url("seeded")).seed()
    yield server
    server.close()


@pytest.fixture(scope="session")
def build_site(request, tmp_path_factory):
    """Builds seeded sites, which the caller closes: for fixtures wider than a test."""

    def build(database="sqlite", **settings):
        folder = tmp_path_factory.mktemp("site")
        if database == "sqlite":
            shutil.copy(request.getfixturevalue("seeded_sqlite"), folder)
            return Site(folder, **settings)
        server, name = request.getfixturevalue("postgres"), f"site_{uuid.uuid4().hex}"
        server.execute(f"CREATE DATABASE {name} TEMPLATE seeded")
        return Site(folder, server.url(name), **settings)

    return build


@pytest.fixture
def make_site(build_site):
    """Makes seeded sites for one test, and shows their servers' output if it fails."""
    sites = []

    def make(database="sqlite", **settings):
        sites.append(build_site(database, **settings))
        return sites[-1]

    yield make
    for site in sites:
        site.close()
        print(*(server.output for server in site.servers), sep="\n")


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def database(request):
    return request.param


@pytest.fixture(scope="session")
def model():
    with ModelServer() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def shared_server(build_site, model):
    """Starts one server a database for all tests that need no settings of their own.

    Its models are `scripted`, which is the default, and `demo`; its users have no limits.
    """
    servers = {}

    def on(database="sqlite"):
        if database not in servers:
            site = build_site(database, **model.settings, **NO_LIMITS, MODELS={"demo": {}})
            servers[database] = site.serve()
        return servers[database]

    yield on
    for server in servers.values():
        server.site.close()


@pytest.fixture
def server(shared_server):
    return shared_server()


@pytest.fixture
def alice(server):
    return server.client("alice")


@pytest.fixture
def alice_on_each_database(shared_server, database):
    return shared_server(database).client("alice")


@pytest.fixture(scope="module")
def chromium():
    # Not for the whole run: Playwright keeps an event loop running, in which the ORM refuses to work.
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def browser_for(chromium):
    """Opens browser contexts on a server, signed in as a seeded user, or not at all for None."""
    contexts = []

    def open_context(server, user="alice", **options):
        contexts.append(context := chromium.new_context(base_url=server.url, **options))
        if user:
            with Client(server.url) as client:
                cookies = client.sign_in(user).cookies.items()
            context.add_cookies(
                [{"name": name, "value": value, "url": server.url} for name, value in cookies]
            )
        return context

    yield open_context
    for context in contexts:
        # Chromium can hang if it is closed while a page is reloading itself.
        for page in context.pages:
            with contextlib.suppress(PlaywrightError):
                page.goto("about:blank")
        context.close()
