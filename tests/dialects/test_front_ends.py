"""What real apps bring: their data, their own tools and their instructions."""

import json

import pytest
from agents import Runner, function_tool

from tests.dialects.clients import Copilot, headers_of, openai_of
from tests.dialects.raw import AG_UI, CHAT, body_for, frames
from tests.dialects.scripts import calls, history, says
from tests.support.manual import examples
from tests.support.model_server import call
from tests.support.seed import token_of
from tests.support.site import NO_LIMITS

WEATHER = {"description": "Look outside.", "parameters": {"type": "object"}}


@pytest.fixture(scope="module")
def server(build_site, model):
    assistants = {name.lower(): f"tests.dialects.assistants.{name}" for name in ("Open", "WithAgent")}
    site = build_site(**model.settings, **NO_LIMITS, ASSISTANTS=assistants)
    yield site.serve()
    site.close()


@pytest.fixture
def copilot(node, server):
    return Copilot(node, server)


@pytest.fixture
def client(server):
    return openai_of(server)


@pytest.fixture
def asks_weather(model):
    return model.script(calls(call("weather", {"city": "Oslo"})), says("Sunny."))


def data_told(model, prompt):
    return json.loads(history(model, prompt)[0].partition("\n\n")[0])


def test_copilotkit_runs_its_tool_and_the_answer_goes_on(copilot, model, asks_weather):
    copilot.run(
        """it.copilot.addContext({ description: "Page", value: "Orders" });
        it.copilot.setProperties({ plan: "gold" });
        it.setState({ count: 1 })"""
    )
    assert copilot.ask(asks_weather).error is None
    assert copilot.said[1:] == [
        ("weather", {"city": "Oslo"}),
        ("ok", '{"sky":"clear"}'),
        ("assistant", "Sunny."),
    ]
    assert (copilot.run("return it.asked"), history(model, asks_weather)[-1]) == (["Oslo"], '{"sky":"clear"}')
    context = [{"description": "Page", "value": "Orders"}]
    assert data_told(model, asks_weather) == {"context": context, "state": {"count": 1}, "plan": "gold"}
    offered = model.requests[asks_weather][0].body["tools"][-1]["function"]
    assert (offered["name"], offered["parameters"]["required"]) == ("weather", ["city"])
    assert copilot.reload().call("connectAgent").settled().messages == copilot.messages

    copilot.run("it.setState({})")
    copilot.ask(follow_up := model.script(says("Yes")))
    assert data_told(model, follow_up)["state"] == {}


def test_copilotkit_gives_an_output_and_a_decision_together(copilot, model):
    step = [call("refund", {"order": 1}, "a", 0), call("weather", {"city": "Oslo"}, "b", 1)]
    copilot.ask(prompt := model.script(calls(*step), says("Done.")))
    (interrupt,) = copilot.last["outcome"]["interrupts"]
    resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}]
    # As its `useInterrupt` does, beside the resume.
    copilot.run(
        "it.addMessage({ id: 'own', role: 'tool', toolCallId, content: '{}' })", toolCallId=interrupt["id"]
    )
    assert copilot.call("runAgent", {"resume": resume}).settled().said[-1] == ("assistant", "Done.")
    assert (history(model, prompt)[-2:], len(copilot.messages)) == (["Refunded 1.", '{"sky":"clear"}'], 5)


def test_an_output_that_comes_with_the_next_message_is_recorded(copilot, model, asks_weather, alice):
    copilot.run("it.weather = null")  # after a tool's error, CopilotKit waits for the user
    waiting = copilot.ask(asks_weather).messages[1]["id"][:36]
    assert copilot.ask(follow_up := model.script(says("Pity"))).said[-1] == ("assistant", "Pity")
    (part,) = alice.snapshot(waiting)["parts"]
    assert (part["status"], part["output"]) == ("error", "Error: No signal.")
    assert "No signal." in "".join(filter(None, history(model, follow_up)))
    assert len(model.requests[asks_weather]) == 1


