"""What the view makes of each event, without a server."""

import pytest
from playwright.sync_api import expect

from tests.page.modules import module_page

SET_UP = """async () => {
  const { initialState, reduce } = await import("/static/sessions_app/reducer.js");
  const { AnswerView } = await import("/static/sessions_app/answer-view.js");
  await (await import("/static/sessions_app/prose.js")).loadMarkdown();
  const shell = document.querySelector("unbroken-answer");
  shell.remove();
  window.begin = (snapshot) => {
    document.querySelector("unbroken-answer")?.remove();
    const view = new AnswerView(document.body.appendChild(shell.cloneNode(true)));
    let state = initialState(snapshot);
    window.act = (action) => view.render((state = reduce(state, action)));
    window.emit = (event) =>
      act({ type: "event", event: { id: `${+(state.answer?.lastEventId ?? 0) + 1}`, ...event } });
    emit({ type: "start" });
  };
  addEventListener("unbroken:input", ({ detail }) => (window.sent = JSON.stringify(detail.value)));
}"""
CALL = {"toolCallId": "c", "name": "refund", "input": {"note": "one\ntwo", "lines": [{"sku": 7}]}}


@pytest.fixture(scope="module")
def shared(chromium):
    page = module_page(chromium)
    page.clock.install()
    page.evaluate(SET_UP)
    return page


@pytest.fixture
def page(shared):
    shared.evaluate("begin()")
    return shared


def emit(page, kind, **fields):
    """The answer's text at that moment, before a countdown can move."""
    shown = "(event) => (emit(event), document.querySelector('unbroken-answer').innerText)"
    return " ".join(page.evaluate(shown, {"type": kind, **fields}).split())


def test_asides_leave_the_growing_text_where_it_is(page):
    emit(page, "text_delta", delta="One")
    paragraph = page.locator(".ub-text p").element_handle()
    emit(page, "resumed")
    emit(page, "fallback", model="spare")
    shown = emit(page, "text_delta", delta=" two")
    assert shown == "One two Went on after an interruption. Answered by another model: spare"
    assert paragraph.evaluate("(each) => each.isConnected && each.textContent") == "One two"


def test_a_wait_is_named_and_counted_down(page):
    page.evaluate("act({ type: 'silence' })")
    expect(page.get_by_text("Still waiting")).to_be_visible()
    retrying = {"name": "retrying", "dataId": "r"}
    assert (
        emit(page, "data", **retrying, value={"seconds": 50}) == "The model did not answer. Retrying in 50 s."
    )
    page.clock.fast_forward(30_000)
    expect(page.get_by_text("Retrying in 1").or_(page.get_by_text("Retrying in 20 s"))).to_be_visible()
    assert emit(page, "data", **retrying, value=None) == ""
    emit(page, "tool_start", **CALL)
    page.evaluate("act({ type: 'silence' })")
    expect(page.get_by_text("Still waiting")).to_be_hidden()


def test_missing_tools_a_summary_and_an_output_are_shown_as_text(page):
    assert "cannot be reached: <b>, wiki" in emit(
        page, "data", name="tools_missing", dataId="t", value={"servers": ["<b>", "wiki"]}
    )
    assert "all of its tools" in emit(page, "data", name="tools_left_out", dataId="l", value={"count": 2})
    emit(page, "history_trimmed", turns=3, summary="<i>Earlier</i>")
    page.get_by_text("given a summary").click()
    shown = emit(page, "output", value={"urgent": False})
    assert "left out: 3" in shown and "<i>Earlier</i>" in shown and "Result urgent false" in shown


@pytest.mark.parametrize(
    ("text", "output", "shown"),
    [
        ('{"urgent": false, "score": 1.0}', {"urgent": False, "score": 1}, "Result urgent false score 1"),
        ("**billing**", "**billing**", "billing"),
        ("It is urgent.", {"urgent": True}, "It is urgent. Result urgent true"),
    ],
)
def test_an_output_that_is_also_the_text_is_shown_once(page, text, output, shown):
    emit(page, "text_delta", delta=text)
    assert emit(page, "output", value=output) == shown


def cited(page):
    links = page.locator(".ub-citation > *")
    return links.evaluate_all("(all) => all.map((each) => [each.textContent, each.getAttribute('href')])")


