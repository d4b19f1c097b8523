"""The server's log names each session, and holds nothing that was said, and no secret."""

from sessions_app.tools import tool
from tests.support.model_server import CALLS, SILENCE, STOP, Status, call
from tests.support.seed import PASSWORD, token_of
from tests.support.waiting import wait_for

from .logs import SESSIONS

SECRET = "zebra" + "crossing"  # in two halves, because a traceback may quote this file's lines
KEY = f"sk-{SECRET}-key"


@tool
def explode(reason: str) -> str:
    """Fail with the model's own words."""
    raise ValueError(reason)


@tool
def crash(reason: str) -> str:
    """Fail in a way that only the operator is told of."""
    raise RuntimeError(reason) from OSError(reason)


def test_logs_carry_ids_and_no_secrets(make_site, model, database, staff_of):
    site = make_site(database, **model.settings, API_KEY=KEY, TOOLS=["tests.operations.test_logs"])
    server = site.serve(env={"DJANGO_LOG_LEVEL": "DEBUG"})
    alice = server.client()
    scripts = [
        [[SECRET, STOP]],
        [[SECRET, call("explode", {"reason": SECRET}), CALLS], [SECRET, STOP]],
        [[call("crash", {"reason": SECRET}), CALLS], [SECRET, STOP]],
        [[call("explode", f"{{{SECRET}"), CALLS], [call(SECRET), CALLS], [SECRET, STOP]],
        [[Status(401, {"error": {"message": f"bad key {KEY}"}})]],
        [[Status(500, SECRET, {"Retry-After": "0"})], [SECRET, STOP]],
        [[SECRET, f"data: {{{SECRET}\n\n".encode()]],
        [[SECRET, {"choices": [], "error": {"message": SECRET}}]],
    ]
    sessions = [alice.create(f"{SECRET} {model.script(*replies)}") for replies in scripts]
    for session in sessions:
        alice.finish(session)
    sessions.append(alice.create(f"{SECRET} {model.script([SECRET, SILENCE])}"))
    alice.until(sessions[-1], "text_delta")
    alice.cancel(sessions[-1])
    alice.post("/sessions", content=f"{{{SECRET}")
    alice.get("/conversations", params={"q": SECRET})
    alice.get("/conversations", headers={"Authorization": f"Bearer {SECRET}"})
    staff_of(server).get(SESSIONS, params={"q": SECRET})
    wait_for(lambda: all(f"session={session}" in server.output for session in sessions))
    for secret in (SECRET, token_of("alice"), PASSWORD):
        assert secret not in server.output
