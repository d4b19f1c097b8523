"""What each client sees when a worker dies, or a log is pruned or deleted."""

import openai
import pytest

from tests.dialects import scripts
from tests.dialects.clients import Agent, Page, responses_of
from tests.dialects.scripts import calls, held, reasoning, says
from tests.support.model_server import SILENCE, call
from tests.support.waiting import wait_for


def test_a_recovered_answer_has_only_what_was_kept(make_site, settings_with_tools, node, model):
    site = make_site(**settings_with_tools, LEASE_SECONDS=4)
    doomed = site.serve()
    step = calls("Adding.", call("add", {"a": 1, "b": 2}))
    prompts = [model.script(step, [reasoning("Doubt"), "Lost", SILENCE], says("Whole")) for _ in range(3)]
    cut_page = Page(node, doomed).send(prompts[0]).sees("Lost")
    cut_agent = Agent(node, doomed).send(prompts[1]).sees("Lost")
    response_id = responses_of(doomed).create(input=prompts[2], background=True).id
    wait_for(lambda: "Lost" in responses_of(doomed).retrieve(response_id).output_text)

    # These readers are on another worker, and see the takeover as it happens.
    survivor = site.serve()
    page = Page(node, survivor, cut_page.id)
    page.run("await until(() => it.hook.status === 'streaming')")
    agent = Agent(node, survivor, cut_agent.id).call("connectAgent").sees("Lost")
    stream = responses_of(survivor).retrieve(response_id, stream=True)
    doomed.kill()

    page_said = [("assistant", "Adding."), ("tool-add", {"a": 1, "b": 2}, "output-available", "3")]
    agent_said = [("assistant", "Adding."), ("add", {"a": 1, "b": 2}), ("ok", "3")]
    assert page.settled().said[1:] == [*page_said, ("assistant", "Whole")]
    assert agent.settled().said[1:] == [*agent_said, ("assistant", "Whole")]
    events = list(stream)
    withdrawn = [
        each.item for each in events if getattr(each, "item", None) and each.item.status == "incomplete"
    ]
    assert [item.content[0].text for item in withdrawn] == ["Lost"]
    with responses_of(survivor).stream(response_id=response_id) as replay:
        assert replay.get_final_response().output_text == events[-1].response.output_text == "Adding.Whole"

    # Those who were cut off know that they were, and catch up.
    assert (cut_page.settled().status, bool(cut_agent.settled().error)) == ("error", True)
    doomed.start()
    assert cut_page.call("resumeStream").settled().said == page.said
    assert cut_agent.call("runAgent").settled().said == agent.said


def test_a_pruned_answer_can_be_read_and_continued(make_site, settings_with_tools, node, model):
    site = make_site(**settings_with_tools)
    server = site.serve()
    responses = responses_of(server)
    page = Page(node, server).ask(scripts.with_tool(model))
    agent = Agent(node, server).ask(scripts.with_tool(model))
    response = responses.create(input=scripts.with_tool(model))
    site.sql("UPDATE sessions_app_session SET pruned = true")
    site.sql("DELETE FROM sessions_app_event")

    assert page.reload().settled().said == page.said
    assert agent.reload().call("connectAgent").settled().messages == agent.messages
    assert responses.retrieve(response.id) == response
    with pytest.raises(openai.APIStatusError, match="pruned"):
        responses.retrieve(response.id, stream=True)
    assert responses.create(input="go on", previous_response_id=response.id).status == "completed"


def test_a_log_that_is_deleted_under_its_reader_is_a_failure(make_site, settings_with_tools, node, model):
    site = make_site(**settings_with_tools)
    server = site.serve()
    page = Page(node, server).send(held(model)[0]).sees("One ")
    agent = Agent(node, server).send(held(model)[0]).sees("One ")
    stream = responses_of(server).create(input=held(model)[0], background=True, stream=True)
    site.manage("shell", "-c", "from sessions_app.models import *; Conversation.objects.all().delete()")

    assert page.settled().error == agent.settled().last["message"] == "The answer was deleted before its end."
    assert list(stream)[-1].response.status == "failed"
