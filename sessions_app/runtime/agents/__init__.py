"""A host's pydantic-ai agent as a user of the run's operations. Start at `answer.py`.

Importing this imports pydantic-ai, which is optional and slow to load.
"""

from .answer import answer
from .checks import faults_of

__all__ = ["answer", "faults_of"]
