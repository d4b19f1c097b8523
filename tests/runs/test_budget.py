"""A running answer cannot spend past the day's allowance, request by request."""

import pytest

from sessions_app import api
from sessions_app.models import UsageRecord
from sessions_app.testing import fake_model, run_sessions


async def chatter(run):
    for _ in range(int(run.prompt)):
        await run.generate("Say much.")


def answer(prompt, user, **options):
    session = api.start(prompt, user=user, **options)
    run_sessions()
    return session.snapshot()


@pytest.mark.parametrize("background", [False, True])
def test_the_request_that_cannot_fit_is_not_sent(install, user, background):
    install(chatter, MAX_TOKENS_PER_DAY=1000)
    with fake_model(*["word " * 120] * 20) as model:
        ended = answer("20", user, background=background)
    assert (ended["phase"], ended["error"]["code"]) == ("failed", "token_budget")
    assert "allowance of 1,000 tokens" in ended["error"]["message"]
    assert 1 < len(model.requests) < 6
    assert ended["text"] == "word " * 120 * len(model.requests)
    used = UsageRecord.objects.get()
    assert 500 < used.input_tokens + used.output_tokens <= 1000 + 200


def test_history_counts_before_it_is_sent(install, user):
    install(api.Assistant, MAX_TOKENS_PER_DAY=1000)
    with fake_model("ok", "never") as model:
        first = answer("word " * 360, user)
        second = answer("And?", user, conversation_id=first["conversationId"])
    assert "With the conversation so far, the next request to the model needs" in second["error"]["message"]
    assert (len(model.requests), second["usage"]) == (1, None)


def test_the_sites_own_work_has_no_budget(install, db):
    install(chatter, MAX_TOKENS_PER_DAY=10)
    with fake_model(*["word " * 120] * 3):
        assert answer("3", None)["phase"] == "completed"
