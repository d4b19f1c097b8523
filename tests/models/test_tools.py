"""Calls, from the model's request to the result that it is sent."""

import json
import signal

import pytest

from tests.support.client import types
from tests.support.model_server import DONE, Status, call, chunk
from tests.support.waiting import wait_for

from .support import FINE, TOOLS, Mark, calling, goes_on, results


@pytest.fixture
def run(ask, alice, model):
    """Returns the results of these calls, having checked that the model got them and could go on."""

    def run(*calls):
        answer, requests = ask(calling(*calls), FINE)
        assert (answer["error"], answer["text"]) == (None, "Fine.")
        sent = [each["content"] for each in requests[1].body["messages"] if each["role"] == "tool"]
        assert sent == [output or "(No output.)" for _, output in results(answer)]
        goes_on(alice, model, answer["id"])
        return results(answer)

    return run


def test_arguments_are_converted_and_results_are_text(run):
    assert run(
        ("add", {"a": "2"}),
        ("add", {"a": 10**40}),
        ("weekday", {"day": "2024-02-29"}),
        ("echo", {"value": {"城市": [1.5, None]}}),
        ("echo", '{"value": "a\nb\\u0000\\ud83c"}'),
        ("echo", ""),
        ("echo", "null"),
    ) == [
        ("ok", output)
        for output in ("3", str(10**40 + 1), "Thursday", '{"城市":[1.5,null]}', "a\nb\ufffd\ufffd", "", "")
    ]


def test_wrong_wrapping_and_a_lazy_result_fail_no_call(run):
    assert run(("add", json.dumps('{"arguments": {"a": 2, "b": null}}')), ("usernames_async", {})) == [
        ("ok", "3"),
        ("ok", '["admin","alice","bob"]'),
    ]


def test_a_tool_cannot_change_its_recorded_input(ask):
    assert ask(calling(("consume", {"value": [1]})), FINE)[0]["parts"][0]["input"] == {"value": [1]}


def test_the_context_is_passed_and_hidden(ask):
    answer, requests = ask(calling(("whoami", {}), ("whoami", {"context": {"user": "admin"}})), FINE)
    first, forged = answer["parts"][:2]
    assert json.loads(first["output"]) == {
        "user": "alice",
        "session": answer["id"],
        "call": first["toolCallId"],
    }
    assert forged["status"] == "error"
    assert "context" not in json.dumps(requests[0].body["tools"])


def test_tools_use_the_orm(make_site, model, database):
    site = make_site(database, **model.settings, TOOLS=TOOLS, TOOL_THREADS=2)
    client = site.serve().client()
    prompt = model.script(calling(*[("usernames", {}), ("count_others", {})] * 20), FINE)
    expected = [("ok", '["admin","alice","bob"]'), ("ok", "2")] * 20
    assert results(client.answer(client.create(prompt))) == expected
    if database == "postgres":
        count = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
        wait_for(lambda: site.sql(count)[0][0] < 15)


def test_a_guest_gets_only_tools_for_guests(server, model):
    guest, prompt = server.client(None), model.script(calling(("whoami", {}), ("usernames", {})), FINE)
    (_, who), refused = results(guest.answer(guest.create(prompt)))
    assert json.loads(who)["user"] is None
    assert refused == ("error", "There is no such tool. Available: add, whoami.")
    assert len(model.requests[prompt][0].body["tools"]) == 2


BAD_CALLS = {
    "missing": ("add", {}, "a: Field required"),
    "wrong type": ("add", {"a": "one"}, "a: Input should be a valid integer"),
    "unknown argument": ("add", {"a": 1, "c": 2}, "c: Extra inputs"),
    "cut off": ("add", '{"a": 1', "not valid JSON"),
    "not an object": ("add", "[1]", "one JSON object"),
    "NaN": ("echo", '{"value": NaN}', "not a finite number"),
    "overflow": ("echo", '{"value": 1e999}', "not a finite number"),
    "endless digits": ("echo", '{"value": %s}' % ("9" * 5000), "not valid JSON"),
    "deep": ("echo", '{"value": %s}' % ("[" * 40 + "]" * 40), "nested"),
    "very deep": ("echo", "[" * 100_000, "nested"),
    "large": ("echo", {"value": "x" * 2**20}, "larger than the limit"),
    "unknown tool": ("multi_tool_use.parallel", {}, "no such tool"),
    "no name": ("", {}, "no such tool"),
}


@pytest.mark.parametrize(("name", "arguments", "cause"), BAD_CALLS.values(), ids=BAD_CALLS)
def test_a_bad_call_gets_a_result_that_names_the_cause(run, name, arguments, cause):
    (status, output), good = run((name, arguments), ("add", {"a": 1}))
    assert (status, good) == ("error", ("ok", "2"))
    assert cause in output


def test_a_call_cut_off_before_its_arguments_is_not_run_with_defaults(ask):
    answer, _ = ask([call("usernames", ""), chunk(finish="length"), DONE], FINE)
    assert results(answer) == [
        ("error", "Not run: the reply was cut off before this call had its arguments.")
    ]


@pytest.mark.parametrize("name", ["explode", "explode_async"])
def test_exceptions_become_results_without_secrets(run, server, name):
    outcomes = run(*((name, {"how": how}) for how in ("told", "value", "secret", "exit", "cancel", "stop")))
    assert [status for status, _ in outcomes] == ["error"] * 6
    assert [output for _, output in outcomes[:3]] == [
        "No such order.",
        "ValueError: The amount is negative.",
        "The tool failed with ConnectionError. The details are in the server's log.",
    ]
    assert f"The tool {name} failed with ConnectionError\n  File" in server.output
    assert "hunter2" not in server.output


