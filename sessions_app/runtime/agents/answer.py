"""Running an assistant's agent. Each worker runs it from its start, and the journal gives back its past."""

import copy
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pydantic_ai
from msgspec.structs import replace
from pydantic_ai import Agent, UsageLimits, exceptions
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.durable_exec import replay_scope
from pydantic_ai.messages import ModelMessage

from ...conf import config
from ...errors import RunFailure
from ...protocol.events import Output
from ...protocol.transcript import Turn
from ...providers.base import ProviderError
from ...providers.pydantic_ai.messages import content_of, messages_of
from ...tools import Tool
from ..asking.earlier import as_told, sendable
from .checks import faults_of
from .engine import Durability
from .replies import EntryModel, Replies
from .threads import HostExecutor
from .toolset import OurTools

if TYPE_CHECKING:
    from ..run import Run

# Its first run would print a banner, and from there ask the network for newer releases each day.
pydantic_ai.BANNER_ENABLED = False


async def answer(run: Run, instructions: str, tools: Mapping[str, Tool], output: Any, opening: str) -> Any:
    """Returns the agent's output. `tools` are ours, which it gets beside its own."""
    agent, deps = run.assistant.agent, await run.host.hook("get_deps")
    if fault := next(faults_of(agent), None):
        raise RunFailure(f"The assistant is set up wrongly: {fault.message} {fault.hint}", "model_setup")
    if agent.model is None:
        agent = copy.copy(agent)  # the original is shared by all runs
        agent.model = EntryModel(run.model)
    earlier = list(filter(None, map(as_told, run.history)))
    after, first_names = await _begin(run, tools)
    prompt, history = _conversation(run, earlier, after)
    # A tool whose server has gone since is still named, or the agent would not replay its stored calls.
    ours = dict.fromkeys(first_names) | dict(tools)
    replies = Replies(run, earlier, opening)
    try:
        with replay_scope(), Agent.using_thread_executor(HostExecutor()):
            result = await agent.run(
                prompt,
                message_history=history,
                instructions=instructions or None,
                deps=deps,
                output_type=output,
                toolsets=[OurTools(run, replies, ours)] if ours else None,
                # Given a history, an agent would take its `system_prompt` to be in there already.
                capabilities=[ReinjectSystemPrompt(), Durability(run, replies)],
                usage_limits=UsageLimits(request_limit=config().max_tool_rounds + 1),
                run_id=str(run.session_id),
                conversation_id=str(run.conversation_id),
                infer_name=False,
            )
    except (exceptions.AgentRunError, exceptions.FallbackExceptionGroup) as error:
        raise _failure(error) from None
    except exceptions.UserError as error:
        raise RunFailure(f"The agent is set up wrongly: {error.message}", "model_setup") from error
    if isinstance(text := result.output, str) and text.strip() != replies.last_text.strip():
        # An output function or a validator made it, so the log does not have it yet.
        await run.emit(Output(text))
        await run.say("" if replies.last_text.strip() else text)
    return result.output


async def _begin(run: Run, tools: Mapping[str, Tool]) -> tuple[int, list[str]]:
    """The log's last event and the names of our tools, as they were when the agent first started."""

    async def names() -> list[str]:
        return list(tools)

    operation = run.operations.operation("agent")
    first_names = await operation.perform(names)
    return operation.began.after, first_names


def _conversation(run: Run, earlier: list[Turn], after: int) -> tuple[Any, list[ModelMessage]]:
    """The prompt and what came before it. Calls that Continue retold, or that `answer` made, follow it."""
    if (so_far := sendable(run.turn_until(after))).used_tools:
        with_calls = replace(so_far, steps=[step for step in so_far.steps if step.calls])
        return None, list(messages_of("", [*earlier, with_calls]))
    return content_of(Turn(run.prompt, files=run.files)), list(messages_of("", earlier))


def _failure(error: Exception) -> Exception:
    if ours := next(_our_errors(error), None):
        return ours
    match error:
        case exceptions.UsageLimitExceeded():
            limit = config().max_tool_rounds
            return RunFailure(f"The agent went on past the limit of {limit} rounds.", "tool_rounds")
        case exceptions.ContentFilterError():
            return RunFailure("The provider's content filter withheld the answer.", "content_filter")
        case exceptions.OutputTokenLimitExceeded():
            return RunFailure("The model reached its output limit before it had answered.", "empty_answer")
        case exceptions.OutputRetriesExceeded():
            return RunFailure("The model's answer did not fit its type, though it was told so.", "bad_output")
        case exceptions.ToolRetriesExceeded():
            return RunFailure("The model kept calling a tool wrongly, though it was told so.", "tool_rounds")
    # Its message may quote the model's reply, or an address.
    return RunFailure(f"The agent failed with {type(error).__name__}.", "model_error")


def _our_errors(error: BaseException | None) -> Iterator[ProviderError]:
    """Those of the requests that failed, the latest first."""
    if isinstance(error, ProviderError):
        yield error
    elif isinstance(error, BaseExceptionGroup):
        for each in reversed(error.exceptions):
            yield from _our_errors(each)
    elif error:
        yield from _our_errors(error.__cause__)
