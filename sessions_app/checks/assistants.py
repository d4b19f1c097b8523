"""Checks of the assistants, and of the host's functions that the settings name."""

import difflib
import inspect
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from django.apps import apps
from django.core.checks import CheckMessage, Error
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from ..assistants import Assistant
from ..conf import config
from ..runtime.run.values import Shape
from ..tools import toolbox
from ..tools.definition import signature_of
lazy from ..runtime.agents import faults_of  # it needs an extra

SEE = "docs/assistants.md lists each attribute and hook."
KNOWN = [name for name in vars(Assistant) if not name.startswith("_")]
REQUEST_HOOKS = ("get_subject", "get_context", "can")
# Names that other frameworks use, and that would otherwise be ignored in silence.
MEANT = {
    "model": "models",
    "system_prompt": "instructions",
    "get_system_prompt": "get_instructions",
    "output_type": "output",
    "summarize": "summarise",
    "on_finished": "finished",
}
Faults = Iterator[tuple[str, str]]  # what is wrong, and what to do


def check(**_: Any) -> list[CheckMessage]:
    try:
        settings = config()
    except ImproperlyConfigured:  # reported by the check of the setting
        return []
    found: list[CheckMessage] = [
        Error(f"The assistant {name}: {fault}", hint, id="unbroken.E009")
        for name, path in settings.assistants.items()
        for fault, hint in _assistant_faults(name, path)
    ]
    faults = [
        *_function_faults("AUTHENTICATE", settings.authenticate),
        *_function_faults("SCOPE", settings.scope),
    ]
    return found + [Error(*fault, id="unbroken.E010") for fault in [*faults, *_subject_model_faults()]]


def _assistant_faults(name: str, path: str) -> Faults:
    try:
        kind = import_string(path)
        if not (isinstance(kind, type) and issubclass(kind, Assistant)):
            yield (
                f"{path} is not an assistant.",
                "Name a subclass of sessions_app.api.Assistant, not an instance.",
            )
            return
        assistant = kind(name)
    except Exception as error:
        yield f"{path} cannot be loaded: {type(error).__name__}: {error}", "Check its path in ASSISTANTS."
        return
    yield from _misspelt(kind)
    yield from _hook_faults(assistant)
    yield from _option_faults(assistant)
    if assistant.agent is not None:
        yield from _agent_faults(assistant.agent)


def _agent_faults(agent: Any) -> Faults:
    if not find_spec("pydantic_ai"):
        yield "its `agent` must be a pydantic_ai.Agent.", "pip install 'django-unbroken[pydantic-ai]'"
        return
    yield from faults_of(agent)


def _misspelt(kind: type[Assistant]) -> Faults:
    for name in dir(kind):
        if name not in KNOWN and not name.startswith("_"):
            near = [MEANT[name]] if name in MEANT else difflib.get_close_matches(name, KNOWN, 1, cutoff=0.85)
            # Beside the real one, it is a helper of the class's own.
            if near and inspect.getattr_static(kind, near[0]) is vars(Assistant)[near[0]]:
                yield (
                    f"nothing reads its `{name}`.",
                    f"Did you mean `{near[0]}`? If not, begin its name with _.",
                )


def _hook_faults(assistant: Assistant) -> Faults:
    for name in KNOWN:
        if not inspect.isfunction(model := vars(Assistant)[name]):
            continue
        hook, parameters = getattr(assistant, name), list(signature_of(model).parameters)
        form = f"def {name}({', '.join(parameters)})"
        if not _takes(hook, len(parameters) - 1):
            yield f"its `{name}` cannot be called as a hook.", f"Write it as `{form}`."
        elif name in REQUEST_HOOKS and inspect.iscoroutinefunction(hook):
            yield f"its `{name}` runs in the request, and cannot be async.", f"Write it as `{form}`."
        elif name == "answer" and not inspect.iscoroutinefunction(hook):
            yield (
                "its `answer` must be a coroutine function.",
                f"Write it as `async {form}`, with no `yield`.",
            )


def _option_faults(assistant: Assistant) -> Faults:
    lists = ("models", "tools", "mcp_servers", "sample_prompts")
    if wrong := [name for name in lists if not isinstance(getattr(assistant, name), list | tuple)]:
        yield f"its `{wrong[0]}` must be a list.", SEE
        return
    if callable(assistant.instructions):
        yield "its `instructions` must be text.", "To compute them, write `get_instructions(self, run)`."
    offered = config().offered_models
    for model in assistant.models:
        if not isinstance(model, str) or model not in offered:
            yield f"its model {model!r} is not in MODELS.", f"Choose from: {', '.join(offered)}."
    try:
        tools = toolbox.named(assistant.tools)
        toolbox.servers_named(assistant.mcp_servers, "It")
    except ImproperlyConfigured as error:
        yield str(error), "docs/tools.md shows a working set-up."
        return
    for tool in tools.values():
        if tool.approver and tool.approver.partition(".")[0] not in apps.app_configs:
            yield f"the approver of {tool.name} names no installed app.", "Write it as 'app_label.codename'."
    try:
        if assistant.output is not None:
            Shape(assistant.output)
    except Exception as error:
        cause = str(error).partition("\n")[0]
        yield (
            f"its `output` has no JSON schema: {cause}",
            "Use a pydantic model, a dataclass or a plain type.",
        )


def _function_faults(setting: str, path: str) -> Faults:
    if not path:
        return
    hint = "Give the dotted path of a function that takes a request, and is not async."
    try:
        function = import_string(path)
    except Exception as error:
        yield f"{setting} cannot be loaded: {type(error).__name__}: {error}", hint
        return
    if inspect.iscoroutinefunction(function) or not _takes(function, 1):
        yield f"{setting} names {path}, which cannot be called with a request.", hint


def _subject_model_faults() -> Faults:
    for label in config().subject_models or ():
        try:
            apps.get_model(label)
        except LookupError, ValueError:
            yield f"SUBJECT_MODELS names {label}, which is no model.", "Write each as 'app_label.Model'."


def _takes(function: Any, count: int) -> bool:
    try:
        signature_of(function).bind(*[None] * count)
    except TypeError, ValueError:
        return False
    return True
