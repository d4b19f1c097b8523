"""A short chaos run: each fault strikes at least once."""

import pytest

from tests.chaos.run import run, summary


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_no_promise_is_broken(tmp_path):
    result = await run(tmp_path, answers=150, seed=1, users=20)
    assert not result.violations, summary(result)
    seen = {event["type"] for answer in result.answers for event in answer.replay}
    assert seen >= {"resumed", "cancelled", "tool_approval", "input_request", "done"}
