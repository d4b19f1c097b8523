"""An assistant's own choice of entry, and its background work, against a model's server."""

from sessions_app import api
from sessions_app.testing import run_sessions
from tests.runs.conftest import install, user  # noqa: F401
from tests.runs.support import ask, failure
from tests.support.model_server import DONE, STOP, Status

from .support import FINE

BUSY = [Status(429, "Slow down.", {"Retry-After": "0.01"})]


class Desk(api.Assistant):
    def get_model(self, run):
        return super().get_model(run).replace(api_key=f"{run.context}-{run.model_name}")


def entries(model):
    return {"main": {"BASE_URL": model.url, "FALLBACK": "spare"}, "spare": {"BASE_URL": model.url}}


def test_each_tenants_key_reaches_its_own_requests_alone_and_its_fallback_too(install, user, model):  # noqa: F811
    install(Desk, MODELS=entries(model))
    prompts = {f"tenant{n}": model.script([Status(402)], FINE) for n in range(4)}
    for tenant, prompt in prompts.items():
        api.start(prompt, user=user, context=tenant)
    run_sessions()
    for tenant, prompt in prompts.items():
        keys = [request.headers["Authorization"] for request in model.requests[prompt]]
        assert keys == [f"Bearer {tenant}-main", f"Bearer {tenant}-spare"]


def test_only_a_background_session_waits_out_a_rate_limit(install, user, model):  # noqa: F811
    install(Desk, MODELS={"main": {"BASE_URL": model.url}})
    assert failure(ask(user, model.script(*[BUSY] * 5, FINE)))[0] == "rate_limited"
    assert ask(user, model.script(*[BUSY] * 5, FINE), background=True).snapshot()["text"] == "Fine."


def test_a_broken_reply_that_nobody_saw_is_asked_again_whole(install, user, model):  # noqa: F811
    class Counter(api.Assistant):
        output = list[int]

    install(Counter, MODELS={"main": {"BASE_URL": model.url}})
    assert ask(user, model.script(["[1, 2"], ["[3]", STOP, DONE])).snapshot()["output"] == [3]
