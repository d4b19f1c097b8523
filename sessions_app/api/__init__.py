"""The Python interface. Each function has an async twin whose name begins with `a`.

It acts on the caller's own database connection, and so inside the caller's transaction. It never
makes a process a worker: what it stores, a worker picks up.
"""

from ..assistants import Assistant
from ..errors import CallFailed, Interrupted, Refusal
from ..protocol.events import (
    Data,
    Done,
    Error,
    InputRequest,
    Output,
    ReasoningDelta,
    Record,
    TextDelta,
    ToolApproval,
    ToolResult,
    ToolStart,
    Usage,
)
from ..protocol.phases import Phase
from ..protocol.sources import Source
from ..providers.base import ProviderError as ModelError
from ..providers.base import Working
from ..runtime.run import Run
from ..runtime.run.producer import ProducerContext
from ..signals import session_ended
from ..store.files import OpenableFile as File
from ..tools import ToolContext, ToolError, tool
from ..tools.output import Card, ToolOutput
from ..tools.progress import progress
from .approvals import Approval, aapprovals, approvals
from .handle import SessionHandle, Snapshot
from .scopes import Spending, aassign_scopes, assign_scopes, ausage, usage
from .sessions import aget, astart, get, start

__all__ = [
    "Approval",
    "Assistant",
    "CallFailed",
    "Card",
    "Data",
    "Done",
    "Error",
    "File",
    "InputRequest",
    "Interrupted",
    "ModelError",
    "Output",
    "Phase",
    "ProducerContext",
    "ReasoningDelta",
    "Record",
    "Refusal",
    "Run",
    "SessionHandle",
    "Snapshot",
    "Source",
    "Spending",
    "TextDelta",
    "ToolApproval",
    "ToolContext",
    "ToolError",
    "ToolOutput",
    "ToolResult",
    "ToolStart",
    "Usage",
    "Working",
    "aapprovals",
    "aassign_scopes",
    "aget",
    "approvals",
    "assign_scopes",
    "astart",
    "ausage",
    "get",
    "progress",
    "session_ended",
    "start",
    "tool",
    "usage",
]
