"""A client of the core endpoints that checks the log's invariants as it reads."""

import json

import httpx
import msgspec

from sessions_app.protocol.events import TERMINAL_TYPES, decode_event
from sessions_app.protocol.fold import Fold

from .seed import PASSWORD, token_of


def fold(events):
    """The answer of these wire events, in a snapshot's form."""
    folding = Fold()
    for event in events:
        folding.apply(int(event["id"]), decode_event(json.dumps(event)))
    return {**json.loads(msgspec.json.encode(folding.answer)), "text": folding.answer.text}


def types(events):
    """The events' types, with each run of deltas as one."""
    names = [event["type"] for event in events]
    return [
        name
        for before, name in zip([None, *names], names, strict=False)
        if name != before or "delta" not in name
    ]


class Client(httpx.Client):
    def __init__(self, url, user=None, **options):
        headers = {"Authorization": f"Bearer {token_of(user)}"} if user else {}
        super().__init__(base_url=url, headers=headers, timeout=60, trust_env=False, **options)

    def sign_in(self, user):
        """Use a Django sign-in, with its CSRF token."""
        self.get("/admin/login/")
        form = {"username": user, "password": PASSWORD, "csrfmiddlewaretoken": self.cookies["csrftoken"]}
        assert self.post("/accounts/login/", data=form).status_code == 302
        self.headers["X-CSRFToken"] = self.cookies["csrftoken"]
        return self

    def create(self, prompt="hello", **fields):
        """Return the new session's id."""
        reply = self.post("/sessions", json={"prompt": prompt, **fields})
        assert reply.status_code == 201, reply.text
        return reply.json()["id"]

    def follow_up(self, session, prompt="go on", **fields):
        return self.create(prompt, conversationId=self.snapshot(session)["conversationId"], **fields)

    def events(self, session, after=0):
        with self.stream("GET", f"/sessions/{session}/stream", params={"after": after}) as reply:
            assert reply.status_code == 200, reply.read()
            rest = b""
            for data in reply.iter_bytes():
                *lines, rest = (rest + data).split(b"\n")
                yield from (json.loads(line[6:]) for line in lines if line.startswith(b'data: {"id"'))

    def until(self, session, event_type, after=0):
        """The events up to and with the first of this type."""
        seen = []
        for event in self.events(session, after):
            seen.append(event)
            if event["type"] == event_type:
                return seen
        raise AssertionError(f"no {event_type} in {seen}")

    def finish(self, session):
        """The whole log, once it has ended: without gaps, valid, and equal to the snapshot."""
        events = list(self.events(session))
        assert [event["id"] for event in events] == [str(n + 1) for n in range(len(events))]
        assert events[-1]["type"] in TERMINAL_TYPES
        folded, snapshot = fold(events), self.snapshot(session)
        assert {key: snapshot[key] for key in folded} == folded
        return events

    def answer(self, session):
        """The snapshot, once the session has ended."""
        self.finish(session)
        return self.snapshot(session)

    def snapshot(self, session):
        reply = self.get(f"/sessions/{session}")
        assert reply.status_code == 200, reply.text
        return reply.json()

    def cancel(self, session):
        return self.delete(f"/sessions/{session}")

    def decide(self, session, call_id, approved=True, **fields):
        return self.post(f"/sessions/{session}/approvals/{call_id}", json={"approved": approved, **fields})
