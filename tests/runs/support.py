from sessions_app import api
from sessions_app.models import Session
from sessions_app.store import log
from sessions_app.testing import run_sessions


def ask(user, prompt="hello", **options):
    """Start a session, and run it until it has ended or waits."""
    session = api.start(prompt, user=user, **options)
    run_sessions()
    return session


def parts(session, kind):
    return [part for part in session.snapshot()["parts"] if part["type"] == kind]


def types(session):
    return [entry.record.type for entry in log.entries(session.id)]


def failure(session):
    snapshot = session.snapshot()
    assert snapshot["phase"] == "failed", snapshot
    return snapshot["error"]["code"], snapshot["error"]["message"]


def reply_to(session, value):
    session.answer(parts(session, "input")[-1]["requestId"], value)
    run_sessions()


def decide(session, approved=True, **options):
    session.decide(parts(session, "tool")[-1]["toolCallId"], approved=approved, **options)
    run_sessions()


def run_to_the_end(sessions):
    while Session.objects.filter(ended_at=None).exists():
        run_sessions(120)
        for session in sessions:
            for part in session.snapshot()["parts"]:
                if part.get("status") == "awaiting_approval":
                    session.decide(part["toolCallId"], approved=True)
                elif part.get("status") == "awaiting_input":
                    session.answer(part["requestId"], part["question"])
