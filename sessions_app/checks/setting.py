"""Checks of the `UNBROKEN` setting, and of the models and tools that it names."""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning
from django.core.exceptions import ImproperlyConfigured
from django.core.files.storage import FileSystemStorage, storages
from django.utils.module_loading import import_string

from ..conf import Config, McpServer, Model, config
from ..providers import check_model
from ..tools import check_tools

SECTIONS: dict[str, type[msgspec.Struct]] = {"MODELS": Model, "MCP_SERVERS": McpServer}
SEE_SETTINGS = "docs/settings.md lists each setting with its values."
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/*?#\sA-Z]+")


def check(**_: Any) -> list[CheckMessage]:
    if unknown := list(_unknown_names(getattr(settings, "UNBROKEN", {}), Config, "UNBROKEN")):
        return unknown
    try:
        models = config().offered_models.values()
    except ImproperlyConfigured as error:
        return [Error(str(error), SEE_SETTINGS, id="unbroken.E002")]
    found = [*_check_values(config())]
    for model in models:
        found += _reported(_check_presence if _slow_to_import(model) else _check_model, model, "E003")
        found += [] if model.producer else _reported(check_tools, model, "E004")
    return list({message.msg: message for message in found}.values())  # models may share their tools


def check_slow_imports(**_: Any) -> list[CheckMessage]:
    """An agent's library or a provider's SDK takes seconds, so only `serve` and `check --deploy` load it."""
    if any(message.is_serious() for message in check()):
        return []
    slow = filter(_slow_to_import, config().offered_models.values())
    return [message for model in slow for message in _reported(_check_model, model, "E003")]


def _unknown_names(given: object, shape: type[msgspec.Struct], where: str) -> Iterator[CheckMessage]:
    if not isinstance(given, Mapping):
        return  # a wrong type is reported with the wrong values
    known = shape.__struct_encode_fields__
    for name, value in given.items():
        if name not in known:
            nearest = difflib.get_close_matches(str(name).upper(), known, n=1)
            nearest = nearest or [each for each in known if str(name).upper() in each]
            hint = f"Did you mean {nearest[0]}?" if nearest else SEE_SETTINGS
            yield Error(f"{where} has an unknown setting: {name}.", hint, id="unbroken.E001")
        elif shape is Config and name in SECTIONS and isinstance(value, Mapping):
            for key, entry in value.items():
                yield from _unknown_names(entry, SECTIONS[name], f'{where}["{name}"]["{key}"]')


def _check_values(values: Config) -> Iterator[CheckMessage]:
    for model in values.offered_models.values():
        fallback = values.offered_models.get(model.fallback)
        if model.fallback and (not fallback or fallback.producer or fallback is model):
            yield Error(
                f"The FALLBACK of the model {model.name}, {model.fallback}, cannot stand in for it.",
                "Name another key of MODELS, whose entry has no PRODUCER.",
                id="unbroken.E003",
            )
    titler = values.offered_models.get(values.title_model)
    if values.title_model and (not titler or titler.producer):
        yield Error(
            f"TITLE_MODEL, {values.title_model}, cannot write titles.",
            "Name a key of MODELS, whose entry has no PRODUCER.",
            id="unbroken.E003",
        )
    for origin in values.cors_origins:
        if not _ORIGIN.fullmatch(origin):
            yield Error(
                f"{origin!r} in CORS_ORIGINS can match no browser's origin.",
                "Write each in lower case as scheme://host[:port], with no path, final slash or wildcard.",
                id="unbroken.E005",
            )
    if values.file_storage:
        yield from _check_storage(values.file_storage)
    if values.keep_conversations_days == 0:
        yield Warning(
            "KEEP_CONVERSATIONS_DAYS is 0, so each prune deletes every conversation that is at rest.",
            "To keep them for ever, leave it unset.",
            id="unbroken.W001",
        )


def _check_storage(name: str) -> Iterator[CheckMessage]:
    try:
        storage = storages[name]
    except ImproperlyConfigured as error:
        hint = "Name a key of STORAGES, or leave it unset to keep files in the database."
        yield Error(f"FILE_STORAGE cannot be used: {error}", hint, id="unbroken.E002")
        return
    served = [Path(root).resolve() for root in (settings.MEDIA_ROOT, settings.STATIC_ROOT) if root]
    if isinstance(storage, FileSystemStorage) and any(
        map(Path(storage.location).resolve().is_relative_to, served)
    ):
        yield Warning(
            f"FILE_STORAGE, {name}, is under MEDIA_ROOT or STATIC_ROOT, which may be served to anyone.",
            "Name a storage whose location is not served.",
            id="unbroken.W007",
        )


def _reported(check_one: Callable[[Model], None], model: Model, code: str) -> list[CheckMessage]:
    try:
        check_one(model)
    except ImproperlyConfigured as error:
        page = "tools" if check_one is check_tools else "embedding" if model.producer else "models"
        return [Error(str(error), f"docs/{page}.md shows a working set-up.", id=f"unbroken.{code}")]
    return []


def _slow_to_import(model: Model) -> bool:
    return bool(model.producer) or model.provider == "pydantic-ai"


def _check_presence(model: Model) -> None:
    """Without importing what is there. If it is missing, the full check says so at no cost."""
    try:
        present = find_spec(model.producer.rpartition(".")[0] if model.producer else "pydantic_ai")
    except Exception:  # finding a module runs its parent packages
        present = None
    if not present:
        _check_model(model)


def _check_model(model: Model) -> None:
    if not model.producer:
        return check_model(model)
    try:
        if not callable(import_string(model.producer)):
            raise TypeError("it is not a function")
    except Exception as error:
        raise ImproperlyConfigured(
            f"The PRODUCER of the model {model.name}, {model.producer}, cannot be used: "
            f"{type(error).__name__}: {error}"
        ) from error