def test_a_front_ends_call_outlives_a_crash_and_only_its_user_answers_it(server, model, asks_weather, alice):
    body = body_for(AG_UI, asks_weather, asks_weather) | {"tools": [{"name": "weather", **WEATHER}]}
    first = frames(alice.post(AG_UI, json=body))
    (call_id,), message_id = first[-1]["outcome"]["pendingToolCallIds"], first[1]["parentMessageId"]
    assert alice.decide(message_id[:36], call_id).json()["code"] == "front_end_tool"
    server.kill()
    server.start()
    output = {"id": "own", "role": "tool", "toolCallId": call_id, "content": "Hail"}
    body["messages"] += [{"id": message_id, "role": "assistant"}, output]
    assert server.client("bob").post(AG_UI, json=body).status_code == 404
    for _ in range(2):
        assert "Sunny." in server.client().post(AG_UI, json=body).text
    assert (history(model, asks_weather)[-1], len(model.requests[asks_weather])) == ("Hail", 2)


def test_a_client_cannot_give_the_output_of_the_assistants_own_tool(model, alice):
    body = body_for(AG_UI, prompt := model.script(calls(call("refund", {"order": 1}))), prompt)
    started = frames(alice.post(AG_UI, json=body))[1]
    output = {"id": "own", "role": "tool", "toolCallId": started["toolCallId"], "content": "Refunded."}
    body["messages"] += [{"id": started["parentMessageId"], "role": "assistant"}, output]
    assert frames(alice.post(AG_UI, json=body))[-1]["outcome"]["type"] == "interrupt"


def test_a_front_ends_tool_cannot_take_the_name_of_the_assistants(agent, model):
    agent.send(prompt := model.script(says("No")), tools=[{"name": "refund", **WEATHER}]).settled()
    assert (agent.last["code"], model.requests[prompt]) == ("tool_name_taken", [])


def test_an_agent_calls_a_front_ends_tool_but_keeps_its_own(copilot, agent, model, asks_weather):
    choice = {"assistant": "withagent"}
    assert copilot.send(asks_weather, forwardedProps=choice).settled().said[-1] == ("assistant", "Sunny.")
    assert history(model, asks_weather)[-1] == '{"sky":"clear"}'
    agent.send("hi", tools=[{"name": "clock", **WEATHER}], forwardedProps=choice).settled()
    assert (agent.last["type"], "'clock'" in agent.last["message"]) == ("RUN_ERROR", True)


def test_a_call_without_an_output_is_interrupted_by_a_stop(page, asks_weather):
    page.call("sendMessage", {"text": asks_weather}, {"body": {"tools": {"weather": WEATHER}}}).settled()
    assert "outcome is unknown" in page.stop().settled().said[-1][3]


def test_the_manuals_hook_runs_a_tool_after_a_reload(page, model, asks_weather):
    body = {"tools": {"weather": WEATHER}, "system": "Be brief.", "webSearch": False}
    page = page.call("sendMessage", {"text": asks_weather}, {"body": body}).settled().reload().settled()
    page.call("addToolOutput", {"toolCallId": page.parts[-1]["toolCallId"], "output": {"sky": 1}})
    assert page.sees("Sunny.").settled().said[1] == (
        "tool-weather",
        {"city": "Oslo"},
        "output-available",
        '{"sky":1}',
    )
    assert history(model, asks_weather)[0] == '{"webSearch": false}\n\nBe brief.'


def test_the_set_up_of_the_ai_sdks_own_guides(node, server, model, asks_weather):
    again = model.script(says("A"), says("B"), says("C"))
    asked, texts = node.run(
        """const asked = [], texts = [];
        let prepare = ({ id, messages }) => ({ body: { id, message: messages.at(-1), tools } });
        const prepareSendMessagesRequest = (request) => prepare(request);
        const chat = new Chat({
            transport: new DefaultChatTransport({ api, headers, prepareSendMessagesRequest }),
            sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithToolCalls,
            onToolCall({ toolCall: { toolCallId, input } }) {
                asked.push(input);
                chat.addToolOutput({ toolCallId, output: "Clear" });
            },
        });
        const note = () => texts.push(chat.error?.message ?? chat.lastMessage.parts.at(-1).text);
        await chat.sendMessage({ text: first });
        await until(() => chat.error || (chat.status === "ready" && chat.lastMessage.metadata.finishReason));
        note();
        await chat.sendMessage({ text: again }).then(note);
        await chat.regenerate().then(note);
        prepare = ({ id, trigger, messageId }) => ({ body: { id, trigger, messageId } });
        await chat.regenerate({ messageId: chat.lastMessage.id }).then(note);
        return [asked, texts]""",
        api=server.url + CHAT,
        headers=headers_of("alice"),
        tools={"weather": WEATHER},
        first=asks_weather,
        again=again,
    )
    assert (asked, texts) == ([{"city": "Oslo"}], ["Sunny.", "A", "B", "C"])
    assert history(model, again)[-3:] == ["Clear", "Sunny.", again]


