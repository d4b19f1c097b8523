"""Keeping paths that hold a secret out of the logs of Daphne, uvicorn and Django."""

import logging
from collections.abc import Iterable
from typing import Any

# Django and Daphne name the path of a request that failed. `runserver` logs through Daphne's action logger.
LOGGERS = ("uvicorn.access", "django.request", "django.security.csrf", "daphne.server")

_prefixes: set[str] = set()


def hide(prefixes: Iterable[str]) -> None:
    _prefixes.update(prefixes)
    for name in LOGGERS:
        logging.getLogger(name).addFilter(_filter)


def guard_daphne(server: Any) -> None:
    if log := server.action_logger:
        server.action_logger = lambda protocol, action, details: log(
            protocol, action, {name: _hidden(value) for name, value in details.items()}
        )


def _filter(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(map(_hidden, record.args))
    return True


def _hidden(value: object) -> object:
    for prefix in _prefixes:
        if isinstance(value, str) and prefix in value:
            return f"{value.partition(prefix)[0]}{prefix}…"
    return value
