import pytest

from tests.dialects.clients import Agent, Node, Page, responses_of
from tests.support.site import NO_LIMITS


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    running = Node(tmp_path_factory.mktemp("node"))
    yield running
    running.close()


@pytest.fixture(scope="session")
def settings_with_tools(model):
    return {**model.settings, **NO_LIMITS, "MODELS": {"demo": {}}, "TOOLS": ["tests.dialects.tools"]}


@pytest.fixture(scope="session")
def server(build_site, settings_with_tools):
    site = build_site(**settings_with_tools, PING_SECONDS=0.1)  # every client must put up with pings
    yield site.serve()
    site.close()


@pytest.fixture
def page(node, server):
    return Page(node, server)


@pytest.fixture
def agent(node, server):
    return Agent(node, server)


@pytest.fixture
def responses(server):
    return responses_of(server)
