from tests.support.callers import refusal


def rate(client, session, **body):
    return client.post(f"/sessions/{session}/feedback", json=body)


def test_feedback_is_given_changed_and_taken_back(alice_on_each_database):
    alice = alice_on_each_database
    session = alice.create()
    assert alice.answer(session)["feedback"] is None
    down = {"rating": "down", "comment": "太短\n<b>no</b>"}
    assert rate(alice, session, rating="down", comment="\ufeff 太短\r\n<b>no</b> ").json() == down
    assert rate(alice, session, rating="down").json() == alice.snapshot(session)["feedback"] == down
    assert rate(alice, session, rating="up").json() == {"rating": "up", "comment": ""}
    assert rate(alice, session, rating=None).json() == {"rating": None, "comment": ""}
    assert alice.snapshot(session)["feedback"] is None


def test_feedback_on_a_live_answer_outlasts_its_ending(alice):
    session = alice.create("approve", model="demo")
    assert rate(alice, session, rating="up").status_code == 200
    alice.cancel(session)
    assert alice.answer(session)["feedback"] == {"rating": "up", "comment": ""}


def test_refused_feedback_changes_nothing(server, alice):
    session = alice.create()
    rate(alice, session, rating="up", comment="Good")
    too_long = {"rating": "down", "comment": "x" * 2001}
    for body in ({}, {"rating": "meh"}, {"rating": 1}, {"rating": None, "comment": "Why"}, too_long):
        assert refusal(rate(alice, session, **body)) == (400, "bad_request")
    assert refusal(rate(server.client("bob"), session, rating="down")) == (404, "not_found")
    assert alice.answer(session)["feedback"] == {"rating": "up", "comment": "Good"}