def test_a_missing_row_is_told(run):
    assert run(("explode", {"how": "missing"})) == [
        ("error", "DoesNotExist: User matching query does not exist.")
    ]


def test_a_long_output_is_cut_and_says_so(run):
    ((status, output),) = run(("repeat", {"text": "字", "times": 1_000_000}))
    assert (status, 262_000 < len(output.encode()) <= 2**18) == ("ok", True)
    assert output.endswith("字\n[Cut off: the whole has 1,000,000 characters.]")


def test_calls_run_side_by_side(run, server):
    a, b, c = (Mark(server).name for _ in range(3))
    ring = [("block", a, b), ("block", b, c), ("wait", c, a)]
    assert (
        run(*((name, {"mark": mark, "until": until}) for name, mark, until in ring))
        == [("ok", "released")] * 3
    )


def test_a_timeout_stops_an_async_tool_and_abandons_a_synchronous_one(run, server):
    stopped, abandoned, late = Mark(server), Mark(server), Mark(server)
    outcomes = run(
        ("wait_briefly", {"mark": stopped.name}),
        ("block_briefly", {"mark": abandoned.name, "until": late.name}),
    )
    late.path.touch()
    assert [status for status, _ in outcomes] == ["error", "interrupted"]
    assert stopped.stopped()
    assert "timed out" in outcomes[0][1]
    assert "may still take effect" in outcomes[1][1]


def test_stop_during_tools_closes_each_call_by_what_became_of_it(alice, model, server):
    waiting, quick, stuck, late = (Mark(server) for _ in range(4))
    calls = [
        ("wait", {"mark": waiting.name}),
        ("block", {"mark": quick.name, "until": f"{waiting.name}.stopped"}),  # ends within its grace
        ("block", {"mark": stuck.name, "until": late.name}),
    ]
    session = alice.create(model.script(calling(*calls)))
    wait_for(lambda: waiting.runs() and quick.runs() and stuck.runs())
    alice.cancel(session)
    answer = alice.answer(session)
    late.path.touch()
    assert answer["phase"] == "cancelled"
    assert [status for status, _ in results(answer)] == ["interrupted", "ok", "interrupted"]
    assert "outcome is unknown" in goes_on(alice, model, session)[2]["content"]


def test_the_rounds_are_limited(ask, alice, model):
    answer, _ = ask(calling(("add", {"a": 1})))
    assert (answer["error"]["code"], len(results(answer))) == ("tool_rounds", 5)
    goes_on(alice, model, answer["id"])


def test_a_stuck_thread_delays_no_exit_and_only_idempotent_calls_run_again(make_site, model):
    server = make_site(**model.settings, TOOLS=TOOLS, TOOL_THREADS=1, DRAIN_SECONDS=0).serve()
    client = server.client()
    stuck, again, queued, gate = (Mark(server) for _ in range(4))
    calls = [("block", {"mark": stuck.name}), ("wait_again", {"mark": again.name, "until": gate.name})]
    session = client.create(model.script(calling(*calls), FINE))
    wait_for(lambda: stuck.runs() and again.runs())

    prompt = model.script(calling(("block_briefly", {"mark": queued.name}), ("echo", {"value": "a"})), FINE)
    (status, output), other = results(client.answer(client.create(prompt)))
    assert (status, "without being run" in output, other) == ("error", True, ("ok", "a"))

    server.signal(signal.SIGTERM)
    server.process.wait(30)
    gate.path.touch()
    server.start()
    assert [status for status, _ in results(client.answer(session))] == ["interrupted", "ok"]
    assert "resumed" in types(client.finish(session))
    assert (stuck.runs(), again.runs(), queued.runs()) == (1, 2, 0)


def test_a_number_too_long_to_read_back_is_the_calls_fault(run):
    [(status, output)] = run(("add", '{"a": -' + "9" * 4300 + "}"))
    assert (status, "more than 300 digits" in output) == ("error", True)


def test_tool_outputs_count_toward_the_answers_size(ask):
    answer, requests = ask(calling(*[("repeat", {"text": "x", "times": 250_000})] * 34), FINE)
    assert (answer["error"]["code"], len(requests)) == ("answer_too_long", 1)


def test_an_end_for_calls_without_any_call_is_no_success(ask):
    answer, _ = ask(["Let me check.", chunk(finish="tool_calls"), DONE])
    assert (answer["phase"], answer["text"]) == ("failed", "Let me check.")


def test_a_large_output_before_a_stop_is_shortened_once_it_is_refused(server, alice, model):
    calls = calling(("repeat", {"text": "x", "times": 100_000}), ("refund", {"mark": Mark(server).name}))
    session = alice.create(model.script(calls))
    alice.until(session, "tool_result")
    alice.cancel(session)
    too_long = Status(400, {"error": {"code": "context_length_exceeded", "message": "Too long."}})
    prompt = model.script([too_long])
    assert alice.answer(alice.follow_up(session, prompt))["error"]["code"] == "context_length"
    first, second = (len(json.dumps(each.body["messages"])) for each in model.requests[prompt][:2])
    assert first > 100_000 > second
    goes_on(alice, model, session)
