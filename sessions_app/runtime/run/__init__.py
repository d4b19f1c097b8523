"""The code of one answer, and the operations through which it survives a crash. Start at `run.py`."""

from .run import Run

__all__ = ["Run"]
