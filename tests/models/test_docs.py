"""The examples in docs/models.md and docs/tools.md."""

import pytest

from sessions_app.conf import config
from sessions_app.providers import check_model
from sessions_app.tools import check_tools
from tests.support.manual import examples

from .support import FINE, calling, results

MODELS, PROVIDER = examples("models.md")
TOOLS, OUTPUT, MCP_SERVERS = examples("tools.md")


@pytest.mark.parametrize("example", [MODELS, MCP_SERVERS], ids=["models", "MCP"])
def test_the_settings_pass_the_checks(example, settings, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    exec(example, names := {})
    settings.UNBROKEN = {"MODEL": "plain", "BASE_URL": "http://127.0.0.1:1", **names["UNBROKEN"]}
    assert config().models or config().mcp_servers
    for model in config().offered_models.values():
        check_model(model)
        check_tools(model)


def test_the_tools_and_the_provider_work(make_site, model, tmp_path):
    (tmp_path / "shop.py").write_text(TOOLS + OUTPUT + PROVIDER)
    echo = {"echo": {"PROVIDER": "shop.Echo", "PARAMS": {"prefix": "> "}}}
    site = make_site(**model.settings, TOOLS=["shop"], MODELS=echo, env={"PYTHONPATH": str(tmp_path)})
    alice = site.serve().client()
    assert alice.answer(alice.create("hello", model="echo"))["text"] == "> hello"

    calls = calling(("shipping_days", {"country": "NZ"}), ("change_name", {"name": "Al"}))
    session = alice.create(model.script(calls, FINE))
    alice.decide(session, alice.until(session, "tool_approval")[-1]["toolCallId"])
    assert results(alice.answer(session)) == [("ok", "4"), ("ok", "The name is now Al.")]
    assert site.sql("SELECT username FROM auth_user WHERE first_name = 'Al'") == [("alice",)]

    answer = alice.answer(alice.create(model.script(calling(("find_order", {"number": 7})), FINE)))
    assert [len(answer[kind]) for kind in ("sources", "data", "outputFiles")] == [1, 1, 1]
