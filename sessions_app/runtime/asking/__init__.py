"""Getting one reply from a model. Each part uses those after it:

reply.py      falls back to another model, and goes on after a crash or a break (going_on.py, seam.py)
asker.py      waits and tries again (retries.py), or sends less (fitting.py, trimming.py, summary.py)
request.py    sends one request, and charges it
"""

from .earlier import Branch
from .listener import Asking, Listener, Reply
from .reply import ask

__all__ = ["Asking", "Branch", "Listener", "Reply", "ask"]
