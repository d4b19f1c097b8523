"""A producer that translates the events of a third party's agent."""

import pydantic_ai as ai

from sessions_app import api

from .agent import agent


async def answer(context: api.ProducerContext):
    history = []
    for turn in context.history:
        history.append(ai.ModelRequest.user_text_prompt(turn.prompt))
        history += [ai.ModelResponse([ai.TextPart(step.text)]) for step in turn.steps if step.text]

    async with agent.run_stream_events(context.prompt, message_history=history) as events:
        async for event in events:
            match event:
                case ai.PartStartEvent(part=ai.TextPart(content=text)):
                    yield api.TextDelta(text)
                case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)):
                    yield api.TextDelta(text)
                case ai.FunctionToolCallEvent(part=call):
                    yield api.ToolStart(call.tool_call_id, call.tool_name, call.args_as_dict())
                case ai.FunctionToolResultEvent(part=part):
                    status = "ok" if part.outcome == "success" else "error"
                    yield api.ToolResult(part.tool_call_id, status, part.model_response_str())
                case ai.AgentRunResultEvent(result=result):
                    yield api.Usage(result.usage.input_tokens, result.usage.output_tokens)
                case _:
                    yield api.Working()