def test_the_manuals_hook_sends_no_outputs_back(page, model):
    messages = page.ask(model.script(calls(call("refund", {"order": 1})), says("Done."))).messages
    large = {"type": "tool-large", "state": "output-available", "input": {}, "providerExecuted": True}
    messages[1]["parts"][:0] = [{**large, "toolCallId": str(n), "output": "x" * 2**18} for n in range(17)]
    assert page.call("setMessages", messages).settled().decide(True).said[-1] == ("assistant", "Done.")
    assert page.ask(model.script(says("Yes"))).said[-1] == ("assistant", "Yes")


def test_the_manuals_agent_sends_no_outputs_back(agent, model):
    messages = agent.ask(model.script(calls(call("look_up")), says("A"))).messages
    (result,) = (each for each in messages if each["role"] == "tool")
    result["content"] = "x" * 17 * 2**18
    agent.keep(messages).ask(model.script(calls(call("refund", {"order": 1})), says("Done.")))
    assert agent.call("decide", True).settled().said[-1] == ("assistant", "Done.")
    assert agent.said == agent.reload().call("connectAgent").settled().said


@pytest.fixture
def sdk(server):
    """The manual's example of the Agents SDK."""
    names = {"SITE": server.url, "TOKEN": token_of("alice"), "MODEL": "scripted"}
    exec(*examples("front-ends.md", heading="The Agents SDK"), names)
    return names


async def test_the_agents_sdk_gives_instructions_approvals_outputs_and_history(sdk, model):
    @function_tool
    def weather(city: str) -> str:
        return f"Clear in {city}"

    sdk["agent"].tools.append(weather)
    steps = [call("refund", {"order": 1}), call("weather", {"city": "Oslo"}), call("refund", {"order": 2})]
    result = await sdk["approving_all"](first := model.script(*map(calls, steps), says("Done.")))
    assert result.final_output == "Done."
    second = model.script(says("Yes"))
    streamed = Runner.run_streamed(
        sdk["agent"], [*result.to_input_list(), {"role": "user", "content": second}]
    )
    async for _ in streamed.stream_events():
        pass
    assert streamed.final_output == "Yes"
    told = ["{}\n\nBe brief.", first, "Refunded 1.", "Clear in Oslo", "Refunded 2.", "Done.", second]
    assert list(filter(None, history(model, second))) == told


def test_responses_record_an_output_that_comes_with_the_next_message(client, model, asks_weather):
    asking = client.responses.create(input=asks_weather, tools=[{"type": "function", "name": "weather"}])
    output = {"type": "function_call_output", "call_id": asking.output[0].call_id, "output": "Hail"}
    message = {"role": "user", "content": (follow_up := model.script(says("Yes")))}
    assert client.responses.create(input=[*asking.output, output, message]).output_text == "Yes"
    assert ("Hail" in history(model, follow_up), len(model.requests[asks_weather])) == (True, 1)


def test_responses_tell_the_model_of_turns_that_were_answered_elsewhere(client, model):
    elsewhere = [{"role": "user", "content": "I am Ann"}, {"role": "assistant", "content": "Hello Ann"}]
    given = [*elsewhere, {"role": "user", "content": (first := model.script(says("A")))}]
    response = client.responses.create(input=given, metadata={"a": "1"}, extra_body={"b": 2})
    second, third = model.script(says("B")), model.script(says("C"))
    client.responses.create(input=second, previous_response_id=response.id)
    client.responses.create(input=[*given, *response.output, {"role": "user", "content": third}])
    assert data_told(model, first) == {"a": "1", "b": 2}
    for prompt in (second, third):
        system, *turns = history(model, prompt)
        assert (json.loads(system.splitlines()[-1]), turns) == (elsewhere, [first, "A", prompt])
