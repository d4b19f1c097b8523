"""Each wrong set-up is named, with a hint."""

import sys

import pytest
from django.core import checks
from django.db import connection, connections

from sessions_app.checks import project

SERVED = {"BASE_URL": "http://127.0.0.1:9/v1"}


def found(**options):
    messages = checks.run_checks(tags=["unbroken"], **options)
    assert all(message.hint for message in messages)
    return "\n".join(f"{message.id} {message.msg} {message.hint}" for message in messages)


@pytest.mark.parametrize(
    ("setting", "code", "said"),
    [
        ({"KEEP_EVENT_DAYS": 3}, "E001", "Did you mean KEEP_EVENTS_DAYS?"),
        ({"guests": True}, "E001", "Did you mean GUESTS?"),
        (
            {"MODELS": {"a": {"BASEURL": "x"}}},
            "E001",
            '["a"] has an unknown setting: BASEURL. Did you mean BASE_URL',
        ),
        ({"LEASE_SECONDS": "soon"}, "E002", "LEASE_SECONDS"),
        (["MODEL"], "E002", "UNBROKEN"),
        ({"MODEL": "llama"}, "E003", "BASE_URL"),
        ({"MODELS": {"a": {"PROVIDER": "opnai"}}}, "E003", "PROVIDER"),
        ({"MODELS": {"a": {"PRODUCER": "shop.agents.run"}}}, "E003", "No module named 'shop'"),
        ({"MODELS": {"a": SERVED, "b": SERVED}, "TOOLS": ["shop.tools"]}, "E004", "shop.tools"),
        ({"CORS_ORIGINS": ["https://example.com/"]}, "E005", "final slash"),
        ({"CORS_ORIGINS": ["*"]}, "E005", "wildcard"),
        ({"KEEP_CONVERSATIONS_DAYS": 0}, "W001", "leave it unset"),
    ],
)
def test_a_wrong_setting(settings, setting, code, said):
    settings.UNBROKEN = setting
    (message,) = found(include_deployment_checks=True).splitlines()
    assert message.startswith(f"unbroken.{code}")
    assert said in message


def test_a_key_is_never_quoted(settings):
    for setting in ({"APIKEY": "sk-SECRET"}, {"MODEL": "a", **SERVED, "API_KEY": "sk-SECRET\n密"}):
        settings.UNBROKEN = setting
        assert "KEY" in found()
        assert "SECRET" not in found()


def test_a_producer_is_imported_only_by_the_slow_check(settings, tmp_path, monkeypatch):
    (tmp_path / "slow_agent.py").write_text("raise RuntimeError('no key')")
    monkeypatch.syspath_prepend(tmp_path)
    settings.UNBROKEN = {"MODELS": {"a": {"PRODUCER": "slow_agent.run"}}}
    assert found() == ""
    assert "RuntimeError: no key" in found(include_deployment_checks=True)


def test_a_missing_extra(settings, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("sessions_app.providers.pydantic_ai")]:
        monkeypatch.delitem(sys.modules, name)
    for name in [*(name for name in sys.modules if name.startswith("pydantic_ai.")), "pydantic_ai"]:
        monkeypatch.setitem(sys.modules, name, None)
    for name in ("channels_redis", "psycopg_pool"):
        monkeypatch.setitem(sys.modules, name, None)
    settings.UNBROKEN = {"MODELS": {"a": {"PROVIDER": "pydantic-ai"}}}
    settings.CHANNEL_LAYERS = {"unbroken": {"BACKEND": project.PUB_SUB}}
    monkeypatch.setattr(connections["default"], "vendor", "postgresql")
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", {"pool": True})
    for extra in ("pydantic-ai", "redis", "postgres"):
        assert f"django-unbroken[{extra}]" in found()


@pytest.mark.parametrize(
    ("vendor", "changes", "code"),
    [
        ("mysql", {}, "E006"),
        ("sqlite", {"NAME": ":memory:"}, "W002"),
        ("sqlite", {"OPTIONS": {"init_command": "PRAGMA synchronous = NORMAL"}}, "W003"),
    ],
)
def test_an_unfit_database(monkeypatch, vendor, changes, code):
    monkeypatch.setattr(connections["default"], "vendor", vendor)
    for name, value in changes.items():
        monkeypatch.setitem(connection.settings_dict, name, value)
    assert code in found()


def test_a_replica_and_an_unfit_layer(settings):
    settings.DATABASE_ROUTERS = [type("Router", (), {"db_for_read": lambda *_, **__: "replica"})()]
    settings.CHANNEL_LAYERS = {"unbroken": {"BACKEND": "channels_redis.core.RedisChannelLayer"}}
    assert "E007" in found()
    assert "W004" in found()


def test_wsgi_and_djangos_own_handler(settings, monkeypatch, tmp_path):
    assert found() == ""
    (tmp_path / "stock_asgi.py").write_text("from django.core.asgi import get_asgi_application")
    monkeypatch.syspath_prepend(tmp_path)
    settings.ASGI_APPLICATION = "stock_asgi.application"
    assert "W006" in found()
    settings.ASGI_APPLICATION, settings.WSGI_APPLICATION = None, "shop.wsgi.application"
    assert "no ASGI_APPLICATION" in found()
    monkeypatch.setattr(sys, "argv", ["manage.py", "runserver"])
    assert "This runserver speaks WSGI" in found()


def test_serve_refuses_a_wrong_set_up(make_site):
    run = make_site(MODLE="llama").manage("serve", "--port", 0, check=False, timeout=60)
    assert run.returncode == 1
    assert "Did you mean MODEL?" in run.stderr
    assert "Traceback" not in run.stderr
