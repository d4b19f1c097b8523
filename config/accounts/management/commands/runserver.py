"""Daphne's `runserver`. With `daphne` in INSTALLED_APPS, every command would pay for importing Twisted."""

from daphne.management.commands.runserver import Command

__all__ = ["Command"]
