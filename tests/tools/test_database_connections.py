"""On PostgreSQL a tool gets a connection that an earlier one has used, with nothing left on it."""

import json
import uuid

import pytest

from tests.models.support import FINE, calling, results
from tests.support.site import NO_LIMITS
from tests.support.waiting import wait_for

TOOLS = ["tests.tools.sql_tools"]
STATE = """
    SELECT pg_advisory_lock(1), set_config('app.tenant', 'acme', false);
    CREATE TEMP TABLE scratch (); SET search_path = pg_catalog; SET ROLE pg_monitor"""


@pytest.fixture(scope="module")
def server(build_site, model):
    site = build_site("postgres", **model.settings, **NO_LIMITS, TOOLS=TOOLS)
    yield site.serve()
    site.close()


def output_of(server, model, name, **arguments):
    alice = server.client()
    answer = alice.answer(alice.create(model.script(calling((name, arguments)), FINE)))
    [(status, output)] = results(answer)
    assert status == "ok", output
    return output


@pytest.fixture
def leave(server, model):
    """Returns the server's process, having checked that the tool found nothing there."""

    def leave(what):
        seen = json.loads(output_of(server, model, "leave", what=what))
        assert seen["found"] == []
        return seen["process"]

    return leave


def test_it_is_used_again_and_has_none_of_the_earlier_tools_state(leave):
    wait_for(lambda: leave(STATE) == leave(STATE))


@pytest.mark.parametrize(
    "what", ["BEGIN READ ONLY", "an iterator", "a mode", "a handler", "LISTEN news; NOTIFY news, 'for acme'"]
)
def test_one_that_cannot_be_reset_serves_nobody_else(leave, what):
    process = leave(what)
    assert process not in [leave(STATE) for _ in range(3)]


def test_one_that_died_while_it_was_spare_fails_no_tool(server, leave):
    spare = "pg_stat_activity WHERE query = 'DISCARD ALL' AND datname = current_database()"
    wait_for(lambda: leave(STATE) and server.site.sql(f"SELECT pg_terminate_backend(pid, 5000) FROM {spare}"))
    assert leave(STATE)


@pytest.mark.parametrize("settings_module", ["config.settings", "tests.tools.tenant_backend.settings"])
def test_each_tenants_own_database_is_reached_and_then_let_go(make_site, postgres, model, settings_module):
    site = make_site("postgres", **model.settings, TOOLS=TOOLS)
    server = site.serve(env={"DJANGO_SETTINGS_MODULE": settings_module})
    postgres.execute(f"CREATE DATABASE {(tenant := f'tenant_{uuid.uuid4().hex}')}")
    names = ["postgres", tenant, tenant, "postgres", tenant]
    assert [output_of(server, model, "elsewhere", database=name) for name in names] == names
    wait_for(lambda: not site.sql(f"SELECT 1 FROM pg_stat_activity WHERE datname = '{tenant}'"))
