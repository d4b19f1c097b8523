"""Random logs, cut at random, go through each real client, which must end up with the log's fold."""

import json
from functools import partial

import msgspec
import pytest
from openai import omit
from openai.lib.streaming.responses import ResponseStreamState
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from sessions_app.models import Session
from sessions_app.protocol.answer import Prose, TextPart, ToolPart
from sessions_app.web.dialects.ag_ui.encoder import Run, RunEncoder
from sessions_app.web.dialects.ai_sdk.encoder import MessageEncoder
from sessions_app.web.dialects.ai_sdk.messages import HeldPart, whole_message
from sessions_app.web.dialects.calls import Call
from sessions_app.web.dialects.responses.encoder import ResponseEncoder
from tests.dialects.clients import said_by, said_in
from tests.dialects.logs import RandomLog

SEEDS = range(150)


@pytest.fixture
def session():
    return Session(model="scripted", conversation_id="0" * 32)


def connections(log):
    """Where each connection begins and ends, and whether it ends in a wait or is cut."""
    end, after = len(log.records), None
    cuts = log.random.sample(log.commits[:-1], min(2, len(log.commits) - 1))
    for until in sorted({*log.waits, *cuts, end}):
        # The log may grow while the client is away.
        begin = after and log.random.choice([at for at in log.commits if after <= at <= until])
        yield begin and log.answer_at(begin), until
        after = until


def stream(encoder, log, until):
    encoder.begin()
    for batch in log.batches(encoder.cursor, until):
        encoder.apply(batch)
    if until in log.waits:
        encoder.pause()
    return encoder.take().decode()


def prose(part):
    return ("assistant" if isinstance(part, TextPart) else "reasoning", part.text)


def calls_in(answer):
    return [Call.of(part) for part in answer.parts if not isinstance(part, Prose)]


def details(message):
    """What an AI SDK message says of its calls and data, beyond `said_in`."""
    parts = message["parts"]
    denied = [part["approval"] for part in parts if part.get("state") == "output-denied"]
    calls = [
        (part.get("toolMetadata"), part.get("providerExecuted")) for part in parts if "toolCallId" in part
    ]
    data = {part["id"]: (part["type"], part["data"]) for part in parts if part.get("data") is not None}
    attached = [part for part in parts if part["type"].startswith(("source-", "file"))]
    return denied, calls, (data, sorted(json.dumps(part, sort_keys=True) for part in attached))


def test_use_chat_shows_the_fold(node, session):
    for seed in SEEDS:
        log = RandomLog(seed)
        message = None
        for answer, until in connections(log):
            # A resume starts the message afresh; a send adds to it.
            adds = bool(message) and "stale" not in message["metadata"] and log.random.random() < 0.6
            held = msgspec.convert(message["parts"] if adds else [], list[HeldPart])
            messages, error = node.run(
                """const transport = new DefaultChatTransport({ fetch: replying([frames]) });
                const chat = new Chat({ messages, transport });
                await (adds ? chat.sendMessage() : chat.resumeStream());
                if (chat.lastMessage.parts.length) await validateUIMessages({ messages: chat.messages });
                return [chat.messages, chat.error?.message]""",
                frames=stream(MessageEncoder(session, answer, held), log, until),
                messages=[message] if message else [],
                adds=adds,
            )
            (message,), now = messages, log.answer_at(until)
            whole = json.loads(msgspec.json.encode(whole_message(session, now)))
            assert error == (now.error and now.error.message), seed
            assert details(message)[2] == details(whole)[2], seed
            if message["metadata"].get("stale"):
                assert log.withdraws_before_calls, seed
                assert [line for line in said_in(message) if len(line) == 4] == [
                    line for line in said_in(whole) if len(line) == 4
                ] or until not in (*log.waits, len(log.records)), seed
                continue
            assert [line for line in said_in(message) if len(line) == 2] == [
                prose(part) for part in now.parts if isinstance(part, Prose)
            ], seed
            if until in log.waits or until == len(log.records):
                assert (said_in(message), message["metadata"]) == (said_in(whole), whole["metadata"]), seed
                assert details(message) == details(whole), seed
            if until in log.waits and log.random.random() < 0.3:
                message = whole  # a reload


def test_the_manuals_module_replays_a_message_with_text_that_it_cannot_take_back(node, session):
    def frames(log, answer):
        log.waits = []
        return stream(MessageEncoder(session, answer), log, len(log.records))

    logs = (log for log in map(RandomLog, range(1000)) if log.records[-1].type == "done")
    log = next(log for log in logs if '"stale"' in frames(log, None))
    answer = log.answer_at(len(log.records))
    message, address = node.run(
        """const real = fetch, reply = replying(["[]", ...streams]);
        let address;
        globalThis.fetch = (url) => ((address = url), reply());
        try {
            const { chat } = await openChat({ api: "", id: "chat" });
            await chat.sendMessage({ text: "hi" });
            await until(() => !chat.lastMessage.metadata.stale && chat.status === "ready");
            return [chat.lastMessage, address];
        } finally {
            globalThis.fetch = real;
        }""",
        streams=[frames(log, None), frames(log, answer)],
    )
    assert address == "/chat/stream?unfinished=true"
    assert said_in(message) == said_in(whole_message(session, answer))


