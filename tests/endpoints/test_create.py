"""Creating, cancelling and approving, with two workers on each database."""

from tests.support.callers import at_once, new_user, refusal, statuses
from tests.support.client import types
from tests.support.model_server import SILENCE, STOP
from tests.support.waiting import wait_for


def post(client, key, **body):
    return client.post("/sessions", json=body, headers={"Idempotency-Key": key})


def test_a_created_session_is_stored_before_the_reply(pair, model):
    prompt = model.script([SILENCE])
    reply = pair[0].post("/sessions", json={"prompt": prompt, "unknown": 1})
    assert (reply.status_code, reply.json().keys()) == (201, {"id", "conversationId"})
    expected = {
        **reply.json(),
        **dict.fromkeys(["parentId", "finishReason", "usage", "error"]),
        "prompt": prompt,
        "model": "scripted",
        "phase": "streaming",
        "lastEventId": "1",
        "text": "",
        "parts": [],
    }
    assert pair[1].snapshot(expected["id"]).items() >= expected.items()
    pair[1].cancel(expected["id"])


def test_the_parent_is_the_newest_session_unless_one_is_named(pair):
    client = pair[0]
    root = client.answer(client.create())["id"]
    child = client.answer(client.follow_up(root))
    sibling = client.answer(client.follow_up(root, parentId=root))
    new_root = client.answer(client.follow_up(root, parentId=None))
    assert [each["parentId"] for each in (child, sibling, new_root)] == [root, root, None]
    elsewhere = {"prompt": "x", "conversationId": child["conversationId"], "parentId": client.create()}
    assert refusal(client.post("/sessions", json=elsewhere)) == (404, "not_found")


def test_one_key_makes_one_session_even_in_a_race(pair, model):
    prompt = model.script(["once", STOP])
    replies = at_once(lambda client: post(client, "key", prompt=prompt), pair * 5)
    assert statuses(replies) == [201] * 10
    assert len({reply.content for reply in replies}) == 1
    assert pair[0].answer(replies[0].json()["id"])["text"] == "once"
    assert post(pair[1], "key", prompt=prompt).content == replies[0].content
    assert len(model.requests[prompt]) == len(pair[0].get("/conversations").json()["conversations"]) == 1


def test_a_key_is_for_one_body_and_one_caller(workers, pair):
    first = post(pair[0], "key", prompt="hi").json()
    for change in ({"prompt": "ho"}, {"model": "demo"}, {"conversationId": first["conversationId"]}):
        assert refusal(post(pair[1], "key", **{"prompt": "hi", **change})) == (422, "idempotency_mismatch")
    other = workers[0].client(new_user(workers[0].site))
    assert post(other, "key", prompt="hi").json()["id"] != first["id"]


def test_a_refusal_does_not_use_a_key_up_and_a_repeat_is_never_busy(pair, model, hanging):
    running = pair[0].snapshot(hanging(pair[0]))
    body = {"prompt": model.script([SILENCE]), "conversationId": running["conversationId"]}
    assert refusal(post(pair[1], "key", **body)) == (409, "busy")
    pair[1].cancel(running["id"])
    created = post(pair[1], "key", **body)
    assert (created.status_code, post(pair[0], "key", **body).content) == (201, created.content)
    pair[0].cancel(created.json()["id"])


def test_of_racing_messages_one_runs_and_the_rest_are_busy(pair, model):
    conversation = pair[0].answer(pair[0].create())["conversationId"]
    body = {"prompt": model.script([SILENCE]), "conversationId": conversation}
    replies = at_once(lambda client: client.post("/sessions", json=body), pair * 5)
    assert [refusal(reply) for reply in replies if reply.is_error] == [(409, "busy")] * 9
    _, winner = pair[1].get(f"/conversations/{conversation}").json()["sessions"]
    pair[0].cancel(winner["id"])


def test_racing_stops_write_one_cancelled(pair, hanging):
    session = hanging(pair[0])
    replies = at_once(lambda client: client.cancel(session), pair * 3)
    assert statuses(replies) == [202] * 6
    assert {reply.json()["phase"] for reply in replies} <= {"cancelling", "cancelled"}
    assert types(pair[1].finish(session)) == ["start", "text_delta", "cancelled"]


def test_stop_is_harmless_on_an_ended_session(pair):
    ended = pair[0].answer(pair[0].create())
    reply = pair[1].cancel(ended["id"])
    assert (reply.status_code, reply.json()) == (202, {"phase": "completed"})
    assert pair[1].answer(ended["id"]) == ended


def test_of_racing_decisions_one_holds(pair):
    session = pair[0].create("approve this", model="demo")
    call = pair[0].until(session, "tool_approval")[-1]["toolCallId"]
    for unknown in ("other", "%00", "%ed%a0%80", "x" * 300):
        assert refusal(pair[0].decide(session, unknown)) == (404, "not_found")
    yes, no = at_once(lambda side: pair[side].decide(session, call, side == 0, reason="a\0b"), [0, 1])
    assert statuses([yes, no]) == [202, 409]
    assert refusal(yes if yes.is_error else no) == (409, "already_decided")
    result = wait_for(lambda: pair[1].snapshot(session)["parts"][1]["output"] and pair[1].snapshot(session))
    assert result["parts"][1]["status"] == ("denied" if yes.is_error else "ok")
