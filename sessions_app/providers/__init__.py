"""Translators between a model's API and the log's events."""

from .classes import check_model
from .pool import Providers

__all__ = ["Providers", "check_model"]
