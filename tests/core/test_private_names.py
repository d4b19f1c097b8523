"""The names that we use, and that their libraries do not promise to keep."""

import ast
import inspect
import re
import tomllib
from importlib import import_module
from itertools import chain

import pytest

from tests.support.site import ROOT

# Django documents these, in spite of the underscore; and so does Python, for named tuples and `os`.
DOCUMENTED = {
    "_meta",
    "_state",
    "_default_manager",
    "_base_manager",
    "_asdict",
    "_fields",
    "_replace",
    "_exit",
}

# Each name: its distribution, and the code that must still use it in the way that we count on.
RELIED_ON = {
    "_path": ("Twisted", "twisted.web.http:HTTPChannel.lineReceived", "self._path = "),
    "_waitingForTransport": (
        "Twisted",
        "twisted.web.http:HTTPChannel.pauseProducing",
        "self._waitingForTransport = True",
    ),
    "_tempDataBuffer": (
        "Twisted",
        "twisted.internet.abstract:FileDescriptor.write",
        "self._tempDataBuffer.append(",
    ),
    "_readOrWrite": (
        "Twisted",
        "twisted.internet.asyncioreactor:AsyncioSelectorReactor.addReader",
        "self._readOrWrite, reader, True",
    ),
    "numberAccepts": ("Twisted", "twisted.internet.tcp:Port.doRead", "self.numberAccepts += "),
    "persistent": ("Twisted", "twisted.web.http:HTTPChannel.requestDone", "if self.persistent:"),
    "handle_reply": ("daphne", "daphne.server:Server.create_application", "partial(self.handle_reply, "),
    "_dont_enforce_csrf_checks": (
        "Django",
        "django.test.client:AsyncClientHandler",
        "request._dont_enforce_csrf_checks = ",
    ),
    "inc_thread_sharing": (
        "Django",
        "django.db.backends.base.base:BaseDatabaseWrapper",
        "def inc_thread_sharing",
    ),
    "settings_dict": (
        "Django",
        "django.db.backends.postgresql.base:DatabaseWrapper.pool.fget",
        'self.settings_dict["OPTIONS"].get("pool")',
    ),
    "send_response": ("Django", "django.core.handlers.asgi:ASGIHandler.handle", "self.send_response("),
    "get_converters": (
        "Django",
        "django.db.models.sql.compiler:SQLCompiler.get_converters",
        "converters[i] = (backend_converters + field_converters, expression)",
    ),
    "get_new_connection": (
        "Django",
        "django.db.backends.base.base:BaseDatabaseWrapper.connect",
        "self.connection = self.get_new_connection(conn_params)",
    ),
    "_raw_delete": ("Django", "django.db.models.query:QuerySet", "def _raw_delete(self, using)"),
    "_buffer": ("aiohttp", "aiohttp.streams:StreamReader.feed_data", "self._buffer.append(data)"),
    "_size": ("aiohttp", "aiohttp.streams:StreamReader._read_nowait_chunk", "self._size -= "),
    "_event_stream": ("pydantic-ai-slim", "pydantic_ai.models.bedrock", "_event_stream="),
    "_raw_stream": ("pydantic-ai-slim", "botocore.eventstream:EventStream", "self._raw_stream = raw_stream"),
    "executors": (
        "asgiref",
        "asgiref.sync:AsyncToSync.__call__",
        "self.executors.current = current_executor",
    ),
}


def source_nodes():
    for folder in ("sessions_app", "config"):
        for path in (ROOT / folder).rglob("*.py"):
            yield from ast.walk(ast.parse(path.read_text()))


def names_used():
    for node in source_nodes():
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            yield node.attr
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (*node.module.split("."), *(each.name for each in node.names))
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("getattr", "hasattr"):
            yield str(getattr(node.args[1], "value", ""))


def names_defined():
    for node in source_nodes():
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.attr if isinstance(node, ast.Attribute) else node.id


def test_no_other_private_name_is_used():
    used = set(names_used())
    private = {name for name in used if re.fullmatch(r"_[a-zA-Z]\w*", name)}
    assert {name for name in RELIED_ON if name.startswith("_")} <= used
    assert private - set(names_defined()) - DOCUMENTED - RELIED_ON.keys() == set()


@pytest.mark.parametrize("name", RELIED_ON)
def test_the_library_still_has_it_and_its_version_is_bounded(name):
    distribution, place, code = RELIED_ON[name]
    module, _, attributes = place.partition(":")
    found = import_module(module)
    for attribute in filter(None, attributes.split(".")):
        found = getattr(found, attribute)
    assert code in inspect.getsource(found)

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = [*project["dependencies"], *chain(*project["optional-dependencies"].values())]
    assert any(re.match(rf"{distribution}\b.*>=.*,<", each) for each in required)
