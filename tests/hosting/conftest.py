import pytest

from tests.support.site import NO_LIMITS

PING_SECONDS = 0.3


@pytest.fixture(scope="session")
def hosts(build_site, model):
    """Starts one host a database. The one on PostgreSQL has an async middleware among its sync ones."""
    servers = {}

    def on(database):
        if database not in servers:
            limits = NO_LIMITS | {"MAX_STREAMS_PER_USER": 100}
            site = build_site(database, **model.settings, **limits, PING_SECONDS=PING_SECONDS, GUESTS="on")
            site.sql("INSERT INTO auth_group (name) VALUES ('acme'), ('readers'), ('banned')")
            mixed = "1" if database == "postgres" else ""
            env = {"DJANGO_SETTINGS_MODULE": "tests.hosting.settings", "ASYNC_MIDDLEWARE": mixed}
            servers[database] = site.serve(env=env)
        return servers[database]

    yield on
    for server in servers.values():
        server.site.close()
        assert "Traceback" not in server.output, server.output


@pytest.fixture
def host(hosts):
    return hosts("sqlite")


@pytest.fixture
def each_host(hosts, database):
    return hosts(database)