def activities(messages):
    shown = (each for each in messages if each["role"] == "activity" and each["content"])
    return {each["id"]: (each["activityType"], each["content"]) for each in shown}


def test_the_ag_ui_client_shows_the_fold(node, session):
    for seed in SEEDS:
        log = RandomLog(seed)
        messages = [{"id": "prompt", "role": "user", "content": "hi"}]
        for answer, until in connections(log):
            messages, interrupts, pending = node.run(
                """const agent = new HttpAgent({ url: "", fetch: replying([frames]), initialMessages });
                let pending = [];
                await agent.runAgent({}, { onRunFinishedEvent(end) { pending = end.pendingToolCallIds } });
                return [agent.messages, agent.pendingInterrupts, pending ?? []]""",
                frames=stream(RunEncoder(Run("thread", "run"), messages, session, answer), log, until),
                initialMessages=messages,
            )
            parts = log.answer_at(until).parts
            calls = calls_in(now := log.answer_at(until))
            asked = [call for call in calls if call.asks_user and until in log.waits]
            whole = RunEncoder(Run("thread", "run"), [], session, now).whole_messages()
            held, current = activities(messages), activities(whole)
            assert current.items() <= held.items(), seed
            # A host's own data that was removed while the client was away stays with it.
            assert {held[key][0] for key in held.keys() - current} <= ({"card"} if answer else set()), seed
            assert [each["id"] for each in interrupts] == [call.id for call in asked if not call.front_end], (
                seed
            )
            assert pending == ([] if interrupts else [call.id for call in asked]), seed
            assert said_by(each for each in messages[1:] if each["role"] != "tool") == [
                prose(part) if isinstance(part, Prose) else Call.of(part)[2:4] for part in parts
            ], seed
            if any(each["role"] == "reasoning" and each["content"] for each in messages):
                assert all(each.get("content") != "" for each in messages if each["role"] != "tool"), seed
            results = [each for each in messages if each["role"] == "tool"]
            assert sorted((each["toolCallId"], each["metadata"]["status"]) for each in results) == sorted(
                (call.id, call.status) for call in calls if not call.is_open
            ), seed


def responses_in(log, session, live):
    """Each response's events. A live reader meets each wait at the head of the log; a replay does not."""
    encoder, end = ResponseEncoder(session), len(log.records)
    for until in [*log.waits, end]:
        frames = b""
        encoder.begin()
        for batch in log.batches(encoder.cursor, until if live else end):
            if not live:  # each reader goes on with a copy, which must not feel what becomes of the original
                frames += encoder.take()
                encoder, original = encoder.copy_for(session), encoder
                original.apply(log.records[original.cursor :])
            encoder.apply(batch)
        if live and until != end:
            encoder.pause()
        assert (encoder.over, encoder.cursor) == (True, until)
        yield [
            json.loads(line[6:])
            for line in (frames + encoder.take()).split(b"\n")
            if line.startswith(b"data: ")
        ]
        encoder = encoder.successor()


def test_responses_hold_the_fold_and_are_numbered_alike_on_every_replay(session):
    validate = TypeAdapter(ResponseStreamEvent).validate_python
    new_state = partial(ResponseStreamState, input_tools=omit, text_format=omit)
    mcp = f"mcp_{session.id.hex}_"
    for seed in SEEDS:
        log = RandomLog(seed)
        live = list(responses_in(log, session, live=True))
        assert list(responses_in(log, session, live=False)) == live, seed
        output = []
        for after, events in zip([0, *log.waits], live, strict=True):
            assert [event["sequence_number"] for event in events] == list(range(len(events))), seed
            state, types = new_state(), [event["type"] for event in events]
            for event in events:
                state.handle_event(validate(event))
            assert types.count("response.output_item.added") == types.count("response.output_item.done"), seed
            items = validate(events[-1]).response.output
            decided = [each for each in calls_in(log.answer_at(after)) if each.status == "awaiting_approval"]
            assert [item.id for item in items[: len(decided)]] == [mcp + each.id for each in decided], seed
            output += items
        answer, last = log.answer_at(len(log.records)), live[-1][-1]["response"]
        parts = answer.parts
        said = {
            item.id.split("_")[-1]: item.content[0].text
            for item in output
            if item.type in ("message", "reasoning")
        }
        # A response that has ended cannot take back its text.
        last_wait = max(log.waits, default=0)
        kept = {part.first_event_id: part.text for part in parts if isinstance(part, Prose)}
        assert [each for each in said.items() if each[0] in kept or int(each[0]) > last_wait] == list(
            kept.items()
        ), seed
        assert said == kept or log.withdraws_before_calls, seed
        asked = [
            call.id
            for at in log.waits
            for call in calls_in(log.answer_at(at))
            if call.client_answers and call.is_open
        ]
        assert [item.call_id for item in output if item.type == "function_call"] == asked, seed
        ours = last.get("unbroken", {})
        assert (ours.get("output"), ours.get("resumptions", 0)) == (answer.output, answer.resumptions), seed
        assert last["model"] == (answer.answered_by or "scripted"), seed
        assert {item.id: item.status for item in output if item.type == "mcp_call"} == {
            mcp + part.tool_call_id: "completed" if part.status == "ok" else "failed"
            for part in parts
            if isinstance(part, ToolPart) and not part.front_end
        }, seed
