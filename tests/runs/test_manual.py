from sessions_app.testing import fake_model
from tests.runs.support import ask, decide, parts, reply_to
from tests.support.manual import files


def test_the_manuals_run_works_as_written(install, user):
    exec(files("runs.md")["desk/returns.py"], example := {"__name__": "returns"})
    install(example["Returns"])
    with fake_model("Anything else?"):
        reply_to(session := ask(user, "Order 7"), "too small")
        decide(session)
    assert session.snapshot()["text"] == "Refunded: too small. Anything else?"
    assert parts(session, "tool")[0]["output"] == "Paid back 250."
