"""A producer that translates the events of a third party's graph."""

from contextlib import aclosing

from langchain_core.messages import AIMessage, ToolMessage

from sessions_app import api

from .graph import graph


async def answer(context: api.ProducerContext):
    messages = []
    for turn in context.history:
        messages += [("user", turn.prompt), *(("ai", step.text) for step in turn.steps if step.text)]
    state = {"messages": [*messages, ("user", context.prompt)]}

    async with aclosing(graph.astream(state, stream_mode=["messages", "values"])) as stream:
        async for mode, data in stream:
            match mode, data:
                case "messages", (AIMessage() as chunk, _):
                    yield api.TextDelta(str(chunk.text)) if chunk.text else api.Working()
                case "messages", (ToolMessage() as result, _):
                    status = "ok" if result.status == "success" else "error"
                    yield api.ToolResult(result.tool_call_id, status, str(result.text))
                case "values", {"messages": [*_, AIMessage() as reply]}:
                    for call in reply.tool_calls:
                        yield api.ToolStart(call["id"], call["name"], call["args"])
