"""Tools of real MCP server processes."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.models.support import FINE, KEY, Mark, calling, results
from tests.support.client import types
from tests.support.site import NO_LIMITS
from tests.support.waiting import free_port, listening, wait_for

COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


@pytest.fixture(scope="module")
def remote():
    port = free_port()
    with subprocess.Popen([*COMMAND, str(port)], stderr=subprocess.DEVNULL) as process:
        process.port = port
        yield process
        process.kill()


@pytest.fixture(scope="module")
def server(build_site, model, remote):
    servers = {
        "local": {"COMMAND": COMMAND, "ENV": {"SHOP_TOKEN": "t"}, "APPROVAL": False},
        "remote": {"URL": f"http://127.0.0.1:{remote.port}/mcp", "HEADERS": {"X-Token": "t"}},
        "missing": {"COMMAND": ["no-such-program"]},
        "absent": {"URL": f"http://127.0.0.1:{free_port()}/mcp?token=in-the-query"},
    }
    site = build_site(
        **model.settings, API_KEY=KEY, MCP_SERVERS=servers, GUESTS="on", TOOL_SECONDS=4, **NO_LIMITS
    )
    started = site.serve()
    wait_for(lambda: listening(remote.port), 90)
    yield started
    site.close()


@pytest.fixture
def run(alice, model):
    """Returns the result of one call, which it approves if asked."""

    def run(name, before_approval=lambda: None, **arguments):
        session = alice.create(model.script(calling((name, arguments)), FINE))
        for event in alice.events(session):
            if event["type"] == "tool_approval":
                before_approval()
                alice.decide(session, event["toolCallId"])
        return results(alice.answer(session))[0]

    return run


def test_tools_are_offered_under_their_servers_name_and_broken_servers_are_told(alice, model, server):
    answer = alice.answer(alice.create(prompt := model.script(FINE)))
    [request] = model.requests[prompt]
    assert [(each["name"], each["value"]) for each in answer["data"]] == [
        ("tools_missing", {"servers": ["missing", "absent"]})
    ]
    system = request.body["messages"][0]["content"]
    assert "Count before you sell." in system
    assert "cannot be reached: missing, absent" in system
    offered = {each["function"]["name"]: each["function"] for each in request.body["tools"]}
    assert {name.partition("_")[0] for name in offered} == {"local", "remote"}
    assert offered["local_stock_count"]["description"] == "Count what is in stock."
    assert offered["remote_stock_count"]["parameters"]["required"] == ["sku"]
    assert "MCP server missing is not available (FileNotFoundError)" in server.output
    assert "MCP server absent is not available" in server.output
    assert "in-the-query" not in server.output


@pytest.mark.parametrize("where", ["local", "remote"])
def test_results_and_errors(run, where):
    assert run(f"{where}_stock_count", sku="茶") == ("ok", "3 of 茶")
    assert run(f"{where}_photo") == ("ok", "[An image (image/png, 6 bytes), which cannot be shown here.]")
    status, output = run(f"{where}_refuse")
    assert (status, output.endswith("The shop is closed.")) == ("error", True)


def test_approval_is_needed_unless_turned_off_or_the_arguments_are_wrong(alice, model):
    calls = [("local_stock_count", {"sku": "a"}), ("remote_stock_count", {"sku": 5}), ("remote_photo", {})]
    session = alice.create(model.script(calling(*calls), FINE))
    asked = alice.until(session, "tool_approval")[-1]
    alice.decide(session, asked["toolCallId"], False)
    assert types(alice.finish(session)).count("tool_approval") == 1
    outcomes = results(alice.snapshot(session))
    assert [status for status, _ in outcomes] == ["ok", "error", "denied"]
    assert "sku: 5 is not of type 'string'" in outcomes[1][1]


def test_the_card_shows_the_arguments_as_they_will_run(alice, model):
    call = ("remote_total", '```json\n{"arguments": {"numbers": "[4, 5]"}}\n```')
    session = alice.create(model.script(calling(call), FINE))
    asked = alice.until(session, "tool_approval")[-1]
    alice.decide(session, asked["toolCallId"])
    assert (asked["input"], results(alice.answer(session))) == ({"numbers": [4, 5]}, [("ok", "9")])


def test_each_user_is_asked_their_own_question_and_may_take_longer_than_a_tool(server, model, run):
    waiting = []
    for user in ("alice", "bob"):
        client = server.client(user)
        session = client.create(model.script(calling(("local_paint", {"thing": user})), FINE))
        asked = client.until(session, "input_request")[-1]
        assert (asked["question"], asked["schema"]["required"]) == (f"Which colour for {user}?", ["colour"])
        waiting.append((client, session, user, f"/sessions/{session}/inputs/{asked['requestId']}"))

    status, output = run("local_wait", path=str(Mark(server).path))
    assert (status, "timed out" in output) == ("interrupted", True)

    for (client, session, user, address), colour in zip(waiting[::-1], ("red", "blue"), strict=True):
        assert client.post(address, json={"value": {"colour": colour}}).status_code == 202
        assert results(client.answer(session)) == [("ok", f"{colour} {user}")]


def test_stop_closes_a_servers_question(alice, model):
    session = alice.create(model.script(calling(("local_paint", {"thing": "a door"}))))
    alice.until(session, "input_request")
    alice.cancel(session)
    assert [part["status"] for part in alice.answer(session)["parts"]] == ["interrupted", "unanswered"]


def test_a_guest_gets_none_of_them(server, model):
    guest, prompt = server.client(None), model.script(FINE)
    guest.finish(guest.create(prompt))
    assert "tools" not in model.requests[prompt][0].body


def test_a_server_gets_its_own_secrets_and_none_of_the_sites(run):
    variables = json.loads(run("local_about")[1])["variables"]
    assert "SHOP_TOKEN" in variables
    assert not [name for name in variables if name.startswith(("UNBROKEN", "DATABASE"))]
    headers = json.loads(run("remote_about")[1])["headers"]
    assert (headers["x-token"], "authorization" in headers) == ("t", False)


def test_stop_reaches_the_server(alice, model, server):
    mark = Mark(server)
    session = alice.create(model.script(calling(("local_wait", {"path": str(mark.path)}))))
    wait_for(mark.runs)
    alice.cancel(session)
    assert results(alice.answer(session))[0][0] == "interrupted"
    wait_for(mark.stopped)


def test_a_crash_in_a_call_leaves_its_outcome_unknown_and_the_server_is_started_again(run):
    assert run("local_crash")[0] == "interrupted"
    assert run("local_stock_count", sku="a") == ("ok", "3 of a")


def test_a_call_to_a_server_that_has_gone_is_known_not_to_have_run(run, remote):
    def end_server():
        remote.kill()
        remote.wait()

    assert run("remote_photo", end_server) == ("error", "Not run: the MCP server remote is not available.")


def test_a_servers_progress_is_shown(alice, model):
    events = alice.finish(alice.create(model.script(calling(("local_restock", {})), FINE)))
    shown = [event["value"] for event in events if event.get("name") == "progress"]
    assert [value and value["text"] for value in shown] == ["25%", "Counting shelves", None]


def test_a_local_server_ends_with_its_worker(run, server):
    child = psutil.Process(json.loads(run("local_about")[1])["pid"])
    server.signal(signal.SIGTERM)
    server.process.wait(30)
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert "Traceback" not in server.output