def test_citations_link_to_sources_that_come_before_or_after_them(page):
    emit(page, "source", sourceId="1", title="One", url="/kb/1/")
    text = (
        "A [1][2], b [1, 2] 【2】 [3] [0, 1] `x[1]` $y[1]$ [see [1]](/own)\n\n```\nz[1]\n```\n\nc\n\nd\n\ne"
    )
    for character in text:
        emit(page, "text_delta", delta=character)
    page.wait_for_selector("math")
    assert cited(page) == [["[1]", "/kb/1/"]]
    before = page.locator(".ub-text").text_content()
    emit(page, "source", sourceId="2", title="<b>Two</b>", url="javascript:alert(1)", snippet="<i>Hm</i>")
    for _ in ("growing", "whole"):
        assert cited(page) == [
            ["[1]", "/kb/1/"], ["[2]", None], ["[1", "/kb/1/"], ["2]", None], ["【2】", None]
        ]  # fmt: skip
        assert page.locator(".ub-text").text_content() == before
        shown = emit(page, "done", finishReason="stop")
    assert shown.endswith("Sources [1] One [2] <b>Two</b> <i>Hm</i>")
    assert page.locator(".ub-sources a").count() == 1


def test_a_card_and_a_file_follow_their_call_and_only_our_ids_make_a_card(page):
    for name in "ab":
        emit(page, "tool_start", toolCallId=name, name=name, input={})
    emit(page, "data", name="card", dataId="own", value={"template": "x", "text": "Posing"})
    emit(page, "file", fileId="f", name="b.csv", mediaType="text/csv", size=1536, toolCallId="b")
    emit(page, "data", name="card", dataId="card:1", value={"text": "<b>Of a</b>", "toolCallId": "a"})
    assert emit(page, "text_delta", delta="So") == "a Running <b>Of a</b> b Running b.csv 1.5 KB So"


def test_files_that_the_model_did_not_get_are_named(page):
    files = [{"name": "$&.png", "why": "no_images"}, {"name": "b", "why": "novel", "message": "b is new."}]
    shown = emit(page, "data", name="files_left_out", dataId="files_left_out", value={"files": files})
    assert shown == "This model cannot see images, so it was not shown “$&.png”. b is new."


def test_another_front_ends_tool_can_only_be_denied(page):
    shown = emit(page, "tool_approval", **CALL, frontEnd=True)
    assert shown.endswith("Here you can only deny it. Deny") and "only if you approve" not in shown


def test_a_stop_is_not_a_denial(page):
    emit(page, "tool_approval", **CALL)
    assert page.locator(".ub-tool-input").inner_text().split("\n") == [
        "note",
        "one",
        "two",
        "lines",
        "sku",
        "7",
    ]
    emit(page, "tool_result", toolCallId="c", status="denied", output="", undecided=True)
    shown = emit(page, "cancelled", by="(guest)")
    assert "Nobody decided" in shown and "Denied" not in shown and shown.endswith("Stopped by a guest.")


def test_what_a_later_release_adds_does_no_harm(page):
    parts = [{"type": kind, "firstEventId": "2"} for kind in ("novel", "constructor")]
    page.evaluate("(parts) => begin({ phase: 'streaming', lastEventId: '2', parts, data: [] })", parts)
    emit(page, "novel")
    emit(page, "data", name="retrying", dataId="r", value="soon")
    emit(page, "text_delta", delta="Whole.")
    assert emit(page, "done", finishReason="novel") == "Whole."


@pytest.mark.parametrize(
    ("schema", "role", "typed", "sent"),
    [
        ({"type": "string"}, "textbox", " 東京 ", '"東京"'),
        ({"type": "integer"}, "spinbutton", "9007199254740993", "9007199254740993"),
        ({"type": "number"}, "spinbutton", "0", "0"),
        ({"type": "boolean"}, "radio", "No", "false"),
        ({"oneOf": [{"const": 1, "title": "One"}, {"const": 2, "title": "Two"}]}, "radio", "Two", "2"),
        ({"$ref": "#/$defs/A", "$defs": {"A": {"enum": list("abcdefg")}}}, "combobox", "g", '"g"'),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "textbox", "", "null"),
        ({"type": "array"}, "textbox", "[1, 2]", "[1,2]"),
        ({"$ref": "#"}, "textbox", "{}", "{}"),
        (
            {"properties": {"a": {"type": "boolean", "default": False}, "b": {"type": "string"}}},
            "textbox",
            "",
            '{"a":false}',
        ),
    ],
)
def test_a_form_sends_a_value_of_its_schemas_type(page, schema, role, typed, sent):
    emit(page, "input_request", requestId="q", question="Which?", schema=schema)
    if role == "radio":
        page.get_by_role(role, name=typed).check()
    elif role == "combobox":
        page.get_by_role(role, name="Which?").select_option(label=typed)
    else:
        page.get_by_role(role).fill(typed)
    page.get_by_role("button", name="Answer").click()
    assert page.evaluate("sent") == sent
