"""Who may do what, and how often."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.dialects import scripts
from tests.dialects.raw import AG_UI, CHAT, RESPONSES, answer_id, body_for, frames, hang_up_on
from tests.dialects.scripts import held, history, says
from tests.support.client import Client
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def guests(build_site, model):
    site = build_site(
        **model.settings, GUESTS=True, MAX_STREAMS_PER_USER=4, MAX_STARTS_PER_MINUTE=0, MAX_ACTIVE_PER_USER=2
    )
    yield site.serve()
    site.close()


def test_nobody_gets_a_401_in_the_clients_own_shape(server):
    nobody = server.client(None)
    for method, path in [("POST", ""), ("GET", "/c/stream"), ("DELETE", "/c/stream"), ("GET", "/c/messages")]:
        reply = nobody.request(method, CHAT + path)
        assert (reply.status_code, reply.text[:7]) == (401, "Sign in")
    for method, path in [("POST", ""), ("GET", "/c/stream"), ("DELETE", "/c/stream")]:
        assert nobody.request(method, AG_UI + path).json()["code"] == "unauthenticated"
    for method, path in [("POST", ""), ("GET", "/r"), ("GET", "/r?stream=true"), ("POST", "/r/cancel")]:
        assert nobody.request(method, RESPONSES + path).json()["error"]["code"] == "unauthenticated"


def test_a_signed_in_browser_needs_its_csrf_token(server):
    with Client(server.url) as browser:
        browser.sign_in("alice")
        for path in (CHAT, AG_UI, RESPONSES):
            body = body_for(path, "hi", str(uuid.uuid4()))
            assert browser.post(path, json=body, headers={"X-CSRFToken": ""}).status_code == 403
            assert browser.post(path, json=body).status_code == 200


@pytest.mark.parametrize("path", [CHAT, AG_UI])
def test_a_stranger_finds_nothing_under_anothers_ids(server, model, alice, path):
    bob, chat_id, prompt = server.client("bob"), str(uuid.uuid4()), scripts.with_refunds(model)
    answer = answer_id(alice.post(path, json=body_for(path, prompt, chat_id)))
    snapshot = alice.snapshot(answer[:36])
    for name in (chat_id, snapshot["conversationId"]):
        assert "May I?" in alice.get(f"{path}/{name}/stream").text
        assert "May I?" not in bob.get(f"{path}/{name}/stream").text
        assert bob.get(f"{CHAT}/{name}/messages").json() == []
        assert bob.delete(f"{path}/{name}/stream").status_code == 204
        body = body_for(path, own := model.script(says("Mine")), name, [(answer, "assistant")])
        assert "does not have in this chat" in bob.post(path, json=body).text
        frames(bob.post(path, json=body_for(path, own, name)))
        assert history(model, own) == [own]
        assert bob.post(path, json={**body, "messages": body["messages"][:1]}).status_code == 404
    assert alice.snapshot(answer[:36]) == snapshot


def test_a_stranger_finds_no_response(server, model, alice):
    bob = server.client("bob")
    asking = alice.post(RESPONSES, json={"input": scripts.with_refunds(model)}).json()
    url = f"{RESPONSES}/{asking['id']}"
    decisions = [
        {"type": "mcp_approval_response", "approval_request_id": item["id"], "approve": True}
        for item in asking["output"][-2:]
    ]
    replies = [bob.get(url), bob.get(f"{url}?stream=true"), bob.post(f"{url}/cancel")]
    for given in ("hi", decisions):
        replies.append(bob.post(RESPONSES, json={"input": given, "previous_response_id": asking["id"]}))
    for given in ([{"role": "user", "content": "hi"}], decisions):
        replies.append(bob.post(RESPONSES, json={"input": [*asking["output"], *given]}))
    assert [reply.status_code for reply in replies] == [404] * 7
    assert alice.snapshot(asking["id"][5:])["phase"] == "waiting"


@pytest.mark.parametrize("path", [CHAT, AG_UI])
def test_an_answer_from_another_chat_is_refused_rather_than_forgotten(alice, path):
    answer = answer_id(alice.post(path, json=body_for(path, "hi", str(uuid.uuid4()))))
    reply = alice.post(path, json=body_for(path, "more", str(uuid.uuid4()), [(answer, "assistant")]))
    assert (reply.status_code, "another chat" in reply.text) == (400, True)


@pytest.mark.parametrize("path", [CHAT, AG_UI])
def test_a_request_that_is_repeated_gets_the_same_answer(alice_on_each_database, model, path):
    body = body_for(path, prompt := model.script(says("Once")), prompt)
    with ThreadPoolExecutor() as threads:
        replies = list(threads.map(lambda _: alice_on_each_database.post(path, json=body), range(4)))
    replies.append(alice_on_each_database.post(path, json=body))
    assert (["Once" in reply.text for reply in replies], len(model.requests[prompt])) == ([True] * 5, 1)


@pytest.mark.parametrize("path", [CHAT, AG_UI])
@pytest.mark.parametrize("secret", ["cookie", "header"])
def test_guests_who_choose_the_same_id_have_chats_of_their_own(guests, model, path, secret):
    with Client(guests.url) as first, Client(guests.url) as second:
        if secret == "header":
            for guest in (first, second):
                guest.headers["X-Guest-Key"] = str(uuid.uuid4())
                guest.event_hooks["response"] = [lambda _, guest=guest: guest.cookies.clear()]
        prompt, _ = held(model)
        hang_up_on(first, path, body_for(path, prompt))
        assert prompt not in second.get(f"{path}/chat/stream").text + second.get(f"{CHAT}/chat/messages").text
        assert second.delete(f"{path}/chat/stream").status_code == 204
        frames(second.post(path, json=body_for(path, own := model.script(says("Mine")))))
        assert history(model, own) == [own]
        assert prompt in first.get(f"{CHAT}/chat/messages").text
        assert first.delete(f"{path}/chat/stream").status_code == 202
        first.get(f"{path}/chat/stream")  # until it has ended


@pytest.mark.parametrize("path", [CHAT, AG_UI])
def test_a_guest_without_any_secret_follows_up_by_the_answers_id(guests, model, path):
    with Client(guests.url) as guest:
        answer = answer_id(guest.post(path, json=body_for(path, first := model.script(says("A")))))
        guest.cookies.clear()
        frames(
            guest.post(
                path, json=body_for(path, second := model.script(says("B")), earlier=[(answer, "assistant")])
            )
        )
        assert history(model, second) == [first, "A", second]
        assert guest.get(f"{path}/chat/stream", headers={"X-Guest-Key": "short"}).status_code == 400


def test_limits_hold_and_a_refusal_starts_nothing(guests, model):
    bob = guests.client("bob")

    def refusals():
        replies = [bob.post(path, json=body_for(path, "refused")) for path in (CHAT, AG_UI, RESPONSES)]
        assert [(reply.status_code, reply.headers["Retry-After"]) for reply in replies] == [(429, "2")] * 3
        return "".join(reply.text for reply in replies)

    prompt, gate = held(model)
    hang_up_on(bob, CHAT, body_for(CHAT, prompt, "open"))
    wait_for(lambda: not guests.site.sql("SELECT 1 FROM sessions_app_openstream"))
    session = bob.get(f"{CHAT}/open/messages").json()[-1]["id"]
    urls = [
        f"{CHAT}/open/stream",
        f"{AG_UI}/open/stream",
        f"{RESPONSES}/resp_{uuid.UUID(session).hex}?stream=true",
    ]
    readers = [bob.send(bob.build_request("GET", url), stream=True) for url in [*urls, urls[0]]]
    assert refusals().count("too many answers open") == 3
    assert [bob.get(url).status_code for url in urls] == [429] * 3
    for reader in readers:
        reader.close()
    wait_for(lambda: not guests.site.sql("SELECT 1 FROM sessions_app_openstream"))
    bob.create(prompt)
    assert refusals().count("too many answers running") == 3
    assert not guests.site.sql("SELECT 1 FROM sessions_app_session WHERE prompt = 'refused'")
    gate.set()
