"""One OpenTelemetry trace for each session, whichever workers answer it."""

import json
import signal

from opentelemetry import trace

from sessions_app import api, tracing
from tests.models import sample_tools
from tests.support.model_server import CALLS, DONE, STOP, Status, call, chunk

USAGE = chunk(usage={"prompt_tokens": 7, "completion_tokens": 3})


def look_up():
    with trace.get_tracer("host").start_as_current_span("the host's query"):
        return "private step"


class Traced(api.Assistant):
    tools = [sample_tools.refund]

    async def answer(self, run):
        await run.step("look up", look_up)
        await run.generate()


def traced_site(make_site, model, **settings):
    env = {"DJANGO_SETTINGS_MODULE": "tests.operations.traced"}
    return make_site(
        env=env, ASSISTANTS={"desk": "tests.operations.test_traces.Traced"}, **model.settings, **settings
    )


def spans_after_stopping(server):
    server.signal(signal.SIGTERM)
    server.process.wait(30)
    return [json.loads(line) for line in (server.site.folder / "spans").read_text().splitlines()]


def trace_of(spans, session):
    [start] = [span for span in spans if span["name"] == "start_session" and session in str(span)]
    return [span for span in spans if span["context"]["trace_id"] == start["context"]["trace_id"]]


def parents(spans):
    names = {span["context"]["span_id"]: span["name"] for span in spans}
    return sorted((span["name"], names.get(span["parent_id"], "")) for span in spans)


def test_a_session_is_one_trace_across_workers_and_holds_nobodys_words(make_site, model):
    site = traced_site(make_site, model)
    first = site.serve()
    refund = [call("refund", {"mark": "private-mark"}), CALLS, DONE]
    session = first.client().create(prompt := model.script(refund, ["private answer", STOP, USAGE, DONE]))
    failing = first.client("bob").create(model.script([Status(401, {"error": {"message": "private error"}})]))
    asked = first.client().until(session, "tool_approval")[-1]
    first.client("bob").finish(failing)
    spans_after_stopping(first)
    second = site.serve()
    second.client().decide(session, asked["toolCallId"])
    assert second.client().answer(session)["text"] == "private answer"

    everything = spans_after_stopping(second)
    spans = trace_of(everything, session)
    assert parents(spans) == [
        ("POST /sessions", ""),
        *[("chat scripted", "invoke_agent desk")] * 2,
        ("execute_tool refund", "invoke_agent desk"),
        *[("invoke_agent desk", "start_session")] * 2,
        ("start_session", "POST /sessions"),
        ("step look up", "invoke_agent desk"),
        ("the host's query", "step look up"),
    ]
    assert [span["attributes"] for span in spans if span["name"] == "chat scripted"][-1] == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "scripted",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 7,
        "gen_ai.usage.output_tokens": 3,
    }
    attempts = [span["attributes"] for span in spans if span["name"] == "invoke_agent desk"]
    assert [each["unbroken.phase"] for each in attempts] == ["waiting", "completed"]
    assert all(span["status"]["status_code"] == "UNSET" for span in spans)
    failed = {span["name"] for span in trace_of(everything, failing) if "error.type" in span["attributes"]}
    assert failed == {"chat scripted", "invoke_agent desk"}
    assert "private" not in str(everything)
    assert prompt not in str(everything)


def test_content_is_recorded_when_asked_for(make_site, model):
    server = traced_site(make_site, model, TRACE_CONTENT="1").serve()
    refund = [call("refund", {"mark": "m"}), CALLS, DONE]
    session = server.client().create(prompt := model.script(refund, ["Réglé", STOP, DONE]))
    server.client().decide(session, server.client().until(session, "tool_approval")[-1]["toolCallId"])
    server.client().finish(session)
    said = {span["name"]: span["attributes"] for span in trace_of(spans_after_stopping(server), session)}
    assert json.loads(said["execute_tool refund"]["gen_ai.tool.call.arguments"]) == {"mark": "m"}
    for name, text in ("gen_ai.input.messages", prompt), ("gen_ai.output.messages", "Réglé"):
        assert json.loads(said["invoke_agent desk"][name])[0]["parts"] == [{"type": "text", "content": text}]


def test_without_a_provider_nothing_is_computed_or_stored():
    computed = []
    with tracing.span("anything") as span:
        span.set(lambda: computed.append("attributes"))
        assert (computed, tracing.carried()) == ([], {})
