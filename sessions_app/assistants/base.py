"""The class that a host project subclasses."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Literal

from django.http import HttpRequest

from ..conf import config

if TYPE_CHECKING:
    from ..models import Conversation
    from ..runtime.run import Run

Action = Literal["read", "write"]


class Assistant:
    """One AI feature. As in a class-based view, an attribute gives the fixed case and a method computes it.

    Each request and each run has an instance of its own. Methods that take a run may be sync or async.
    """

    name = ""  # its key in `ASSISTANTS`
    label = ""
    greeting = ""
    sample_prompts: Sequence[str] = ()
    public = True  # otherwise only Python code can start its sessions

    models: Sequence[str] = ()  # keys of `MODELS`, the default first; if empty, the site's default alone
    instructions = ""
    tools: Sequence[Callable[..., Any]] = ()
    mcp_servers: Sequence[str] = ()
    output: Any = None  # a type that the result must fit
    summarise = False  # whether turns that no longer fit the model's context are summarised
    agent: Any = None  # a pydantic-ai agent that answers in place of the tool loop
    # Whether another front end may add tools that it runs itself, and add to the system prompt.
    allow_front_end_tools = False
    allow_front_end_instructions = False

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.label = self.label or name.replace("_", " ").replace("-", " ").capitalize()

    @property
    def model_names(self) -> list[str]:
        return list(self.models) or [config().default_model]

    def get_subject(self, request: HttpRequest, data: dict[str, Any]) -> Any:
        """The model instance that a conversation is about, or None. `data` is the client's own."""
        return None

    def get_context(self, request: HttpRequest, data: dict[str, Any]) -> Any:
        """JSON that is stored with the session as `run.context`, and never sent to a client."""
        return {}

    def can(self, user: Any, action: Action, conversation: Conversation) -> bool:
        """Asked only about signed-in users, and conversations within their scope."""
        return bool(user.pk == conversation.owner_id)

    def activate(self, run: Run) -> Any:
        """A context manager around each later hook, tool and step, on whichever worker runs it."""
        return nullcontext()

    def get_instructions(self, run: Run) -> Any:
        """The system prompt. It is computed once a session, and stored."""
        return self.instructions or run.model.system_prompt

    def get_tools(self, run: Run) -> Any:
        return list(self.tools)

    def get_mcp_servers(self, run: Run) -> Any:
        return list(self.mcp_servers)

    def get_model(self, run: Run) -> Any:
        """The entry of `MODELS` to ask. `replace` gives a copy with, for example, a tenant's own key."""
        return config().offered_models[run.model_name]

    def get_deps(self, run: Run) -> Any:
        """The dependencies of `agent`."""
        return None

    async def answer(self, run: Run) -> Any:
        """Run again from its start after a crash or a deploy, so do all work with effects through `run`."""
        return await run.generate()

    def finished(self, run: Run, snapshot: dict[str, Any]) -> Any:
        """Called after any ending, in a transaction that commits exactly once."""


class SiteAssistant(Assistant):
    """Answers where `ASSISTANTS` is not set: any entry of `MODELS`, with that entry's tools and prompt."""

    @property
    def model_names(self) -> list[str]:
        return list(config().offered_models)
