"""On PostgreSQL a tool gets a connection that an earlier one has used, with nothing left on it."""

import json

import pytest

from tests.models.support import FINE, calling, results
from tests.support.site import NO_LIMITS
from tests.support.waiting import wait_for

STATE = """
    SELECT pg_advisory_lock(1), set_config('app.tenant', 'acme', false);
    CREATE TEMP TABLE scratch (); SET search_path = pg_catalog; SET ROLE pg_monitor"""


@pytest.fixture(scope="module")
def server(build_site, model):
    site = build_site("postgres", **model.settings, **NO_LIMITS, TOOLS=["tests.tools.sql_tools"])
    yield site.serve()
    site.close()


@pytest.fixture
def use(alice, model):
    def use(name, **arguments):
        answer = alice.answer(alice.create(model.script(calling((name, arguments)), FINE)))
        [(status, output)] = results(answer)
        assert status == "ok", output
        return output

    return use


@pytest.fixture
def leave(use):
    """Returns the server's process, having checked that the tool found nothing there."""

    def leave(what):
        seen = json.loads(use("leave", what=what))
        assert seen["found"] == []
        return seen["process"]

    return leave


def test_it_is_used_again_and_has_none_of_the_earlier_tools_state(leave):
    wait_for(lambda: leave(STATE) == leave(STATE))


@pytest.mark.parametrize("what", ["BEGIN READ ONLY", "an iterator"])
def test_one_that_is_in_the_middle_of_something_is_closed(server, leave, what):
    process = leave(what)
    wait_for(lambda: not server.site.sql(f"SELECT 1 FROM pg_stat_activity WHERE pid = {process}"))
    assert leave(STATE) != process


def test_one_that_died_while_it_was_spare_fails_no_tool(server, leave):
    process = leave(STATE)
    is_spare = f"FROM pg_stat_activity WHERE pid = {process} AND query = 'DISCARD ALL' AND state = 'idle'"
    wait_for(lambda: server.site.sql(f"SELECT pg_terminate_backend(pid, 5000) {is_spare}"))
    assert leave(STATE) != process


def test_each_tenants_own_database_is_reached(use):
    names = ["postgres", "template1", "template1", "postgres"]
    assert [use("elsewhere", database=name) for name in names] == names
