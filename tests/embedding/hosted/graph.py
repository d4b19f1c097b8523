"""The `graph` of from_graph.py: a scripted chat model and a tool, in a loop."""

import asyncio
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGenerationChunk
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


class Scripted(BaseChatModel):
    _llm_type = "scripted"

    def _generate(self, *args, **options):
        raise AssertionError("the graph must stream")

    async def _astream(self, messages, *args, **options):
        last = messages[-1]
        if isinstance(last, ToolMessage):
            chunks = [AIMessageChunk(last.text), AIMessageChunk(f" left, after {len(messages)} messages.")]
        else:
            call = {"name": "stock", "args": '{"item": "tea"}', "id": "call_1", "index": 0}
            chunks = [AIMessageChunk("Checking. "), AIMessageChunk("", tool_call_chunks=[call])]
        for chunk in chunks:
            yield ChatGenerationChunk(message=chunk)
            if last.text == "hang":
                try:
                    await asyncio.Event().wait()
                finally:
                    Path("graph-stopped").touch()


def stock(item: str) -> int:
    """How many are in stock."""
    return len(item)


async def ask(state, config):
    return {"messages": await Scripted().ainvoke(state["messages"], config)}


builder = StateGraph(MessagesState).add_node(ask).add_node(ToolNode([stock]))
builder.add_edge(START, "ask").add_conditional_edges("ask", tools_condition).add_edge("tools", "ask")
graph = builder.compile()
