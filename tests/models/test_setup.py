"""Tools' schemas, and the errors for tools and models that are set up wrongly."""

import subprocess
import sys
import types
from typing import Annotated, Literal

import pydantic
import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.utils.functional import SimpleLazyObject

from sessions_app.conf import Model
from sessions_app.providers import check_model
from sessions_app.tools import ToolContext, ToolError, check_tools, tool
from sessions_app.tools.definition import for_rule

from . import sample_tools
from .support import TOOLS

URL = "http://127.0.0.1:1/v1"


class Item(pydantic.BaseModel):
    sku: str


def test_the_schema_and_checks_come_from_the_hints():
    @tool(name="place-order")
    def order(
        context: ToolContext | None,
        items: list[Item],
        json: Annotated[int, pydantic.Field(gt=0, description="How many.")],
        title: Literal["a", "b"] = "a",
        _note: str = pydantic.Field("none", max_length=4),
    ):
        """Place an order.

        It ships today."""

    made = order.unbroken_tool
    assert (made.name, made.description) == ("place-order", "Place an order.\n\nIt ships today.")
    assert made.parameters["required"] == ["items", "json"]
    assert made.parameters["properties"] == {
        "items": {"type": "array", "items": {"$ref": "#/$defs/Item"}},
        "json": {"type": "integer", "exclusiveMinimum": 0, "description": "How many."},
        "title": {"type": "string", "enum": ["a", "b"], "default": "a"},
        "_note": {"type": "string", "maxLength": 4, "default": "none"},
    }
    checked = made.check({"items": [{"sku": "x"}], "json": 2})
    assert checked == {"items": [Item(sku="x")], "json": 2, "title": "a", "_note": "none"}
    with pytest.raises(ToolError, match=r"items\.0\.sku: Field required\njson: Input should be greater"):
        made.check({"items": [{}], "json": 0})


def test_a_tool_stays_an_ordinary_function():
    assert sample_tools.add(1, 2) == 3


def test_types_that_only_a_checker_imports_may_annotate_a_result_and_a_rule():
    def large(context: Missing, amount: Missing) -> Missing:  # noqa: F821
        return amount > 10

    @tool(approval=large)
    def refund(amount: int) -> list[Missing]: ...  # noqa: F821

    assert refund.unbroken_tool.parameters["properties"] == {"amount": {"type": "integer"}}
    assert for_rule(large, {"amount": 11, "order": 1}) == {"amount": 11}


def takes_a_row(user: User): ...
def takes_anything(*values): ...
def takes_the_unknown(value: Missing): ...  # noqa: F821
def takes_many_unknown(values: list[Missing] | None): ...  # noqa: F821
def 退款(): ...
def yields():
    yield


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (takes_a_row, "takes_a_row cannot be described.*User"),
        (takes_anything, r"\*values"),
        (takes_the_unknown, "Missing"),
        (takes_many_unknown, "Missing"),
        (退款, "Give @tool a name"),
        (yields, "not yield"),
        ("refund", "by keyword"),
    ],
)
def test_an_unusable_function_is_refused_where_it_is_defined(function, cause):
    with pytest.raises(ImproperlyConfigured, match=cause):
        tool(function)


def test_tool_modules_are_checked(monkeypatch):
    module = types.ModuleType("more_tools")
    module.lazy, module.add = SimpleLazyObject(pytest.fail), sample_tools.add
    monkeypatch.setitem(sys.modules, "more_tools", module)
    check_tools(Model(tools=[*TOOLS, "more_tools"]))  # the same tool, imported twice
    module.add = tool(name="add")(lambda: 0)
    for paths, cause in [
        ([*TOOLS, "more_tools"], "Two tools are named add"),
        (["no.such"], "no.such cannot be imported"),
        (["json"], "json has no function marked"),
    ]:
        with pytest.raises(ImproperlyConfigured, match=cause):
            check_tools(Model(tools=paths))


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({}, "either a COMMAND or a URL"),
        ({"URL": "localhost/mcp"}, "must start with"),
        (None, "not in MCP_SERVERS"),
    ],
)
def test_mcp_servers_are_checked(settings, entry, cause):
    settings.UNBROKEN = {"MCP_SERVERS": {} if entry is None else {"shop": entry}}
    with pytest.raises(ImproperlyConfigured, match=cause):
        check_tools(Model(mcp_servers=["shop"]))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "needs a BASE_URL"),
        ({"base_url": "localhost:11434"}, "needs a BASE_URL"),
        ({"base_url": "http://localhost:port"}, "needs a BASE_URL"),
        ({"base_url": URL, "api_key": "sk-secret\u200b"}, "API_KEY"),
        ({"base_url": URL, "headers": {"a": "sk-secret\nb: c"}}, "HEADERS"),
        ({"base_url": "http://me:sk-secret@127.0.0.1", "api_key": "k"}, "Only one"),
        ({"base_url": URL, "params": {"stream": False}}, "cannot set stream"),
        ({"provider": "anthropic"}, "must be demo, chat-completions, pydantic-ai or"),
        (
            {"provider": "pydantic-ai", "model": "claude", "base_url": URL},
            "must start with one of anthropic:",
        ),
        ({"provider": "pydantic-ai", "model": "anthropic:claude"}, "needs a BASE_URL"),
    ],
)
def test_model_entries_are_checked(fields, cause):
    with pytest.raises(ImproperlyConfigured, match=cause) as raised:
        check_model(Model(name="m", **fields))
    assert "sk-secret" not in str(raised.value)


def test_a_missing_extra_is_named(monkeypatch, settings):
    settings.UNBROKEN = {"MCP_SERVERS": {"shop": {"URL": URL}}}
    for name in ("mcp", "sessions_app.providers.pydantic_ai"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImproperlyConfigured, match=r"django-unbroken\[mcp\]"):
        check_tools(Model())
    with pytest.raises(ImproperlyConfigured, match=r"django-unbroken\[pydantic-ai\]"):
        check_model(Model(provider="pydantic-ai"))


def test_slow_libraries_are_imported_only_when_used():
    program = "import django, sys; django.setup(); import sessions_app.runtime.worker; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not {"pydantic", "pydantic_ai", "mcp"} & set(loaded.split())
