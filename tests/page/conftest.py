import pytest

from tests.page.chat import API_KEY, Chat
from tests.page.proxy import Proxy
from tests.support.client import Client
from tests.support.site import NO_LIMITS


@pytest.fixture(scope="module")
def server(build_site, model):
    """The bundled project with guests, tools and quick pings, and a host's page at /host.

    Each file has its own, or what a sidebar lists would depend on which files a process ran before.
    """
    small = {"BASE_URL": model.url, "CONTEXT_TOKENS": 2000, "TOOLS": []}
    site = build_site(
        **model.settings,
        **NO_LIMITS,
        MODELS={"demo": {}, "small": small},
        TOOLS=["tests.page.tools"],
        PING_SECONDS=1,
        GUESTS=True,
        API_KEY=API_KEY,
        env={"DJANGO_SETTINGS_MODULE": "tests.page.host"},
    )
    yield site.serve()
    site.close()
    assert "Traceback" not in site.servers[0].output


@pytest.fixture(scope="module")
def signed_in(server):
    """Alice's client, with a browser's credentials. Shared, because a sign-in takes long."""
    with Client(server.url) as client:
        yield client.sign_in("alice")


@pytest.fixture
def proxy(server):
    proxy = Proxy(server)
    yield proxy
    proxy.close()


@pytest.fixture
def open_chat(browser_for, server, signed_in):
    """Opens a page in a browser of its own, or in a tab `beside` another. Script errors fail the test.

    It has Alice's shared sign-in, unless `user` asks for a new one.
    """
    chats = []

    def open_page(url="/", at=server, beside=None, guest=False, **options):
        if beside:
            context = beside.page.context
        elif "user" not in options and (at.url == server.url or isinstance(at, Proxy)):
            context = browser_for(at, None, **options)
            cookies = [
                {"name": key, "value": value, "url": at.url} for key, value in signed_in.cookies.items()
            ]
            context.add_cookies([] if guest else cookies)
        else:
            context = browser_for(at, **options)
        chats.append(Chat(context.new_page()))
        return chats[-1].go(url)

    yield open_page
    assert not [fault for chat in chats for fault in chat.faults]


@pytest.fixture
def chat(open_chat):
    return open_chat()
