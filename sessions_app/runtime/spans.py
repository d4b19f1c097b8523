"""What the span of an attempt, of a request to a model and of a tool call says."""

from ..conf import Model
from ..protocol.answer import ToolPart
from ..protocol.events import Usage
from ..protocol.phases import Phase
from ..store.open_log import OpenLog
from ..tools import Outcome
from ..tracing import Attributes, Span, messages


def describe_attempt(span: Span, log: OpenLog, taken_over: bool) -> None:
    session, answer = log.session, log.progress.fold.answer
    span.set(
        lambda: {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": session.assistant,
            "gen_ai.conversation.id": str(session.conversation_id),
            "unbroken.session.id": str(session.id),
            "unbroken.attempt": session.epoch,
            "unbroken.taken_over": taken_over,
            "unbroken.phase": answer.phase.value,
        }
    )
    if answer.phase is Phase.FAILED and answer.error:
        span.fail(answer.error.code)
    span.set_content(
        lambda: {
            "gen_ai.system_instructions": [{"type": "text", "content": text}]
            if (text := log.progress.journal.instructions)
            else None,
            "gen_ai.input.messages": messages("user", session.prompt),
            "gen_ai.output.messages": [
                each | {"finish_reason": answer.finish_reason or answer.phase}
                for each in messages("assistant", answer.text)
            ],
        }
    )


def of_request(model: Model, usage: Usage | None, finish_reason: str | None) -> Attributes:
    provider, colon, name = model.model.partition(":")
    if not (colon and model.provider == "pydantic-ai"):
        # The conventions name a server by the API that it speaks.
        provider, name = "openai" if model.provider == "chat-completions" else model.provider, model.model
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": name,
        "gen_ai.response.finish_reasons": finish_reason and [finish_reason],
        "gen_ai.usage.input_tokens": usage and usage.input_tokens,
        "gen_ai.usage.output_tokens": usage and usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage and usage.cached_input_tokens,
    }


def describe_call(span: Span, call: ToolPart, outcome: Outcome | None) -> None:
    span.set(
        lambda: {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.tool_call_id,
        }
    )
    if outcome and outcome.status != "ok":
        span.fail(outcome.status)
    span.set_content(
        lambda: {
            "gen_ai.tool.call.arguments": call.input,
            "gen_ai.tool.call.result": outcome and outcome.output,
        }
    )
